"""CV3-Eval (Du et al., arXiv:2505.17589): cloning from prompts that were recorded in the wild."""

from stepeval_ext.suites.common.cloning import clone
from stepeval_ext.suites.cv3.dataset import load_items
from stepeval_ext.suites.cv3.scoring import judge_metric

__all__ = ["clone", "judge_metric", "load_items"]
