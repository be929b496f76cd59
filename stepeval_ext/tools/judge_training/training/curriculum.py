"""The two stages, from the pairs and any curated examples."""

import random
from collections.abc import Sequence

from stepeval_ext.core.errors import InputError
from stepeval_ext.tools.judge_training.training.cases import (
    Case,
    TrueEdit,
    right,
    unchanged,
    unrelated,
    wrong,
)
from stepeval_ext.tools.judge_training.training.examples import read_curated, read_true_edits
from stepeval_ext.tools.judge_training.training.recipe import Recipe
from stepeval_ext.tools.judge_training.training.stages import Form, Lesson, Stage

_EVERY = 8
"""One example in so many is an unchanged clip, one a wrong edit, and one another recording."""
_HELD_OUT_EVERY = 10
_MOST_TRIES = 50
# Left out of the second stage, the blind form's first request is forgotten.
_STEPWISE: tuple[Form, ...] = ("single", "describe", "assess")


def stages_of(recipe: Recipe) -> list[Stage]:
    curated = read_curated(recipe.examples) if recipe.examples else []
    train, held = (read_true_edits(recipe.pairs, split) for split in ("train", "validation"))
    _require_apart(train, held)
    chance = random.Random(recipe.seed)
    for each in (train, held):
        chance.shuffle(each)
    chance.shuffle(curated)
    held = held[: recipe.validation_pairs]
    return [_captioning(recipe, train, held), _stepwise(recipe, train, held, curated)]


def _captioning(recipe: Recipe, train: Sequence[TrueEdit], held: Sequence[TrueEdit]) -> Stage:
    taught, checked = (
        _lessons([*map(right, edits), *map(unchanged, edits[::_EVERY])], "describe")
        for edits in (train, held)
    )
    return Stage("captioning", recipe, recipe.captioning_epochs, 0, taught, checked, 0, len(taught))


def _stepwise(
    recipe: Recipe, train: Sequence[TrueEdit], held: Sequence[TrueEdit], curated: Sequence[Case]
) -> Stage:
    spare = len(curated) // _HELD_OUT_EVERY
    own = curated[spare:]
    if curated:
        built = [unchanged(edit) for edit in train[: max(1, len(own) // _EVERY)]]
    else:
        built = _built(train[: recipe.stepwise_pairs])
    taught = _lessons([*own, *built], *_STEPWISE)
    checked = _lessons(curated[:spare] or _built(held), *_STEPWISE)
    epochs = recipe.stepwise_epochs
    return Stage("stepwise", recipe, epochs, recipe.shuffle, taught, checked, len(own), len(built))


def _built(edits: Sequence[TrueEdit]) -> list[Case]:
    cases = []
    for number, edit in enumerate(edits):
        others = [edits[(number + step) % len(edits)] for step in range(1, _MOST_TRIES)]
        if number % _EVERY == 1:
            cases.append(unchanged(edit))
        elif spoil := {3: wrong, 5: unrelated}.get(number % _EVERY):
            spoilt = filter(None, (spoil(edit, other) for other in others))
            cases.append(next(spoilt, unchanged(edit)))
        else:
            cases.append(right(edit))
    return cases


def _lessons(cases: Sequence[Case], *forms: Form) -> list[Lesson]:
    return [Lesson(case, form) for case in cases for form in forms]


def _require_apart(train: Sequence[TrueEdit], held: Sequence[TrueEdit]) -> None:
    taught = {clip.sha256 for edit in train for clip in (edit.original, edit.edited)}
    for clip in (clip for edit in held for clip in (edit.original, edit.edited)):
        if clip.sha256 in taught:
            raise InputError(
                f"{clip.path} is in both train.jsonl and validation.jsonl, so the validation loss "
                "would flatter. Remove it from one."
            )
