"""Both stages, from the start or from the last checkpoint."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.engine.cache.locks import file_lock
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.io.console import notice, pluralize, progress, warn
from stepeval_ext.io.files import write_atomically
from stepeval_ext.judges.local import adapters
from stepeval_ext.judges.local.chat import EXTRA, Chat, TooLongError
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import find_model
from stepeval_ext.tools.judge_training.training.curriculum import stages_of
from stepeval_ext.tools.judge_training.training.journal import (
    CHECKPOINT,
    Journal,
    Point,
    StageLog,
    earlier_run,
)
from stepeval_ext.tools.judge_training.training.recipe import Recipe
from stepeval_ext.tools.judge_training.training.stages import Stage

if TYPE_CHECKING:
    from stepeval_ext.tools.judge_training.training.learner import Learner

_WARMUP_SHARE = 0.05


def train(recipe: Recipe, cache_dir: Path) -> Journal:
    for module in ("torch", "transformers", "peft"):
        require_extra(EXTRA, module, "stepeval train")
    model = find_model("model", recipe.model, cache_dir)
    stages, folder = stages_of(recipe), recipe.output
    journal = Journal.begun(recipe, model, stages)
    with file_lock(cache_dir, digest(str(folder.resolve()))[:32], "training run"):
        if earlier := earlier_run(folder):
            journal.require_same(earlier, folder)
            if earlier.finished and (folder / adapters.FOLDER / adapters.WEIGHTS).is_file():
                notice(f"{folder} is trained already")
                return earlier
        import torch

        try:
            return _train(recipe, model, stages, journal)
        except ClipChangedError as error:
            raise InputError(f"A clip changed during training: {error}. Put it back.") from error
        except torch.OutOfMemoryError as error:
            raise IncompleteError(
                "The GPU ran out of memory. Free it and run the same command again, or train into "
                "a new output with a lower max_tokens or shorter clips."
            ) from error


def _train(recipe: Recipe, model: LocalModel, stages: Sequence[Stage], journal: Journal) -> Journal:
    from stepeval_ext.tools.judge_training.training.learner import Learner

    _require_audible(chat := Chat(model), stages)
    learner, folder = Learner(recipe, model, chat), recipe.output
    if (folder / CHECKPOINT).exists():
        resumed = Journal.model_validate_json(learner.restore(folder / CHECKPOINT))
        journal.require_same(resumed, folder)
        journal = resumed
        log = [log for log in journal.stages if log.points][-1]
        notice(f"going on from step {log.points[-1].step:,} of {log.name}")
    else:
        for stage in stages:  # now, and not once the first stage has taken its hours
            _require_some_fit(learner, stage)
    journal.write(folder)

    def save() -> None:
        write_atomically(folder / CHECKPOINT, learner.snapshot(journal.model_dump_json()))
        journal.write(folder)

    for stage, log in zip(stages, journal.stages, strict=True):
        _teach(learner, stage, log, save)
    learner.save_adapter(folder / adapters.FOLDER)
    journal.finished = True
    journal.write(folder)
    (folder / CHECKPOINT).unlink()
    return journal


def _teach(learner: "Learner", stage: Stage, log: StageLog, save: Callable[[], None]) -> None:
    def mark(step: int, losses: Sequence[float]) -> None:
        held = learner.validate(stage.validation).mean or 0.0
        loss = fmean(losses) if losses else None
        log.points.append(Point(step=step, loss=loss, validation_loss=held))
        notice(f"{stage.name}, step {step:,} of {stage.steps:,}: validation loss {held:.4f}")

    if not log.points:
        notice(
            f"{stage.name}: {stage.curated:,} curated examples, {stage.built:,} built by stepeval"
        )
        learner.begin_stage()
        mark(0, [])
    if not (steps := range(log.points[-1].step, stage.steps)):
        return
    losses = []
    with progress(stage.name.capitalize(), len(steps)) as advance:
        for step in steps:
            loss = learner.learn(stage.batch(step), _rate(stage, step), stage.seed("drop", step))
            if loss.too_long and not log.too_long:
                warn(f"{stage.name}: what is longer than max_tokens is left out, and counted.")
            log.too_long += loss.too_long
            if loss.mean is not None:
                losses.append(loss.mean)
            advance(f"loss {losses[-1]:.4f}" if losses else "")
            if (step + 1) % stage.recipe.checkpoint_steps == 0 or step + 1 == stage.steps:
                mark(step + 1, losses)
                losses.clear()
                save()


def _rate(stage: Stage, step: int) -> float:
    """A short linear rise, then a linear fall."""
    rise = math.ceil(_WARMUP_SHARE * stage.steps)
    share = min((step + 1) / rise, (stage.steps - step) / (stage.steps - rise + 1))
    return stage.recipe.learning_rate * share


def _require_some_fit(learner: "Learner", stage: Stage) -> None:
    for use, lessons in (("training", stage.lessons), ("validation", stage.validation)):
        if not any(map(learner.fits, lessons)):
            raise InputError(
                f"Of the {pluralize(len(lessons), f'{use} example')} for {stage.name}, none fits in "
                f"max_tokens={stage.recipe.max_tokens}. Raise it, or use shorter clips."
            )


def _require_audible(chat: Chat, stages: Sequence[Stage]) -> None:
    cases = (each.case for stage in stages for each in (*stage.lessons, *stage.validation))
    for clip in (clip for case in cases for clip in (case.original, case.edited)):
        try:
            chat.require_audible(clip)
        except TooLongError as error:
            raise InputError(f"In {clip.path.parent}, {error}. Use shorter clips.") from error
