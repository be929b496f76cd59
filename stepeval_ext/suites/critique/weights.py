"""The formulas of `edit_score` and `faith_score`, and the file that holds their weights."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from scipy.special import expit

from stepeval_ext.sdk import InputError, digest, read_object, suggest, write_atomically
from stepeval_ext.suites.critique.prompts import DESCRIPTIONS

EDIT_SCORE, FAITH_SCORE = "edit_score", "faith_score"
CAPTION_METRICS = tuple(
    f"{step}_{kind}"
    for step in DESCRIPTIONS
    for kind in ("cider_d", "rouge_l", "similarity", "fense")
)
DEFAULT_NAME = "stepeval-uncalibrated-1"
"""For the signature. The paper's weights are not known. New defaults need a new name."""

_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


@dataclass(frozen=True)
class Formula:
    """A sigmoid of a weighted sum of caption metrics."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    bias: _Number
    weights: Annotated[dict[str, _Number], Field(min_length=1)]
    """By the name of a caption metric."""

    def __call__(self, values: Mapping[str, float]) -> float:
        return float(expit(self.bias + sum(w * values[name] for name, w in self.weights.items())))


DEFAULTS = {
    score: Formula(-4, {f"{step}_cider_d": 0.1, f"{step}_rouge_l": 3, f"{step}_similarity": 4})
    for score, step in zip((EDIT_SCORE, FAITH_SCORE), DESCRIPTIONS, strict=True)
}


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The content of a weights file. A score that is not in it keeps the default formula."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    format: Literal[1] = 1
    scores: Annotated[dict[str, Formula], Field(min_length=1)]
    fitted_with: dict[str, str] = field(default_factory=dict)
    """The models and the form that gave the caption metrics."""

    @property
    def name(self) -> str:
        """A name for the signature. It depends only on the numbers, not on the file's layout."""
        numbers = {score: asdict(formula) for score, formula in self.scores.items()}
        return f"calibrated@{digest(numbers)[:12]}"

    def write(self, path: Path) -> None:
        write_atomically(path, f"{json.dumps(asdict(self), indent=2)}\n".encode())


def read_calibration(path: Path) -> Calibration:
    try:
        calibration = TypeAdapter(Calibration).validate_python(read_object(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path} is not a file of weights ({'.'.join(map(str, first['loc']))}: {first['msg']})"
            ". Give one as `stepeval calibrate` wrote it."
        ) from None
    for score, formula in calibration.scores.items():
        _require_known(path, [score], DEFAULTS)
        _require_known(path, formula.weights, CAPTION_METRICS)
    return calibration


def _require_known(path: Path, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{path} names an unknown metric '{name}'. {suggest(name, known)}")
