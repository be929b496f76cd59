"""The summary that is printed after lm-eval's table, and a run's warnings."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.io.console import MAX_COLUMNS, format_dollars, pluralize, printable
from stepeval_ext.report.tables import (
    chance_text,
    failure_lines,
    paper_view,
    rates_text,
    score_decimals,
    score_interval,
    why_so_wide,
)
from stepeval_ext.stats.completeness import (
    at_iteration,
    distrust_of_judge,
    identical_clips,
    uneven_losses,
)


def display_name(task: TaskRecord) -> str:
    return f"{task.name} (TRIAL)" if task.signature.trial else task.name


def marked_name(task: TaskRecord) -> str:
    """Return the name to show beside one run's own scores."""
    marks = " (STOPPED EARLY)" * task.signature.stopped_early + " (PARTIAL)" * task.only_present
    return display_name(task) + marks


def task_facts(task: TaskRecord) -> str:
    """Return the number of rows, the coverage and the failure rate."""
    partial = f"{len(task.items):,} of " if len(task.items) < task.total_items else ""
    return f"{partial}{pluralize(task.total_items, 'row')}, {rates_text(task.outcomes)}"


def headline_scores(task: TaskRecord) -> Iterator[tuple[str, str, str]]:
    """Yield the name, the score and the 95% interval of each shown metric, as text."""
    for metric in task.shown_metrics:
        if score := task.scores.get(metric.name):
            decimals = score_decimals(metric)
            yield (
                f"{metric.name}{at_iteration(task.signature.last_iteration)}",
                f"{score.value:.{decimals}f}{chance_text(metric)}",
                score_interval(score, metric) or "none",
            )


def score_notes(record: RunRecord) -> list[str]:
    """Return what the shown metrics say about how to read them, each note once."""
    shown = (m for task in record.tasks for m in task.shown_metrics if m.name in task.scores)
    return list(dict.fromkeys(metric.note for metric in shown if metric.note))


def headline_text(record: RunRecord) -> str:
    """Return each scored task's rows and rates, with its headline scores under them."""
    lines = []
    for task in (task for task in record.tasks if task.judged):
        lines.append(f"{marked_name(task)}: {task_facts(task)}")
        lines += [f"  {n}: {score}, 95% interval {i}" for n, score, i in headline_scores(task)]
        lines += [f"  {decision}" for decision in task.decisions]
        if distrust := distrust_of_judge(task.metrics, task.outcomes):
            lines.append(f"  {distrust}")
    lines += [f"\n{textwrap.fill(note, MAX_COLUMNS)}" for note in score_notes(record)]
    return printable("\n".join(lines))


def run_summary(record: RunRecord, path: Path) -> str:
    """Return a run's tables, signatures and cost, and last its headline scores."""
    blocks = [
        paper_view(marked_name(task), metric, task.items, task.outcomes, interval=False)
        for task in record.tasks
        for metric in task.metrics
        if task.scores and metric.name in task.headline
    ]
    scores = (t.scores[name] for t in record.tasks for name in t.headline if name in t.scores)
    blocks.append(why_so_wide(scores))
    signatures = [f"signature: {task.signature}" for task in record.tasks]
    lines = [*signatures, spending_line(record.spending), f"record: {path}"]
    blocks.append(printable("\n".join(lines)))
    if record.trial:
        tasks = ",".join(task.name for task in record.tasks)
        blocks.append(
            "This was a TRIAL: stepeval's own clips, edited by signal processing and judged by "
            "acoustic rules.\nIts scores cannot rank systems. For a real run, set GEMINI_API_KEY, "
            "put your clips in\ngen_audio/iter_N/ID.wav, and run:\n\n"
            f"  lm_eval --tasks {tasks} \\\n"
            "    --model_args system=files,path=gen_audio --output_path runs/mine"
        )
    return "\n\n".join(filter(None, [*blocks, headline_text(record)]))


def spending_line(spent: Spending) -> str:
    made = f", {pluralize(spent.clips_made, 'new clip')}" if spent.clips_made else ""
    if spent.unpriced_characters:
        made += f" from {pluralize(spent.unpriced_characters, 'character')} at an unknown price"
    if spent.imported:
        made = f" ({spent.imported:,} of them imported){made}"
    return (
        f"spent: {format_dollars(spent.usd)}, {spent.usage.total:,} tokens, "
        f"{pluralize(spent.answers, 'new answer')} and {spent.reused:,} from the store{made}"
    )


def run_warnings(record: RunRecord) -> Iterator[str]:
    """Yield warnings of failed clips, uneven losses, identical clips and an untrusted judge."""
    for task in record.tasks:
        yield from failure_lines(task.name, task.outcomes)
        distrust = distrust_of_judge(task.metrics, task.outcomes)
        for text in (*uneven_losses(task.items, task.outcomes), identical_clips(task), distrust):
            if text:
                yield f"{task.name}: {text}"
