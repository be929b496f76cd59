"""Compares the judge with people, with another judge, and with itself."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.stats.aggregate import score_all
from stepeval_ext.stats.agreement import cohen_kappa, proportion_ci, widen_for_zero_events
from stepeval_ext.stats.means import nested_weights
from stepeval_ext.tools.audit.findings import JudgeAgreement, RepeatNoise, ScoreShift
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample, Verdicts

Values = Mapping[AuditSample, float]


def compare(
    name: str, reference: Verdicts, judge: Verdicts, prompt: AuditPrompt, with_shifts: bool = True
) -> JudgeAgreement | None:
    """Compare the verdicts on the samples that both have. Returns None if there are none."""
    reference, judge = _in_both(reference, judge)
    if not judge:
        return None
    agrees = {sample: judge[sample] == reference[sample] for sample in judge}
    confusion, by_label = {}, {}
    for label in sorted(set(reference.values())):
        group = [sample for sample in reference if reference[sample] == label]
        confusion[label] = dict(sorted(Counter(judge[sample] for sample in group).items()))
        by_label[label] = _proportion({sample: agrees[sample] for sample in group})
    return JudgeAgreement(
        reference=name,
        accuracy=None,
        agreement=_proportion(agrees),
        kappa=_kappa(reference, judge),
        confusion=confusion,
        by_label=by_label,
        shifts=_shifts(reference, judge, prompt) if with_shifts else {},
    )


def against_people(judge: Verdicts, prompt: AuditPrompt) -> JudgeAgreement | None:
    people = {sample: sample.human_verdict for sample in judge if sample.human_verdict}
    # Where the target is people's own label, their score is 100 and a shift says nothing new.
    with_shifts = prompt.is_rating or any(sample.row.text("task_sub") for sample in people)
    comparison = compare("people", people, judge, prompt, with_shifts)
    if comparison is None or prompt.is_rating:
        return comparison
    relabelled = {
        replace(sample, item=replace(sample.item, label=label), iteration=None): judge[sample]
        for sample, label in people.items()
    }
    accuracy = _scores(prompt.values(relabelled), prompt.metric)[prompt.metric.name]
    return replace(comparison, accuracy=accuracy)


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


def _shifts(reference: Verdicts, judge: Verdicts, prompt: AuditPrompt) -> dict[str, ScoreShift]:
    old, new = prompt.values(reference), prompt.values(judge)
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
