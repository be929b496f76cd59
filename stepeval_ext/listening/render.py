"""Writes a listening test's results for the terminal, or as JSON."""

from collections.abc import Iterator
from typing import Any

from stepeval_ext.core.outcomes import Score
from stepeval_ext.io.console import pluralize
from stepeval_ext.listening.methods import methods_paragraph
from stepeval_ext.listening.results import Results, TaskResults
from stepeval_ext.report.formats import Block, Table, as_terminal
from stepeval_ext.report.listeners import SOURCES, ListeningScore, with_interval
from stepeval_ext.report.tables import score_decimals
from stepeval_ext.stats.completeness import at_iteration


def results_text(results: Results) -> str:
    blocks = [block for task in results.tasks for block in _task_blocks(task)]
    if left_out := results.answers.left_out:
        title = f"Left out: {pluralize(len(left_out), 'listener')}"
        blocks.append(Table(title, [("listener", "reason"), *left_out.items()], text_columns=2))
    return as_terminal([*blocks, f"Methods: {methods_paragraph(results)}"])


def _task_blocks(task: TaskResults) -> Iterator[Block]:
    sample, systems, agreement = task.sample, task.key.systems, task.agreement
    decimals, sources = score_decimals(sample.metric), SOURCES
    if sample.judge_metric is None:
        sources = ("listeners",)
    names = [*systems, " − ".join(reversed(systems))]
    langs = task.languages if len(task.languages) > 1 else []
    rows = [
        [
            *(names[n], lang or "all"),
            *(with_interval(getattr(each, x), decimals, n == len(systems)) for x in sources),
        ]
        for lang in (None, *langs)
        for n, each in enumerate(task.scores(lang))
    ]
    at = at_iteration(sample.runs[0].outcomes[0].iteration)
    title = f"{sample.name}: {sample.metric.name}{at}, with 95% intervals"
    yield Table(title, [["system", "language", *sources], *rows], text_columns=2)

    counts = (
        f"{task.answered:,} of {pluralize(len(task.trials), 'trial')} answered, "
        f"{pluralize(task.answers, 'answer')}, {pluralize(task.listeners, 'listener')}."
    )
    if task.answers and not agreement.listeners:
        counts += " No trial has two answers, so the listeners' agreement is unknown."
    if task.answers and sample.judge_metric and not agreement.judge:
        counts += " No answered trial has a verdict, so the judge's agreement is unknown."
    pairs = [
        [name, with_interval(same, 1), with_interval(beyond_chance, 2)]
        for name, same, beyond_chance in (
            ("two listeners", agreement.listeners, agreement.listeners_alpha),
            ("judge and listener", agreement.judge, agreement.judge_kappa),
        )
        if same
    ]
    headings = ["agreement of", "same answer, %", "beyond chance"]
    yield Table(counts, [headings, *pairs]) if pairs else counts


def results_document(results: Results) -> dict[str, Any]:
    systems, is_preference = results.key.systems, results.key.kind == "ab"

    def entry(task: TaskResults, n: int, system: str, against: str | None) -> dict[str, Any]:
        whole = task.scores()[n]
        return {
            "task": task.sample.name,
            "system": system,
            **({"against": against} if against else {}),
            "metric": task.sample.metric.name,
            **_scores_json(whole),
            "languages": {lang: _scores_json(task.scores(lang)[n]) for lang in task.languages},
        }

    return {
        "scores": [
            entry(task, n, system, systems[1 - n] if is_preference else None)
            for task in results.tasks
            for n, system in enumerate(systems)
        ],
        "differences": [
            entry(task, 2, systems[1], systems[0])
            for task in results.tasks
            if len(task.scores()) > len(systems)
        ],
        "tasks": [
            {
                "task": task.sample.name,
                "rows": len(task.sample.items),
                "drawn": len(task.sample.drawn),
                "trials": len(task.trials),
                "answered": task.answered,
                "answers": task.answers,
                "listeners": task.listeners,
                "agreement": {name: _json(each) for name, each in vars(task.agreement).items()},
            }
            for task in results.tasks
        ],
        "listeners": results.listeners,
        "left_out": [
            {"listener": name, "reason": reason}
            for name, reason in results.answers.left_out.items()
        ],
        "incomplete": results.incomplete(),
        "warnings": results.warnings(),
        "methods": methods_paragraph(results),
    }


def _scores_json(scores: ListeningScore) -> dict[str, Any]:
    return {
        **{source: _json(getattr(scores, source)) for source in SOURCES},
        "judge_weight": scores.judge_weight,
        "over_listeners": scores.over_listeners,
    }


def _json(score: Score | None) -> dict[str, float | None] | None:
    return {"value": score.value, "low": score.low, "high": score.high} if score else None
