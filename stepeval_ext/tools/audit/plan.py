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
from stepeval_ext.tools.audit.prompt import AuditPrompt
from stepeval_ext.tools.audit.samples import AuditSample
from stepeval_ext.tools.audit.signal_probe import ALTERATIONS, altered_copies
from stepeval_ext.tools.audit.words_probe import shipped_samples

FIRST, AGAIN, OTHER, SHIPPED = "first verdict", "asked again", "other judge", "shipped clips"

SampleClip = tuple[AuditSample, Clip | Failure]
AuditPlan = Mapping[str, Sequence[tuple[AuditSample, SampleState]]]
"""By part: one of the four above, or an alteration. If the budget ends, the last are not asked."""


def read_clips(samples: Sequence[AuditSample], allow_missing: bool) -> list[SampleClip]:
    rows = [sample.row for sample in samples]
    clips = read_manifest_clips(rows, allow_missing, "audit without those rows")
    if not any(isinstance(clip, Clip) for clip in clips):
        raise InputError(f"{samples[0].row.file} names no readable audio. Check its paths.")
    return list(zip(samples, clips, strict=True))


@dataclass(frozen=True)
class AuditPlanner:
    checks: Collection[str]
    prompt: AuditPrompt
    judge: Judge
    other: Judge | None
    cache_dir: Path

    def plan(self, clips: Sequence[SampleClip], subsample_size: int) -> AuditPlan:
        """Build the states to score. `clips` come from `fair_sample`, in its order."""
        subsample = (
            _subsample(clips, subsample_size) if {"itself", "signal"} & {*self.checks} else []
        )
        subsample_ids, last = {sample.item.id for sample, _ in subsample}, clips[-1][0].iteration
        first = [
            (sample, clip)
            for sample, clip in clips
            if "other" in self.checks
            or ("people" in self.checks and sample.people)
            or ("itself" in self.checks and sample.iteration == last)
            or ("words" in self.checks and sample.words)
            or sample.item.id in subsample_ids
        ]
        shipped = shipped_samples(self.prompt) if "words" in self.checks else []
        copies = self._copies(subsample) if "signal" in self.checks else {}
        plan = {
            FIRST: self._states(first, self.judge),
            SHIPPED: self._states([(c, inspect_clip(c.path)) for c in shipped], self.judge),
            AGAIN: self._states(subsample, self.judge, again=True),
            **{name: self._states(made, self.judge) for name, made in copies.items()},
        }
        if self.other and "other" in self.checks:
            plan[OTHER] = self._states([x for x in clips if isinstance(x[1], Clip)], self.other)
        return plan

    def _states(
        self, clips: Sequence[SampleClip], judge: Judge, again: bool = False
    ) -> list[tuple[AuditSample, SampleState]]:
        scorecard = self.prompt.scorecard(repeat=int(again))
        return [
            (c, SampleState(Sample(c.item, c.iteration, clip), scorecard, judge))
            for c, clip in clips
        ]

    def _copies(self, subsample: Sequence[tuple[AuditSample, Clip]]) -> dict[str, list[SampleClip]]:
        copies: dict[str, list[SampleClip]] = {name: [] for name in ALTERATIONS}
        with progress("Altering", len(subsample)) as advance:
            for sample, clip in subsample:
                try:
                    for name, data, suffix in altered_copies(clip):
                        copies[name].append(
                            (sample, inspect_clip(add_clip(self.cache_dir, data, suffix)))
                        )
                except ClipChangedError as error:
                    raise IncompleteError(f"{error}. Run the same command again.") from error
                advance("clips")
        return copies


def _subsample(clips: Sequence[SampleClip], size: int) -> list[tuple[AuditSample, Clip]]:
    """Return distinct clips of the last iteration, whose score is the headline."""
    distinct: dict[str, tuple[AuditSample, Clip]] = {}
    for sample, clip in clips:
        if sample.iteration == clips[-1][0].iteration and isinstance(clip, Clip):
            distinct.setdefault(clip.sha256, (sample, clip))
    return [*distinct.values()][:size]
