"""MiniMax's multilingual test set (Zhang et al., arXiv:2505.07916): cloning in 24 languages."""

from stepeval_ext.suites.common.cloning import clone
from stepeval_ext.suites.minimax.dataset import load_items
from stepeval_ext.suites.minimax.scoring import judge_metric

__all__ = ["clone", "judge_metric", "load_items"]
