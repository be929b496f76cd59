"""One clip on its way from a scorecard's criteria to an outcome."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Judge, JudgeRequest
from stepeval_ext.core.measures import MeasureRequest, MeasureValue
from stepeval_ext.core.outcomes import Failure, Outcome, Verdict
from stepeval_ext.core.scorecards import Criterion, Scorecard, failure_values
from stepeval_ext.engine.samples import Sample


@dataclass(eq=False)
class _Pending(Exception):
    need: JudgeRequest | MeasureRequest


class SampleState:
    """`Judging` fills in its verdicts and `Measuring` its readings, or either its failure."""

    __slots__ = ("card", "failure", "judge", "readings", "take", "verdicts")

    def __init__(self, take: Sample, card: Scorecard, judge: Judge | None) -> None:
        self.take, self.card, self.judge = take, card, judge
        self.verdicts: dict[str, Verdict] = {}
        self.readings: dict[str, MeasureValue | Failure] = {}
        self.failure: Failure | None = None
        """Why the judge gave no verdict. It is asked nothing more about this clip."""

    def verdict(self, ask: JudgeRequest) -> Verdict:
        if ask.name not in self.verdicts:
            raise _Pending(ask)
        return self.verdicts[ask.name]

    def measure(self, measurement: MeasureRequest) -> MeasureValue:
        found = self.readings.get(measurement.name)
        if measurement.name not in self.readings or isinstance(found, Failure):
            raise _Pending(measurement)
        return found

    def asks(self) -> list[JudgeRequest]:
        needs = () if self.failure else self._needs(only_judged=True)
        return list({need.name: need for need in needs if isinstance(need, JudgeRequest)}.values())

    def measurements(self) -> list[MeasureRequest]:
        needs = self._needs(only_judged=False) if self.card.measures else ()
        wanted = {need.name: need for need in needs if isinstance(need, MeasureRequest)}
        return [need for name, need in wanted.items() if name not in self.readings]

    def outcome(self) -> Outcome:
        item, iteration, clip = self.take.item, self.take.iteration, self.take.clip
        if not isinstance(clip, Clip):
            metrics = [metric for criterion in self._criteria() for metric in criterion.metrics]
            values = failure_values(metrics) if clip.fault == "system" else {}
            return Outcome(item.id, iteration, failure=clip, values=values)
        values = {}
        for criterion in self._criteria():
            with suppress(_Pending):
                scored = criterion.score(item, clip, self)
                values |= {
                    m.name: v for m in criterion.metrics if (v := scored[m.name]) is not None
                }
        unmeasured = (each for each in self.readings.values() if isinstance(each, Failure))
        texts = {name: each for name, each in self.readings.items() if isinstance(each, str)}
        failure = self.failure or next(unmeasured, None)
        return Outcome(item.id, iteration, clip, failure, self.verdicts, values, texts)

    def _criteria(self) -> Iterator[Criterion]:
        for criterion in self.card.criteria:
            if (self.judge or not criterion.uses_judge) and not criterion.missing_input(
                self.take.item
            ):
                yield criterion

    def _needs(self, only_judged: bool) -> Iterator[JudgeRequest | MeasureRequest]:
        for criterion in self._criteria():
            if isinstance(self.take.clip, Clip) and (criterion.uses_judge or not only_judged):
                try:
                    criterion.score(self.take.item, self.take.clip, self)
                except _Pending as pending:
                    yield pending.need
