"""Seed-TTS (Anastassiou et al., arXiv:2406.02430): whether a cloned voice says its text.

Task YAMLs, including users' copies, name these three functions, so the names must not change.
"""

from stepeval_ext.suites.seed_tts.dataset import clone, load_items
from stepeval_ext.suites.seed_tts.scoring import judge_metric

__all__ = ["clone", "judge_metric", "load_items"]
