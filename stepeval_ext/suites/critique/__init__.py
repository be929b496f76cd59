"""A judge's critique of general audio edits, after arXiv:2509.16975."""

from stepeval_ext.suites.critique.dataset import edit_original, load_items
from stepeval_ext.suites.critique.scoring import judge_metric

__all__ = ["edit_original", "judge_metric", "load_items"]
