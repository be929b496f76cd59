"""The summary that is printed after lm-eval's table, and a run's warnings."""

from collections.abc import Iterator
from pathlib import Path

from stepeval_ext.core.record import RunRecord, Spending, TaskRecord
from stepeval_ext.io.console import format_dollars, pluralize, printable
from stepeval_ext.report.tables import failure_lines, paper_view


def display_name(task: TaskRecord) -> str:
    return f"{task.name} (TRIAL)" if task.signature.trial else task.name


def run_summary(record: RunRecord, path: Path) -> str:
    """Return the tables, signatures and cost of a run whose record is saved at `path`."""
    blocks = [
        paper_view(display_name(task), metric, task.items, task.outcomes)
        for task in record.tasks
        for metric in task.metrics
        if task.scores and metric.name in task.headline
    ]
    signatures = [f"signature: {task.signature}" for task in record.tasks]
    blocks.append(
        printable("\n".join([*signatures, _spending_line(record.spending), f"record: {path}"]))
    )
    if record.trial:
        tasks = ",".join(task.name for task in record.tasks)
        blocks.append(
            "This was a TRIAL: stepeval's own clips, edited by signal processing and judged by "
            "acoustic rules.\nIts scores cannot rank systems. For a real run, set GEMINI_API_KEY, "
            "put your clips in gen_audio/iter_N/ID.wav, and run:\n\n"
            f"  lm_eval --tasks {tasks} --model stepeval "
            "--model_args system=files,path=gen_audio --output_path runs/mine"
        )
    return "\n\n".join(blocks)


def _spending_line(spent: Spending) -> str:
    made = f", {pluralize(spent.clips_made, 'new clip')}" if spent.clips_made else ""
    if spent.unpriced_characters:
        made += f" from {pluralize(spent.unpriced_characters, 'character')} at an unknown price"
    return (
        f"spent: {format_dollars(spent.usd)}, {spent.usage.total:,} tokens, "
        f"{pluralize(spent.answers, 'new answer')} and {spent.reused:,} from the store{made}"
    )


def run_warnings(record: RunRecord) -> Iterator[str]:
    """Yield a warning for each cause of failed clips, and for each task with mixed judges."""
    for task in record.tasks:
        yield from failure_lines(task.name, task.outcomes)
        if task.signature.mixed:
            yield (
                f"{task.name}: the score is mixed, since {' and '.join(task.signature.answered_by)}"
                " each gave some of its verdicts. It cannot be compared with other runs."
            )
