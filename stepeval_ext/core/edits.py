"""How any suite says that a row is an edit of a given recording, and asks an editor for it.

With these names, listeners can rate the edit, and the report marks a clip that did not change.
"""

import re

from stepeval_ext.core.items import EditRequest, Item, plain_request
from stepeval_ext.core.outcomes import Metric

ORIGINAL = "original"
"""The key of the recording to be edited, in an item's `inputs`."""
INSTRUCTION = "instruction"
"""The key of what to do with it, in an item's `details`."""
UNCHANGED = Metric("unchanged", False, low=0, high=100, failure_value=100, margin=2)
"""100 if a clip sounds the same as its original. Without it, only a copy counts as unchanged."""

_FACTOR = r"\D*?(?:\bto|[到为至成](?:原来的)?)\s*(\d*\.?\d+)\s*(?:x|times|倍)?"
_AMOUNTS = {
    "speed": f"(?:speed|语速|速度){_FACTOR}",
    "volume": f"(?:volume|音量){_FACTOR}",
    "pitch": r"(?:pitch|音调|音高)\D*?([-+]?\d*\.?\d+)\s*(?:steps?|semitones?|个?半音)?",
}
_DOWN = re.compile("lower|down|decrease|reduce|[降低下]")


def edit_request(item: Item, *, text: str, audio_text: str, kind: str, target: str) -> EditRequest:
    """Ask for the row's `ORIGINAL` to be edited as its `INSTRUCTION` says.

    Args:
        item: The row.
        text: The words or the caption of the wanted clip.
        audio_text: The same of the original.
        kind: What is to change, such as `speed`.
        target: What that is to become.
    """
    return EditRequest(
        id=item.id,
        text=text,
        lang=item.lang,
        voice_audio=None,
        voice_text=None,
        seed=plain_request(item).seed,
        instruction=item.details[INSTRUCTION],
        audio=str(item.inputs[ORIGINAL].path),
        audio_text=audio_text,
        kind=kind,
        target=target,
        iteration=1,
    )


def asked_amount(instruction: str, kind: str) -> float | None:
    """Return the number that ends an instruction in English or Chinese, or None if it is unclear.

    It is a factor for the kinds `speed` and `volume`, and semitones for `pitch`.
    """
    words = re.sub("[−–－]", "-", instruction.lower())
    if not (found := re.search(rf"{_AMOUNTS[kind]}[\s.。]*$", words)):
        return None
    amount = float(found[1])
    if kind == "pitch":
        return -abs(amount) if _DOWN.search(words) else amount
    return amount or None
