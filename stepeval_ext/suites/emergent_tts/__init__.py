"""EmergentTTS-Eval (Manku et al., arXiv:2505.23009): hard texts, judged against a baseline."""

from stepeval_ext.suites.emergent_tts.dataset import load_items, read_aloud
from stepeval_ext.suites.emergent_tts.scoring import judge_metric

__all__ = ["judge_metric", "load_items", "read_aloud"]
