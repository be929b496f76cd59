"""Example edits with their correct critiques: read from files, or built from the pairs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.io.console import progress
from stepeval_ext.io.rows import Row, read_rows
from stepeval_ext.suites.common.manifests import recording_reader
from stepeval_ext.suites.critique.dataset import read_expectation
from stepeval_ext.suites.critique.expectations import Expectation
from stepeval_ext.suites.critique.judge_training.pairs.mixing import manifest_path
from stepeval_ext.suites.critique.judge_training.pairs.plan import edit_instruction
from stepeval_ext.suites.critique.judge_training.training.phrases import (
    Phrases,
    clearly_differs,
    phrases_for,
)

_EXPECTED_COLUMNS = ("expected_difference", "expected_commonality")
_REQUIRED_COLUMNS = ("original_audio", "audio_path")


@dataclass(frozen=True)
class EditExample:
    """Two clips, what is heard in them, what was expected, and the correct assessments."""

    original: Clip
    edited: Clip
    heard: Expectation
    expected: Expectation
    effectiveness: str
    preservation: str
    overall: str

    @property
    def phrases(self) -> Phrases:
        return phrases_for(self.expected)


@dataclass(frozen=True)
class PairRow:
    """A row of `stepeval pairs`."""

    original: Clip
    edited: Clip
    expected: Expectation
    original_caption: str
    target_caption: str


def correct_edit(pair: PairRow) -> EditExample:
    phrases, expected = phrases_for(pair.expected), pair.expected
    made = phrases.edit_made.format(expected.difference)
    kept = phrases.rest_kept.format(expected.commonality)
    return EditExample(pair.original, pair.edited, expected, expected, made, kept, phrases.succeeds)


def unchanged_clip(pair: PairRow) -> EditExample:
    phrases = phrases_for(pair.expected)
    heard = Expectation(phrases.no_difference, pair.original_caption)
    example = replace(correct_edit(pair), edited=pair.original, heard=heard)
    return replace(example, effectiveness=phrases.clip_unchanged, overall=phrases.fails_unchanged)


def wrong_edit(pair: PairRow, other: PairRow) -> EditExample | None:
    """Return `pair` with the expected difference of `other`, or None if the two are similar."""
    example = correct_edit(pair)
    missed = with_expectation(example, difference=other.expected.difference)
    return None if missed == example else missed


def unrelated_clip(pair: PairRow, other: PairRow) -> EditExample | None:
    """Return `pair` with the edited clip of `other`, or None if their captions are similar."""
    captions = (pair.original_caption, pair.target_caption)
    if not all(clearly_differs(caption, other.target_caption) for caption in captions):
        return None
    phrases, expected = phrases_for(pair.expected), pair.expected
    difference = edit_instruction(pair.original_caption, other.target_caption)
    heard = Expectation(difference, phrases.nothing_shared)
    missed = phrases.edit_missed.format(expected.difference, heard.difference)
    lost = phrases.rest_lost.format(expected.commonality, heard.commonality)
    clips = pair.original, other.edited
    return EditExample(*clips, heard, expected, missed, lost, phrases.fails_both)


def with_expectation(
    example: EditExample, difference: str = "", commonality: str = ""
) -> EditExample:
    """Return the example with other expected captions, and assessments that fit them.

    A caption that may be a paraphrase of the example's is not used: its assessment is unknown.
    """
    heard, expected, phrases = example.heard, example.expected, example.phrases
    missed = clearly_differs(difference, heard.difference, expected.difference)
    lost = clearly_differs(commonality, heard.commonality, expected.commonality)
    if missed:
        example = replace(
            example,
            expected=replace(example.expected, difference=difference),
            effectiveness=phrases.edit_missed.format(difference, heard.difference),
            overall=phrases.fails_missed,
        )
    if lost:
        example = replace(
            example,
            expected=replace(example.expected, commonality=commonality),
            preservation=phrases.rest_lost.format(commonality, heard.commonality),
            overall=phrases.fails_both if missed else phrases.fails_lost,
        )
    return example


def shuffle_expectations(
    batch: Sequence[EditExample], probability: float, rng: random.Random
) -> list[EditExample]:
    """Give some examples the expected difference, or commonality, of another in the batch."""
    differences, commonalities = (rng.sample(batch, len(batch)) for _ in range(2))

    def draw(example: EditExample, other: EditExample) -> Expectation:
        is_replaced = rng.random() < probability and other.phrases is example.phrases
        return other.expected if is_replaced else Expectation("", "")

    return [
        with_expectation(each, draw(each, first).difference, draw(each, second).commonality)
        for each, first, second in zip(batch, differences, commonalities, strict=True)
    ]


def read_pairs(folder: Path, split: str) -> list[PairRow]:
    path = manifest_path(folder, split)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Set pairs to a folder from `stepeval pairs`.")
    rows, recording, pairs = read_rows(path, _REQUIRED_COLUMNS), recording_reader(), []
    with progress(f"Reading {path.name}", len(rows)) as advance:
        for row in rows:
            if not (expected := _expected(row)).commonality:
                raise row.error("the two captions share no phrase. Add 'expected_commonality'.")
            clips = recording(row, "original_audio"), recording(row, "audio_path")
            captions = _text(row, "original_caption"), _text(row, "target_caption")
            pairs.append(PairRow(*clips, expected, *captions))
            advance("")
    return pairs


def read_curated(path: Path) -> list[EditExample]:
    recording = recording_reader()
    return [
        EditExample(
            recording(row, "original_audio"),
            recording(row, "audio_path"),
            Expectation(_text(row, "difference"), _text(row, "commonality")),
            _expected(row),
            _text(row, "effectiveness"),
            _text(row, "preservation"),
            _text(row, "overall"),
        )
        for row in read_rows(path, _REQUIRED_COLUMNS)
    ]


def _expected(row: Row) -> Expectation:
    if not row.text("edit_type"):
        return Expectation(*(_text(row, name) for name in _EXPECTED_COLUMNS))
    return read_expectation(row)


def _text(row: Row, name: str) -> str:
    """Return the field on one line, as the task puts it in a request."""
    return " ".join(row.require(name).split())
