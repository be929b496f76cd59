"""The format of an exported run: a zip file with one JSON document and the audio.

A field may be added with a default. Any other change needs a new FORMAT.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, FailFast, Field, StringConstraints

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.record import RunRecord
from stepeval_ext.engine.cache.clips import Hash, IndexEntry
from stepeval_ext.engine.cache.runs import RunKeys
from stepeval_ext.engine.cache.store import AnswerRow
from stepeval_ext.io.manifests import AUDIO_EXTENSIONS
from stepeval_ext.io.migrations import MigratedRecord

FORMAT = 1
DOCUMENT = f"stepeval-run-{FORMAT}.json"
MAX_DOCUMENT_BYTES = 200_000_000
AUDIO_MEMBER = re.compile(rf"clips/([0-9a-f]{{64}})(\.(?:{'|'.join(sorted(AUDIO_EXTENSIONS))}))")
NOTE_NAME = r"^(abilities\.json|weights|samples|reads-[a-z_]{1,40})$"


class SystemFolder(BaseModel):
    """What the cache holds under one identity of a system."""

    identity: Hash
    alias: Hash | None
    inputs: Annotated[list[tuple[dict[str, str], dict[str, str]]], FailFast()]
    """As `read_inputs` gives them."""
    notes: dict[
        Annotated[str, StringConstraints(pattern=NOTE_NAME)],
        Annotated[str, Field(max_length=10_000)],
    ]
    """Small files, by name."""
    entries: Annotated[list[IndexEntry], FailFast()]


class ExportedRun(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    record: MigratedRecord
    """Its paths of audio are names in the zip file."""
    keys: RunKeys
    folders: Annotated[list[SystemFolder], FailFast()]
    answers: Annotated[list[AnswerRow], FailFast()]
    measurements: dict[Hash, Any]


def member_name(sha256: str, suffix: str) -> str:
    name = f"clips/{sha256}{suffix.lower()}"
    # An audio file's type is read from its bytes, so any name will do.
    return name if AUDIO_MEMBER.fullmatch(name) else f"clips/{sha256}.wav"


def with_audio_paths(record: RunRecord, new_path: Callable[[Path, str], Path]) -> RunRecord:
    """Replace each path of audio. `new_path` gets it and its hash, which is empty for a voice."""

    def clip(old: Clip) -> Clip:
        return replace(old, path=new_path(old.path, old.sha256))

    def item(old: Item) -> Item:
        voice = old.voice_audio and new_path(old.voice_audio, "")
        return replace(old, voice_audio=voice, inputs={n: clip(c) for n, c in old.inputs.items()})

    tasks = (
        replace(
            task,
            items=tuple(map(item, task.items)),
            outcomes=tuple(replace(o, clip=o.clip and clip(o.clip)) for o in task.outcomes),
        )
        for task in record.tasks
    )
    return replace(record, tasks=tuple(tasks))
