"""An audit from end to end: ask all that the plan lists, and analyse the verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from stepeval_ext.audit import comparisons, signal_probe, words_probe
from stepeval_ext.audit.clips import AuditClip, Judgement
from stepeval_ext.audit.conclusions import conclude
from stepeval_ext.audit.findings import AuditFindings, AuditResult, LeftOut, SignalFinding
from stepeval_ext.audit.plan import AGAIN, FIRST, OTHER, SHIPPED, AuditOptions, AuditPlan
from stepeval_ext.audit.questions import asks_for_label, by_value, is_rating
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Failure, Metric, Outcome
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.clip_reading import MISSING
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.engine.scheduling.control import StopReason
from stepeval_ext.io.console import pluralize, warn

Outcomes = Mapping[str, Mapping[AuditClip, Outcome]]
Results = Mapping[str, Mapping[AuditClip, Judgement | Failure]]
"""Both are by the name of the part."""


def run_audit(
    plans: Sequence[AuditPlan], options: AuditOptions, settings: Settings
) -> tuple[AuditResult, StopReason | None]:
    """Audit all the tasks under one estimate and one budget."""
    for check in options.checks or ():
        if all(check in plan.not_checked for plan in plans):
            raise InputError(f"The check '{check}' cannot run: {plans[0].not_checked[check]}")
    for plan in plans:
        if not plan.checks:
            warn(f"leaving out {plan.audited.task.name}, for which none of these checks can run.")
    planned = {plan: plan.parts(options.asked_again) for plan in plans if plan.checks}
    groups = [part.clips for parts in planned.values() for part in parts.values()]
    with Evaluation(settings) as evaluation:
        records = iter(evaluation.score(*groups))
    found = [
        _findings(plan, {name: part.outcomes(next(records)) for name, part in parts.items()})
        for plan, parts in planned.items()
    ]
    spent = evaluation.spending
    return AuditResult(found, spent.answers, spent.usd), evaluation.stop_reason


def _findings(plan: AuditPlan, outcomes: Outcomes) -> AuditFindings:
    audited, checks, results = plan.audited, plan.checks, _results(plan, outcomes)
    judged: defaultdict[str, dict[AuditClip, Judgement]] = defaultdict(dict)
    for name, part in results.items():
        judged[name] = {clip: each for clip, each in part.items() if isinstance(each, Judgement)}
    metric = _with_upper_limit(audited.metric, judged)
    first, again = judged[FIRST], judged[AGAIN]
    people = among_people = None
    if "people" in checks:
        with_accuracy, with_shifts = asks_for_label(plan.request), not audited.targets_from_people
        people = comparisons.against_people(first, metric, with_accuracy, with_shifts)
        among_people = comparisons.among_people(first, is_rating(plan.request))
    other_name = plan.from_file.judge if plan.from_file else str(plan.judges[-1].identity)
    words = []
    if "words" in checks and plan.request:
        shipped = judged[SHIPPED] if SHIPPED in outcomes else None
        own = first if any(clip.text_label for clip in plan.audio) else None
        words = words_probe.effects_of_words(shipped, own, plan.request)

    def effect_of(change: str) -> SignalFinding:
        return signal_probe.effect_of(change, judged[change], first, again, metric)

    found = AuditFindings(
        judge=str(plan.judges[0].identity),
        answered_by=_answering_models(outcomes, of_other=False),
        task=audited.task.name,
        subset=audited.subset,
        metric=metric.name,
        metric_span=comparisons.span_of(metric),
        compared="labels" if plan.request else "values",
        prompt=audited.prompt,
        clips=len(plan.audio),
        people=people,
        among_people=among_people,
        itself=comparisons.against_itself(again, first, metric) if "itself" in checks else None,
        other=comparisons.against_other(other_name, judged[OTHER], first, metric),
        words=words,
        signal=[effect_of(each) for each in signal_probe.ALTERATIONS if "signal" in checks],
        order=effect_of(signal_probe.SWAPPED) if "order" in checks else None,
        not_checked=plan.not_checked,
        notes=list(_notes(plan, outcomes, results)),
        coverage=_lowest_coverage(results),
        left_out=[
            LeftOut(name, clip.name, each.cause, each.detail)
            for name, part in results.items()
            for clip, each in part.items()
            if isinstance(each, Failure)
        ],
    )
    min_coverage = audited.task.settings.min_coverage
    return replace(found, conclusions=conclude(found, metric, first, min_coverage))


def _results(plan: AuditPlan, outcomes: Outcomes) -> Results:
    results = {
        name: {clip: each for clip in part if (each := _result(plan, part[clip]))}
        for name, part in outcomes.items()
    }
    if plan.from_file:
        saved = plan.from_file.results
        results[OTHER] = {clip: saved[clip] for clip in saved if clip in results[FIRST]}
    return results


def _result(plan: AuditPlan, outcome: Outcome) -> Judgement | Failure | None:
    """Return None if the task did not use the judge for the clip, as for a silent one."""
    if outcome.failure or not outcome.verdicts:
        return outcome.failure
    value = outcome.values.get(plan.audited.metric.name)
    if plan.request:
        return Judgement(next(iter(outcome.verdicts.values())).value, value)
    return None if value is None else by_value(value, plan.audited.metric)


def _with_upper_limit(
    metric: Metric, judged: Mapping[str, Mapping[AuditClip, Judgement]]
) -> Metric:
    """If there is none, assume that a clip can be as high as the highest or as a failure."""
    if metric.high is not None:
        return metric
    values = [x.value for part in judged.values() for x in part.values() if x.value is not None]
    highest = max([metric.failure_value, *values])
    return replace(metric, high=highest if highest > metric.low else metric.low + 1)


def _lowest_coverage(results: Results) -> float:
    """Return the lowest coverage of any part, since a total could hide a small part's loss."""
    # A clip can only be missing where the user has allowed that.
    parts = [[each for each in part.values() if each != MISSING] for part in results.values()]
    shares = [sum(isinstance(x, Judgement) for x in part) / len(part) for part in parts if part]
    return 100 * min(shares, default=0)


def _notes(plan: AuditPlan, outcomes: Outcomes, results: Results) -> Iterator[str]:
    items = [clip.item for clip in plan.audio]
    if asks_for_label(plan.request) and (count := sum(not item.label for item in items)):
        yield f"No score counts the {pluralize(count, 'clip')} with no 'label' or 'task_sub'."
    if not any(item.text for item in items):
        yield "The rows have no 'text', so intervals take them as independent, and may be narrow."
    if count := len(outcomes.get(FIRST, ())) - len(results.get(FIRST, ())):
        yield f"No figure counts the {pluralize(count, 'clip')} whose value no judge decides."
    if "signal" in plan.checks and plan.audited.criterion.measures:
        yield "The altered copies are measured again, so a change may be a measure's."
    for position, judge in enumerate(plan.judges):
        if len(models := _answering_models(outcomes, of_other=position > 0)) > 1:
            yield (
                f"{' and '.join(models)} each gave some of the verdicts of {judge.identity}, so "
                "what looks like noise or bias may be their difference. Use a new cache_dir."
            )
        if judge.identity.name == "acoustic":
            yield (
                "The acoustic judge was fitted on EmoDB, without its speakers 12, 14, 15 and 16. "
                "Figures that include its other speakers make the judge look better than it is."
            )
    if plan.from_file:
        yield from plan.from_file.notes
        if plan.from_file.judge == str(plan.judges[0].identity):
            yield "The other judge has this one's name, so its verdicts may be the same answers."


def _answering_models(outcomes: Outcomes, of_other: bool) -> list[str]:
    parts = (part.values() for name, part in outcomes.items() if (name == OTHER) == of_other)
    return sorted({v.model for part in parts for each in part for v in each.verdicts.values()})
