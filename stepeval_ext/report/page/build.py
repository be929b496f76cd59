"""Builds the report page from runs."""

import base64
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from stepeval_ext.core.languages import LANGUAGE_NAMES, language_name
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.io.files import read_bytes
from stepeval_ext.report.listeners import ListenedTask, with_interval
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.page import charts
from stepeval_ext.report.page.aligned import (
    AlignedRuns,
    ReportRow,
    align_runs,
    run_caveats,
    run_letter,
)
from stepeval_ext.report.page.audio import (
    AudioFileCache,
    Playlist,
    Unplayable,
    audio_copies,
    copy_audio,
    embed_audio,
    link_audio,
)
from stepeval_ext.report.page.checkpoints import find_checkpoints
from stepeval_ext.report.page.examples import ErrorGroup, error_groups, files_by_priority
from stepeval_ext.report.page.public import public_listened, public_mark, public_run
from stepeval_ext.report.page.theme import PAGE_FOLDER, packed, render_page
from stepeval_ext.report.page.unchanged import UnchangedEdit
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import chance_text, iteration_key, rates_text
from stepeval_ext.report.task_info import own_data
from stepeval_ext.stats.aggregate import clips_at

_STYLES = ("report", "rows")
_SCRIPTS = ("common", "view", "player", "rows", "controls", "tables", "main")
_PACKED_ROWS = re.compile(rb'<script type="text/plain" id="data">([^<]*)<')


@dataclass(frozen=True)
class Page:
    html: bytes
    clips: Mapping[str, int]
    """The number of `playable` clips, and of the clips that are unplayable for each reason."""
    warnings: Sequence[str]
    results: Sequence[Mapping[str, object]]
    """The rows, coverage and failure rate of each run on each task."""


def build_page(
    runs: Sequence[StoredRun],
    folder: Path,
    audio_bytes: int | None,
    public: bool = False,
    listened: Sequence[ListenedTask] = (),
) -> Page:
    """Build the report.

    Args:
        runs: The runs to show side by side.
        folder: Where the page will be saved. Links to clips are relative to it.
        audio_bytes: The most bytes of audio to embed, or None to link the clips instead.
        public: Whether to leave out arguments, paths and exception texts. Linked clips are then
            copied into `folder`, since a link is a path.
        listened: The scores of listening tests of these runs.
    """
    mark = public_mark(runs[0]) if public and len(runs) == 1 and audio_bytes is not None else ""
    runs = [public_run(run) for run in runs] if public else runs
    tasks, cache, names = align_runs(runs), AudioFileCache(), distinct_names(runs)
    groups, rows = error_groups(tasks), [row for aligned in tasks for row in aligned.rows]
    if audio_bytes is None:
        files = (file for row in rows for file in cache.row_files(row))
        audio = (copy_audio if public else link_audio)(files, cache, folder)
    else:
        audio = embed_audio(files_by_priority(groups, cache), cache, audio_bytes)
    clips = _count_clips(rows, audio)
    html = render_page(
        PAGE_FOLDER / "templates" / "report.html",
        styles=[PAGE_FOLDER / "styles" / f"{name}.css" for name in _STYLES],
        scripts=[PAGE_FOLDER / "scripts" / f"{name}.js" for name in _SCRIPTS],
        runs=runs,
        names=names,
        public=public,
        mark=mark,
        tasks=tasks,
        audio=audio,
        audio_bytes=audio_bytes,
        clips=clips,
        errors_playable=_errors_playable(groups, audio),
        rows=_pack_rows(names, tasks, audio),
        listened=[*map(public_listened, listened)] if public else listened,
        with_interval=with_interval,
        charts=charts,
        find_checkpoints=find_checkpoints,
        run_caveats=run_caveats,
        run_letter=run_letter,
        iteration_key=iteration_key,
        rates_text=rates_text,
        chance_text=chance_text,
        clips_at=clips_at,
        own_data=own_data,
        language_name=language_name,
    )
    columns = (column for aligned in tasks for column in aligned.columns)
    results = [each.document() | {"system": names[each.number]} for each in columns]
    return Page(html, clips, list(_warnings(runs, names, tasks)), results)


def is_public_page_of(html: bytes, run: StoredRun) -> bool:
    """Whether a page may be published as the report of `run`, with no other file."""
    return f'<meta name="stepeval-public" content="{public_mark(run)}">'.encode() in html


def with_link_back(html: bytes, address: str) -> bytes:
    """Give a report a link to the leaderboard that it is published with."""
    link = f'<p class="back"><a href="{address}">← Leaderboard</a></p>'
    return html.replace(b"<!--link back-->", link.encode(), 1)


def remove_unlinked_audio(folder: Path) -> None:
    """Remove the copies of clips that no page in `folder` links, so that they are not published."""
    if not (copies := audio_copies(folder)):
        return
    pages = (p for p in folder.iterdir() if p.suffix.lower() in (".html", ".htm") and p.is_file())
    linked = {folder / url for page in pages for url in _links(read_bytes(page))}
    for copy in copies - linked:
        copy.unlink(missing_ok=True)


def _links(html: bytes) -> list[str]:
    rows = _PACKED_ROWS.search(html)
    try:
        return (
            list(json.loads(gzip.decompress(base64.b64decode(rows[1])))["links"] or ())
            if rows
            else []
        )
    except (ValueError, OSError, EOFError, LookupError, zlib.error):  # a page that cannot play
        return []


def _count_clips(rows: Sequence[ReportRow], audio: Playlist) -> dict[str, int]:
    found = (_find(outcome, audio) for row in rows for outcome in row.outcomes.values())
    counts = Counter("playable" if isinstance(each, int) else each for each in found)
    return {name: counts[name] for name in ("playable", *get_args(Unplayable))}


def _find(outcome: Outcome, audio: Playlist) -> int | Unplayable | None:
    """Return the clip's index in the playlist, or why it has none. None if no clip was made."""
    if outcome.clip:
        return audio.find(outcome.clip)
    return None if outcome.failure else "absent"


def _errors_playable(groups: Sequence[ErrorGroup], audio: Playlist) -> list[bool]:
    """Return, for each group of errors that has clips, whether an example can be played."""
    return [
        any(all(isinstance(audio.find(file), int) for file in files) for files in examples)
        for group in groups
        if group.is_error and (examples := [e.files for e in group.examples if e.files])
    ]


def _warnings(
    runs: Sequence[StoredRun], systems: Sequence[str], tasks: Sequence[AlignedRuns]
) -> Iterator[str]:
    names = [f"{run_letter(n)} ({name})" for n, name in enumerate(systems)]
    for name, run in zip(names, runs, strict=True):
        yield from (f"run {name}: {each}" for each in run_caveats(run.record))
    for aligned in tasks:
        for column in aligned.columns:
            subject = f"{aligned.name}, run {names[column.number]}"
            yield from (f"{subject}: {each}" for each in column.caveats())
        yield from (f"{aligned.name}: {each}" for each in aligned.caveats())


def _pack_rows(systems: Sequence[str], tasks: Sequence[AlignedRuns], playlist: Playlist) -> str:
    document = {
        "runs": [{"letter": run_letter(n), "system": name} for n, name in enumerate(systems)],
        "links": playlist.sources if playlist.linked else None,
        "languages": LANGUAGE_NAMES,
        "tasks": [_task_json(aligned, playlist) for aligned in tasks],
    }
    return packed(json.dumps(document, separators=(",", ":"), ensure_ascii=False))


def _task_json(aligned: AlignedRuns, playlist: Playlist) -> object:
    return {
        "name": aligned.name,
        "runs": [column.number for column in aligned.columns],
        "iterations": [iteration_key(n) for n in aligned.iterations],
        "initial": iteration_key(aligned.initial_iteration),
        "metrics": [
            {
                "name": m.name,
                "sign": 1 if m.higher_is_better else -1,
                "decimals": charts.decimals(m),
            }
            for m in aligned.metrics
        ],
        "rows": [_row_json(row, aligned, playlist) for row in aligned.rows],
    }


def _row_json(row: ReportRow, aligned: AlignedRuns, playlist: Playlist) -> object:
    item = row.item
    return {
        "id": item.id,
        "text": item.text,
        "label": item.label,
        "speaker": item.speaker,
        "lang": item.lang,
        "details": list(item.details.items()),
        "inputs": [
            {
                "name": each.name,
                "audio": playlist.find(each.file),
                "seconds": round(each.file.seconds, 2),
                "text": item.voice_text if each.is_voice else None,
            }
            for each in playlist.cache.inputs(row)
        ],
        "samples": [
            [
                _sample_json(row.outcomes.get((column.number, n)), aligned, playlist)
                for n in aligned.iterations
            ]
            for column in aligned.columns
        ],
    }


def _sample_json(outcome: Outcome | None, aligned: AlignedRuns, playlist: Playlist) -> object:
    if outcome is None:
        return None
    file, failure = outcome.clip, outcome.failure
    return {
        "audio": _find(outcome, playlist),
        "unchecked": bool(file and not file.sha256),
        "seconds": round(file.seconds, 2) if file else 0,
        "values": [outcome.values.get(metric.name) for metric in aligned.metrics],
        "grades": [charts.grade(metric, outcome) for metric in aligned.metrics],
        "sameAs": outcome.same_as if isinstance(outcome, UnchangedEdit) else None,
        "verdicts": [[name, each.value, each.reply] for name, each in outcome.verdicts.items()],
        "measurements": [
            [name, found if isinstance(found, str) else f"{found:.4g}"]
            for name, found in outcome.measurements.items()
        ],
        "failure": failure
        and {"text": str(failure), "fault": failure.fault, "cause": failure.cause},
    }
