"""Every question of an audit, so that all of it is priced before any of it is paid for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.clip_reading import read_manifest_clips
from stepeval_ext.engine.samples import Sample, SampleState
from stepeval_ext.io.audio import ClipChangedError, inspect_clip
from stepeval_ext.io.console import progress
from stepeval_ext.tools.audit.alterations import ALTERATIONS, altered
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.inquiry import Inquiry
from stepeval_ext.tools.audit.words_probe import shipped_cases

FIRST, AGAIN, OTHER, SHIPPED = "first verdict", "asked again", "other judge", "shipped clips"

Heard = tuple[Case, Clip | Failure]
Plan = Mapping[str, Sequence[tuple[Case, SampleState]]]
"""By part: one of the four above, or an alteration. If the budget ends, the last go without."""


def read_clips(cases: Sequence[Case], allow_missing: bool) -> list[Heard]:
    rows = [case.row for case in cases]
    clips = read_manifest_clips(rows, allow_missing, "audit without those rows")
    if not any(isinstance(clip, Clip) for clip in clips):
        raise InputError(f"{cases[0].row.file} names no readable audio. Check its paths.")
    return list(zip(cases, clips, strict=True))


@dataclass(frozen=True)
class Planner:
    checks: Collection[str]
    inquiry: Inquiry
    judge: Judge
    other: Judge | None
    cache_dir: Path

    def plan(self, clips: Sequence[Heard], sample_size: int) -> Plan:
        """`clips` are in the order of a fair sample, the last iteration last."""
        sample = _sample(clips, sample_size) if {"itself", "signal"} & {*self.checks} else []
        sampled, last = {case.item.id for case, _ in sample}, clips[-1][0].iteration
        first = [
            (case, clip)
            for case, clip in clips
            if "other" in self.checks
            or ("people" in self.checks and case.people)
            or ("itself" in self.checks and case.iteration == last)
            or ("words" in self.checks and case.words)
            or case.item.id in sampled
        ]
        shipped = shipped_cases(self.inquiry) if "words" in self.checks else []
        copies = self._copies(sample) if "signal" in self.checks else {}
        plan = {
            FIRST: self._hearings(first, self.judge),
            SHIPPED: self._hearings([(c, inspect_clip(c.path)) for c in shipped], self.judge),
            AGAIN: self._hearings(sample, self.judge, again=True),
            **{name: self._hearings(made, self.judge) for name, made in copies.items()},
        }
        if self.other and "other" in self.checks:
            plan[OTHER] = self._hearings([x for x in clips if isinstance(x[1], Clip)], self.other)
        return plan

    def _hearings(
        self, clips: Sequence[Heard], judge: Judge, again: bool = False
    ) -> list[tuple[Case, SampleState]]:
        rubric = self.inquiry.scorecard(repeat=int(again))
        return [
            (c, SampleState(Sample(c.item, c.iteration, clip), rubric, judge)) for c, clip in clips
        ]

    def _copies(self, sample: Sequence[tuple[Case, Clip]]) -> dict[str, list[Heard]]:
        copies: dict[str, list[Heard]] = {name: [] for name in ALTERATIONS}
        with progress("Altering", len(sample)) as advance:
            for case, clip in sample:
                try:
                    for name, data, suffix in altered(clip):
                        copies[name].append(
                            (case, inspect_clip(add_clip(self.cache_dir, data, suffix)))
                        )
                except ClipChangedError as error:
                    raise IncompleteError(f"{error}. Run the same command again.") from error
                advance("clips")
        return copies


def _sample(clips: Sequence[Heard], size: int) -> list[tuple[Case, Clip]]:
    """Of the last iteration, whose score is the headline. Equal files share their answers."""
    distinct: dict[str, tuple[Case, Clip]] = {}
    for case, clip in clips:
        if case.iteration == clips[-1][0].iteration and isinstance(clip, Clip):
            distinct.setdefault(clip.sha256, (case, clip))
    return [*distinct.values()][:size]
