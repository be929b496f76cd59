"""Builds the report page from runs."""

import base64
import gzip
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.report.page import charts
from stepeval_ext.report.page.aligned import (
    AlignedRuns,
    Caveat,
    ReportRow,
    align_runs,
    column_caveats,
    pair_caveats,
    run_caveats,
    run_letter,
)
from stepeval_ext.report.page.audio import (
    AudioFileCache,
    Playlist,
    Unplayable,
    audio_file,
    embed_audio,
    link_audio,
)
from stepeval_ext.report.page.examples import ErrorGroup, error_groups, files_by_priority
from stepeval_ext.report.page.theme import PAGE_FOLDER, render_page
from stepeval_ext.report.runs import Run
from stepeval_ext.report.tables import iteration_key

_STYLES = ("report", "rows")
_SCRIPTS = ("view", "player", "rows", "controls", "main")


@dataclass(frozen=True)
class Page:
    html: bytes
    clips: Mapping[str, int]
    """The number of `playable` clips, and of the clips that are unplayable for each reason."""
    warnings: Sequence[str]


def build_page(runs: Sequence[Run], folder: Path, audio_bytes: int | None) -> Page:
    """Build the report.

    Args:
        runs: The runs to show side by side.
        folder: Where the page will be saved. Links to clips are relative to it.
        audio_bytes: The most bytes of audio to embed, or None to link the clips instead.
    """
    tasks, cache = align_runs(runs), AudioFileCache()
    groups = error_groups(tasks)
    if audio_bytes is None:
        all_files = (
            file for aligned in tasks for row in aligned.rows for file in cache.row_files(row)
        )
        audio = link_audio(all_files, cache, folder)
    else:
        audio = embed_audio(files_by_priority(groups, cache), cache, audio_bytes)
    clips = _count_clips(tasks, audio)
    html = render_page(
        PAGE_FOLDER / "templates" / "report.html",
        styles=[PAGE_FOLDER / "styles" / f"{name}.css" for name in _STYLES],
        scripts=[PAGE_FOLDER / "scripts" / f"{name}.js" for name in _SCRIPTS],
        runs=runs,
        tasks=tasks,
        audio=audio,
        audio_bytes=audio_bytes,
        clips=clips,
        errors_playable=_errors_playable(groups, audio),
        rows=_pack_rows([run.record.system for run in runs], tasks, audio),
        charts=charts,
        run_caveats=run_caveats,
        column_caveats=column_caveats,
        pair_caveats=pair_caveats,
        run_letter=run_letter,
        iteration_key=iteration_key,
    )
    return Page(html, clips, list(_warnings(runs, tasks)))


def _count_clips(tasks: Sequence[AlignedRuns], audio: Playlist) -> dict[str, int]:
    counts = Counter[str]()
    for row in (row for aligned in tasks for row in aligned.rows):
        for outcome in row.outcomes.values():
            if file := audio_file(outcome):
                found = audio.find(file)
                counts["playable" if isinstance(found, int) else found] += 1
            elif not outcome.failure:
                counts["absent"] += 1
    return {name: counts[name] for name in ("playable", *get_args(Unplayable))}


def _errors_playable(groups: Sequence[ErrorGroup], audio: Playlist) -> list[bool]:
    """Return, for each group of errors that has clips, whether an example can be played."""
    return [
        any(all(isinstance(audio.find(file), int) for file in files) for files in examples)
        for group in groups
        if group.is_error and (examples := [e.files for e in group.examples if e.files])
    ]


def _warnings(runs: Sequence[Run], tasks: Sequence[AlignedRuns]) -> Iterator[str]:
    def line(subject: str, caveat: Caveat) -> str:
        return f"{subject}: {caveat.badge.lower()}. {caveat.text}"

    names = [f"{run_letter(n)} ({run.record.system})" for n, run in enumerate(runs)]
    for name, run in zip(names, runs, strict=True):
        yield from (line(f"run {name}", each) for each in run_caveats(run.record))
    for aligned in tasks:
        for column in aligned.columns:
            subject = f"{aligned.name}, run {names[column.run]}"
            yield from (line(subject, each) for each in column_caveats(column))
        yield from (line(aligned.name, each) for each in pair_caveats(aligned))


def _pack_rows(systems: Sequence[str], tasks: Sequence[AlignedRuns], playlist: Playlist) -> str:
    """Encode the rows for the page's scripts, as JSON in gzip in base64.

    This keeps long replies small, and no text in it can close the script element.
    """
    document = {
        "runs": [{"letter": run_letter(n), "system": name} for n, name in enumerate(systems)],
        "links": playlist.sources if playlist.linked else None,
        "tasks": [_task_json(aligned, playlist) for aligned in tasks],
    }
    data = json.dumps(document, separators=(",", ":"), ensure_ascii=False)
    return base64.b64encode(gzip.compress(data.encode(errors="replace"), 6, mtime=0)).decode()


def _task_json(aligned: AlignedRuns, playlist: Playlist) -> object:
    return {
        "name": aligned.name,
        "runs": [column.run for column in aligned.columns],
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
                "seconds": round(each.seconds, 2),
                "text": item.voice_text if each.is_voice else None,
            }
            for each in playlist.cache.inputs(row)
        ],
        "samples": [
            [
                _sample_json(row.outcomes.get((column.run, n)), aligned, playlist)
                for n in aligned.iterations
            ]
            for column in aligned.columns
        ],
    }


def _sample_json(outcome: Outcome | None, aligned: AlignedRuns, playlist: Playlist) -> object:
    if outcome is None:
        return None
    file, failure = audio_file(outcome), outcome.failure
    return {
        "audio": playlist.find(file) if file else None if failure else "absent",
        "unchecked": bool(file and not file.sha256),
        "seconds": round(outcome.clip.seconds, 2) if outcome.clip else 0,
        "values": [outcome.values.get(metric.name) for metric in aligned.metrics],
        "grades": [charts.grade(metric, outcome) for metric in aligned.metrics],
        "verdicts": [[name, each.value, each.reply] for name, each in outcome.verdicts.items()],
        "measurements": [
            [name, found if isinstance(found, str) else f"{found:.4g}"]
            for name, found in outcome.measurements.items()
        ],
        "failure": failure and {"text": str(failure), "counted": outcome.covered},
    }
