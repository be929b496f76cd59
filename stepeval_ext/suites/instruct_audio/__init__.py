"""InstructAudio (arXiv:2511.18487): speech and music made from a description."""

from stepeval_ext.suites.instruct_audio.dataset import from_description, load_items
from stepeval_ext.suites.instruct_audio.scoring import judge_metric

__all__ = ["from_description", "judge_metric", "load_items"]
