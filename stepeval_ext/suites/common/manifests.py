"""What the suites that take their items from the setting `manifest` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, EditRequest, GenerateRequest, Item
from stepeval_ext.core.tasks import TaskContext
from stepeval_ext.io.files import user_path
from stepeval_ext.io.manifests import audio_path
from stepeval_ext.io.rows import Row
from stepeval_ext.suites.common.criteria import input_clip
from stepeval_ext.suites.common.settings import ManifestSettings

SAMPLE = Path("sample")


def manifest_path(context: TaskContext, sample: Path) -> Path:
    """`sample` is the suite's own, which `manifest=sample` stands for."""
    given = ManifestSettings.of(context.settings).manifest
    if context.trial:
        raise InputError(
            f"{context.name} has no trial. Name a system in --model_args, and for stepeval's own "
            f"few items add --metadata {context.name}.manifest=sample."
        )
    if given is None:
        raise InputError(
            f"{context.name} needs its items. Add --metadata {context.name}.manifest=FILE, or "
            f"{context.name}.manifest=sample for a few of stepeval's own."
        )
    return sample if given == SAMPLE and not given.is_file() else user_path(given).absolute()


@contextmanager
def own_manifest(context: TaskContext, sample: Path) -> Iterator[Path]:
    """`manifest_path`, whose faults name the task: a bare `manifest` goes to all of a run's."""
    path = manifest_path(context, sample)
    try:
        yield path
    except InputError as error:
        raise InputError(
            f"{error} (Read for {context.name}. To give that task a file of its own, write "
            f"{context.name}.manifest=FILE.)"
        ) from error


def with_ids(rows: Sequence[Row]) -> Iterator[tuple[str, Row]]:
    """An id names a clip's file, so two that differ only in letter case are the same."""
    lines: dict[str, int] = {}
    for row in rows:
        item_id = row.require("id")
        if (first := lines.setdefault(item_id.lower(), row.line)) != row.line:
            raise row.error(
                f"the id '{item_id}' is also on line {first}. Give each row its own id."
            )
        yield item_id, row


def recording_reader() -> Callable[[Row, str], Clip]:
    """Gives the recording that a row's field names. A file that rows share is read once."""
    read = cache(input_clip)

    def recording(row: Row, field: str) -> Clip:
        try:
            return read(audio_path(row, field))
        except InputError as error:
            if str(error).startswith(str(row.file)):
                raise
            raise row.error(f"'{field}': {error}") from error

    return recording


@dataclass(frozen=True)
class OneClip:
    """The procedure of a suite whose items have one clip each."""

    ask: Callable[[Item], GenerateRequest | EditRequest]
    iterations: tuple[int, ...] = ()

    def request(
        self, item: Item, iteration: int, previous: Clip | None
    ) -> GenerateRequest | EditRequest:
        return self.ask(item)
