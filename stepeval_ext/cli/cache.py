"""`stepeval cache`: see, free and share what is stored."""

import math
import shlex
import time
from dataclasses import asdict
from datetime import date, datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import CacheDirFlag, settings_from
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.record import defining_arguments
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
    from stepeval_ext.engine.cache_commands.contents import CacheContents
    from stepeval_ext.engine.cache_commands.pruning import PrunePlan

app = typer.Typer(help="See, free and share what is stored.", rich_markup_mode=None)


@app.command("list")
def list_cache(cache_dir: CacheDirFlag = None, as_json: JsonFlag = False) -> None:
    """List the stored systems and runs, with their size, age and cost."""
    from stepeval_ext.engine.cache_commands.contents import CacheContents, speech_cost
    from stepeval_ext.report.formats import terminal_grid

    contents = CacheContents(settings_from(cache_dir=cache_dir).cache_dir)
    names = _run_names(contents)
    users = {system.id: contents.runs_of(system) for system in contents.systems}
    systems: list[dict[str, Any]] = [
        {
            "id": system.id,
            "system": system.title,
            "used_by": sorted({run.system for run in users[system.id]}),
            "runs": sorted({names[run.created] for run in users[system.id]}),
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
            "name": names[run.created],
            "systems": [each for each in users if run in users[each]],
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
        [["id", "generator or editor", "used by", "clips", "size", "last used", "speech"]]
        + [
            [
                *(s["id"], s["system"], format_list(s["runs"], 1)),
                *(f"{s['clips']:,}", *_figures(s, "last_used")),
            ]
            for s in systems
        ],
        [["run of", "clips from", "tasks", "verdicts", "size", "age", "spent"]]
        + [
            [
                r["name"] + " (imported)" * r["imported"],
                ", ".join(r["systems"]),
                format_list(r["tasks"], 1),
                f"{r['verdicts']:,}",
                *_figures(r, "created"),
            ]
            for r in runs
        ],
    ]
    parts = ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
    total = printable(f"{contents.cache_dir}: {format_size(sum(sizes.values()))} ({parts})")
    text = "\n\n".join([*(terminal_grid(rows, 3) for rows in tables if rows[1:]), total])
    document = {"cache_dir": str(contents.cache_dir), "bytes": sizes}
    finish(document | {"systems": systems, "runs": runs}, text, as_json, incomplete=None)


def _run_names(contents: "CacheContents") -> dict[datetime, str]:
    from stepeval_ext.report.names import names_by_arguments

    runs = [run for run, _ in contents.runs]
    names = names_by_arguments([(run.system, defining_arguments(run.arguments)) for run in runs])
    return {run.created: name for run, name in zip(runs, names, strict=True)}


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
        listed = _run_names(contents)
        plan = pruning.plan_prune(contents, system or [], listed, older_than, prices, running)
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
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Records, or their folders.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write: a zip.")],
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Write runs, with their clips and verdicts, as one file for `cache import`."""
    from stepeval_ext.engine.cache_commands.exporting import RecordToExport, export_runs
    from stepeval_ext.io.moved_audio import find_moved_audio
    from stepeval_ext.report.names import distinct_names
    from stepeval_ext.report.paper_table.other_tasks import scores_to_share
    from stepeval_ext.report.runs import read_run

    folder, path = settings_from(cache_dir=cache_dir).cache_dir, user_path(output)
    loaded, records = [read_run(each) for each in runs], {}
    for name, run in zip(distinct_names(loaded), loaded, strict=True):
        if run.judged_file:
            raise InputError(
                f"{run.path} holds its verdicts itself. Send that file and its clips instead."
            )
        if path.is_dir() or any(path.resolve() == each.path.resolve() for each in run.parts):
            raise InputError(f"-o is {output}. Give the name of a new file, such as run.zip.")
        records[name] = [
            RecordToExport(find_moved_audio(each.record, each.path, folder), scores_to_share(each))
            for each in run.parts
        ]
    require_writable(path.parent, "Choose another place with -o.")
    result = export_runs(records, folder, path)
    text = (
        f"wrote {path} ({format_size(path.stat().st_size)}): "
        f"{pluralize(result.audio_files, 'audio file')} and {pluralize(result.verdicts, 'verdict')}"
        f"\nIts reader runs: stepeval cache import {shlex.quote(path.name)}"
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
    """Add exported runs to the cache, and print the commands that repeat them for free."""
    from stepeval_ext.engine.cache_commands.importing import import_runs, import_warnings
    from stepeval_ext.engine.cache_commands.repeating import prepare_repeat
    from stepeval_ext.report.names import distinct_names
    from stepeval_ext.report.runs import StoredRun

    folder = settings_from(cache_dir=cache_dir).cache_dir
    result = import_runs(user_path(file), folder)
    for line in import_warnings(result):
        warn(line)
    newest = [StoredRun(max(records), records[max(records)]) for records in result.runs]
    runs: list[dict[str, Any]] = [
        {
            "system": name,
            "record": str(run.path),
            "folder": str(run.path.parent),
            "command": prepare_repeat(name, records, folder),
        }
        for name, run, records in zip(distinct_names(newest), newest, result.runs, strict=True)
    ]
    lines = [
        f"imported {pluralize(result.audio_files, 'audio file')} and "
        f"{pluralize(result.verdicts, 'verdict')}",
        *(f"record: {run['record']}" for run in runs),
        f"\nTo make the table:\n  stepeval table {shlex.join(run['folder'] for run in runs)}",
        *(
            f"\nTo score the clips of {run['system']} again, for free:\n  {run['command']}"
            for run in runs
            if run["command"]
        ),
    ]
    document = vars(result) | {"record": runs[0]["record"], "runs": runs}
    finish(document, printable("\n".join(lines)), as_json, incomplete=None)
