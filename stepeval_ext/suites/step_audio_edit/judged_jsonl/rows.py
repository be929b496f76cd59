"""Rows in the benchmark's own format: a manifest to judge, or the judged JSONL to score."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Failure, Metric, Outcome, Verdict
from stepeval_ext.core.scorecards import failure_values
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.console import notice, warn
from stepeval_ext.io.manifests import iteration_of, require_one_numbering, written_path
from stepeval_ext.io.rows import FirstSpellings, Row, read_rows, require_in_all_or_none
from stepeval_ext.suites.step_audio_edit import upstream
from stepeval_ext.suites.step_audio_edit.dataset import label_of, language
from stepeval_ext.suites.step_audio_edit.options import (
    CROSSED_NAMES,
    EMOTION,
    PARALINGUISTIC,
    SPELLINGS,
    STYLE,
    subset_named,
)
from stepeval_ext.suites.step_audio_edit.scoring import (
    ACCURACY,
    VERDICT,
    SubsetCriterion,
    builtin_criterion,
)

LABEL_FIELD, RATING_FIELD = "gemini_res", "gemini_score"
REPLY_FIELD = "judge_reply"


def verdict_field(subset: str) -> str:
    """Return the name of the field in which a judged row holds its verdict."""
    return RATING_FIELD if subset == PARALINGUISTIC else LABEL_FIELD


def subset_of(rows: Sequence[Row]) -> str | None:
    """Return the subset that the rows name in `task`, if any. Raises if they name several."""
    first: dict[str, Row] = {}
    for row in rows:
        if task := row.text("task"):
            first.setdefault(subset_named(task), row)
    for name in first.keys() & set(CROSSED_NAMES.values()):
        raise first[name].error(
            "this is a row of a crossed task, which the benchmark's files cannot hold. Score it "
            f"with `lm_eval --tasks step_audio_edit_{name} --model_args "
            "system=files,path=THIS_FILE`, and give that run to other commands."
        )
    if len(first) > 1:
        (one, earlier), (other, row), *_ = first.items()
        raise row.error(
            f"this row's task is {other}, but line {earlier.line} has {one}. "
            "Give each task a file of its own."
        )
    return next(iter(first), None)


def refuse_duplicates(rows: Sequence[Row]) -> None:
    """Raise if two rows have the same clip and the same fields."""
    lines: dict[tuple[str | None, ...], int] = {}
    for row in rows:
        names = ("id", "speaker", "task_sub", "gen_text", "iter")
        key = (written_path(row), *map(row.text, names))
        if key in lines:
            raise row.error(
                f"this row repeats line {lines[key]}, so {key[0]} would count twice. Remove one."
            )
        lines[key] = row.line


def clip_name(row: Row) -> str:
    """Return a name for the row's clip, for messages."""
    return f"{PurePosixPath(written_path(row)).name} (line {row.line})"


def clip_ids(rows: Sequence[Row]) -> list[str]:
    """Return a unique name for each row's clip. A JSON array may have all its rows on one line."""
    names = [clip_name(row) for row in rows]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}, row {n}" for n, name in enumerate(names, 1)]


@dataclass(frozen=True)
class JudgedFile:
    """The content of a judged JSONL file. Each row is a separate item with one outcome."""

    subset: str
    metrics: tuple[Metric, ...]
    """The first is the headline."""
    items: list[Item]
    outcomes: list[Outcome]
    judges: list[str]
    """Who gave the verdicts: `unknown` for the rows of the benchmark's own script."""
    rows: Sequence[Row]

    @property
    def metric(self) -> Metric:
        return self.metrics[0]


def read_judged(path: Path) -> JudgedFile:
    """Read and check a file that `stepeval judge` or the benchmark's script wrote."""
    rows = read_rows(path, ("audio_path",))
    if "tasks" in rows[0].fields:
        raise InputError(
            f"{path} is a run record, which holds its scores already. Give a file that "
            "`stepeval judge` or the benchmark's script wrote."
        )
    subset = subset_of(rows) or ""
    if subset not in SPELLINGS:
        rated = any(row.text(RATING_FIELD) for row in rows)
        subset = PARALINGUISTIC if rated else subset or EMOTION
    field = verdict_field(subset)
    if not any(row.text(field) or row.text("error") for row in rows):
        raise InputError(f"{path}: no row has a '{field}'. Run `stepeval judge` on it first.")
    refuse_duplicates(rows)
    require_in_all_or_none(rows, "lang", "gen_text")
    first_spelling = FirstSpellings()
    items = [
        Item(
            name,
            row.text("gen_text") or "",
            language(row),
            first_spelling(row.require("speaker")),
            first_spelling(unicodedata.normalize("NFKC", label_of(row))),
        )
        for name, row in zip(clip_ids(rows), rows, strict=True)
    ]
    iterations = [iteration_of(row) for row in rows]
    require_one_numbering(zip(rows, iterations, strict=True))
    _check_repeated_rows(rows, iterations)
    criterion = builtin_criterion(subset, sorted({item.label for item in items}))
    outcomes = [
        _outcome(*each, field, criterion) for each in zip(rows, items, iterations, strict=True)
    ]
    metrics: tuple[Metric, ...] = (criterion.metric,)
    if field == LABEL_FIELD and (labels_of := _upstream_subset(path, rows, items)):
        metrics += (upstream.UPSTREAM_ACCURACY,)
        outcomes = [_with_upstream(labels_of, *each) for each in zip(rows, outcomes, strict=True)]
    return JudgedFile(subset, metrics, items, outcomes, sorted(set(_judges(rows, field))), rows)


def _upstream_subset(path: Path, rows: Sequence[Row], items: Sequence[Item]) -> str | None:
    """Return the subset whose labels define the file's `upstream_accuracy`, if it can have one."""
    subset = upstream.benchmark_subset(item.label for item in items)
    # Without the reply, a saved `act_coy` may have been `act_cute`, which the script drops.
    if subset == STYLE and any(
        row.text("judge") and row.text(LABEL_FIELD) and not row.text(REPLY_FIELD) for row in rows
    ):
        notice(
            f"skipping upstream_accuracy: some rows of {path} have no {REPLY_FIELD}. To add it, "
            "run `stepeval judge` with a new --output. Answers that are in the store are free."
        )
        return None
    return subset


def _with_upstream(subset: str, row: Row, outcome: Outcome) -> Outcome:
    """Give the outcome's accuracy to `upstream_accuracy` too, unless the script would drop it."""
    if verdict := outcome.verdicts.get(VERDICT):
        reply = row.text(REPLY_FIELD)
        keeps = upstream.keeps_reply if reply else upstream.keeps_saved_label
        if not keeps(subset, reply or verdict.reply):
            return outcome
    if (value := outcome.values.get(ACCURACY.name)) is None:
        return outcome
    return replace(outcome, values={**outcome.values, upstream.UPSTREAM_ACCURACY.name: value})


def _check_repeated_rows(rows: Sequence[Row], iterations: Sequence[Iteration]) -> None:
    """Check for a row with several clips: they may come from different iterations or systems."""
    remedy = (
        "Tell iterations apart with an iter_N folder or a field 'iter', and give each system a "
        "file of its own."
    )
    first: dict[tuple[object, ...], Row] = {}
    repeats = []
    for row, iteration in zip(rows, iterations, strict=True):
        key = (iteration, *map(row.text, ("id", "speaker", "task_sub", "gen_text")))
        earlier = first.setdefault(key, row)
        if earlier is row or not (row.text("id") or row.text("gen_text")):
            continue
        problem = f"this is the same row and iteration as line {earlier.line}"
        if PurePosixPath(written_path(row)).name == PurePosixPath(written_path(earlier)).name:
            raise row.error(f"{problem}, in another folder. {remedy}")
        # The benchmark itself repeats a few texts, which only an id tells apart.
        if not (row.text("id") or "-idx").endswith("-idx"):
            repeats.append(row.error(f"{problem}, so the two are averaged. {remedy}"))
    if repeats:
        warn(str(repeats[0]))


def _outcome(
    row: Row, item: Item, iteration: Iteration, field: str, criterion: SubsetCriterion
) -> Outcome:
    written = row.text(field)
    if written is None:
        cause, _, detail = (row.text("error") or "no verdict").partition(": ")
        if row.text("fault") == "system":
            failure, values = Failure("system", cause, detail), failure_values([criterion.metric])
            return Outcome(item.id, iteration, failure=failure, values=values)
        return Outcome(item.id, iteration, failure=Failure("service", cause, detail))
    value = criterion.parse_saved(written)
    if value is None:
        return Outcome(item.id, iteration, failure=Failure("service", "unreadable reply", written))
    verdicts = {VERDICT: Verdict(value, written, row.text("answered_by") or UNKNOWN)}
    values = {criterion.metric.name: criterion.value(item, value)}
    return Outcome(item.id, iteration, verdicts=verdicts, values=values)


def _judges(rows: Sequence[Row], field: str) -> Iterator[str]:
    for row in rows:
        if row.text(field):
            judge, model = row.text("judge") or UNKNOWN, row.text("answered_by")
            yield judge if not model or model in judge.split(":") else f"{judge} as {model}"
