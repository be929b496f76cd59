"""`stepeval cache`: see, free and share what is stored."""

import math
import time
from dataclasses import asdict
from datetime import date, datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import CacheDirFlag, settings_from
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import (
    format_age,
    format_dollars,
    format_list,
    format_size,
    notice,
    pluralize,
    printable,
    warn,
)
from stepeval_ext.io.files import require_writable, user_path

if TYPE_CHECKING:
    from stepeval_ext.engine.cache_commands.pruning import PrunePlan

app = typer.Typer(help="See, free and share what is stored.", rich_markup_mode=None)


@app.command("list")
def list_cache(cache_dir: CacheDirFlag = None, as_json: JsonFlag = False) -> None:
    """List the stored systems and runs, with their size, age and cost."""
    from stepeval_ext.engine.cache_commands.contents import CacheContents, speech_cost
    from stepeval_ext.report.formats import terminal_grid

    contents = CacheContents(settings_from(cache_dir=cache_dir).cache_dir)
    systems: list[dict[str, Any]] = [
        {
            "id": system.id,
            "system": system.title,
            "used_by": sorted({run.system for run in contents.runs_of(system)}),
            "clips": len({entry.key for entry in system.entries}),
            "bytes": contents.size(entry.sha256 for entry in system.entries),
            "last_used": datetime.fromtimestamp(
                contents.last_used(system), timezone.utc
            ).isoformat(),
            "usd": speech_cost(system.entries),
        }
        for system in sorted(contents.systems, key=contents.last_used)
    ]
    runs: list[dict[str, Any]] = [
        {
            "system": run.system,
            "tasks": run.tasks,
            "created": run.created.isoformat(),
            "imported": run.imported,
            "verdicts": len(keys.answers),
            "bytes": contents.size([*keys.made_clips, *keys.imported_clips]),
            "usd": run.spending.usd,
        }
        for run, keys in contents.runs
    ]
    sizes = contents.sizes_by_part()
    tables = [
        [["id", "generator or editor", "clips", "size", "last used", "speech"]]
        + [[s["id"], s["system"], f"{s['clips']:,}", *_figures(s, "last_used")] for s in systems],
        [["run of", "tasks", "verdicts", "size", "age", "spent"]]
        + [
            [
                r["system"] + " (imported)" * r["imported"],
                format_list(r["tasks"], 1),
                f"{r['verdicts']:,}",
                *_figures(r, "created"),
            ]
            for r in runs
        ],
    ]
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
    total = printable(f"{contents.cache_dir}: {format_size(sum(sizes.values()))} ({parts})")
    text = "\n\n".join([*(terminal_grid(rows, 2) for rows in tables if rows[1:]), total])
    document = {"cache_dir": str(contents.cache_dir), "bytes": sizes}
    finish(document | {"systems": systems, "runs": runs}, text, as_json, incomplete=None)


def _figures(row: dict[str, Any], time_field: str) -> list[str]:
    age = time.time() - datetime.fromisoformat(row[time_field]).timestamp()
    return [format_size(row["bytes"]), format_age(age), format_dollars(row["usd"])]


@app.command()
def prune(
    system: Annotated[
        list[str] | None, option("system", "A run's name or an id from `cache list`. Repeatable.")
    ] = None,
    older_than: Annotated[
        float | None, option("older_than", "Only what was not used for this many days.")
    ] = None,
    yes: Annotated[bool, option("yes", "Delete. Without this, only say what it costs.")] = False,
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete stored clips, after saying what a later run would pay for again."""
    from stepeval_ext.engine.cache.in_use import running_jobs
    from stepeval_ext.engine.cache_commands import pruning
    from stepeval_ext.engine.cache_commands.contents import CacheContents
    from stepeval_ext.services.prices import Prices

    if not system and older_than is None:
        raise InputError("Give --system NAME or --older_than DAYS. See stepeval cache list.")
    if older_than is not None and not 0 <= older_than < math.inf:
        raise InputError(f"--older_than is {older_than:g}. Give a number of days, 0 or more.")
    settings = settings_from(cache_dir=cache_dir)
    prices = Prices.load(settings.prices, date.today())
    with running_jobs(settings.cache_dir) as running:
        contents = CacheContents(settings.cache_dir)
        plan = pruning.plan_prune(contents, system or [], older_than, prices, running)
        text = _describe(plan)
        if yes:
            notice(text)
            pruning.prune(contents, plan)
            text = f"deleted {pluralize(len(plan.clips), 'file')}, {format_size(plan.size)}"
        elif plan.clips or plan.runs:
            text += "\nNothing was deleted. To delete them, add --yes."
    document = {
        "deleted": yes,
        "clips": len(plan.clips),
        "bytes": plan.size,
        "runs": len(plan.runs),
        "in_use": plan.in_use,
        "pay_again": asdict(plan.pay_again),
    }
    finish(document, printable(text), as_json, incomplete=None)


def _describe(plan: "PrunePlan") -> str:
    again, made_by = plan.pay_again, f", of {', '.join(plan.systems)}" if plan.systems else ""
    lines = [
        f"To delete: {pluralize(len(plan.clips), 'file')}, {format_size(plan.size)}{made_by}; and "
        f"{pluralize(len(plan.runs), 'run')} from the list. Records and verdicts are kept."
    ]
    if plan.in_use:
        lines.append(f"A running job needs {pluralize(plan.in_use, 'more file')}, which will stay.")
    if again.clips:
        lines += [
            "Reports will not play those clips. To run the same commands again would take:",
            f"  {pluralize(again.clips, 'new clip')} (speech: {format_dollars(again.speech_usd)})",
            f"  up to {pluralize(again.verdicts, 'new verdict')} "
            f"({format_dollars(again.verdicts_usd)}), unless the system repeats its clips exactly",
        ]
    if again.unlogged_clips:
        lines.append(
            f"  and any verdicts on {pluralize(again.unlogged_clips, 'clip')} that no listed run "
            "used, at an unknown cost"
        )
    return "\n".join(lines)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A record, or a run's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write: a zip.")],
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a run, with its clips and verdicts, as one file for `cache import`."""
    from stepeval_ext.engine.cache_commands.exporting import export_run
    from stepeval_ext.io.moved_audio import find_moved_audio
    from stepeval_ext.report.runs import read_run, run_file

    folder, path, loaded = (
        settings_from(cache_dir=cache_dir).cache_dir,
        user_path(output),
        read_run(run_file(run)),
    )
    if loaded.judged_file:
        raise InputError(f"{run} holds its verdicts itself. Send that file and its clips instead.")
    if path.is_dir() or path.resolve() == loaded.path.resolve():
        raise InputError(f"-o is {output}. Give the name of a new file, such as run.zip.")
    require_writable(path.parent, "Choose another place with -o.")
    result = export_run(find_moved_audio(loaded.record, loaded.path, folder), folder, path)
    text = (
        f"wrote {path} ({format_size(path.stat().st_size)}): "
        f"{pluralize(result.audio_files, 'audio file')} and {pluralize(result.verdicts, 'verdict')}"
    )
    incomplete = (
        f"It lacks {pluralize(len(result.missing), 'audio file')}, absent or changed since the "
        f"run: {format_list(result.missing, 1)}. Restore them, and export again."
    )
    document = {"file": str(path), "bytes": path.stat().st_size, **asdict(result)}
    finish(document, printable(text), as_json, incomplete if result.missing else None)


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `cache export` wrote.")],
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Add an exported run to the cache, so that its command pays nothing and its report plays."""
    from stepeval_ext.engine.cache_commands.importing import import_run, import_warnings

    result = import_run(user_path(file), settings_from(cache_dir=cache_dir).cache_dir)
    for line in import_warnings(result):
        warn(line)
    text = (
        f"imported {pluralize(result.audio_files, 'audio file')} and "
        f"{pluralize(result.verdicts, 'verdict')}\nrecord: {result.record}"
    )
    document = asdict(result) | {"record": str(result.record)}
    finish(document, printable(text), as_json, incomplete=None)
