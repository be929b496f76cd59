"""The format of exported runs: a zip file with a JSON document for each record, and the audio.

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

FORMAT = 2
DOCUMENT = re.compile(r"stepeval-run-(\d{1,9})(-\d+)?\.json")
"""The first number is the format. Format 1 has one document and no README."""
README = "README.txt"
MAX_DOCUMENT_BYTES, MAX_BYTES_OF_ALL_DOCUMENTS = 200_000_000, 1_000_000_000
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
    run: int = 0
    """The records with one number came from one folder, and are read as one run."""
    other_scores: dict[str, Any] | None = None
    """lm-eval's results of the same command, with nothing but the scores of its own tasks."""


def document_name(position: int) -> str:
    # A release that reads only format 1 knows the first name, and asks for an upgrade.
    return f"stepeval-run-{FORMAT}{f'-{position}' if position else ''}.json"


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
