"""Checks whether two results of one task may be compared or ranked together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import SKIP
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import pluralize
from stepeval_ext.report.results import CommonRows, TaskResult

# The signature's fields, by their printed names. A judged JSONL has none of these three.
_TASK_FIELDS = {"version": "task_version", "data": "data", "prompt": "prompt"}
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
    """Return the parts of the signatures that must agree but differ. Empty if comparable."""
    parts = _signature_parts(a, b)
    return [Mismatch(part, ours, theirs) for part, ours, theirs in parts if ours != theirs]


def unchecked_warnings(a: TaskResult, b: TaskResult) -> Iterator[str]:
    """Yield a warning if the judge or the prompt must agree but cannot be checked."""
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


def same_clips(a: TaskResult, b: TaskResult) -> str | None:
    """Return a sentence if most of the final clips are the same in both results."""
    ours, theirs = (
        {o.item_id: o.clip.sha256 for o in r.task.outcomes if o.clip and o.iteration == last}
        for r, last in ((a, a.iterations[-1]), (b, b.iterations[-1]))
    )
    pairs = [(ours[x], theirs[y]) for x, y in CommonRows(a, b).ids if ours.get(x) and theirs.get(y)]
    same = sum(x == y for x, y in pairs)
    if same <= len(pairs) / 2:
        return None
    return (
        f"{a.name} and {b.name} have the same clips in {same:,} of {pluralize(len(pairs), 'row')}"
        ". If the system has changed, its old clips were reused: run it again with a new revision."
    )


def require_comparable(results: list[TaskResult]) -> None:
    """Raise an InputError if one task's results differ in signature."""
    task = results[0].task.name
    for a, b in combinations(results, 2):
        if found := mismatches(a, b):
            if a.task.judged != b.task.judged:
                raise InputError(
                    f"{task}: {(b if a.task.judged else a).name} has no scores, as in a shard, "
                    "under --predict_only or with judge=skip. Run it again with a judge and "
                    "without those. Its clips are not made twice."
                )
            raise InputError(
                f"{task}: {a.name} and {b.name} cannot be compared, since their signatures differ "
                f"in {', '.join(map(str, found))}. {_remedy(found)}"
            )


def _remedy(found: list[Mismatch]) -> str:
    parts = {each.part for each in found}
    if parts == {"answered"}:
        return (
            "Another model now answers under the judge's name. Ask it about the older run's clips: "
            "stepeval rejudge RUN --again NAME -o DIR"
        )
    if parts <= {"judge", "answered"} and SKIP not in (found[0].a, found[0].b):
        return (
            "Give one's clips to the other's judge: "
            "stepeval rejudge RUN -o DIR --judge JUDGE --judge_model MODEL"
        )
    return "Run one again with the other's settings."


def _signature_parts(a: TaskResult, b: TaskResult) -> Iterator[tuple[str, str, str]]:
    """Yield the name and the two values of each part that must agree and can be checked."""
    ours, theirs = a.task.signature, b.task.signature
    yield "task", a.task.name, b.task.name
    yield "trial", "TRIAL" if ours.trial else "real", "TRIAL" if theirs.trial else "real"
    for part, name in _TASK_FIELDS.items():
        if UNKNOWN not in (getattr(ours, name), getattr(theirs, name)):
            yield part, getattr(ours, name), getattr(theirs, name)
    if a.run.prompts and b.run.prompts:
        hashes = ((a.run.prompts.get(x), b.run.prompts.get(y)) for x, y in CommonRows(a, b).ids)
        yield "prompt", *next(((x, y) for x, y in hashes if x and y and x != y), ("", ""))
    # A judged JSONL with no verdicts does not name its judge.
    if all(each.answered_by or each.judge != UNKNOWN for each in (ours, theirs)):
        yield "judge", ours.judge, theirs.judge
    # If no row succeeded, no model answered.
    if ours.answered_by and theirs.answered_by:
        yield "answered", "+".join(ours.answered_by), "+".join(theirs.answered_by)
    yield from _metric_parts(a, b)


def _metric_parts(a: TaskResult, b: TaskResult) -> Iterator[tuple[str, str, str]]:
    """Yield the options and definitions of the metrics that both results have."""
    ours, theirs = ({metric.name: metric for metric in each.task.metrics} for each in (a, b))
    shared = sorted(ours.keys() & theirs.keys())
    declared = [*ours.values(), *theirs.values()]
    needed = {key for metric in declared if metric.name in shared for key in metric.options}
    unused = {key for metric in declared for key in metric.options} - needed
    one, other = a.task.signature.metric_options, b.task.signature.metric_options
    for key in sorted((one.keys() | other.keys()) - unused):
        yield key, one.get(key, "none"), other.get(key, "none")
    for name in shared:
        x, y = replace(ours[name], options=()), replace(theirs[name], options=())
        if x != y:
            yield f"the definition of {name}", repr(x), repr(y)
