"""A file of answers, with a row for each answer or with a column for each trial."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import format_list
from stepeval_ext.io.platforms import LISTENER_COLUMNS, read_answer_rows, typed_columns
from stepeval_ext.io.rows import Row
from stepeval_ext.listening.key import ID_PATTERN, Key

_TRIAL_COLUMNS = ("trial", "trial_id")
_ANSWER_COLUMNS = ("answer", "response", "choice", "rating", "label")
# A form's column is named after its question, which may have words around the id.
_ID_IN_NAME = re.compile(rf"(?<![a-z0-9]){ID_PATTERN}(?![a-z0-9])")


def answer_rows(path: Path, key: Key) -> list[Row]:
    """Return a row with `listener`, `trial` and `answer` for each answer in the file."""
    ids = [t.id.casefold() for t in key.trials] + [c.id.casefold() for c in key.checks]
    required = ("listener", "trial", "answer", "workerid", "participant", "rater")
    rows = read_answer_rows(path, (*required, *LISTENER_COLUMNS, *ids), (*_ANSWER_COLUMNS, *ids))
    columns = [*dict.fromkeys(name for row in rows for name in row.fields)]
    listener = _first_filled(rows, LISTENER_COLUMNS) or "listener"
    trial = _first_filled(rows, _TRIAL_COLUMNS)
    if not trial and (trials := _trial_columns(columns, ids)):
        return [each for row in rows for each in _one_for_each_trial(row, listener, trials, key)]
    if not trial:
        raise InputError(
            f"{path} has no column 'trial', and no column that is named after a trial. Add one or "
            "the other, with the ids in the test's site/trials.csv."
        )
    answer = _answer_column(rows, columns, {listener, trial})
    return [_answer(row, listener, row.require(trial), answer) for row in rows]


def _first_filled(rows: Sequence[Row], names: Sequence[str]) -> str | None:
    return next((name for name in names if any(row.text(name) for row in rows)), None)


def _answer_column(rows: Sequence[Row], columns: Sequence[str], others: set[str]) -> str:
    possible = ["answer"] if "answer" in columns else typed_columns(rows[0]) or _ANSWER_COLUMNS
    filled = [name for name in possible if name not in others and _first_filled(rows, [name])]
    if len(filled) > 1:
        raise InputError(
            f"{rows[0].file} could have its answers in {format_list(filled)}. Rename the right "
            "column to 'answer'."
        )
    if not filled:
        rows[0].require("answer")  # raises, and suggests a similar name
    return filled[0]


def _trial_columns(columns: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    """Return the trial of each column that has one. Another test's ids are refused later."""
    exact = {name: name for name in {*columns} & {*ids}}
    # Beside a trial's own column, others that name it hold such things as its timing.
    return {
        name: trial
        for name in columns
        for trial in ([name] if name in exact else _ID_IN_NAME.findall(name))
        if name in exact or trial not in exact
    }


def _one_for_each_trial(
    row: Row, listener: str, trials: Mapping[str, str], key: Key
) -> Iterator[Row]:
    checks = {check.id.casefold() for check in key.checks}
    for column, trial in trials.items():
        # A form shows each listener only some trials. A blank check shows that it had checks.
        if row.text(column) or trial in checks:
            yield _answer(row, listener, trial, column)


def _answer(row: Row, listener: str, trial: str, answer: str) -> Row:
    name = row.require(listener) if row.text(answer) else None
    return replace(row, fields={"listener": name, "trial": trial, "answer": row.text(answer)})
