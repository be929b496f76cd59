"""Whether two entries of one task may be compared, and whether they may be ranked together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from stepeval_ext.core.errors import InputError
from stepeval_ext.report.pairing import CommonRows, shared_iterations
from stepeval_ext.report.results import TaskResult
from stepeval_ext.suites.step_audio_edit.judged_jsonl.record import UNKNOWN

# By the names that the printed signature gives them. A judged JSONL states none of the three.
_OF_THE_TASK = {"version": "task_version", "data": "data", "prompt": "prompt"}
_HASH_SHOWN = 12


@dataclass(frozen=True)
class Mismatch:
    part: str
    a: str
    b: str

    def __str__(self) -> str:
        hashed = self.part in ("data", "prompt", "rows")
        a, b = (value[:_HASH_SHOWN] if hashed else value for value in (self.a, self.b))
        return f"{self.part} ({a} against {b})"


def mismatches(a: TaskResult, b: TaskResult) -> list[Mismatch]:
    """The parts of the signature that must agree, and do not. Empty if the scores compare."""
    return [Mismatch(part, ours, theirs) for part, ours, theirs in _parts(a, b) if ours != theirs]


def ranking_mismatches(a: TaskResult, b: TaskResult) -> list[Mismatch]:
    """As `mismatches`, and the rows must be the same too. See also `unranked_because`."""
    same = CommonRows(a, b).complete
    rows = Mismatch("rows", a.task.signature.rows, b.task.signature.rows)
    return mismatches(a, b) + ([] if same else [rows])


def unranked_because(entry: TaskResult) -> list[str]:
    """Why an entry is ranked beside no other. Empty if it may be."""
    reasons = {
        "trial": entry.task.signature.trial,
        "partial": len(entry.task.items) < entry.task.total_items,
        "mixed": entry.task.signature.mixed,
        "low coverage": entry.low_coverage,
        "no scores": not entry.metrics,
    }
    return [reason for reason, holds in reasons.items() if holds]


def unchecked(a: TaskResult, b: TaskResult) -> Iterator[str]:
    """Warnings of what must agree, but one side or both do not state."""
    ours, theirs = a.task.signature, b.task.signature
    if ours.judge == theirs.judge == UNKNOWN:
        yield (
            f"{a.task.name}: the judge is unknown on both sides. The difference means something "
            "only if the same judge and prompt gave all the verdicts."
        )
    elif UNKNOWN in (ours.prompt, theirs.prompt) and not (a.run.prompts and b.run.prompts):
        yield (
            f"{a.task.name}: a judged JSONL's prompt cannot be checked against the other run's. "
            "The difference means something only if they were the same."
        )


def require_comparable(entries: list[TaskResult]) -> None:
    """Refuse entries of one task that differ in their signatures or share no iteration."""
    task = entries[0].task.name
    for a, b in combinations(entries, 2):
        if found := mismatches(a, b):
            if a.task.judged != b.task.judged:
                raise InputError(
                    f"{task}: {(b if a.task.judged else a).name} has no scores, as in a shard, "
                    "under --predict_only or with judge=skip. Run it again with a judge and "
                    "without those. Its clips are not made twice."
                )
            raise InputError(
                f"{task}: {a.name} and {b.name} do not compare, since their signatures differ in "
                f"{', '.join(map(str, found))}. Run one of them again with the other's settings."
            )
    if not shared_iterations(entries):
        have = "; ".join(
            f"{e.name} has {','.join('unnumbered' if n is None else str(n) for n in e.iterations)}"
            for e in entries
        )
        raise InputError(
            f"{task}: the runs share no iteration ({have}). Judge one iteration in all of them. "
            "Unnumbered clips get a number from a folder iter_N or a field 'iter'."
        )


def _parts(a: TaskResult, b: TaskResult) -> Iterator[tuple[str, str, str]]:
    ours, theirs = a.task.signature, b.task.signature
    yield "task", a.task.name, b.task.name
    yield "trial", *(("TRIAL" if ours.trial else "real"), ("TRIAL" if theirs.trial else "real"))
    for part, name in _OF_THE_TASK.items():
        if UNKNOWN not in (getattr(ours, name), getattr(theirs, name)):
            yield part, getattr(ours, name), getattr(theirs, name)
    if a.run.prompts and b.run.prompts:
        hashes = ((a.run.prompts.get(x), b.run.prompts.get(y)) for x, y in CommonRows(a, b).ids)
        yield "prompt", *next(((x, y) for x, y in hashes if x and y and x != y), ("", ""))
    # A JSONL names its judge only beside a verdict.
    if all(each.answered_by or each.judge != UNKNOWN for each in (ours, theirs)):
        yield "judge", ours.judge, theirs.judge
    # No model answered for a system whose every clip failed, and that still has a score.
    if ours.answered_by and theirs.answered_by:
        yield "answered", "+".join(ours.answered_by), "+".join(theirs.answered_by)
    yield from _metric_parts(a, b)


def _metric_parts(a: TaskResult, b: TaskResult) -> Iterator[tuple[str, str, str]]:
    ours, theirs = ({metric.name: metric for metric in e.task.metrics} for e in (a, b))
    shared = sorted(ours.keys() & theirs.keys())
    declared = [*ours.values(), *theirs.values()]
    needed = {key for metric in declared if metric.name in shared for key in metric.options}
    spare = {key for metric in declared for key in metric.options} - needed
    one, other = a.task.signature.metric_options, b.task.signature.metric_options
    for key in sorted((one.keys() | other.keys()) - spare):
        yield key, one.get(key, "none"), other.get(key, "none")
    for name in shared:
        x, y = replace(ours[name], options=()), replace(theirs[name], options=())
        if x != y:
            yield f"the definition of {name}", repr(x), repr(y)
