"""Two clips, what can be heard in them, what was expected, and what a good critic would say."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepeval_ext.core.items import Clip
from stepeval_ext.suites.critique.expectations import Expectation
from stepeval_ext.tools.judge_training.pairs.wording import instruction
from stepeval_ext.tools.judge_training.training.phrases import Phrases, phrases_for, plainly_differ


@dataclass(frozen=True)
class Case:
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
class TrueEdit:
    """A row of `stepeval pairs`."""

    original: Clip
    edited: Clip
    expected: Expectation
    original_caption: str
    target_caption: str


def right(edit: TrueEdit) -> Case:
    say, expected = phrases_for(edit.expected), edit.expected
    made, kept = say.made.format(expected.difference), say.kept.format(expected.commonality)
    return Case(edit.original, edit.edited, expected, expected, made, kept, say.succeeds)


def unchanged(edit: TrueEdit) -> Case:
    say = phrases_for(edit.expected)
    heard = Expectation(say.no_difference, edit.original_caption)
    case = replace(right(edit), edited=edit.original, heard=heard)
    return replace(case, effectiveness=say.untouched, overall=say.fails_untouched)


def wrong(edit: TrueEdit, other: TrueEdit) -> Case | None:
    """The clips hold one edit, and another was asked for."""
    case = right(edit)
    missed = expecting(case, difference=other.expected.difference)
    return None if missed == case else missed


def unrelated(edit: TrueEdit, other: TrueEdit) -> Case | None:
    """The edited clip is another recording altogether."""
    captions = (edit.original_caption, edit.target_caption)
    if not all(plainly_differ(caption, other.target_caption) for caption in captions):
        return None
    say, expected = phrases_for(edit.expected), edit.expected
    heard = Expectation(instruction(edit.original_caption, other.target_caption), say.none_shared)
    missed = say.missed.format(expected.difference, heard.difference)
    lost = say.lost.format(expected.commonality, heard.commonality)
    return Case(edit.original, other.edited, heard, expected, missed, lost, say.fails_both)


def expecting(case: Case, difference: str = "", commonality: str = "") -> Case:
    """With other expected captions, and assessments that fit them.

    A caption that might mean what was heard is not taken, as its right assessment is not known.
    """
    heard, own, say = case.heard, case.expected, case.phrases
    missed = plainly_differ(difference, heard.difference, own.difference)
    lost = plainly_differ(commonality, heard.commonality, own.commonality)
    if missed:
        case = replace(
            case,
            expected=replace(case.expected, difference=difference),
            effectiveness=say.missed.format(difference, heard.difference),
            overall=say.fails_missed,
        )
    if lost:
        case = replace(
            case,
            expected=replace(case.expected, commonality=commonality),
            preservation=say.lost.format(commonality, heard.commonality),
            overall=say.fails_both if missed else say.fails_lost,
        )
    return case


def shuffled(batch: Sequence[Case], share: float, chance: random.Random) -> list[Case]:
    """Each kind of expected caption is permuted by itself, and about `share` of cases take it."""
    differences, commonalities = (chance.sample(batch, len(batch)) for _ in range(2))

    def offered(case: Case, giver: Case) -> Expectation:
        taken = chance.random() < share and giver.phrases is case.phrases
        return giver.expected if taken else Expectation("", "")

    return [
        expecting(case, offered(case, first).difference, offered(case, second).commonality)
        for case, first, second in zip(batch, differences, commonalities, strict=True)
    ]
