"""Reading the pairs and a user's curated critiques."""

from pathlib import Path

from stepeval_ext.core.errors import InputError, nearest, suggest
from stepeval_ext.io.console import progress
from stepeval_ext.io.rows import Row, plain_name, read_rows
from stepeval_ext.suites.common.manifests import recording_reader
from stepeval_ext.suites.critique.expectations import (
    EDIT_TYPES,
    Expectation,
    edit_type_named,
    expectation,
)
from stepeval_ext.tools.judge_training.pairs.writing import manifest_in
from stepeval_ext.tools.judge_training.training.cases import Case, TrueEdit

_EXPECTED = ("expected_difference", "expected_commonality")
_LANDMARKS = ("original_audio", "audio_path")


def read_true_edits(folder: Path, split: str) -> list[TrueEdit]:
    path = manifest_in(folder, split)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Set pairs to a folder from `stepeval pairs`.")
    rows, recording, edits = read_rows(path, _LANDMARKS), recording_reader(), []
    with progress(f"Reading {path.name}", len(rows)) as advance:
        for row in rows:
            if not (expected := _expected(row)).commonality:
                raise row.error("the two captions share no phrase. Add 'expected_commonality'.")
            clips = recording(row, "original_audio"), recording(row, "audio_path")
            captions = _text(row, "original_caption"), _text(row, "target_caption")
            edits.append(TrueEdit(*clips, expected, *captions))
            advance("")
    return edits


def read_curated(path: Path) -> list[Case]:
    recording = recording_reader()
    return [
        Case(
            recording(row, "original_audio"),
            recording(row, "audio_path"),
            Expectation(_text(row, "difference"), _text(row, "commonality")),
            _expected(row),
            _text(row, "effectiveness"),
            _text(row, "preservation"),
            _text(row, "overall"),
        )
        for row in read_rows(path, _LANDMARKS)
    ]


def _expected(row: Row) -> Expectation:
    if not row.text("edit_type"):
        return Expectation(*(_text(row, name) for name in _EXPECTED))
    if (edit_type := edit_type_named(spelling := row.require("edit_type"))) is None:
        raise row.error(f"'edit_type' is '{spelling}'. {suggest(spelling, EDIT_TYPES)}")
    captions = _text(row, "original_caption"), _text(row, "target_caption")
    derived = expectation(_text(row, "instruction"), edit_type, *captions)
    names = {plain_name(name) for name in row.fields} - set(_EXPECTED)
    # Misspelt, a row's own caption would give way to the derived one. `require` names the slip.
    difference, commonality = (
        _text(row, name) if row.text(name) or nearest(name, names, cutoff=0.85) else None
        for name in _EXPECTED
    )
    return Expectation(difference or derived.difference, commonality or derived.commonality)


def _text(row: Row, name: str) -> str:
    """On one line, as the task puts it in a request."""
    return " ".join(row.require(name).split())
