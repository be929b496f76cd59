"""Ming-Freeform-Audio-Edit (arXiv:2511.05516): editing a recording by a free instruction."""

from stepeval_ext.suites.ming_edit.dataset import edit_original, load_items
from stepeval_ext.suites.ming_edit.scoring import judge_metric

__all__ = ["edit_original", "judge_metric", "load_items"]
