"""Compares the judge with people, with another judge, and with itself."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import numpy as np

from stepeval_ext.audit.clips import AuditClip, Judgement, Judgements
from stepeval_ext.audit.findings import JudgeAgreement, ListenerAgreement, RepeatNoise, ScoreShift
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.aggregate import score_all
from stepeval_ext.stats.agreement import (
    cohen_kappa,
    krippendorff_alpha,
    pairwise_agreement,
    proportion_ci,
    widen_for_zero_events,
)
from stepeval_ext.stats.means import clustered_mean, nested_weights

Values = Mapping[AuditClip, float]
Votes = Mapping[AuditClip, Sequence[Judgement]]


def against_other(
    name: str, other: Judgements, judge: Judgements, metric: Metric
) -> JudgeAgreement | None:
    """Compare the verdicts on the clips that both have. Returns None if there are none."""
    votes = {clip: (each,) for clip, each in other.items() if clip in judge}
    return _compare(name, votes, judge, metric) if votes else None


def against_people(
    judge: Judgements, metric: Metric, with_accuracy: bool, with_shifts: bool
) -> JudgeAgreement | None:
    if not (votes := {clip: clip.votes for clip in judge if clip.votes}):
        return None
    compared = _compare("people", votes, judge, metric)
    if not with_shifts:
        compared = replace(compared, shifts={})
    if not with_accuracy:
        return compared
    hits = {}
    for clip in votes:
        item = replace(clip.item, label=clip.people_label or "")
        hits[replace(clip, item=item, iteration=None)] = 100.0 * (judge[clip].label == item.label)
    accuracy = _scores(hits, replace(metric, low=0, high=100))[metric.name]
    return replace(compared, accuracy=accuracy)


def among_people(judge: Judgements, numeric: bool) -> ListenerAgreement | None:
    """Compare listeners with each other and with the judge, on the clips that several rated."""
    votes = {clip: clip.votes for clip in judge if len(clip.votes) > 1}
    labels, clusters = [[x.label for x in own] for own in votes.values()], [*map(_cluster, votes)]
    if not (agreement := pairwise_agreement(labels, clusters)):
        return None
    gaps = [
        fmean(label == judge[clip].label for label in own)
        - fmean(a == b for a, b in combinations(own, 2))
        for clip, own in zip(votes, labels, strict=True)
    ]
    count = len(gaps)
    gap = clustered_mean(100 * np.array(gaps), np.full(count, 1 / count), [""] * count, clusters)
    return ListenerAgreement(
        answers=sum(map(len, labels)),
        agreement=agreement,
        alpha=krippendorff_alpha(labels, clusters, numeric),
        with_judge=_agreement(votes, judge),
        judge_minus_listener=widen_for_zero_events(gap, 100, -100, 100),
    )


def _compare(name: str, votes: Votes, judge: Judgements, metric: Metric) -> JudgeAgreement:
    pairs, confusion, by_label = _label_pairs(votes, judge), {}, {}
    for label in sorted({vote for vote, _, _ in pairs}):
        _, heard, clusters = zip(*(pair for pair in pairs if pair[0] == label), strict=True)
        confusion[label] = dict(sorted(Counter(heard).items()))
        by_label[label] = proportion_ci([each == label for each in heard], clusters)
    old, new = _paired_values(votes, judge)
    by_system, between_systems = _system_shifts(old, new, metric)
    return JudgeAgreement(
        reference=name,
        accuracy=None,
        agreement=_agreement(votes, judge),
        kappa=_kappa(votes, judge),
        confusion=confusion,
        by_label=by_label,
        # Two systems' shifts may cancel, so their pooled shift converts neither's score.
        shifts={} if by_system else _shifts(old, new, metric),
        by_system=by_system,
        shift_between_systems=between_systems,
    )


def _label_pairs(votes: Votes, judge: Judgements) -> list[tuple[str, str, tuple[str, str]]]:
    """Return each vote with the judge's label and its cluster, or nothing if they are numbers."""
    pairs = [(vote, judge[clip], clip) for clip, own in votes.items() for vote in own]
    if not all(a.is_category and b.is_category for a, b, _ in pairs):
        return []
    return [(a.label, b.label, _cluster(clip)) for a, b, clip in pairs]


def _kappa(votes: Votes, judge: Judgements) -> Score | None:
    pairs = _label_pairs(votes, judge)
    return cohen_kappa(*zip(*pairs, strict=True)) if pairs else None


def _agreement(votes: Votes, judge: Judgements) -> Score:
    return _proportion({c: fmean(x.label == judge[c].label for x in votes[c]) for c in votes})


def against_itself(again: Judgements, judge: Judgements, metric: Metric) -> RepeatNoise | None:
    """Estimate the judge's noise. `again` has second verdicts on some clips of one iteration."""
    if not (again := {clip: each for clip, each in again.items() if clip in judge}):
        return None
    changed = _proportion({clip: again[clip].label != judge[clip].label for clip in again})
    iteration, span = next(iter(again)).iteration, span_of(metric)
    values = {c: value for c, value in values_of(judge).items() if c.iteration == iteration}
    score = _scores(values, metric).get(metric.name)
    noise = RepeatNoise(changed, _kappa({c: (again[c],) for c in again}, judge), score, None, None)
    differences = {c: value - values[c] for c, value in values_of(again).items() if c in values}
    if score is None or not differences:
        return noise
    # Half the squared difference of two answers is the variance of one, in percent of span².
    variance = _proportion({clip: (each / span) ** 2 for clip, each in differences.items()})
    groups = [tuple(getattr(c.item, name) for name in metric.averaged_over) for c in values]
    scale = span**2 / 200 * float(np.square(nested_weights(groups)).sum())

    def mapped(change: Callable[[float], float]) -> Score:
        low, high = (None if x is None else change(x) for x in (variance.low, variance.high))
        return Score(change(variance.value), None, low, high, variance.clips)

    total_variance = (score.stderr or 0) ** 2
    return replace(
        noise,
        noise_stderr=mapped(lambda part: math.sqrt(part * scale)),
        share_of_variance=mapped(lambda part: min(100, 100 * part * scale / total_variance))
        if total_variance
        else None,
    )


def values_of(judgements: Judgements) -> dict[AuditClip, float]:
    return {clip: each.value for clip, each in judgements.items() if each.value is not None}


def span_of(metric: Metric) -> float:
    assert metric.high is not None, "a metric with no upper limit is given one"
    return metric.high - metric.low


def paired_shifts(differences: Values, metric: Metric) -> dict[str, Score]:
    """Return the shift in each reported number, given each clip's shift."""
    span = span_of(metric)
    return _scores(differences, replace(metric, low=-span, high=span), span)


def _paired_values(votes: Votes, judge: Judgements) -> tuple[Values, Values]:
    """Return the mean value of each clip's votes, and the judge's, where it has both."""
    old, new = {}, {}
    for clip, value in values_of({clip: judge[clip] for clip in votes}).items():
        if theirs := [vote.value for vote in votes[clip] if vote.value is not None]:
            old[clip], new[clip] = fmean(theirs), value
    return old, new


def _system_shifts(
    old: Values, new: Values, metric: Metric
) -> tuple[dict[str, ScoreShift], Score | None]:
    """Return each of two systems' shift, and the second's minus the first's."""
    if len(systems := sorted({clip.system for clip in old})) != 2:
        return {}, None
    shifts = {}
    for system in systems:
        own = [clip for clip in old if clip.system == system]
        both = _shifts({c: old[c] for c in own}, {c: new[c] for c in own}, metric)
        shifts[system] = both[metric.name]
    first = {c.item.id: new[c] - old[c] for c in old if c.system == systems[0]}
    seconds = (c for c in old if c.system == systems[1] and c.item.id in first)
    gaps, span = {c: new[c] - old[c] - first[c.item.id] for c in seconds}, span_of(metric)
    return shifts, paired_shifts(gaps, replace(metric, low=-span, high=span)).get(metric.name)


def _shifts(old: Values, new: Values, metric: Metric) -> dict[str, ScoreShift]:
    before, after = _scores(old, metric), _scores(new, metric)
    shifts = paired_shifts({clip: new[clip] - old[clip] for clip in old}, metric)
    return {name: ScoreShift(before[name], after[name], shift) for name, shift in shifts.items()}


def _scores(values: Values, metric: Metric, span: float | None = None) -> dict[str, Score]:
    """Average as a task does. `span` is the most that one verdict can change a clip's value."""
    if not values:
        return {}
    items, outcomes = [], []
    for n, (clip, value) in enumerate(values.items()):  # several clips may share a row's id
        items.append(replace(clip.item, id=str(n), text=clip.item.text or clip.item.id))
        outcomes.append(Outcome(str(n), clip.iteration, values={metric.name: value}))
    scores = score_all([metric], items, outcomes)
    span, limits = span or span_of(metric), (metric.low, metric.low + span_of(metric))
    return {name: widen_for_zero_events(score, span, *limits) for name, score in scores.items()}


def _proportion(values: Values) -> Score:
    return proportion_ci([*values.values()], [*map(_cluster, values)])


def _cluster(clip: AuditClip) -> tuple[str, str]:
    """Return the same cluster as a score uses: a text within the label that it was chosen for."""
    return clip.item.text_label, clip.item.text or clip.item.id
