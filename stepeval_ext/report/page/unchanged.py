"""Finds the edits that changed nothing, so that the page does not show them as right."""

from dataclasses import dataclass, fields, replace

import numpy as np
import soundfile

from stepeval_ext.core.edits import ORIGINAL, UNCHANGED
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.audio import ClipChangedError, clip_bytes, decode
from stepeval_ext.io.audio_repair import BadAudioError

_ROUNDING = 2 / 2**15
"""How far a sample can move when a clip is read and saved again in 16 bits."""
_PROBE_FRAMES = 2048


@dataclass(frozen=True, kw_only=True)
class UnchangedEdit(Outcome):
    """The outcome of an edit that returned the audio that it was given."""

    same_as: str
    """That audio, as the page names it."""


def mark_unchanged(task: TaskRecord) -> TaskRecord:
    """Return the task with an `UnchangedEdit` for each such outcome. No value changes."""
    items = {item.id: item for item in task.items}
    clips = {(o.item_id, o.iteration): o.clip for o in task.outcomes if o.clip}

    def source(item: Item, outcome: Outcome) -> tuple[str, Clip] | None:
        # The nearest earlier clip, since a run need not judge every iteration.
        earlier = (n for n in reversed(range(outcome.iteration or 0)) if (item.id, n) in clips)
        if (n := next(earlier, None)) is not None:
            return f"iter {n}", clips[item.id, n]
        return (f"the {ORIGINAL}", item.inputs[ORIGINAL]) if ORIGINAL in item.inputs else None

    def marked(outcome: Outcome) -> Outcome:
        before = source(items[outcome.item_id], outcome)
        if before is None or outcome.clip is None or outcome.system_failed:
            return outcome
        measured = outcome.values.get(UNCHANGED.name) == UNCHANGED.high
        if not (measured or _same_audio(before[1], outcome.clip)):
            return outcome
        given = {field.name: getattr(outcome, field.name) for field in fields(Outcome)}
        return UnchangedEdit(**given, same_as=before[0])

    return replace(task, outcomes=tuple(map(marked, task.outcomes)))


def _same_audio(a: Clip, b: Clip) -> bool:
    """Compare the hashes, and then the samples, since an editor may save its input anew."""
    if a.sha256 and a.sha256 == b.sha256:
        return True
    if a.seconds != b.seconds:
        return False
    try:
        # Most edits differ in any short part, which spares reading thousands of whole files.
        if not (a.path.is_file() and b.path.is_file() and _close(_middle(a), _middle(b))):
            return False
        (ours, our_rate), (theirs, their_rate) = (decode(_bytes(x)) for x in (a, b))
    except (BadAudioError, ClipChangedError, OSError, soundfile.SoundFileError):
        return False
    return our_rate == their_rate and _close(ours, theirs)


def _bytes(clip: Clip) -> bytes:
    """A judged JSONL need not give a clip's hash."""
    return clip_bytes(clip) if clip.sha256 else clip.path.read_bytes()


def _middle(clip: Clip) -> np.ndarray:
    with soundfile.SoundFile(clip.path) as file:
        file.seek(file.frames // 2)
        return np.asarray(file.read(_PROBE_FRAMES, dtype="float32"))


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and bool(np.abs(a - b).max(initial=0) <= _ROUNDING)
