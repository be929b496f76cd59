"""Matching the rows of a manifest to a task's items, and reading those of an `export_dir`."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.tasks import FoundClips, Provenance, Task
from stepeval_ext.io.console import pluralize, warn
from stepeval_ext.io.manifests import (
    audio_path,
    iteration_of,
    require_one_numbering,
    warn_of_shared_clips,
    without_audio_extension,
    written_path,
)
from stepeval_ext.io.rows import Row, normalize_name, read_rows, read_text
from stepeval_ext.io.workbooks import is_workbook

MADE_BY = "stepeval_made_by"
"""A field of every exported row: a hash of the system and the protocol."""
_CONTENT_FIELDS = ("speaker", "task_sub", "gen_text")
_Content = tuple[str, ...]


def clips_in_manifest(manifest: Path, task: Task) -> FoundClips:
    """Return the existing clips that a manifest lists for `task`."""
    if (listed := task.item_set.listed_clips(manifest)) is not None:
        return {None: {item_id: path for item_id, path in listed.items() if path.is_file()}}
    rows = _rows_of(task, read_rows(manifest, ("audio_path",)))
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


def _rows_of(task: Task, rows: Iterable[Row]) -> list[Row]:
    names = {normalize_name(name) for name in (task.name, *task.item_set.subset_names)}
    return [row for row in rows if normalize_name(row.text("task") or task.name) in names]


def ids_by_name(items: Sequence[Item], normalize: Callable[[str], str]) -> dict[str, str]:
    """Map each id, its normalized form, and that form without a `.wav` to the id."""
    stems = {normalize(without_audio_extension(item.id)): item.id for item in items}
    # `a.wav` and `a.flac` are two ids with one stem, which must name neither.
    uses = Counter(normalize(without_audio_extension(item.id)) for item in items)
    names = {stem: item_id for stem, item_id in stems.items() if uses[stem] == 1}
    return names | {normalize(i.id): i.id for i in items} | {i.id: i.id for i in items}


class _Matcher:
    def __init__(self, task: Task) -> None:
        self._task = task.name
        items = task.item_set.items
        by_id = {item.id: item for item in items}
        self._by_id = {name: by_id[each] for name, each in ids_by_name(items, _normalize).items()}
        speakers = {item.speaker for item in items}
        self._only_speaker = speakers.pop() if len(speakers) == 1 else None
        # Rows that repeat a text are matched in the order of the task's file.
        self._by_content: defaultdict[_Content, list[Item]] = defaultdict(list)
        for item in items:
            self._by_content[_content(item)].append(item)

    def match(self, rows: Sequence[Row]) -> Iterator[tuple[Row, Iteration, Item]]:
        id_matches = [(row, self._match_by_id(row)) for row in rows]
        lines: dict[tuple[Iteration, str], int] = {}
        unmatched = []
        # Rows with a known id go first, so that a match by text cannot take their item.
        for row, item in sorted(id_matches, key=lambda pair: pair[1] is None):
            candidates = [item] if item else self._match_by_content(row)
            if not candidates:
                unmatched.append(row)
                continue
            iteration = iteration_of(row)
            unused = next((c for c in candidates if (iteration, c.id) not in lines), None)
            if unused is None:
                raise row.error(
                    f"line {lines[iteration, candidates[-1].id]} already gives the clip for "
                    f"{candidates[-1].id}. Remove one, or tell them apart with a field 'iter'."
                )
            lines[iteration, unused.id] = row.line
            yield row, iteration, unused
        # A row that names no task may be meant for another one.
        if unmatched := [row for row in unmatched if row.text("task")]:
            first = unmatched[0]
            warn(
                f"{first.file}: {pluralize(len(unmatched), 'row')}, from line {first.line}, "
                f"match no row of {self._task}, by id or by speaker, label and text. "
                "They are not scored."
            )

    def _match_by_id(self, row: Row) -> Item | None:
        given = row.text("id") or ""
        names = given, _normalize(given), _normalize(without_audio_extension(given))
        item = next(filter(None, map(self._by_id.get, names)), None)
        if item is None:
            return None
        speaker, label, text = _content(item)
        row_speaker, row_label, row_text = (_normalize(row.text(n) or "") for n in _CONTENT_FIELDS)
        # The text may differ, as when its tags were removed, but it must not be another row's.
        other_text = row_text != text and (speaker, label, row_text) in self._by_content
        if other_text or row_speaker not in ("", speaker) or row_label not in ("", label):
            raise row.error(
                f"the id '{given}' belongs to another speaker, label or text in {self._task}. "
                "Correct the id, or leave ids out so that rows match by speaker, label and text."
            )
        return item

    def _match_by_content(self, row: Row) -> list[Item]:
        speaker = row.text("speaker") or self._only_speaker
        if row.text("id") and not (speaker and row.text("task_sub") and row.text("gen_text")):
            return []
        values = (speaker or row.require("speaker"), *map(row.require, ("task_sub", "gen_text")))
        return self._by_content.get(tuple(map(_normalize, values)), [])


def _content(item: Item) -> _Content:
    return _normalize(item.speaker), _normalize(item.label), _normalize(item.text)


def _normalize(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def manifest_path_for(task: Task, folder: Path) -> Path:
    return folder / f"{task.name}.jsonl"


def exported_rows(manifest: Path) -> list[Row]:
    """Return the exported rows of a manifest. An absent file or any other manifest has none."""
    if not manifest.is_file():
        return []
    is_text = not is_workbook(manifest) and manifest.suffix.lower() != ".parquet"
    if is_text and MADE_BY not in read_text(manifest).lower():
        return []
    return [row for row in read_rows(manifest, ("audio_path",)) if row.text(MADE_BY)]


def read_provenance(manifest: Path, task: Task) -> Provenance | None:
    """Return how the clips were made, if the manifest is an export whose rows agree on it."""
    found = {
        Provenance(
            row.require("protocol"),
            row.require("voices"),
            row.text("profile") or "",
            row.text("weights") or "",
            row.text("seed") or "",
        )
        for row in _rows_of(task, exported_rows(manifest))
    }
    return found.pop() if len(found) == 1 else None
