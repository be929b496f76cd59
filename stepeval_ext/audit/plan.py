"""Lists every question of an audit, so that the whole cost is known before the first call."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from stepeval_ext.audit.prompt import AuditPrompt
from stepeval_ext.audit.samples import AuditSample
from stepeval_ext.audit.signal_probe import ALTERATIONS, altered_copies
from stepeval_ext.audit.words_probe import shipped_samples
from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Judge
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.engine.clip_state import ClipState, RowClip
from stepeval_ext.io.audio import ClipChangedError, inspect_clip
from stepeval_ext.io.console import progress

FIRST, AGAIN, OTHER, SHIPPED = "first verdict", "asked again", "other judge", "shipped clips"

Clips = Mapping[AuditSample, Clip | Failure]
States = Mapping[str, Mapping[AuditSample, ClipState]]
"""By part: one of the four above, or an alteration. If the budget ends, the last are not asked."""


def build_states(
    clips: Clips,
    checks: Collection[str],
    prompt: AuditPrompt,
    judges: Sequence[Judge],
    subsample_size: int,
    cache_dir: Path,
) -> States:
    """Return the states to score. `judges` are the one under audit, then any other to ask."""

    def states(clips: Clips, judge: Judge, repeat: int = 0) -> dict[AuditSample, ClipState]:
        scorecard = prompt.scorecard(repeat)
        return {
            sample: ClipState(RowClip(sample.item, sample.iteration, clip), scorecard, judge)
            for sample, clip in clips.items()
        }

    judge, *others = judges
    last_iteration = [*clips][-1].iteration  # its score is the headline
    last = {sample: clip for sample, clip in clips.items() if sample.iteration == last_iteration}
    subsample = _distinct(last, subsample_size) if {"itself", "signal"} & {*checks} else {}
    first = {
        sample: clip
        for sample, clip in clips.items()
        if "other" in checks
        or ("people" in checks and sample.human_verdict)
        or ("itself" in checks and sample in last)
        or ("words" in checks and sample.text_label)
        or sample in subsample
    }
    shipped = shipped_samples(prompt) if "words" in checks else []
    copies = _write_copies(subsample, cache_dir) if "signal" in checks else {}
    plan = {
        FIRST: states(first, judge),
        SHIPPED: states({sample: inspect_clip(sample.path) for sample in shipped}, judge),
        AGAIN: states(subsample, judge, repeat=1),
        **{alteration: states(altered, judge) for alteration, altered in copies.items()},
    }
    if others and "other" in checks:
        plan[OTHER] = states(readable(clips), others[0])
    return plan


def readable(clips: Clips) -> dict[AuditSample, Clip]:
    return {sample: clip for sample, clip in clips.items() if isinstance(clip, Clip)}


def _distinct(clips: Clips, count: int) -> dict[AuditSample, Clip]:
    """Return the first `count` readable clips whose audio differs."""
    by_hash: dict[str, tuple[AuditSample, Clip]] = {}
    for sample, clip in readable(clips).items():
        by_hash.setdefault(clip.sha256, (sample, clip))
    return dict([*by_hash.values()][:count])


def _write_copies(clips: Mapping[AuditSample, Clip], cache_dir: Path) -> Mapping[str, Clips]:
    """Store the altered copies of each clip, and return them by alteration."""
    copies: dict[str, dict[AuditSample, Clip | Failure]] = {name: {} for name in ALTERATIONS}
    with progress("Altering", len(clips)) as advance:
        for sample, clip in clips.items():
            try:
                for name, data, suffix in altered_copies(clip):
                    copies[name][sample] = inspect_clip(add_clip(cache_dir, data, suffix))
            except ClipChangedError as error:
                raise IncompleteError(f"{error}. Run the same command again.") from error
            advance("clips")
    return copies
