"""Reading SongEval's result.json, from the user or from a run of its checkout."""

from collections.abc import Mapping
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.manifests import normalize_file_name
from stepeval_ext.io.rows import finite_number, normalize_name, read_object

AXES = ("coherence", "musicality", "memorability", "clarity", "naturalness")
LOWEST, HIGHEST = 1, 5
Ratings = Mapping[str, float]


def result_key(file_name: str) -> str:
    """Return a file's key in result.json, which is its name up to the first dot."""
    return normalize_file_name(file_name.partition(".")[0]).strip()


def read_results(path: Path) -> dict[str, Ratings]:
    """Return each clip's ratings, by its `result_key`."""
    results = read_object(path)
    if not results:
        raise InputError(
            f"{path} rates no clip. SongEval reads only the .wav and .mp3 files at the top of "
            "its folder: run it again on those."
        )
    return {
        normalize_file_name(key).strip(): _parse_ratings(path, key, result)
        for key, result in results.items()
    }


def _parse_ratings(path: Path, key: str, result: object) -> Ratings:
    fields = result if isinstance(result, dict) else {}
    given = {normalize_name(name): value for name, value in fields.items()}
    ratings = {axis: finite_number(given.get(axis)) or 0 for axis in AXES}
    for axis, rating in ratings.items():
        if not LOWEST <= rating <= HIGHEST:
            raise InputError(
                f"{path}: '{key}' has no {axis.title()} from {LOWEST} to {HIGHEST}"
                + (f" (it is {given[axis]!r})" if axis in given else "")
                + ". Give result.json as SongEval's eval.py wrote it."
            )
    return ratings
