"""Brings what earlier releases stored to today's form, so that other code knows one format.

Each function runs when its kind of file is opened. A new field with a default needs none.
A key is a hash and cannot be converted, so here are also the keys that releases used.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import JudgeIdentity
from stepeval_ext.core.record import RunRecord, TaskRecord
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.io.files import write_atomically

_OPTION = re.compile(r":(\w+)=")
_HASH = re.compile(r"#?[0-9a-f]{12}")
_HOSTED_JUDGES = ("gemini", "openai", "dashscope")

# Records


def _add_judged_metrics(fields: Any) -> Any:
    """Where a record does not say which metrics depend on its judge, take the headline ones."""
    with suppress(TypeError, KeyError, AttributeError):  # validation says what is damaged
        for task in fields["tasks"]:
            if task.get("judged_metrics") is None:
                has_judge = task["signature"]["judge"] != SKIP
                task["judged_metrics"] = task["headline"] if has_judge else ()
    return fields


def _add_setups(record: RunRecord) -> RunRecord:
    return replace(record, tasks=tuple(map(_with_setup, record.tasks)))


MigratedRecord = Annotated[
    RunRecord, BeforeValidator(_add_judged_metrics), AfterValidator(_add_setups)
]
"""The type to read a record as."""


def _with_setup(task: TaskRecord) -> TaskRecord:
    if task.setup.settings:
        return task
    # `measures` only offers more metrics. Those that the record lacks are left out afterwards.
    settings = {"measures": True, **judge_settings(task.signature.judge)}
    return replace(task, setup=TaskSetup(settings=settings))


def judge_settings(signed: str) -> Mapping[str, Any]:
    """Return a hosted judge's settings, for a file that has only its `name:model:option=value`."""
    head, *pairs = _OPTION.split(signed)
    name, _, model = head.partition(":")
    # A long value is signed by its hash. It may be one that the benchmark sets itself.
    options = {
        key: _json_or_text(text)
        for key, text in zip(pairs[::2], pairs[1::2], strict=True)
        if not _HASH.fullmatch(text)
    }
    settings = {
        "judge": name,
        "judge_model": model,
        "thinking_level": options.pop("thinking_level", None),
        "judge_options": options,
    }
    return settings if name in _HOSTED_JUDGES else {}


def _json_or_text(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text)
    return text


# The store of answers and measurements

# Step N takes a store from schema version N to N + 1. Add steps; never edit one.
_STORE_STEPS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE answers (
            id INTEGER PRIMARY KEY,
            key TEXT NOT NULL,
            judge TEXT NOT NULL,
            reply TEXT NOT NULL,
            model TEXT NOT NULL,
            cut_short TEXT,
            text_tokens INTEGER NOT NULL,
            audio_tokens INTEGER NOT NULL,
            output_tokens INTEGER NOT NULL,
            created REAL NOT NULL
        )""",
        "CREATE INDEX answers_by_key ON answers (key)",
    ),
    ("CREATE TABLE measurements (key TEXT PRIMARY KEY, reading TEXT NOT NULL) WITHOUT ROWID",),
    ("ALTER TABLE answers ADD COLUMN imported INTEGER NOT NULL DEFAULT 0",),
)


def migrate_store(db: sqlite3.Connection, path: Path) -> None:
    """Give a store, which may be new, today's tables."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(_STORE_STEPS):
        raise InputError(
            f"{path} has schema version {version}, and this stepeval reads up to "
            f"{len(_STORE_STEPS)}. Upgrade stepeval, or set cache_dir to another folder."
        )
    for number, statements in enumerate(_STORE_STEPS[version:], start=version + 1):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statement in (*statements, f"PRAGMA user_version = {number}"):
                db.execute(statement)


def with_released_answers(
    judge: JudgeIdentity, address: str, given_name: str | None, default_name: str, only: str | None
) -> JudgeIdentity:
    """Add where releases stored the answers of a user's own server.

    They did not ask it which model it serves. They knew it by its address, and by the given name
    of its model or else the default one.

    Args:
        judge: Today's identity.
        address: The server's.
        given_name: The setting `judge_model`.
        default_name: The model that is asked for without that setting.
        only: The server's model, if it lists just one.
    """
    name = given_name if given_name and only else default_name
    if (name, address) == (judge.model, judge.endpoint):
        return judge
    released = replace(judge, model=name, endpoint=address)
    return replace(judge, also_stored_as=(released, only or judge.model))


# A system's folder in the cache


def adopt_released_clips(
    identity: str,
    described: Mapping[str, object],
    files: Mapping[str, str],
    folder_of: Callable[[str], Path],
) -> str:
    """Return the identity that holds a class's clips: a release's if that has any, or today's.

    Releases identified a system by the paths, sizes and times of its files. These may change
    later, so the first match is noted in an alias.

    Args:
        identity: Today's, from the content of the files.
        described: The class, its path and its arguments as they were given.
        files: The hash of each source file, and the size and time of each file in the arguments.
        folder_of: Gives an identity's folder.
    """
    alias = folder_of(identity).with_suffix(".alias")
    with suppress(FileNotFoundError):
        return alias.read_text(encoding="ascii")
    folder = folder_of(released := digest([described, files]))
    adopted = folder / "adopted"  # by one system: other bytes can have the same size and time
    if not folder.is_dir() or (adopted.exists() and adopted.read_text("ascii") != identity):
        return identity
    write_atomically(adopted, identity.encode())
    write_atomically(alias, released.encode())
    return released


def released_inputs(folder: Path) -> list[tuple[dict[str, str], dict[str, str]]]:
    """Return a release's list of the files that a system imported, as lines of a log of inputs."""
    with suppress(FileNotFoundError, ValueError):
        return [({}, json.loads((folder / "imported.json").read_bytes()))]
    return []


def has_clips_of_unknown_weights(weights_note: Path) -> bool:
    """Return whether the folder's clips were made before the commit of the weights was noted."""
    return not weights_note.exists() and any(weights_note.parent.glob("*.jsonl"))
