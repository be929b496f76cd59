"""Helpers for the suites that read their items from the setting `manifest`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.console import progress
from stepeval_ext.io.files import user_path
from stepeval_ext.io.hashes import ClipReader
from stepeval_ext.io.manifests import audio_path
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.common.criteria import input_clip
from stepeval_ext.suites.common.settings import ManifestSettings

_SAMPLE = Path("sample")


def given_manifest(context: TaskContext) -> Path | None:
    """Return the setting `manifest`. Raises in a trial, which such a task does not have."""
    if context.trial:
        raise InputError(
            f"{context.name} has no trial. Name a system in --model_args. To use stepeval's "
            f"sample items, add --metadata {context.name}.manifest=sample."
        )
    return ManifestSettings.of(context.settings).manifest


def is_sample(manifest: Path) -> bool:
    return manifest == _SAMPLE and not manifest.is_file()


@contextmanager
def task_manifest(context: TaskContext, sample: Path) -> Iterator[Path]:
    """Yield the path of the task's manifest, and add the task's name to any input error.

    A plain `manifest=FILE` goes to every task of a run, so an error must say which one failed.

    Args:
        context: The task.
        sample: The suite's shipped manifest, which `manifest=sample` selects.
    """
    given = given_manifest(context)
    if given is None:
        raise InputError(
            f"{context.name} needs its items. Add --metadata {context.name}.manifest=FILE, or "
            f"{context.name}.manifest=sample for stepeval's sample items."
        )
    try:
        yield sample if is_sample(given) else user_path(given).absolute()
    except InputError as error:
        raise InputError(
            f"{error} (The file was read for {context.name}. To give that task a file of its own, "
            f"write {context.name}.manifest=FILE.)"
        ) from error


def with_ids(rows: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """Yield each row's id with the row. Raises if an id is repeated."""
    lines: dict[str, int] = {}
    for row in rows:
        item_id = row.require("id")
        # An id names a clip's file, and some file systems ignore letter case.
        if (first := lines.setdefault(item_id.lower(), row.line)) != row.line:
            raise row.error(
                f"the id '{item_id}' is also on line {first}. Give each row its own id."
            )
        yield item_id, row


def recording_reader() -> Callable[[Row, str], Clip]:
    """Return a function that reads the recording in a row's field. It reads each file once."""
    read = cache(input_clip)

    def recording(row: Row, field: str) -> Clip:
        try:
            return read(audio_path(row, field))
        except InputError as error:
            if str(error).startswith(str(row.file)):
                raise
            raise row.error(f"'{field}': {error}") from error

    return recording


def input_clips(paths: Sequence[Path], cache_dir: Path) -> list[Clip]:
    """Read many recordings that come with a task. One that an earlier run read is not opened."""
    reader, clips = ClipReader(cache_dir), []
    with progress("Reading the task's recordings", len(paths)) as advance:
        for path in paths:
            clips.append(clip if isinstance(clip := reader.read(path), Clip) else input_clip(path))
            advance("clips")
    reader.save()
    return clips
