"""The judge beside people, beside another judge, and beside itself."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.aggregate import score_all
from stepeval_ext.stats.agreement import kappa, proportion_ci, widen_for_zero_events
from stepeval_ext.stats.means import nested_weights
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.findings import Comparison, Noise, Shift
from stepeval_ext.tools.audit.inquiry import Inquiry


@dataclass(frozen=True)
class Pair:
    """Two verdicts on one clip."""

    case: Case
    reference: str
    judge: str


def compare(name: str, pairs: Sequence[Pair], inquiry: Inquiry, shifts: bool) -> Comparison:
    labels = sorted({pair.reference for pair in pairs})
    groups = {label: [pair for pair in pairs if pair.reference == label] for label in labels}
    return Comparison(
        reference=name,
        accuracy=None,
        agreement=_share(pairs, agreeing=True),
        kappa=_kappa(pairs),
        confusion={
            label: dict(sorted(Counter(pair.judge for pair in group).items()))
            for label, group in groups.items()
        },
        by_label={label: _share(group, agreeing=True) for label, group in groups.items()},
        shifts=_shifts(pairs, inquiry) if shifts else {},
    )


def against_people(pairs: Sequence[Pair], inquiry: Inquiry) -> Comparison:
    # Where the target is people's own label, their score is 100 and a shift says nothing new.
    rated = inquiry.reader is None
    comparison = compare(
        "people", pairs, inquiry, rated or bool(pairs[0].case.row.text("task_sub"))
    )
    if rated:
        return comparison
    rows = [
        (replace(p.case, item=replace(p.case.item, label=p.reference), iteration=None), p.judge)
        for p in pairs
    ]
    return replace(comparison, accuracy=_scores_of(rows, inquiry)[inquiry.metric.name])


def against_itself(
    pairs: Sequence[Pair], scored: Sequence[tuple[Case, str]], inquiry: Inquiry
) -> Noise:
    """`pairs` are a sample of `scored`, the clips of one iteration with their first verdicts."""
    noise = Noise(_share(pairs, agreeing=False), _kappa(pairs), None, None, None)
    metric = inquiry.metric
    score = _scores_of(scored, inquiry).get(metric.name)
    gaps = [(case, (one - other) / span_of(metric)) for case, one, other in _worths(pairs, inquiry)]
    if score is None or not gaps:
        return replace(noise, score=score)
    # Half the squared gap between two askings is the variance of one, here in percent of span².
    variance = proportion_ci([gap**2 for _, gap in gaps], [_text(case) for case, _ in gaps])
    groups = [
        tuple(getattr(c.item, n) for n in metric.averaged_over) for c, _ in scored if c.item.label
    ]
    scale = span_of(metric) ** 2 / 200 * float(np.square(nested_weights(groups)).sum())

    def mapped(change: Callable[[float], float]) -> Score:
        low, high = (None if x is None else change(x) for x in (variance.low, variance.high))
        return Score(change(variance.value), None, low, high, variance.clips)

    whole = (score.stderr or 0) ** 2
    return replace(
        noise,
        score=score,
        noise_stderr=mapped(lambda part: math.sqrt(part * scale)),
        share_of_variance=mapped(lambda part: min(100, 100 * part * scale / whole))
        if whole
        else None,
    )


def span_of(metric: Metric) -> float:
    assert metric.high is not None, "an accuracy and a rating both have one"
    return metric.high - metric.low


def differences(rows: Sequence[tuple[Case, float]], metric: Metric) -> dict[str, Score]:
    """The paired shift in each reported number, from each clip's own."""
    return _scores(
        rows, replace(metric, low=-span_of(metric), high=span_of(metric)), span_of(metric)
    )


def _shifts(pairs: Sequence[Pair], inquiry: Inquiry) -> dict[str, Shift]:
    before = _scores_of([(pair.case, pair.reference) for pair in pairs], inquiry)
    after = _scores_of([(pair.case, pair.judge) for pair in pairs], inquiry)
    gaps = [(case, judge - reference) for case, reference, judge in _worths(pairs, inquiry)]
    shifts = differences(gaps, inquiry.metric)
    return {name: Shift(before[name], after[name], shift) for name, shift in shifts.items()}


def _worths(pairs: Sequence[Pair], inquiry: Inquiry) -> list[tuple[Case, float, float]]:
    return [
        (p.case, inquiry.worth(p.case.item, p.reference), inquiry.worth(p.case.item, p.judge))
        for p in pairs
        if p.case.item.label
    ]


def _scores_of(rows: Sequence[tuple[Case, str]], inquiry: Inquiry) -> dict[str, Score]:
    values = [(case, inquiry.worth(case.item, said)) for case, said in rows if case.item.label]
    return _scores(values, inquiry.metric, span_of(inquiry.metric))


def _scores(rows: Sequence[tuple[Case, float]], metric: Metric, span: float) -> dict[str, Score]:
    if not rows:
        return {}
    outcomes = [Outcome(c.item.id, c.iteration, values={metric.name: value}) for c, value in rows]
    scores = score_all([metric], [case.item for case, _ in rows], outcomes)
    limits = metric.low, metric.low + span_of(metric)
    return {name: widen_for_zero_events(score, span, *limits) for name, score in scores.items()}


def _share(pairs: Sequence[Pair], agreeing: bool) -> Score:
    hits = [(pair.reference == pair.judge) == agreeing for pair in pairs]
    return proportion_ci(hits, [_text(pair.case) for pair in pairs])


def _kappa(pairs: Sequence[Pair]) -> Score | None:
    references, verdicts = [pair.reference for pair in pairs], [pair.judge for pair in pairs]
    return kappa(references, verdicts, [_text(pair.case) for pair in pairs])


def _text(case: Case) -> tuple[str, str]:
    """The cluster, as a score has it: a text within a label."""
    return case.item.label, case.item.text or case.item.id
