"""SongEval's five ratings, read from its result file or computed by the user's checkout.

A result file names each clip by its file name up to the first dot. To get one for a class's clips,
export them with `export_dir` and `--predict_only`, run SongEval on them, and use `system=files`.
"""

import shutil
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from stepeval_ext.io.songeval import AXES, HIGHEST, LOWEST, Ratings, read_results, result_key
from stepeval_ext.sdk import (
    Clip,
    Criterion,
    InputError,
    Item,
    LocalModel,
    MeasureRequest,
    MeasureSpec,
    MetricValues,
    ScoringContext,
    digest,
    find_model,
    user_path,
)
from stepeval_ext.suites.common.criteria import quality_metric
from stepeval_ext.suites.instruct_audio.settings import InstructAudioSettings

_SETTING = "songeval"
_METRICS = tuple(quality_metric(f"songeval_{axis}", LOWEST, HIGHEST, _SETTING) for axis in AXES)
# Only these are hashed, because a checkout may also hold outputs and virtual environments.
_MODEL_FILES = ("eval.py", "model.py", "config.yaml", "ckpt/model.safetensors")
_USE_A_CHECKOUT = "set songeval= to SongEval's checkout"


def songeval_criterion(settings: InstructAudioSettings) -> tuple[Criterion, str]:
    """Return the criterion, and the name of the ratings' source for the signature."""
    path = settings.songeval
    if path is None:
        no_values = dict.fromkeys(metric.name for metric in _METRICS)
        missing = "SongEval ratings (set songeval= to its result.json or its checkout)"
        return Criterion(_METRICS, lambda *_: no_values, missing_input=lambda _: missing), "none"
    if (path / "eval.py").is_file():
        return _checkout_criterion(path, settings)
    results = _ResultFile(path / "result.json" if path.is_dir() else path)
    return Criterion(_METRICS, results.score), "result-file"


def _values(ratings: Ratings) -> MetricValues:
    return {metric.name: ratings[axis] for metric, axis in zip(_METRICS, AXES, strict=True)}


def _checkout_criterion(folder: Path, settings: InstructAudioSettings) -> tuple[Criterion, str]:
    for name in _MODEL_FILES:
        if not (folder / name).is_file():
            raise InputError(f"songeval={folder} has no {name}. Give a full checkout of SongEval.")
    files = [find_model(_SETTING, str(folder / n), settings.cache_dir).name for n in _MODEL_FILES]
    model = LocalModel(_SETTING, f"local@{digest(files)[:12]}", folder)
    spec = MeasureSpec("songeval", model, (("python", _find_python(settings.songeval_python)),))

    def score(item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        return _values(scoring.measure(MeasureRequest("songeval", spec, (clip,))))

    return Criterion(_METRICS, score, measures=(spec,)), model.name


def _find_python(given: str | None) -> str:
    if given is None:
        return sys.executable
    for inside in ("", "bin/python", "Scripts/python.exe", "python.exe"):
        if found := shutil.which(user_path(given) / inside):
            return str(Path(found).absolute())
    raise InputError(
        f"songeval_python={given} is not a program that can be run. Give the Python that has "
        "SongEval's requirements, or its environment's folder."
    )


class _ResultFile:
    """Looks up clips in SongEval's result.json, which is keyed by part of the file name.

    It never looks up an item's id, because a rating under an id could be of any system's clip.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._results = path, read_results(path)
        self._modified = path.stat().st_mtime
        self._checked: dict[str, Clip] = {}
        self._files_by_key = cache(_files_by_key)

    def score(self, item: Item, clip: Clip, scoring: ScoringContext) -> MetricValues:
        key = result_key(clip.path.name)
        if key not in self._results:
            raise self._no_rating_error(clip, key)
        if self._checked.get(key) != clip:
            self._check(key, clip)
        return _values(self._results[key])

    def _check(self, key: str, clip: Clip) -> None:
        """Raise if another file has the same key, or if the clip is newer than its rating."""
        first = self._checked.setdefault(key, clip)
        others = [] if first.sha256 == clip.sha256 else [first.path]
        # SongEval may have rated a file that this run does not score, as under --limit.
        same_key = self._files_by_key(clip.path.parent)[key]
        others += [path for path in same_key if not path.samefile(clip.path)]
        if others:
            raise InputError(
                f"{self._path}: '{key}' could be the rating of {clip.path} or of {others[0]}, "
                "since SongEval cuts a name at its first dot. Rename the clips and run it again, "
                f"or {_USE_A_CHECKOUT}."
            )
        if clip.path.stat().st_mtime > self._modified:
            raise InputError(
                f"{clip.path} is newer than {self._path}, which may have rated another sound. Run "
                "SongEval again. If the clips were only copied, touch that file."
            )

    def _no_rating_error(self, clip: Clip, key: str) -> InputError:
        # A generated clip is named by its hash, and has no name before it is made.
        if key in ("", clip.sha256):
            return InputError(
                f"{self._path} cannot be matched with clips that a system makes in this run. "
                f"Either {_USE_A_CHECKOUT}; or run with --predict_only and export_dir=, "
                "without songeval=, rate the export, and score that with system=files."
            )
        return InputError(
            f"{self._path} has no rating '{key}', for {clip.path}. Run SongEval on these clips "
            f"(it reads only .wav and .mp3), or {_USE_A_CHECKOUT}."
        )


def _files_by_key(folder: Path) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in (".wav", ".mp3") and path.is_file():
            files[result_key(path.name)].append(path)
    return files
