"""`stepeval gate`: pass or fail against a baseline, for CI."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, TasksFlag, finish, option, split_list
from stepeval_ext.cli.settings import RunsMinCoverageFlag, checked_min_coverage
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.io.files import require_writable, user_path, write_atomically
from stepeval_ext.report.formats import Block, as_markdown, as_terminal
from stepeval_ext.report.gate import render
from stepeval_ext.report.gate.builds import outdated_tasks, require_two_records
from stepeval_ext.report.gate.checks import GateRules, run_gate
from stepeval_ext.report.gate.limits import parse_floors, parse_max_drops
from stepeval_ext.report.runs import choose_tasks, read_run

_LIMIT_HELP = "N, or NAME=N for one metric or task. May be repeated."


def gate(
    run: Annotated[Path, typer.Argument(help="A record, its folder, or a judged JSONL file.")],
    baseline: Annotated[Path, option("baseline", "The run that it is compared with.")],
    tasks: TasksFlag = None,
    max_drop: Annotated[
        list[str] | None, option("max_drop", f"A tolerated drop: {_LIMIT_HELP}")
    ] = None,
    floor: Annotated[
        list[str] | None, option("floor", f"The worst score allowed: {_LIMIT_HELP}")
    ] = None,
    min_coverage: RunsMinCoverageFlag = None,
    markdown: Annotated[Path | None, option("markdown", "A Markdown summary to write.")] = None,
    junit: Annotated[Path | None, option("junit", "A JUnit XML file to write.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Exit with 1 if a run is worse than its baseline, or lacks part of it.

    A limit's NAME is METRIC, TASK or TASK.METRIC, and the most specific one wins. A metric that is
    not a headline is tested once --max_drop names it. Where lower is better, a floor is a ceiling.
    For a floor, rows that were left out count as the worst value. `--floor failure_rate=N` applies
    to every iteration.
    """
    markdown, junit = (path and _resolve(path) for path in (markdown, junit))
    _check_outputs([path for path in (markdown, junit) if path], [run, baseline])

    def write(summary: Iterable[Block], xml: bytes) -> None:
        for path, data in ((markdown, f"{as_markdown(summary)}\n".encode()), (junit, xml)):
            if path:
                write_atomically(path, data)

    try:
        minimum = checked_min_coverage(min_coverage)
        new, old = (read_run(path).with_min_coverage(minimum) for path in (run, baseline))
        outdated = dict(outdated_tasks(new, user_path(run)))
        known = [task.name for task in old.record.tasks]
        if names := split_list(tasks):
            chosen = choose_tasks(names, known, "the baseline")
            new, old = new.only(chosen), old.only(chosen)
        require_two_records(
            new.with_tasks(t for t in new.record.tasks if t.name not in outdated), old
        )
        # A limit may name a task or a metric that only the baseline has. The run then fails.
        both = [*old.record.tasks, *new.record.tasks]
        rules = GateRules(
            parse_max_drops(max_drop or (), both), parse_floors(floor or (), both), outdated
        )
        result = run_gate(new, old, rules)
    except InputError as error:
        # Replace the files, or CI would publish those of an earlier pass.
        with suppress(IncompleteError):
            write(render.error_summary(str(error)), render.error_junit(str(error)))
        raise
    for warning in result.warnings:
        warn(warning)
    write(render.gate_summary(result), render.gate_junit(result))
    failed = format_list(
        [f"{c.task} {c.name}{' (not tested)' * (c.value is None)}" for c in result.failures]
    )
    finish(
        render.gate_document(result),
        as_terminal(render.gate_lines(result)),
        as_json,
        incomplete=f"the gate failed: {failed}." if failed else None,
    )


def _resolve(path: Path) -> Path:
    """Follow links, because an atomic write would replace the link itself."""
    return user_path(path).resolve()


def _check_outputs(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    used = set(map(_resolve, inputs))
    for path in paths:
        holds_verdicts = path.suffix.lower() in (".json", ".jsonl")
        if path in used or holds_verdicts or (path.exists() and not path.is_file()):
            raise InputError(
                f"Will not write over {path}. Give --markdown and --junit each a file of its own, "
                "such as gate.md and gate.xml."
            )
        used.add(path)
        require_writable(path.parent, "Choose another place.")
