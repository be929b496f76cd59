"""Takes arguments, paths and exception texts out of a run, for a page that will be published."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.report.listeners import ListenedTask
from stepeval_ext.report.runs import StoredRun

# Any other cause may name a model or a voice, or be a judged JSONL's own error text.
_FIXED_CAUSE = re.compile(
    r"(empty|silent|undecodable|over-long|non-finite) audio|missing clip|the (system|judge) raised"
    r"|(empty|unreadable) reply|request refused|rate limited|server error|could not be measured"
    r"|not (asked|made) before the run stopped"
)
_CAUSE_BY_FAULT = {"system": "the system failed", "service": "no result"}
# A relative path needs a known extension, since `openai/whisper-small.en` names a public model.
_EXTENSIONS = "gguf|safetensors|pth?|ckpt|bin|onnx|py|ya?ml|jsonl?|csv|wav|flac|mp3|ogg|opus"
_PATH = re.compile(
    rf"""(?<![\w.~/\\@-])
    (?: [a-z]{{2,10}}://  # an address
      | [a-z]:[\\/]+[\w .-]+[\\/] | \\\\[\w.-]+\\  # Windows
      | (?:~|\.\.?)/\w | /[\w.-]+/[^\s/]
      | [\w.@-]*(?:[\\/][\w.@-]+)+\.(?:{_EXTENSIONS})\b
    )[^"\n]*  # a path may have spaces, so its end is not known""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def public_run(run: StoredRun) -> StoredRun:
    """Return the run with nothing private in its texts. Its audio files can still be read."""
    stopped = run.record.stopped and "the reason is not published."
    record = replace(run.record, system_arguments={}, stopped=stopped)
    warnings = tuple(text.replace(str(run.path), "this file") for text in run.warnings)
    return replace(run, path=Path(), record=_cleaned(record), warnings=warnings, sources={})


def public_mark(run: StoredRun) -> str:
    """Return what a page states if it is public, self-contained and of this run alone."""
    scores = [
        (t.name, str(t.signature), [s.value for s in t.scores.values()]) for t in run.record.tasks
    ]
    return digest([run.record.written.isoformat(), scores])[:32]


def public_listened(test: ListenedTask) -> ListenedTask:
    """Its note names the judge, which may be a path."""
    return replace(test, note=_cleaned(test.note))


def _cleaned(value: Any) -> Any:
    """Clean every text in a record, so that a field that is added later is covered too."""
    if isinstance(value, str):
        return _PATH.sub(_placeholder, value) if "/" in value or "\\" in value else value
    if isinstance(value, Failure):
        fixed = _FIXED_CAUSE.fullmatch(value.cause)
        return Failure(value.fault, value.cause if fixed else _CAUSE_BY_FAULT[value.fault])
    if isinstance(value, tuple):
        return tuple(map(_cleaned, value))
    if isinstance(value, Mapping):
        return {_cleaned(key): _cleaned(each) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _cleaned(getattr(value, f.name)) for f in fields(value)})
    return value


def _placeholder(path: re.Match[str]) -> str:
    """Use a hash, so that ids stay distinct and two judges that differ still do."""
    return f"path@{digest(path[0])[:12]}"
