"""Finding a clip in a SongEval result file, which knows it by part of its name alone."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.io.console import warn
from stepeval_ext.io.songeval import Ratings, key_of, read_results

_USE_A_CHECKOUT = "set songeval= to SongEval's checkout"


class ResultFile:
    """It goes by file names, never by ids: a rating under an id could be of any system's clip."""

    def __init__(self, path: Path) -> None:
        self._path, self._results = path, read_results(path)
        self._written = path.stat().st_mtime
        self._claimed: dict[str, Clip] = {}
        self._namesakes, self._warn_once = cache(_files_by_key), cache(warn)

    def ratings(self, clip: Clip) -> Ratings:
        key = key_of(clip.path.name)
        if key not in self._results:
            raise self._unrated(clip, key)
        if self._claimed.get(key) != clip:
            self._claim(key, clip)
        return self._results[key]

    def _claim(self, key: str, clip: Clip) -> None:
        first = self._claimed.setdefault(key, clip)
        # A namesake that this run does not score, as under --limit, may still have been rated.
        rivals = [] if first.sha256 == clip.sha256 else [first.path]
        rivals += [p for p in self._namesakes(clip.path.parent)[key] if not p.samefile(clip.path)]
        if rivals:
            raise InputError(
                f"{self._path}: '{key}' could be the rating of {clip.path} or of {rivals[0]}, "
                "since SongEval cuts a name at its first dot. Rename the clips and run it again, "
                f"or {_USE_A_CHECKOUT}."
            )
        if clip.path.stat().st_mtime > self._written:
            self._warn_once(
                f"some clips are newer than {self._path}. If they were made again since, run "
                "SongEval again."
            )

    def _unrated(self, clip: Clip, key: str) -> InputError:
        # A system's clips are named by their content, and one that is yet to be made has no name.
        if key in ("", clip.sha256):
            return InputError(
                f"{self._path} cannot be tied to clips that a system makes in this run. Either "
                f"{_USE_A_CHECKOUT}; or run with --predict_only and export_dir=, without "
                "songeval=, rate the export, and score that with system=files."
            )
        return InputError(
            f"{self._path} has no rating '{key}', for {clip.path}. Run SongEval on these clips "
            f"(it reads only .wav and .mp3), or {_USE_A_CHECKOUT}."
        )


def _files_by_key(folder: Path) -> defaultdict[str, list[Path]]:
    files = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in (".wav", ".mp3") and path.is_file():
            files[key_of(path.name)].append(path)
    return files
