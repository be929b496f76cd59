"""What each stage teaches, and which lessons make each of its steps."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from stepeval_ext.core.digests import digest
from stepeval_ext.core.items import Clip
from stepeval_ext.suites.critique import prompts
from stepeval_ext.tools.judge_training.training.cases import Case, shuffled
from stepeval_ext.tools.judge_training.training.recipe import Recipe

Form = Literal["describe", "single", "assess"]
"""One of the requests that `audio_edit_critique` makes."""


@dataclass(frozen=True)
class Lesson:
    case: Case
    form: Form

    @property
    def parts(self) -> tuple[str | Clip, ...]:
        return self._prompt.parts(self.case.original, self.case.edited)

    @property
    def reply(self) -> str:
        case = self.case
        steps = (
            *(case.heard.difference, case.heard.commonality),
            *(case.expected.difference, case.expected.commonality or prompts.NOT_GIVEN),
            *(case.effectiveness, case.preservation, case.overall),
        )
        return self._prompt.reply(dict(zip(prompts.STEPS, steps, strict=True)))

    @property
    def _prompt(self) -> prompts.Prompt:
        expected, heard = self.case.expected, self.case.heard
        if self.form == "describe":
            return prompts.describe_request(prompts.language_of(expected))
        if self.form == "single":
            return prompts.single_request(expected)
        return prompts.assess_request(expected, heard.difference, heard.commonality)


@dataclass(frozen=True)
class Stage:
    name: str
    recipe: Recipe
    epochs: int
    shuffle: float
    lessons: Sequence[Lesson]
    validation: Sequence[Lesson]
    curated: int
    built: int
    """How many of its examples are the user's, and how many are stepeval's."""

    @property
    def steps(self) -> int:
        return self.epochs * self._steps_an_epoch

    def batch(self, step: int) -> list[Lesson]:
        """It depends on the step's number alone, so a resumed run needs no state of chance."""
        epoch, place = divmod(step, self._steps_an_epoch)
        order = _order(len(self.lessons), self.seed("order", epoch))
        size = self.recipe.batch_size
        lessons = [self.lessons[index] for index in order[place * size : (place + 1) * size]]
        chance = random.Random(self.seed("shuffle", step))
        cases = shuffled([lesson.case for lesson in lessons], self.shuffle, chance)
        return [replace(lesson, case=case) for lesson, case in zip(lessons, cases, strict=True)]

    def seed(self, purpose: str, number: int) -> int:
        return int(digest([self.recipe.seed, self.name, purpose, number])[:15], 16)

    def content(self) -> str:
        """A digest of every clip, question and reply."""
        return digest(
            [
                digest([[getattr(part, "sha256", part) for part in each.parts], each.reply])
                for each in (*self.lessons, *self.validation)
            ]
        )

    @property
    def _steps_an_epoch(self) -> int:
        return math.ceil(len(self.lessons) / self.recipe.batch_size)


@lru_cache(maxsize=1)
def _order(count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(count), count)
