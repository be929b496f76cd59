"""Reading people's answers as crowd and survey platforms export them."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.rows import Row, normalize_name, read_rows

LISTENER_COLUMNS = tuple(
    "listener listener_id rater rater_id annotator annotator_id workerid worker_id prolific_pid "
    "participant participant_id email_address username respondent_id responseid response_id".split()
)
"""The names of the column that says who answered. The first that a file has counts."""

# Mechanical Turk writes Input.trial and Answer.emotion.label, and Toloka writes INPUT:trial.
_SOURCES = ("answer", "output", "assignment", "input")
_PREFIXED = re.compile(rf"({'|'.join(_SOURCES)})[.:](.+?)(?:\.label)?")


def read_answer_rows(path: Path, required: Collection[str], answers: Collection[str]) -> list[Row]:
    """Read a table as `read_rows` does, with a platform's columns also under their plain names.

    Args:
        path: The file.
        required: Names of which its header must have at least one.
        answers: The columns that people fill in. What they were shown is never taken for one.
    """
    prefixed = [f"{source}{mark}{n}" for source in _SOURCES for mark in ".:" for n in required]
    rows = read_rows(path, [*required, *prefixed])
    # Qualtrics follows its header with the questions' words, and then with ids of its own.
    if any(
        str(cell).startswith('{"ImportId"') for row in rows[1:2] for cell in row.fields.values()
    ):
        rows = rows[2:]
    kept = [_with_plain_names(row, answers) for row in rows if not _is_rejected(row)]
    if not kept:
        raise InputError(f"{path} has no answers but rejected ones or previews. Leave it out.")
    if rejected := len(rows) - len(kept):
        warn(f"Not reading {pluralize(rejected, 'row')} of {path}: rejected, or a preview.")
    return kept


def typed_columns(row: Row) -> list[str]:
    """Return the plain names of the columns that a platform marks as filled in by the listener."""
    found = (_PREFIXED.fullmatch(normalize_name(name)) for name in row.fields)
    return [each[2] for each in found if each and each[1] in ("answer", "output")]


def _is_rejected(row: Row) -> bool:
    if status := row.text("assignmentstatus") or row.text("assignment:status"):
        return status.lower() == "rejected" or bool(row.text("reject"))
    return (row.text("distributionchannel") or "").lower() in ("preview", "test")


def _with_plain_names(row: Row, answers: Collection[str]) -> Row:
    fields = {normalize_name(name): value for name, value in row.fields.items()}
    found = [each for name in fields if (each := _PREFIXED.fullmatch(name))]
    for each in sorted(found, key=lambda each: _SOURCES.index(each[1])):
        if each[1] != "input" or each[2] not in answers:
            fields.setdefault(each[2], fields[each[0]])
    return replace(row, fields=fields)
