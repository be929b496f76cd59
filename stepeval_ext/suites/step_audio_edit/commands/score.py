"""`stepeval score`, which replaces the benchmark's two scoring scripts."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish, option
from stepeval_ext.cli.settings import MinCoverageFlag, settings_from
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import failure_rate
from stepeval_ext.io.console import floor_percent, notice, warn
from stepeval_ext.report.formats import terminal_text
from stepeval_ext.report.tables import failure_lines, failure_percent, paper_view
from stepeval_ext.stats.aggregate import coverage, flat_scores, iterations_of, score_all
from stepeval_ext.stats.completeness import (
    all_rows_failed,
    identical_clips,
    lost_rows,
    low_coverage,
    uneven_losses,
)
from stepeval_ext.suites.step_audio_edit.commands.workbook import write_workbook
from stepeval_ext.suites.step_audio_edit.judged_jsonl.record import (
    file_signature,
    file_warnings,
    kept_percent,
    task_record,
)
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import JudgedFile, read_judged
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC


def score(
    file: Annotated[Path | None, typer.Argument(help="A judged JSONL file.")] = None,
    gemini_res_jsonl: Annotated[
        Path | None, option("gemini_res_jsonl", "The same as FILE.")
    ] = None,
    iters: Annotated[str | None, option("iters", "Such as 0,1,2,3. Default: all.")] = None,
    output_excel: Annotated[Path | None, option("output_excel", "A workbook to write.")] = None,
    min_coverage: MinCoverageFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a judged JSONL file. It needs no key, audio or data.

    A row needs speaker, task, task_sub, audio_path and its verdict. With gen_text the errors are
    clustered, and with lang each language has a score. The workbook has a row for each speaker.
    """
    path = file or gemini_res_jsonl
    if path is None or (file and gemini_res_jsonl):
        raise InputError("Give one judged file: stepeval score NAME_gemini.jsonl")
    if output_excel and output_excel.suffix.lower() != ".xlsx":
        raise InputError(f"--output_excel is {output_excel}. Give a name that ends in .xlsx.")
    settings = settings_from(iters=iters, min_coverage=min_coverage)
    judged, iterations = _at_iterations(read_judged(path), settings.iters, path)
    _print_warnings(judged, path)

    scores = score_all(judged.metrics, judged.items, judged.outcomes)
    if output_excel and scores:
        write_workbook(judged, iterations, output_excel)
        notice(f"wrote {output_excel}")
        if judged.subset == PARALINGUISTIC and len(iterations) > 1:
            notice("its first sheet has the last iteration, where upstream's scorer pools them.")
    view = "\n\n".join(
        paper_view(judged.subset, metric, judged.items, judged.outcomes)
        for metric in judged.metrics
    )
    judges = terminal_text(", ".join(judged.judges)) or "none"
    signature = terminal_text(f"signature: {file_signature(judged)}")
    if as_json:  # its object has only numbers, which programs may rely on
        notice(signature)
    covered, failed = coverage(judged.outcomes), failure_rate(judged.outcomes)
    facts = (
        f"coverage: {floor_percent(covered)}%\nfailure_rate: {failure_percent(failed)}%\n"
        f"judge: {judges}\n{signature}"
    )
    incomplete = all_rows_failed(judged.outcomes)
    # The benchmark's script drops wrong rows, not random ones, so by default none may be lost.
    if (kept := kept_percent(judged)) and (min_coverage is None or kept < settings.min_coverage):
        incomplete = f"{path}: {lost_rows(kept)}"
    if problem := low_coverage(judged.outcomes, settings.min_coverage):
        incomplete = (
            f"{path} has {problem}. Run `stepeval judge` again for the rows with no verdict."
        )
    text = f"{view}\n\n{facts}" if scores else facts
    finish(flat_scores(scores, judged.outcomes), text, as_json, incomplete)


def _at_iterations(
    judged: JudgedFile, asked: tuple[int, ...] | None, path: Path
) -> tuple[JudgedFile, list[Iteration]]:
    present = iterations_of(judged.outcomes)
    if asked is None:
        return judged, present
    chosen: list[Iteration] = [iteration for iteration in asked if iteration in present]
    have = "unnumbered rows" if present == [None] else f"iterations {','.join(map(str, present))}"
    if not chosen:
        raise InputError(f"{path} has none of --iters, only {have}. Leave --iters out.")
    if len(chosen) < len(asked):
        warn(f"{path} has only {have}, so the others in --iters have no score.")
    kept = [n for n, outcome in enumerate(judged.outcomes) if outcome.iteration in chosen]
    items, outcomes = [judged.items[n] for n in kept], [judged.outcomes[n] for n in kept]
    rows = [judged.rows[n] for n in kept]
    return replace(judged, items=items, outcomes=outcomes, rows=rows), chosen


def _print_warnings(judged: JudgedFile, path: Path) -> None:
    for line in failure_lines(str(path), judged.outcomes):
        warn(line)
    for text in uneven_losses(judged.items, judged.outcomes):
        warn(f"{path}: {text}")
    with suppress(InputError):  # rows with no id and no text cannot be told apart
        if identical := identical_clips(task_record(judged)):
            warn(f"{path}: {identical}")
    if len(judged.judges) > 1:
        warn(f"the score is mixed: its verdicts come from {' and '.join(judged.judges)}.")
    for warning in file_warnings(judged, path):
        warn(warning)
