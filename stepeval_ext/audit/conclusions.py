"""What a judge can be trusted for, with the figure behind each answer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepeval_ext.audit.clips import Judgements
from stepeval_ext.audit.findings import (
    MAX_MISSED_EFFECT,
    AuditFindings,
    Conclusion,
    JudgeAgreement,
    ListenerAgreement,
    SignalFinding,
    Trust,
    WordsFinding,
)
from stepeval_ext.audit.signal_probe import LOUDER
from stepeval_ext.audit.text import COPIES, decimals_of, interval
from stepeval_ext.core.outcomes import Metric, Score
from stepeval_ext.io.console import floor_percent, pluralize

_DEFAULT_MARGIN = 0.05  # of the range, for a metric that sets none
_AGREEMENT_MARGIN = 10  # points below the listeners' own agreement
_GOOD_KAPPA, _POOR_KAPPA = 0.8, 0.4  # the usual limits, for where listeners cannot be compared
_MOSTLY_MISSED = 50  # percent
_Z = 1.96
_MIN_SAME_ANSWERS = 10  # fewer clips often get one answer by chance


def conclude(
    found: AuditFindings, metric: Metric, verdicts: Judgements, min_coverage: float
) -> list[Conclusion]:
    """`verdicts` are the judge's first ones on the task's clips."""
    conclusions = [*_untested(found, verdicts), *_tested(found, metric)]
    if found.coverage >= min_coverage:
        return conclusions
    # The missing verdicts may be the ones that would show a fault.
    lack = f"; a part of the audit has only {floor_percent(found.coverage)}% of its verdicts"
    return [
        replace(each, trust="unknown", figure=each.figure + lack) if each.trust == "yes" else each
        for each in conclusions
    ]


def _untested(found: AuditFindings, verdicts: Judgements) -> Iterator[Conclusion]:
    """A judge that hears nothing passes every check but the one against people."""
    if reason := found.not_checked.get("people"):
        yield Conclusion("unknown", "agreeing with people", reason.removesuffix("."))
    answers = {each.label for each in verdicts.values()}
    if not found.people and len(answers) == 1 and len(verdicts) >= _MIN_SAME_ANSWERS:
        figure = f"all {len(verdicts):,} clips got '{answers.pop()}'"
        yield Conclusion("unknown", "telling clips apart", figure)


def _tested(found: AuditFindings, metric: Metric) -> Iterator[Conclusion]:
    """A score counts as the same if it is surely within the metric's margin."""
    margin, decimals = metric.margin or _DEFAULT_MARGIN * found.metric_span, decimals_of(found)
    name, within = metric.name, f"within {margin:g}"

    def shifted(use: str, what: str, shift: Score) -> Conclusion:
        figure = f"{what} {interval(shift, decimals, signed=True)}"
        return Conclusion(_trust_in_shift(shift, margin), f"{use}, {within}", figure)

    if found.people:
        yield from _single_clips(found.people, found.among_people)
    for compared in (found.people, found.other):
        if not compared or compared.reference == found.judge:  # they may be the same answers
            continue
        use = f"giving the same {name} as {compared.reference}"
        for system, each in compared.by_system.items():
            yield shifted(f"{use} for {system}", "shift", each.shift)
        if name in compared.shifts:
            yield shifted(use, "shift", compared.shifts[name].shift)
        if gap := compared.shift_between_systems:
            first, second = compared.by_system
            use = f"finding the same gap between the systems as {compared.reference}"
            yield shifted(use, f"shift for {second} minus that for {first}", gap)
    if found.itself and found.itself.score and (noise := found.itself.noise_stderr):
        trust: Trust = "unknown"
        if noise.low is not None and noise.high is not None:
            trust = (
                "yes" if _Z * noise.high <= margin else "no" if _Z * noise.low > margin else trust
            )
        figure = f"standard error from noise {interval(noise, decimals + 1)}"
        clips = pluralize(found.itself.score.clips, "clip")
        yield Conclusion(trust, f"repeating its {name} on {clips}, {within}", figure)
    if found.words:
        yield _probe("ignoring the words", found.words, decimals)
    # Few clips may have room for a louder copy, and the quieter one tests loudness too.
    if tried := [x for x in found.signal if (x.alteration, x.result) != (LOUDER, "too_few")]:
        yield _probe("ignoring loudness and encoding", tried, decimals)
    if found.order:
        yield _probe("ignoring the order of two clips", [found.order], decimals)


def _trust_in_shift(shift: Score, margin: float) -> Trust:
    if shift.low is None or shift.high is None:
        return "unknown"
    if -margin <= shift.low and shift.high <= margin:
        return "yes"
    return "no" if shift.low > margin or shift.high < -margin else "unknown"


def _single_clips(people: JudgeAgreement, among: ListenerAgreement | None) -> Iterator[Conclusion]:
    """A kappa is good or poor only beside what listeners reach with each other."""
    kappa, figure = people.kappa, f"kappa {interval(people.kappa, 2)}"
    if among:
        gap = among.judge_minus_listener
        good = gap.low is not None and gap.low >= -_AGREEMENT_MARGIN
        poor = gap.high is not None and gap.high < -_AGREEMENT_MARGIN
        use = (
            f"agreeing with a listener as often as another does, within {_AGREEMENT_MARGIN} points"
        )
        figure = (
            f"difference {interval(gap, signed=True)}; {figure}, where the listeners' own alpha is "
            f"{interval(among.alpha, 2)}"
        )
    else:
        good = kappa is not None and kappa.low is not None and kappa.low >= _GOOD_KAPPA
        poor = kappa is not None and kappa.high is not None and kappa.high < _POOR_KAPPA
        use = "agreeing with people on a single clip"
        figure += (
            f"; over {_GOOD_KAPPA} is good and under {_POOR_KAPPA} poor; no clip has two "
            "listeners, so their own agreement is not known"
        )
    yield Conclusion("yes" if good else "no" if poor else "unknown", use, figure)
    least = min(_MOSTLY_MISSED, among.agreement.low or 0) if among else _MOSTLY_MISSED
    for label, agreed in people.by_label.items():
        if agreed.high is not None and agreed.high < least:
            use = f"answering '{label}' where people do"
            yield Conclusion("no", use, f"agreement {interval(agreed, unit='%')}")


def _probe(use: str, findings: Sequence[WordsFinding | SignalFinding], decimals: int) -> Conclusion:
    """Give the figures of the tests that decide the answer."""
    results = {each.result for each in findings}
    worst = next(each for each in ("found", "too_few", "not_found") if each in results)
    figures = []
    for each in (each for each in findings if each.result == worst):
        figure = f"effect {interval(each.effect, signed=True)}" if each.effect else "no clips"
        if isinstance(each, SignalFinding):
            shift = f", shift {interval(each.shift, decimals, signed=True)}" if each.shift else ""
            figures.append(f"{COPIES[each.alteration]}: {figure}{shift}")
        else:
            heard = each.absent_sounds_heard
            absent = f", absent sounds heard {interval(heard, unit='%')}" if heard else ""
            clips = "shipped English clips" if each.clips == "shipped" else "your clips"
            figures.append(f"{clips}: {figure}{absent}")
    trust: Trust = "no" if worst == "found" else "unknown" if worst == "too_few" else "yes"
    if trust == "yes":  # a probe rules out only effects that are far over a metric's margin
        use += f", within {MAX_MISSED_EFFECT} points"
    return Conclusion(trust, use, "; ".join(figures))
