"""`stepeval report`: one HTML page with the scores and the clips."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.listen_score import ListenersFlag
from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import CacheDirFlag, settings_from
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import pluralize, printable, warn
from stepeval_ext.io.files import require_writable, user_path, write_atomically
from stepeval_ext.io.moved_audio import find_moved_audio

_AUDIO_MB = 15
_UNPLAYABLE = {
    "left_out": "left out for size (see --audio-mb and --link-audio)",
    "absent": "not on this machine",
    "changed": "changed since the run",
    "undecodable": "undecodable",
}


def report(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="A record, a run's folder, or a judged JSONL file."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    audio_mb: Annotated[
        float | None,
        option("audio_mb", f"The most megabytes of audio to embed. Default: {_AUDIO_MB}."),
    ] = None,
    link_audio: Annotated[
        bool, option("link_audio", "Link to the clips instead of embedding them.")
    ] = False,
    public: Annotated[
        bool, option("public", "Leave out arguments, paths and exception texts, for publishing.")
    ] = False,
    names: Annotated[
        list[str] | None, option("name", "The name to show for a run. Give it once for each run.")
    ] = None,
    listeners: ListenersFlag = None,
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page on which to read the scores and listen to the scored clips.

    If the runs' --model_args differ in one number, such as a step, the scores are plotted against
    it. With --public, --link_audio links to copies in report_audio beside the page. Publish that
    folder too. Copies there that no page links are deleted.
    """
    from stepeval_ext.listening.matching import listened_to
    from stepeval_ext.report.listeners import too_much_unanswered
    from stepeval_ext.report.page.build import build_page, remove_unlinked_audio
    from stepeval_ext.report.runs import read_run

    path, audio_bytes = user_path(output), _audio_bytes(audio_mb, link_audio)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"-o is {output}. Give the name of a file that ends in .html.")
    if names and (len(names) != len(runs) or not all(map(str.strip, names))):
        raise InputError(
            f"Give --name once for each run, in the order of the runs: {len(runs)} in all, "
            "and none empty."
        )
    cache = settings_from(cache_dir=cache_dir).cache_dir
    loaded = [
        replace(run, record=find_moved_audio(run.record, run.path, cache))
        for run in map(read_run, runs)
    ]
    listened = listened_to(loaded, listeners or ())
    for n, name in enumerate(names or ()):
        loaded[n] = replace(loaded[n], record=replace(loaded[n].record, system=name))
    require_writable(path.parent, "Choose another place with -o.")
    page = build_page(loaded, path.parent, audio_bytes, public, listened.tasks)
    write_atomically(path, page.html)
    remove_unlinked_audio(path.parent)

    for line in (*page.warnings, *listened.warnings):
        warn(line)
    total = pluralize(sum(page.clips.values()), "clip")
    clips = [f"{page.clips['playable']:,} of {total} can be played"]
    clips += [f"{page.clips[key]:,} {text}" for key, text in _UNPLAYABLE.items() if page.clips[key]]
    document = {
        "report": path.name if public else str(path),
        "bytes": len(page.html),
        "runs": [] if public else [str(run.path) for run in loaded],
        "results": page.results,
        "clips": page.clips,
        "warnings": [*page.warnings, *(() if public else listened.warnings)],
    }
    text = f"wrote {path} ({len(page.html) / 1e6:.1f} MB)\n{'; '.join(clips)}"
    unanswered = too_much_unanswered([text for each in listened.tasks for text in each.problems])
    finish(document, printable(text), as_json, unanswered)


def _audio_bytes(megabytes: float | None, link: bool) -> int | None:
    if megabytes is None:
        return None if link else _AUDIO_MB * 1_000_000
    if link:
        raise InputError("--link-audio embeds nothing, so --audio-mb has no effect. Give only one.")
    if not 0 <= megabytes * 1e6 < math.inf:
        raise InputError(f"--audio-mb is {megabytes:g}. Give a number of megabytes, 0 or more.")
    return int(megabytes * 1e6)
