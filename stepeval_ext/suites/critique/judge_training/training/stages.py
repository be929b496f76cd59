"""The two training stages: their examples, and the batch of each step."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.suites.critique import prompts
from stepeval_ext.suites.critique.judge_training.training import edits
from stepeval_ext.suites.critique.judge_training.training.config import TrainingConfig
from stepeval_ext.suites.critique.judge_training.training.edits import EditExample, PairRow

RequestForm = Literal["describe", "single", "assess"]
"""One of the requests that `audio_edit_critique` makes."""

_FAILURE_PERIOD = 8
"""Of this many examples, one is an unchanged clip, one a wrong edit, and one an unrelated clip."""
_VALIDATION_PERIOD = 10
_MAX_TRIES = 50
# Without "describe" in the second stage, the model forgets how to answer that request.
_STEPWISE_FORMS: tuple[RequestForm, ...] = ("single", "describe", "assess")


@dataclass(frozen=True)
class TrainingExample:
    """One request about an edit, with the reply that the model should learn."""

    edit: EditExample
    form: RequestForm

    @property
    def parts(self) -> tuple[str | Clip, ...]:
        return self._prompt.parts(self.edit.original, self.edit.edited)

    @property
    def reply(self) -> str:
        edit = self.edit
        steps = (
            *(edit.heard.difference, edit.heard.commonality),
            *(edit.expected.difference, edit.expected.commonality or prompts.NOT_GIVEN),
            *(edit.effectiveness, edit.preservation, edit.overall),
        )
        return self._prompt.reply(dict(zip(prompts.STEPS, steps, strict=True)))

    @property
    def _prompt(self) -> prompts.CritiquePrompt:
        expected, heard = self.edit.expected, self.edit.heard
        if self.form == "describe":
            return prompts.describe_request(prompts.language_of(expected))
        if self.form == "single":
            return prompts.single_request(expected)
        return prompts.assess_request(expected, heard.difference, heard.commonality)


@dataclass(frozen=True)
class Stage:
    name: str
    config: TrainingConfig
    epochs: int
    shuffle: float
    examples: Sequence[TrainingExample]
    validation: Sequence[TrainingExample]
    curated: int
    built: int
    """How many of its examples are the user's, and how many are stepeval's."""

    @property
    def steps(self) -> int:
        return self.epochs * self._steps_per_epoch

    def batch(self, step: int) -> list[TrainingExample]:
        """Return the batch. It depends only on `step`, so a resumed run needs no random state."""
        epoch, position = divmod(step, self._steps_per_epoch)
        order = _permutation(len(self.examples), self.seed("order", epoch))
        size = self.config.batch_size
        batch = [self.examples[index] for index in order[position * size : (position + 1) * size]]
        rng = random.Random(self.seed("shuffle", step))
        shuffled = edits.shuffle_expectations([each.edit for each in batch], self.shuffle, rng)
        return [replace(each, edit=edit) for each, edit in zip(batch, shuffled, strict=True)]

    def seed(self, purpose: str, number: int) -> int:
        return int(digest([self.config.seed, self.name, purpose, number])[:15], 16)

    def content_digest(self) -> str:
        """Return a digest of every clip, question and reply."""
        return digest(
            [
                digest([[getattr(part, "sha256", part) for part in each.parts], each.reply])
                for each in (*self.examples, *self.validation)
            ]
        )

    @property
    def _steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.config.batch_size)


@lru_cache(maxsize=1)
def _permutation(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)


def build_stages(config: TrainingConfig) -> list[Stage]:
    """Read the pairs and the curated examples, and return the captioning and stepwise stages."""
    curated = edits.read_curated(config.examples) if config.examples else []
    train, val = (edits.read_pairs(config.pairs, split) for split in ("train", "validation"))
    _require_disjoint(train, val)
    rng = random.Random(config.seed)
    for each in (train, val):
        rng.shuffle(each)
    rng.shuffle(curated)
    val = val[: config.validation_pairs]
    return [_captioning(config, train, val), _stepwise(config, train, val, curated)]


def _captioning(config: TrainingConfig, train: list[PairRow], val: list[PairRow]) -> Stage:
    def describe(pairs: list[PairRow]) -> list[TrainingExample]:
        unchanged = map(edits.unchanged_clip, pairs[::_FAILURE_PERIOD])
        return _examples([*map(edits.correct_edit, pairs), *unchanged], "describe")

    examples, epochs = describe(train), config.captioning_epochs
    return Stage("captioning", config, epochs, 0, examples, describe(val), 0, len(examples))


def _stepwise(
    config: TrainingConfig, train: list[PairRow], val: list[PairRow], curated: list[EditExample]
) -> Stage:
    split = len(curated) // _VALIDATION_PERIOD
    curated, curated_held_out = curated[split:], curated[:split]
    if curated:
        built = [*map(edits.unchanged_clip, train[: max(1, len(curated) // _FAILURE_PERIOD)])]
    else:
        built = _build_edits(train[: config.stepwise_pairs])
    examples = _examples(curated + built, *_STEPWISE_FORMS)
    validation = _examples(curated_held_out or _build_edits(val), *_STEPWISE_FORMS)
    epochs, counts = config.stepwise_epochs, (len(curated), len(built))
    return Stage("stepwise", config, epochs, config.shuffle, examples, validation, *counts)


def _build_edits(pairs: Sequence[PairRow]) -> list[EditExample]:
    """Return one example for each pair: mostly correct edits, and three kinds of failure."""
    built, failure_at = [], {3: edits.wrong_edit, 5: edits.unrelated_clip}
    for number, pair in enumerate(pairs):
        others = [pairs[(number + step) % len(pairs)] for step in range(1, _MAX_TRIES)]
        if number % _FAILURE_PERIOD == 1:
            built.append(edits.unchanged_clip(pair))
        elif make_failure := failure_at.get(number % _FAILURE_PERIOD):
            failures = filter(None, (make_failure(pair, other) for other in others))
            built.append(next(failures, edits.unchanged_clip(pair)))
        else:
            built.append(edits.correct_edit(pair))
    return built


def _examples(chosen: Sequence[EditExample], *forms: RequestForm) -> list[TrainingExample]:
    return [TrainingExample(edit, form) for edit in chosen for form in forms]


def _require_disjoint(train: Sequence[PairRow], val: Sequence[PairRow]) -> None:
    train_hashes = {clip.sha256 for pair in train for clip in (pair.original, pair.edited)}
    for clip in (clip for pair in val for clip in (pair.original, pair.edited)):
        if clip.sha256 in train_hashes:
            raise InputError(
                f"{clip.path} is in both train.jsonl and validation.jsonl, so the validation loss "
                "would be too low. Remove it from one."
            )
