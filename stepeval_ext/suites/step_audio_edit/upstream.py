"""`upstream_accuracy`: accuracy over only the replies that the benchmark's script would keep."""

import json
from collections.abc import Iterable
from contextlib import suppress

from stepeval_ext.sdk import Metric
from stepeval_ext.suites.step_audio_edit.options import EMOTION, STYLE

UPSTREAM_ACCURACY = Metric(
    "upstream_accuracy",
    higher_is_better=True,
    low=0,
    high=100,
    failure_value=0,
    averaged_over=("speaker", "label"),
    informational=True,
)
_LABELS = {
    EMOTION: ("natural", "happy", "sad", "angry", "fear", "surprised"),
    STYLE: ("child", "exaggerated", "recite", "generous", "act_coy", "older", "whisper"),
}
# The script that judges drops these, but the script that scores accepts them in a file.
_ALSO_IN_A_FILE = {EMOTION: (), STYLE: ("act_cute", "whisper (ASMR)")}


def benchmark_subset(targets: Iterable[str]) -> str | None:
    """Return the subset that has all these labels. Other labels get no `upstream_accuracy`."""
    given = set(targets)
    return next((subset for subset, labels in _LABELS.items() if given <= set(labels)), None)


def keeps_reply(subset: str, reply: str) -> bool:
    """Return whether the reply's label is spelled exactly as one of the subset's, or "None".

    The script takes only a JSON object. A label alone also counts here, for judges that give one.
    """
    label: object = (text := reply.replace("```json", "").replace("```", "").strip())
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            label = fields.get(subset) or next(iter(fields.values()), None)
    return label in (*_LABELS[subset], "None")


def keeps_saved_label(subset: str, label: str) -> bool:
    """Return the same for a label that was saved without the judge's reply."""
    return keeps_reply(subset, label) or label in _ALSO_IN_A_FILE[subset]
