"""SongEval's five axes, from its result file or from the user's checkout."""

import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.measures import LocalModel, MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, ScoringContext
from stepeval_ext.io.files import user_path
from stepeval_ext.io.songeval import AXES, HIGHEST, LOWEST, Ratings
from stepeval_ext.services.local_models import find_model
from stepeval_ext.suites.instruct_audio.result_file import ResultFile
from stepeval_ext.suites.instruct_audio.settings import InstructAudioSettings

SETTING = "songeval"
METRICS = tuple(
    Metric(f"songeval_{axis}", True, LOWEST, HIGHEST, failure_value=LOWEST, options=(SETTING,))
    for axis in AXES
)
# Only these are hashed: a checkout also gathers outputs and environments.
_MODEL_FILES = ("eval.py", "model.py", "config.yaml", "ckpt/model.safetensors")


def songeval_criterion(settings: InstructAudioSettings) -> tuple[Criterion, str]:
    """Also gives what the signature says of the ratings' source."""
    path = settings.songeval
    if path is None:
        lack = "songeval=, its result.json or its checkout"
        return Criterion(METRICS, lambda *_: {}, missing_input=lambda item: lack), "none"
    if (path / "eval.py").is_file():
        return _by_checkout(path, settings)
    results = ResultFile(path / "result.json" if path.is_dir() else path)
    return Criterion(METRICS, lambda _, clip, __: _values(results.ratings(clip))), "result-file"


def _values(ratings: Ratings) -> Mapping[str, float]:
    return {metric.name: ratings[axis] for metric, axis in zip(METRICS, AXES, strict=True)}


def _by_checkout(folder: Path, settings: InstructAudioSettings) -> tuple[Criterion, str]:
    for name in _MODEL_FILES:
        if not (folder / name).is_file():
            raise InputError(f"songeval={folder} has no {name}. Give a whole checkout of SongEval.")
    files = [find_model(SETTING, str(folder / n), settings.cache_dir).name for n in _MODEL_FILES]
    model = LocalModel(SETTING, f"local@{digest(files)[:12]}", folder)
    spec = MeasureSpec("songeval", model, (("python", _python(settings.songeval_python)),))

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> Mapping[str, float]:
        return _values(scoring.measure(MeasureRequest("songeval", spec, (clip,))))

    return Criterion(METRICS, score, measures=(spec,)), model.name


def _python(given: str | None) -> str:
    if given is None:
        return sys.executable
    for inside in ("", "bin/python", "Scripts/python.exe", "python.exe"):
        if found := shutil.which(user_path(given) / inside):
            return str(Path(found).absolute())
    raise InputError(
        f"songeval_python={given} is no program that can be run. Give the Python that has "
        "SongEval's requirements, or its environment's folder."
    )
