"""The rows that a listening test stands for: those that all its runs have, at one iteration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.console import format_list, pluralize
from stepeval_ext.listening.key import TaskSample
from stepeval_ext.listening.sample import has_clip
from stepeval_ext.report.results import CommonRows, TaskResult
from stepeval_ext.report.tables import iteration_key


@dataclass(frozen=True)
class TestedRow:
    item: Item
    outcomes: tuple[Outcome, ...]
    """One for each run, under the item's id."""


def tested_rows(
    results: Sequence[TaskResult], iteration: int | None
) -> tuple[list[TestedRow], list[str]]:
    """Return the rows for which each run has a clip or failed, and sentences on the others."""
    name, common = results[0].task.name, CommonRows(*results)
    items = [{item.id: item for item in each.task.items} for each in results]
    outcomes = [
        {outcome.item_id: outcome for outcome in each.task.outcomes if outcome.iteration == n}
        for each, n in zip(results, _iterations(results, iteration), strict=True)
    ]
    rows, unmade = [], 0
    for item, ids in zip(common.items, common.ids, strict=True):
        if any(_request(own[i]) != _request(item) for own, i in zip(items, ids, strict=True)):
            continue
        found = [own[i] for own, i in zip(outcomes, ids, strict=True) if i in own]
        for outcome in found:
            if not (outcome.clip or outcome.failure):
                raise InputError(
                    f"{name}: the audio of the row {outcome.item_id} is not at its path. Restore "
                    "it, or run this from the folder that the file's paths start at."
                )
        if sum(bool(each.clip or each.system_failed) for each in found) < len(results):
            unmade += 1
        else:
            rows.append(TestedRow(item, tuple(replace(each, item_id=item.id) for each in found)))
    shared, caveats = len(rows) + unmade, []
    minimum = max(each.task.min_coverage for each in results)
    if rows and 100 * len(rows) / shared < minimum:
        raise IncompleteError(
            f"{name}: the clips of {unmade:,} of {pluralize(shared, 'row')} were never made, so "
            f"the coverage is under min_coverage={minimum:g}. Finish the run, or accept the gap "
            "with --min_coverage."
        )
    if shared < max(len(each.task.items) for each in results):
        caveats.append(
            f"the runs have different rows. The test stands for the {shared:,} that both have."
        )
    if unmade:
        caveats.append(f"the test leaves out {pluralize(unmade, 'row')} whose clip was never made.")
    return rows, [f"{name}: {text}" for text in caveats]


def _request(item: Item) -> object:
    """Return what `CommonRows` does not compare, and a listener may be shown."""
    return item.details, {name: clip.sha256 for name, clip in item.inputs.items()}


def _iterations(results: Sequence[TaskResult], given: int | None) -> list[Iteration]:
    if given is None:
        return [each.iterations[-1] for each in results]
    for each in results:
        if given not in each.iterations:
            raise InputError(
                f"{each.name} has no iteration {given} of {each.task.name}, only "
                f"{', '.join(map(iteration_key, each.iterations))}. Change --iter, or leave it out."
            )
    return [given] * len(results)


def with_checked_audio(task: TaskSample) -> TaskSample:
    """Read the drawn clips. Raise if one is gone, since drawing another would bias the sample."""
    lost: list[str] = []

    def checked(outcome: Outcome) -> Outcome:
        if not (outcome.clip and has_clip(outcome) and outcome.item_id in task.drawn):
            return outcome
        old = outcome.clip
        clip = old.path.is_file() and inspect_clip(old.path, allow_silence=True)
        # A judged JSONL may not give the hash.
        if isinstance(clip, Clip) and old.sha256 in ("", clip.sha256):
            return replace(outcome, clip=clip)
        lost.append(str(old.path))
        return outcome

    runs = tuple(replace(run, outcomes=tuple(map(checked, run.outcomes))) for run in task.runs)
    if lost:
        raise InputError(
            f"{task.name}: {len(lost):,} of the drawn clips are missing or have changed since the "
            f"run: {format_list(lost, 1)}. Restore them, give --cache_dir if the store has moved, "
            "or run the system again if it was pruned."
        )
    return replace(task, runs=runs)
