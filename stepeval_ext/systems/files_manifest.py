"""Matching the rows of a manifest to a task's items."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tasks import FoundClips, Task
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.manifests import (
    audio_path,
    iteration_of,
    require_one_numbering,
    warn_of_shared_clips,
    written_path,
)
from stepeval_ext.io.rows import Row, plain_name, read_rows

_CONTENT_FIELDS = ("speaker", "task_sub", "gen_text")
Content = tuple[str, ...]


def clips_in_manifest(manifest: Path, task: Task) -> FoundClips:
    names = {plain_name(name) for name in (task.name, *task.item_set.subset_names)}
    rows = [
        row
        for row in read_rows(manifest, ("audio_path",))
        if plain_name(row.text("task") or task.name) in names
    ]
    matched = list(_Matcher(task).match(rows))
    require_one_numbering((row, iteration) for row, iteration, _ in matched)
    warn_of_shared_clips(row for row, _, _ in matched)
    found: defaultdict[Iteration, dict[str, Path]] = defaultdict(dict)
    absent = []
    for row, iteration, item in matched:
        paths, path = found[iteration], audio_path(row)
        if path.is_file():
            paths[item.id] = path
        else:
            absent.append(row)
    if absent and len(absent) == len(matched):
        raise absent[0].error(
            f"{written_path(absent[0])} is missing, as are all {pluralize(len(absent), 'clip')} of "
            f"{task.name}. Give paths relative to the working directory or to the manifest."
        )
    return dict(found)


class _Matcher:
    def __init__(self, task: Task) -> None:
        self._task = task.name
        items = task.item_set.items
        self._by_id = {_plain(item.id): item for item in items} | {item.id: item for item in items}
        speakers = {item.speaker for item in items}
        self._only_speaker = speakers.pop() if len(speakers) == 1 else None
        # Rows that repeat a text are taken in the order of the task's file.
        self._by_content: defaultdict[Content, list[Item]] = defaultdict(list)
        for item in items:
            self._by_content[_content(item)].append(item)

    def match(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Iteration, Item]]:
        named = [(row, self._named_by_id(row)) for row in rows]
        lines: dict[tuple[Iteration, str], int] = {}
        strays = []
        # Rows with a known id go first, so that a match by text cannot take their item.
        for row, item in sorted(named, key=lambda pair: pair[1] is None):
            candidates = [item] if item else self._named_by_content(row)
            if not candidates:
                strays.append(row)
                continue
            iteration = iteration_of(row)
            free = next((c for c in candidates if (iteration, c.id) not in lines), None)
            if free is None:
                raise row.error(
                    f"line {lines[iteration, candidates[-1].id]} already gives the clip for "
                    f"{candidates[-1].id}. Remove one, or tell them apart with a field 'iter'."
                )
            lines[iteration, free.id] = row.line
            yield row, iteration, free
        # A row that names no task may be meant for another one.
        if strays := [row for row in strays if row.text("task")]:
            warn(
                f"{strays[0].file}: {pluralize(len(strays), 'row')}, from line {strays[0].line}, "
                f"match no row of {self._task}, by id or by speaker, label and text. "
                "They are not scored."
            )

    def _named_by_id(self, row: Row) -> Item | None:
        given = row.text("id") or ""
        item = self._by_id.get(given) or self._by_id.get(_plain(given))
        if item is None:
            return None
        speaker, label, text = _content(item)
        said = [_plain(row.text(name) or "") for name in _CONTENT_FIELDS]
        # A text may differ, as when its tags were removed, but not by being another row's.
        other_text = said[2] != text and (speaker, label, said[2]) in self._by_content
        if said[0] not in ("", speaker) or said[1] not in ("", label) or other_text:
            raise row.error(
                f"the id '{given}' belongs to another speaker, label or text in {self._task}. "
                "Correct the id, or leave ids out so that rows match by speaker, label and text."
            )
        return item

    def _named_by_content(self, row: Row) -> list[Item]:
        speaker = row.text("speaker") or self._only_speaker
        if row.text("id") and not (speaker and row.text("task_sub") and row.text("gen_text")):
            return []
        said = speaker or row.require("speaker"), row.require("task_sub"), row.require("gen_text")
        return self._by_content.get(tuple(map(_plain, said)), [])


def _content(item: Item) -> Content:
    return _plain(item.speaker), _plain(item.label), _plain(item.text)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())
