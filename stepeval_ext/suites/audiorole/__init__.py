"""AudioRole (Li et al., arXiv:2509.23435): answering aloud, in a character's voice and manner."""

from stepeval_ext.suites.audiorole.dataset import answer_aloud, load_items
from stepeval_ext.suites.audiorole.scoring import judge_metric

__all__ = ["answer_aloud", "judge_metric", "load_items"]
