"""What the process that `warm` forks has done already. Only that process imports this."""

import gc
from importlib import import_module

from pytablewriter import MarkdownTableWriter

_LIBRARIES = (
    "aiohttp aiohttp_socks datasets google.genai jinja2 openai openai.resources.audio "
    "openai.resources.chat openpyxl pooch sacrebleu scipy.signal scipy.stats "
    "lm_eval.__main__ lm_eval.evaluator lm_eval.tasks lm_eval.models"
)
_OURS = (
    "cli.main harness.command harness.evaluate harness.model harness.task judges.gemini "
    "judges.openai suites.step_audio_edit"
)

for name in _LIBRARIES.split():
    import_module(name)
for name in _OURS.split():
    import_module(f"stepeval_ext.{name}")

# lm-eval prints its results with this, and the first table loads a detector of encodings.
MarkdownTableWriter(headers=["a"], value_matrix=[["±"]]).dumps()
gc.freeze()
