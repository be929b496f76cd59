"""Compares the judge with people, with another judge, and with itself."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from stepeval_ext.audit.findings import (
    JudgeAgreement,
    ListenerAgreement,
    RepeatNoise,
    ScoreShift,
)
from stepeval_ext.audit.prompt import AuditPrompt
from stepeval_ext.audit.samples import AuditSample, Verdicts
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.aggregate import score_all
from stepeval_ext.stats.agreement import (
    cohen_kappa,
    krippendorff_alpha,
    pairwise_agreement,
    proportion_ci,
    widen_for_zero_events,
)
from stepeval_ext.stats.means import nested_weights

Values = Mapping[AuditSample, float]
Votes = Mapping[AuditSample, tuple[str, ...]]


def compare(
    name: str, reference: Verdicts, judge: Verdicts, prompt: AuditPrompt, with_shifts: bool = True
) -> JudgeAgreement | None:
    """Compare the verdicts on the samples that both have. Returns None if there are none."""
    votes = {sample: (verdict,) for sample, verdict in reference.items() if sample in judge}
    return _compare_votes(name, votes, judge, prompt, with_shifts) if votes else None


def against_people(judge: Verdicts, prompt: AuditPrompt) -> JudgeAgreement | None:
    votes = {sample: sample.votes for sample in judge if sample.votes}
    if not votes:
        return None
    # Where the target is people's own label, a shift in the score says nothing new.
    with_shifts = prompt.is_rating or any(sample.row.text("task_sub") for sample in votes)
    comparison = _compare_votes("people", votes, judge, prompt, with_shifts)
    if prompt.is_rating:
        return comparison
    relabelled = {
        replace(sample, item=replace(sample.item, label=label), iteration=None): judge[sample]
        for sample in votes
        if (label := sample.human_verdict)
    }
    accuracy = _scores(prompt.values(relabelled), prompt.metric)[prompt.metric.name]
    return replace(comparison, accuracy=accuracy)


def among_people(judge: Verdicts, prompt: AuditPrompt) -> ListenerAgreement | None:
    """Compare listeners with each other and with the judge, on the clips that several rated."""
    shared = [sample for sample in judge if len(sample.votes) > 1]
    votes, clusters = [sample.votes for sample in shared], [*map(_cluster, shared)]
    if not (agreement := pairwise_agreement(votes, clusters)):
        return None
    return ListenerAgreement(
        answers=sum(map(len, votes)),
        agreement=agreement,
        alpha=krippendorff_alpha(votes, clusters, numeric=prompt.is_rating),
        with_judge=_agreement(dict(zip(shared, votes, strict=True)), judge),
    )


def _compare_votes(
    name: str, votes: Votes, judge: Verdicts, prompt: AuditPrompt, with_shifts: bool
) -> JudgeAgreement:
    pairs = [(vote, judge[s], _cluster(s)) for s, own in votes.items() for vote in own]
    confusion, by_label = {}, {}
    for label in sorted({vote for vote, _, _ in pairs}):
        _, heard, clusters = zip(*(pair for pair in pairs if pair[0] == label), strict=True)
        confusion[label] = dict(sorted(Counter(heard).items()))
        by_label[label] = proportion_ci([each == label for each in heard], clusters)
    return JudgeAgreement(
        reference=name,
        accuracy=None,
        agreement=_agreement(votes, judge),
        kappa=cohen_kappa(*zip(*pairs, strict=True)),
        confusion=confusion,
        by_label=by_label,
        shifts=_shifts(votes, judge, prompt) if with_shifts else {},
    )


def _agreement(votes: Votes, judge: Verdicts) -> Score:
    return _proportion({s: own.count(judge[s]) / len(own) for s, own in votes.items()})


def against_itself(again: Verdicts, judge: Verdicts, prompt: AuditPrompt) -> RepeatNoise | None:
    """Estimate the judge's noise. `again` has second verdicts on some samples of one iteration."""
    again, first = _in_both(again, judge)
    if not again:
        return None
    changed = _proportion({sample: again[sample] != first[sample] for sample in again})
    metric, iteration = prompt.metric, next(iter(again)).iteration
    values = prompt.values({s: verdict for s, verdict in judge.items() if s.iteration == iteration})
    score = _scores(values, metric).get(metric.name)
    noise = RepeatNoise(changed, _kappa(again, first), score, None, None)
    differences = {s: value - values[s] for s, value in prompt.values(again).items()}
    if score is None or not differences:
        return noise
    # Half the squared difference of two answers is the variance of one, in percent of span².
    variance = _proportion({s: (each / _span(metric)) ** 2 for s, each in differences.items()})
    groups = [tuple(getattr(s.item, name) for name in metric.averaged_over) for s in values]
    scale = _span(metric) ** 2 / 200 * float(np.square(nested_weights(groups)).sum())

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


def paired_shifts(differences: Values, metric: Metric) -> dict[str, Score]:
    """Return the shift in each reported number, given each sample's shift."""
    span = _span(metric)
    return _scores(differences, replace(metric, low=-span, high=span), span)


def _in_both(first: Verdicts, second: Verdicts) -> tuple[Verdicts, Verdicts]:
    """Keep the samples that both have, in the order of `first`."""
    samples = [sample for sample in first if sample in second]
    return {s: first[s] for s in samples}, {s: second[s] for s in samples}


def _shifts(votes: Votes, judge: Verdicts, prompt: AuditPrompt) -> dict[str, ScoreShift]:
    new = prompt.values({sample: judge[sample] for sample in votes})
    old = {s: fmean(prompt.criterion.value(s.item, vote) for vote in votes[s]) for s in new}
    before, after = _scores(old, prompt.metric), _scores(new, prompt.metric)
    shifts = paired_shifts({sample: new[sample] - old[sample] for sample in old}, prompt.metric)
    return {name: ScoreShift(before[name], after[name], shift) for name, shift in shifts.items()}


def _scores(values: Values, metric: Metric, span: float | None = None) -> dict[str, Score]:
    """Average as a task does. `span` is the most that one verdict can change a sample's value."""
    if not values:
        return {}
    outcomes = [Outcome(s.item.id, s.iteration, values={metric.name: values[s]}) for s in values]
    scores = score_all([metric], [sample.item for sample in values], outcomes)
    span, limits = span or _span(metric), (metric.low, metric.low + _span(metric))
    return {name: widen_for_zero_events(score, span, *limits) for name, score in scores.items()}


def _span(metric: Metric) -> float:
    assert metric.high is not None, "an accuracy and a rating both have one"
    return metric.high - metric.low


def _proportion(values: Values) -> Score:
    return proportion_ci([*values.values()], [*map(_cluster, values)])


def _kappa(reference: Verdicts, judge: Verdicts) -> Score | None:
    return cohen_kappa([*reference.values()], [*judge.values()], [*map(_cluster, judge)])


def _cluster(sample: AuditSample) -> tuple[str, str]:
    """Return the same cluster as a score uses: a text within a label."""
    return sample.item.label, sample.item.text or sample.item.id
