"""Decides which clips' times give a task's timed metrics, and says why others have none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stepeval_ext.core.items import Clip, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.tasks import Task
from stepeval_ext.engine.clip_state import RowClip
from stepeval_ext.io.console import format_list, notice, pluralize, warn
from stepeval_ext.stats.aggregate import clips_at, iterations_of

_TIME_AGAIN = "add --metadata reuse_clips=false, which makes the clips again"


def timed_alike(
    outcomes: Sequence[Outcome], metrics: Sequence[Metric]
) -> tuple[tuple[Outcome, ...], str]:
    """Keep, for each iteration, the times from its most common device and batch size.

    Returns the outcomes, and those conditions as the signature names them.
    """
    counts: defaultdict[Iteration, Counter[str]] = defaultdict(Counter)
    for each in outcomes:
        if conditions := _conditions(each):
            counts[each.iteration][conditions] += 1
    chosen = {n: max(sorted(found), key=found.__getitem__) for n, found in counts.items()}
    names = {metric.name for metric in metrics if metric.timed}
    kept = tuple(
        each if _conditions(each) in ("", chosen.get(each.iteration)) else _untimed(each, names)
        for each in outcomes
    )
    if len(distinct := set(chosen.values())) <= 1:
        return kept, "".join(distinct)
    return kept, ";".join(f"iter{n}={chosen[n]}" for n in sorted(chosen, key=lambda n: n or 0))


def explain_before_run(task: Task, row_clips: Sequence[RowClip], from_files: bool) -> bool:
    """Warn if it is known already that no clip will have a time. Return whether that is so."""
    clips = [each.clip for each in row_clips if isinstance(each.clip, Clip)]
    # A clip that is left to make has no size yet.
    if not (task.is_timed and clips) or any(clip.timing or not clip.size for clip in clips):
        return False
    if from_files:
        reason = "ready files were not timed. To time a system, give it as system="
    else:
        reason = f"the stored clips were not timed. To time them, {_TIME_AGAIN}"
    warn(f"{task.name} will have no {_names(task.scorecard.metrics)}: {reason}.")
    return True


def explain_after_run(task: TaskRecord) -> None:
    """Say so if some of the last iteration's clips have no time."""
    if not (names := _names(task.metrics)) or not (task.judged and task.outcomes):
        return
    clips = [o for o in clips_at(task.outcomes, iterations_of(task.outcomes)[-1]) if o.clip]
    timed = [conditions for each in clips if (conditions := _conditions(each))]
    if 0 < len(timed) < len(clips):
        notice(
            f"{task.name}: the times ({names}) come from {len(timed):,} of "
            f"{pluralize(len(clips), 'clip')}, timed on {timed[0]}. The others were warm-up, or "
            "were not timed in that way."
        )
    elif clips and not timed:
        warn(
            f"{task.name} has no {names}: no clip was timed, since each worker's first call is "
            "its warm-up. Run more rows than that, or give a smaller batch_size and "
            f"{_TIME_AGAIN}."
        )


def _conditions(outcome: Outcome) -> str:
    return outcome.clip.timing.conditions if outcome.clip and outcome.clip.timing else ""


def _untimed(outcome: Outcome, names: set[str]) -> Outcome:
    values = {name: value for name, value in outcome.values.items() if name not in names}
    return replace(outcome, clip=outcome.clip and replace(outcome.clip, timing=None), values=values)


def _names(metrics: Sequence[Metric]) -> str:
    return format_list([metric.name for metric in metrics if metric.timed])
