"""What a training run was asked to do, and how far it has come: `training.json` in its output."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.files import require_writable, write_atomically
from stepeval_ext.io.rows import read_text
from stepeval_ext.judges.local import adapters
from stepeval_ext.tools.judge_training.training.recipe import Recipe
from stepeval_ext.tools.judge_training.training.stages import Stage

JOURNAL = "training.json"
CHECKPOINT = "checkpoint.pt"
_DATA = "data"
# Files count by what they hold, and when checkpoints are written changes no weight.
_NOT_OF_THE_RESULT = {"pairs", "examples", "output", "checkpoint_steps"}


class Point(BaseModel):
    step: int
    loss: float | None
    """The mean since the point before."""
    validation_loss: float


class StageLog(BaseModel):
    name: str
    curated_examples: int
    built_examples: int
    steps: int
    too_long: int = 0
    """How often a lesson was left out for its length."""
    points: list[Point] = []


class Journal(BaseModel):
    recipe: dict[str, JsonValue]
    stages: list[StageLog]
    finished: bool = False

    @classmethod
    def begun(cls, recipe: Recipe, model: LocalModel, stages: Sequence[Stage]) -> "Journal":
        fixed = recipe.model_dump(mode="json", exclude=_NOT_OF_THE_RESULT)
        data: JsonValue = {stage.name: stage.content() for stage in stages}
        logs = [
            StageLog(name=s.name, curated_examples=s.curated, built_examples=s.built, steps=s.steps)
            for s in stages
        ]
        return cls(recipe=fixed | {"model": model.name, _DATA: data}, stages=logs)

    def write(self, folder: Path) -> None:
        write_atomically(folder / JOURNAL, self.model_dump_json(indent=2).encode() + b"\n")

    def require_same(self, earlier: "Journal", folder: Path) -> None:
        changes = [
            f"{key} was {earlier.recipe.get(key)} and is {value}"
            for key, value in self.recipe.items()
            if key != _DATA and earlier.recipe.get(key) != value
        ]
        if changes or self.recipe != earlier.recipe:
            what = "; ".join(changes) or "the pairs, the examples or the prompts have changed"
            raise InputError(
                f"{folder} holds another training run: {what}. Change it back to go on, or set "
                "output to a new folder."
            )


def earlier_run(folder: Path) -> Journal | None:
    """None where the folder holds no trained weights, and so nothing that could be lost."""
    require_writable(folder, "Set output to another folder.")
    trained = any((folder / name).exists() for name in (CHECKPOINT, adapters.FOLDER))
    if not trained and not (folder / JOURNAL).exists():
        return None
    try:
        journal = Journal.model_validate_json(read_text(folder / JOURNAL))
    except (InputError, ValidationError):
        raise InputError(
            f"{folder} holds files that training would overwrite, and no {JOURNAL} of stepeval's. "
            "Set output to a new folder."
        ) from None
    return journal if trained else None
