"""Compares the judge with people, with another judge, and with itself."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.aggregate import score_all
from stepeval_ext.stats.agreement import cohen_kappa, proportion_ci, widen_for_zero_events
from stepeval_ext.stats.means import nested_weights
from stepeval_ext.tools.audit.findings import JudgeAgreement, RepeatNoise, ScoreShift
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample


@dataclass(frozen=True)
class VerdictPair:
    """Two verdicts on one clip."""

    sample: AuditSample
    reference: str
    judge: str


def compare(
    name: str, pairs: Sequence[VerdictPair], prompt: AuditPrompt, shifts: bool
) -> JudgeAgreement:
    labels = sorted({pair.reference for pair in pairs})
    groups = {label: [pair for pair in pairs if pair.reference == label] for label in labels}
    return JudgeAgreement(
        reference=name,
        accuracy=None,
        agreement=_agreement_rate(pairs, agreeing=True),
        kappa=_kappa(pairs),
        confusion={
            label: dict(sorted(Counter(pair.judge for pair in group).items()))
            for label, group in groups.items()
        },
        by_label={label: _agreement_rate(group, agreeing=True) for label, group in groups.items()},
        shifts=_shifts(pairs, prompt) if shifts else {},
    )


def against_people(pairs: Sequence[VerdictPair], prompt: AuditPrompt) -> JudgeAgreement:
    # Where the target is people's own label, their score is 100 and a shift says nothing new.
    rated = prompt.parser is None
    comparison = compare(
        "people", pairs, prompt, rated or bool(pairs[0].sample.row.text("task_sub"))
    )
    if rated:
        return comparison
    rows = [
        (replace(p.sample, item=replace(p.sample.item, label=p.reference), iteration=None), p.judge)
        for p in pairs
    ]
    return replace(comparison, accuracy=_scores_of(rows, prompt)[prompt.metric.name])


def against_itself(
    pairs: Sequence[VerdictPair], scored: Sequence[tuple[AuditSample, str]], prompt: AuditPrompt
) -> RepeatNoise:
    """Estimate the judge's noise. `pairs` are some of `scored`, one iteration's first verdicts."""
    noise = RepeatNoise(_agreement_rate(pairs, agreeing=False), _kappa(pairs), None, None, None)
    metric = prompt.metric
    score = _scores_of(scored, prompt).get(metric.name)
    differences = [
        (sample, (one - other) / span_of(metric))
        for sample, one, other in _pair_values(pairs, prompt)
    ]
    if score is None or not differences:
        return replace(noise, score=score)
    # Half the squared difference of two answers is the variance of one, in percent of span².
    variance = proportion_ci(
        [difference**2 for _, difference in differences],
        [_cluster(sample) for sample, _ in differences],
    )
    groups = [
        tuple(getattr(c.item, n) for n in metric.averaged_over) for c, _ in scored if c.item.label
    ]
    scale = span_of(metric) ** 2 / 200 * float(np.square(nested_weights(groups)).sum())

    def mapped(change: Callable[[float], float]) -> Score:
        low, high = (None if x is None else change(x) for x in (variance.low, variance.high))
        return Score(change(variance.value), None, low, high, variance.clips)

    total_variance = (score.stderr or 0) ** 2
    return replace(
        noise,
        score=score,
        noise_stderr=mapped(lambda part: math.sqrt(part * scale)),
        share_of_variance=mapped(lambda part: min(100, 100 * part * scale / total_variance))
        if total_variance
        else None,
    )


def span_of(metric: Metric) -> float:
    assert metric.high is not None, "an accuracy and a rating both have one"
    return metric.high - metric.low


def paired_shifts(rows: Sequence[tuple[AuditSample, float]], metric: Metric) -> dict[str, Score]:
    """Return the shift in each reported number, given each clip's shift."""
    return _scores(
        rows, replace(metric, low=-span_of(metric), high=span_of(metric)), span_of(metric)
    )


def _shifts(pairs: Sequence[VerdictPair], prompt: AuditPrompt) -> dict[str, ScoreShift]:
    before = _scores_of([(pair.sample, pair.reference) for pair in pairs], prompt)
    after = _scores_of([(pair.sample, pair.judge) for pair in pairs], prompt)
    differences = [
        (sample, judge - reference) for sample, reference, judge in _pair_values(pairs, prompt)
    ]
    shifts = paired_shifts(differences, prompt.metric)
    return {name: ScoreShift(before[name], after[name], shift) for name, shift in shifts.items()}


def _pair_values(
    pairs: Sequence[VerdictPair], prompt: AuditPrompt
) -> list[tuple[AuditSample, float, float]]:
    return [
        (p.sample, prompt.value(p.sample.item, p.reference), prompt.value(p.sample.item, p.judge))
        for p in pairs
        if p.sample.item.label
    ]


def _scores_of(rows: Sequence[tuple[AuditSample, str]], prompt: AuditPrompt) -> dict[str, Score]:
    values = [
        (sample, prompt.value(sample.item, verdict))
        for sample, verdict in rows
        if sample.item.label
    ]
    return _scores(values, prompt.metric, span_of(prompt.metric))


def _scores(
    rows: Sequence[tuple[AuditSample, float]], metric: Metric, span: float
) -> dict[str, Score]:
    if not rows:
        return {}
    outcomes = [Outcome(c.item.id, c.iteration, values={metric.name: value}) for c, value in rows]
    scores = score_all([metric], [sample.item for sample, _ in rows], outcomes)
    limits = metric.low, metric.low + span_of(metric)
    return {name: widen_for_zero_events(score, span, *limits) for name, score in scores.items()}


def _agreement_rate(pairs: Sequence[VerdictPair], agreeing: bool) -> Score:
    hits = [(pair.reference == pair.judge) == agreeing for pair in pairs]
    return proportion_ci(hits, [_cluster(pair.sample) for pair in pairs])


def _kappa(pairs: Sequence[VerdictPair]) -> Score | None:
    references, verdicts = [pair.reference for pair in pairs], [pair.judge for pair in pairs]
    return cohen_kappa(references, verdicts, [_cluster(pair.sample) for pair in pairs])


def _cluster(sample: AuditSample) -> tuple[str, str]:
    """Return the same cluster as a score uses: a text within a label."""
    return sample.item.label, sample.item.text or sample.item.id
