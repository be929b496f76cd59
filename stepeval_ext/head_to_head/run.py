"""Draws the pairs that a listening test would, has them judged, and scores the second run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from typing import NamedTuple

import numpy as np

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.plugins import load_plugin
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import Scorecard
from stepeval_ext.core.settings import SKIP, Settings
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_state import RowClip, TaskClips
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.console import floor_percent, warn
from stepeval_ext.judges import make_judge
from stepeval_ext.listening.judged_pairs import HeadToHead, JudgedPair, JudgedTask, clip_hash
from stepeval_ext.listening.key import TaskSample
from stepeval_ext.listening.make import Design, draw_samples
from stepeval_ext.report.names import distinct_names
from stepeval_ext.report.runs import StoredRun
from stepeval_ext.report.tables import failure_lines
from stepeval_ext.stats.aggregate import GroupedItems, Slice
from stepeval_ext.stats.completeness import distrust_of_judge
from stepeval_ext.suites.common import pairs

_WIN_RATE = Slice(pairs.WIN_RATE.name, pairs.WIN_RATE, None)


class _Pair(NamedTuple):
    item: Item
    first: Outcome
    second: Outcome

    @property
    def hashes(self) -> tuple[str | None, str | None]:
        return clip_hash(self.first), clip_hash(self.second)

    @property
    def known_value(self) -> float | None:
        """The second run's points if they need no judge: a run failed, or the clips are equal."""
        first, second = self.hashes
        if first == second:
            return pairs.POINTS[pairs.TIE]
        return None if first and second else pairs.POINTS[pairs.WIN if second else pairs.LOSS]


def judge_pairs(runs: Sequence[StoredRun], design: Design, settings: Settings) -> HeadToHead:
    if settings.judge == SKIP:
        raise InputError("The judge is set to skip, which leaves nothing to do. Give --judge.")
    samples = [sample for sample, _ in draw_samples(runs, design)]
    # The question is a benchmark's, and no shared code imports a suite.
    question: pairs.PairQuestion = load_plugin(
        entry_points(group="stepeval.head_to_head")["question"]
    )(settings)
    # With one order for all, a judge that goes by the order would look as if it heard nothing.
    judging = pairs.PairJudging(question, lambda item: int(digest(item.id), 16) % 2 == 0)
    scorecard = Scorecard(
        (judging.mean_of_orders(), judging.order_flips()),
        headline=(pairs.WIN_RATE.name,),
        prompt_digest=question.prompt_digest,
        judge_options=question.judge_options,
    )
    tasks = {each.name: Task.of_scorecard(each.name, settings, scorecard) for each in samples}
    judge = make_judge(tasks[samples[0].name].judge_settings)
    assert judge
    drawn = {each.name: _drawn_pairs(each) for each in samples}
    groups = [TaskClips(tasks[name], list(_to_judge(drawn[name])), judge) for name in tasks]
    with Evaluation(settings) as evaluation:
        records = {r.name: r for r in evaluation.score(*(each for each in groups if each.clips))}

    scored = [_scored(each, drawn[each.name], records.get(each.name), judging) for each in samples]
    warnings = [line for r in records.values() for line in failure_lines(r.name, r.outcomes)]
    warnings += [f"{each.task}: {each.distrust}" for each in scored if each.distrust]
    for warning in warnings:
        warn(warning)
    first, second = distinct_names(runs)
    return HeadToHead(
        systems=(first, second),
        seed=design.seed,
        judge=str(judge.identity),
        prompt=question.prompt_digest,
        tasks=scored,
        spending=evaluation.spending,
        warnings=[*(text for each in samples for text in each.caveats), *warnings],
        incomplete=_incomplete(scored, evaluation.stop_reason, settings.min_coverage),
    )


def _drawn_pairs(sample: TaskSample) -> list[_Pair]:
    """Rows that both runs failed on are never drawn. As ties, they get their share here."""
    rows = list(map(_Pair, sample.items, *(run.outcomes for run in sample.runs)))
    failed = [row for row in rows if not any(row.hashes) and row.item.id not in sample.drawn]
    share = len(sample.drawn) / max(len(rows) - len(failed), 1)
    drawn = [row for row in rows if row.item.id in sample.drawn]
    return drawn + failed[: round(share * len(failed))]


def _to_judge(drawn: Sequence[_Pair]) -> Iterator[RowClip]:
    for item, first, second in (pair for pair in drawn if pair.known_value is None):
        assert first.clip
        assert second.clip
        yield RowClip(replace(item, inputs={pairs.BASELINE: first.clip}), None, second.clip)


def _scored(
    sample: TaskSample,
    drawn: Sequence[_Pair],
    record: TaskRecord | None,
    judging: pairs.PairJudging,
) -> JudgedTask:
    """`record` is None if no pair needed the judge."""
    outcomes = {each.item_id: each for each in (record.outcomes if record else ())}
    judged = []
    for pair in drawn:
        outcome = outcomes.get(pair.item.id) or Outcome(pair.item.id, None)
        verdicts = {judging.place(pair.item, n): each.value for n, each in outcome.verdicts.items()}
        value = outcome.values.get(pairs.WIN_RATE.name, pair.known_value)
        judged.append(
            JudgedPair(id=pair.item.id, clips=pair.hashes, verdicts=verdicts, value=value)
        )
    values = np.array([each.value for each in judged], float)
    grouped = GroupedItems([pair.item for pair in drawn])
    difference = grouped.difference(_WIN_RATE, 100 - values, values)
    return JudgedTask(
        task=sample.name,
        iterations=(drawn[0].first.iteration, drawn[0].second.iteration),
        rows=len(sample.items),
        win_rate=grouped.score(_WIN_RATE, values),
        p=difference.p if difference else None,
        order_flips=record.scores.get(pairs.ORDER_FLIPS.name) if record else None,
        # Of the judge's pairs, since the others would hide a gap and then count for too much.
        coverage=record.coverage if record else 100,
        distrust=distrust_of_judge(record.metrics, record.outcomes) if record else None,
        answered_by=record.signature.answered_by if record else (),
        pairs=judged,
    )


def _incomplete(tasks: Sequence[JudgedTask], stop: StopReason | None, minimum: float) -> str | None:
    low = [
        f"Only {floor_percent(each.coverage)}% of the pairs of {each.task} have both verdicts, "
        f"under --min_coverage {minimum:g}."
        for each in tasks
        if each.coverage < minimum
    ]
    if not (low or (stop and stop.always_fails)):
        return None
    stopped = [f"The judging stopped, {stop}."] if stop else []
    return " ".join([*stopped, *low, "Run the same command again to ask only for what is missing."])
