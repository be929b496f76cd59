"""A reasoned critique of general audio edits, after arXiv:2509.16975.

Task YAMLs, users' copies included, name these three functions, so the names must stay.
"""

from stepeval_ext.suites.critique.dataset import edit_original, load_items
from stepeval_ext.suites.critique.scoring import judge_metric

__all__ = ["edit_original", "judge_metric", "load_items"]
