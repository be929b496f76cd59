"""Running both stages, from the start or from the last checkpoint, and keeping their log."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from pydantic import BaseModel, JsonValue, ValidationError

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.engine.cache.locks import file_lock
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.io.console import notice, pluralize, progress, warn
from stepeval_ext.io.files import require_writable, write_atomically
from stepeval_ext.io.rows import read_text
from stepeval_ext.judges import audio_lm
from stepeval_ext.judges.local import TooLongError, check_duration
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.critique.judge_training.training.config import TrainingConfig
from stepeval_ext.suites.critique.judge_training.training.stages import Stage, build_stages

if TYPE_CHECKING:
    from stepeval_ext.suites.critique.judge_training.training.trainer import Trainer

_WARMUP_FRACTION = 0.05
_LOG_FILE = "training.json"
_CHECKPOINT_FILE = "checkpoint.pt"
_DATA_KEY = "data"
# These may change on resuming: files are compared by content, and checkpoints change no weight.
_NOT_COMPARED = {"pairs", "examples", "output", "checkpoint_steps"}


class LossPoint(BaseModel):
    step: int
    loss: float | None
    """The mean training loss since the previous point."""
    validation_loss: float


class StageLog(BaseModel):
    name: str
    curated_examples: int
    built_examples: int
    steps: int
    too_long: int = 0
    """How many times an example was left out because it was too long."""
    points: list[LossPoint] = []


class TrainingLog(BaseModel):
    """The content of `training.json`: the recipe, and the progress of each stage."""

    recipe: dict[str, JsonValue]
    stages: list[StageLog]
    finished: bool = False

    def write(self, folder: Path) -> None:
        write_atomically(folder / _LOG_FILE, self.model_dump_json(indent=2).encode() + b"\n")

    def require_same(self, earlier: "TrainingLog", folder: Path) -> None:
        changes = [
            f"{key} was {earlier.recipe.get(key)} and is {value}"
            for key, value in self.recipe.items()
            if key != _DATA_KEY and earlier.recipe.get(key) != value
        ]
        if changes or self.recipe != earlier.recipe:
            cause = "; ".join(changes) or "the pairs, the examples or the prompts have changed"
            raise InputError(
                f"{folder} holds another training run: {cause}. Change it back to resume, or set "
                "output to a new folder."
            )


def train(config: TrainingConfig, cache_dir: Path) -> TrainingLog:
    """Train an adapter into `config.output`, or resume training there. Returns the log."""
    require_extra(audio_lm.EXTRA, "stepeval train", "torch", "transformers", "peft")
    model = find_model("model", config.model, cache_dir)
    stages, folder = build_stages(config), config.output
    recipe = config.model_dump(mode="json", exclude=_NOT_COMPARED)
    recipe |= {"model": model.name, _DATA_KEY: {s.name: s.content_digest() for s in stages}}
    stage_logs = [
        StageLog(name=s.name, curated_examples=s.curated, built_examples=s.built, steps=s.steps)
        for s in stages
    ]
    log = TrainingLog(recipe=recipe, stages=stage_logs)
    with file_lock(cache_dir, digest(str(folder.resolve()))[:32], "training run"):
        if earlier := _read_earlier_log(folder):
            log.require_same(earlier, folder)
            weights = folder / audio_lm.ADAPTER_FOLDER / audio_lm.ADAPTER_WEIGHTS
            if earlier.finished and weights.is_file():
                notice(f"{folder} is already trained")
                return earlier
        import torch

        try:
            return _train(config, model, stages, log)
        except ClipChangedError as error:
            raise InputError(f"A clip changed during training: {error}. Put it back.") from error
        except torch.OutOfMemoryError as error:
            raise IncompleteError(
                "The GPU ran out of memory. Free it and run the same command again, or train into "
                "a new output with a lower max_tokens or shorter clips."
            ) from error


def _train(
    config: TrainingConfig, model: LocalModel, stages: Sequence[Stage], log: TrainingLog
) -> TrainingLog:
    from stepeval_ext.suites.critique.judge_training.training.trainer import Trainer

    _check_durations(chat := audio_lm.ChatProcessor(model), stages)
    trainer, folder = Trainer(config, model, chat), config.output
    if (folder / _CHECKPOINT_FILE).exists():
        resumed = TrainingLog.model_validate_json(trainer.restore(folder / _CHECKPOINT_FILE))
        log.require_same(resumed, folder)
        log = resumed
        last = [each for each in log.stages if each.points][-1]
        notice(f"resuming from step {last.points[-1].step:,} of {last.name}")
    else:
        for stage in stages:  # check now, because the first stage can take hours
            _require_short_examples(trainer, stage)
    log.write(folder)

    def save() -> None:
        write_atomically(folder / _CHECKPOINT_FILE, trainer.checkpoint(log.model_dump_json()))
        log.write(folder)

    for stage, stage_log in zip(stages, log.stages, strict=True):
        _train_stage(trainer, stage, stage_log, save)
    trainer.save_adapter(folder / audio_lm.ADAPTER_FOLDER)
    log.finished = True
    log.write(folder)
    (folder / _CHECKPOINT_FILE).unlink()
    return log


def _train_stage(trainer: "Trainer", stage: Stage, log: StageLog, save: Callable[[], None]) -> None:
    def record_point(step: int, losses: Sequence[float]) -> None:
        validation = trainer.validate(stage.validation).mean or 0.0
        loss = fmean(losses) if losses else None
        log.points.append(LossPoint(step=step, loss=loss, validation_loss=validation))
        notice(f"{stage.name}, step {step:,} of {stage.steps:,}: validation loss {validation:.4f}")

    if not log.points:
        notice(
            f"{stage.name}: {stage.curated:,} curated examples, {stage.built:,} built by stepeval"
        )
        trainer.begin_stage()
        record_point(0, [])
    if not (steps := range(log.points[-1].step, stage.steps)):
        return
    losses = []
    with progress(stage.name.capitalize(), len(steps)) as advance:
        for step in steps:
            rate, seed = _learning_rate(stage, step), stage.seed("drop", step)
            loss = trainer.step(stage.batch(step), rate, seed)
            if loss.too_long and not log.too_long:
                warn(f"{stage.name}: examples longer than max_tokens are left out and counted.")
            log.too_long += loss.too_long
            if loss.mean is not None:
                losses.append(loss.mean)
            advance(f"loss {losses[-1]:.4f}" if losses else "")
            if (step + 1) % stage.config.checkpoint_steps == 0 or step + 1 == stage.steps:
                record_point(step + 1, losses)
                losses.clear()
                save()


def _learning_rate(stage: Stage, step: int) -> float:
    """Return the step's rate: a short linear warm-up, then a linear decay."""
    warmup = math.ceil(_WARMUP_FRACTION * stage.steps)
    factor = min((step + 1) / warmup, (stage.steps - step) / (stage.steps - warmup + 1))
    return stage.config.learning_rate * factor


def _require_short_examples(trainer: "Trainer", stage: Stage) -> None:
    for split, examples in (("training", stage.examples), ("validation", stage.validation)):
        if not any(map(trainer.fits, examples)):
            raise InputError(
                f"Of the {pluralize(len(examples), f'{split} example')} for {stage.name}, none "
                f"fits in max_tokens={stage.config.max_tokens}. Raise it, or use shorter clips."
            )


def _check_durations(chat: audio_lm.ChatProcessor, stages: Sequence[Stage]) -> None:
    edits = (each.edit for stage in stages for each in (*stage.examples, *stage.validation))
    for clip in (clip for edit in edits for clip in (edit.original, edit.edited)):
        try:
            check_duration(clip, chat.max_seconds)
        except TooLongError as error:
            raise InputError(f"In {clip.path.parent}, {error}. Use shorter clips.") from error


def _read_earlier_log(folder: Path) -> TrainingLog | None:
    """Return the folder's log, or None if it has no trained weights that could be lost."""
    require_writable(folder, "Set output to another folder.")
    trained = any((folder / name).exists() for name in (_CHECKPOINT_FILE, audio_lm.ADAPTER_FOLDER))
    if not trained and not (folder / _LOG_FILE).exists():
        return None
    try:
        log = TrainingLog.model_validate_json(read_text(folder / _LOG_FILE))
    except (InputError, ValidationError):
        raise InputError(
            f"{folder} holds files that training would overwrite, and no valid {_LOG_FILE}. "
            "Set output to a new folder."
        ) from None
    return log if trained else None
