"""What a judge can be trusted for, with the figure behind each answer."""

from collections.abc import Iterator, Sequence

from stepeval_ext.audit.findings import (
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

_DEFAULT_MARGIN = 0.05  # of the range, for a metric that sets none
_AGREEMENT_MARGIN = 10  # points below the listeners' own agreement
_GOOD_KAPPA, _POOR_KAPPA = 0.8, 0.4  # the usual limits, for where listeners cannot be compared
_MOSTLY_MISSED = 50  # percent
_Z = 1.96


def conclude(found: AuditFindings, metric: Metric) -> Iterator[Conclusion]:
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
        if name in compared.shifts and not compared.by_system:
            yield shifted(use, "shift", compared.shifts[name].shift)
        if gap := compared.shift_between_systems:
            first, second = compared.by_system
            use = f"finding the same gap between the systems as {compared.reference}"
            yield shifted(use, f"shift for {second} minus that for {first}", gap)
    if found.itself and (noise := found.itself.noise_stderr):
        trust: Trust = "unknown"
        if noise.low is not None and noise.high is not None:
            trust = (
                "yes" if _Z * noise.high <= margin else "no" if _Z * noise.low > margin else trust
            )
        figure = f"standard error from noise {interval(noise, decimals + 1)}"
        yield Conclusion(trust, f"repeating its {name} on this many clips, {within}", figure)
    if found.words:
        yield _probe("going by the voice and not the words", found.words)
    # Clips at full level have no louder copy.
    if tried := [each for each in found.signal if each.effect or each.alteration != LOUDER]:
        yield _probe("ignoring loudness and encoding", tried)
    if found.order:
        yield _probe("ignoring the order of two clips", [found.order])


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
        figure += "; no clip has two listeners, so their own agreement is not known"
    yield Conclusion("yes" if good else "no" if poor else "unknown", use, figure)
    least = min(_MOSTLY_MISSED, among.agreement.low or 0) if among else _MOSTLY_MISSED
    for label, agreed in people.by_label.items():
        if agreed.high is not None and agreed.high < least:
            use = f"answering '{label}' where people do"
            yield Conclusion("no", use, f"agreement {interval(agreed, unit='%')}")


def _probe(use: str, findings: Sequence[WordsFinding | SignalFinding]) -> Conclusion:
    """Give the figures of the tests that decide the answer."""
    results = {each.result for each in findings}
    worst = next(each for each in ("found", "too_few", "not_found") if each in results)
    figures = []
    for each in (each for each in findings if each.result == worst):
        figure = f"effect {interval(each.effect, signed=True)}" if each.effect else "no clips"
        if isinstance(each, SignalFinding):
            shift = f", shift {interval(each.shift, 2, signed=True)}" if each.shift else ""
            figures.append(f"{COPIES[each.alteration]}: {figure}{shift}")
        else:
            heard = each.absent_sounds_heard
            absent = f", absent sounds heard {interval(heard, unit='%')}" if heard else ""
            figures.append(f"{each.clips} clips: {figure}{absent}")
    trust: Trust = "no" if worst == "found" else "unknown" if worst == "too_few" else "yes"
    return Conclusion(trust, use, "; ".join(figures))
