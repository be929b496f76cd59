"""Every question of an audit, so that all of it is priced before any of it is paid for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.hearings import SampleState
from stepeval_ext.engine.samples import MISSING, Sample, inspect_all
from stepeval_ext.io.audio import ClipChangedError, inspect_clip
from stepeval_ext.io.console import format_list, pluralize, progress
from stepeval_ext.io.manifests import written_path
from stepeval_ext.tools.audit.alterations import ALTERATIONS, altered
from stepeval_ext.tools.audit.cases import Case
from stepeval_ext.tools.audit.inquiry import Inquiry
from stepeval_ext.tools.audit.words_probe import shipped_cases

FIRST, AGAIN, OTHER, SHIPPED = "first verdict", "asked again", "other judge", "shipped clips"

Heard = tuple[Case, Clip | Failure]
Plan = Mapping[str, Sequence[tuple[Case, SampleState]]]
"""By part: one of the four above, or an alteration. If the budget ends, the last go without."""


def read_clips(cases: Sequence[Case], allow_missing: bool) -> list[Heard]:
    missing = [case.row for case in cases if not case.path.is_file()]
    if missing and not allow_missing:
        raise missing[0].error(
            f"{len(missing):,} of {pluralize(len(cases), 'clip')} are missing: "
            f"{format_list([written_path(row) for row in missing])}. Give paths relative to the working "
            "directory or to this file, or add --allow-missing to audit without those rows."
        )
    clips = inspect_all((case.path for case in cases if case.path.is_file()), "Reading")
    if not any(isinstance(clip, Clip) for clip in clips.values()):
        raise InputError(f"{cases[0].row.file} names no readable audio. Check its paths.")
    return [(case, clips.get(case.path, MISSING)) for case in cases]


@dataclass(frozen=True)
class Planner:
    checks: Collection[str]
    inquiry: Inquiry
    judge: Judge
    other: Judge | None
    store: Store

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
                        copies[name].append((case, inspect_clip(self.store.add_clip(data, suffix))))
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
