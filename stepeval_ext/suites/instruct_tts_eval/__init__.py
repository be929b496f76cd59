"""InstructTTSEval (Huang et al., arXiv:2506.16381): whether speech follows a style instruction.

This is the example in docs/add-a-benchmark.md, so it imports only `stepeval_ext.sdk`.
"""

from stepeval_ext.suites.instruct_tts_eval.dataset import from_instruction, load_items
from stepeval_ext.suites.instruct_tts_eval.scoring import judge_metric

__all__ = ["from_instruction", "judge_metric", "load_items"]
