"""The Step-Audio-Edit benchmark (Yan et al., arXiv:2511.03601)."""

from stepeval_ext.suites.step_audio_edit.dataset import load_items
from stepeval_ext.suites.step_audio_edit.protocol import clone_then_edit
from stepeval_ext.suites.step_audio_edit.scoring import judge_metric

__all__ = ["clone_then_edit", "judge_metric", "load_items"]
