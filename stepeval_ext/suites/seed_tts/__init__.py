"""Seed-TTS (Anastassiou et al., arXiv:2406.02430): whether a cloned voice says its text."""

from stepeval_ext.suites.common.cloning import clone
from stepeval_ext.suites.seed_tts.dataset import load_items
from stepeval_ext.suites.seed_tts.scoring import judge_metric

__all__ = ["clone", "judge_metric", "load_items"]
