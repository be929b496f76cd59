"""A judge's critique of general audio edits, after arXiv:2509.16975.

Task YAMLs, including users' copies, name these three functions, so the names must not change.
"""

from stepeval_ext.suites.critique.dataset import edit_original, load_items
from stepeval_ext.suites.critique.scoring import judge_metric

__all__ = ["edit_original", "judge_metric", "load_items"]
