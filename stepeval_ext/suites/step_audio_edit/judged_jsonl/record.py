"""Converting a judged JSONL file to a `TaskRecord`, so that it can be compared with other runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePosixPath

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip, Item, Iteration
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.core.scorecards import failure_values
from stepeval_ext.core.settings import DEFAULT_MIN_COVERAGE
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.signature import UNKNOWN, Signature
from stepeval_ext.io.console import pluralize
from stepeval_ext.io.manifests import audio_path, split_iteration, written_path
from stepeval_ext.io.migrations import judge_settings
from stepeval_ext.io.rows import Row
from stepeval_ext.stats.aggregate import coverage, iterations_of, score_all
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import JudgedFile
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC

_SMALL_SAMPLE = 10
"""Rows for each speaker and label. The benchmark has 50."""


def file_signature(judged: JudgedFile) -> Signature:
    """Return as much of a signature as the file states."""
    try:
        ids = set(_item_ids(judged))
    except InputError:  # such rows cannot be compared with another run's, but they can be scored
        ids = {item.id for item in judged.items}
    answered = [row for row, o in zip(judged.rows, judged.outcomes, strict=True) if o.verdicts]
    judges = sorted({row.text("judge") or UNKNOWN for row in answered or judged.rows})
    models = sorted({verdict.model for o in judged.outcomes for verdict in o.verdicts.values()})
    return Signature(
        task=f"step_audio_edit_{judged.subset}",
        trial=False,
        task_version=UNKNOWN,
        data=UNKNOWN,
        prompt=UNKNOWN,
        judge="+".join(judges),
        # One model under two sets of options is mixed too.
        answered_by=tuple(judged.judges if len(judges) > len(models) else models),
        rows=digest(sorted(ids)),
        row_count=len(ids),
        protocol=UNKNOWN,
        voices=UNKNOWN,
        last_iteration=iterations_of(judged.outcomes)[-1],
        stepeval=UNKNOWN,
    )


def task_record(judged: JudgedFile) -> TaskRecord:
    """Build a record in which the rows for all iterations of one text become one item."""
    ids = _item_ids(judged)
    items = {}
    for name, item, row in zip(ids, judged.items, judged.rows, strict=True):
        # A text with tags goes into the prompt exactly as it is written.
        exact = row.verbatim("gen_text") if judged.subset == PARALINGUISTIC else None
        items[name] = replace(item, id=name, text=exact or item.text)
    outcomes = [
        replace(outcome, item_id=name, clip=_clip(row))
        for name, outcome, row in zip(ids, judged.outcomes, judged.rows, strict=True)
    ]
    signature = file_signature(judged)
    return TaskRecord(
        name=signature.task,
        signature=signature,
        setup=TaskSetup(settings=judge_settings(signature.judge)),
        judged=True,
        coverage=coverage(outcomes),
        min_coverage=DEFAULT_MIN_COVERAGE,
        metrics=judged.metrics,
        headline=(judged.metric.name,),
        judged_metrics=(judged.metric.name,),
        scores=score_all(judged.metrics, [*items.values()], outcomes),
        total_items=len(items),
        items=tuple(items.values()),
        outcomes=tuple(outcomes),
    )


def prompts_by_id(judged: JudgedFile) -> dict[str, str]:
    """Return the hash of the prompt that each item was judged with, if its row states one."""
    hashes = (row.text("prompt_sha256") for row in judged.rows)
    return {name: sha for name, sha in zip(_item_ids(judged), hashes, strict=True) if sha}


def file_warnings(judged: JudgedFile, path: Path) -> Iterator[str]:
    """Yield the reasons why the file's scores or their standard errors may mislead."""
    if not judged.items[0].text:
        yield (
            f"the rows of {path} have no gen_text, so errors cannot be clustered on the text. "
            "They treat the rows as independent, and may be too small."
        )
    items, outcomes = _likely_dropped(judged)
    if items:
        scores = score_all([judged.metric], judged.items + items, judged.outcomes + outcomes)
        listed = ", ".join(f"{name} {round(each.value, 4)}" for name, each in scores.items())
        yield (
            f"the speakers, labels and iterations of {path} have uneven numbers of rows: at "
            f"least {pluralize(len(items), 'row')} may have been dropped. The benchmark's script "
            "drops a row when a call fails or the judge names an unlisted label, such as "
            f"'normal', which raises the score. With the missing rows wrong: {listed}."
        )


def kept_percent(judged: JudgedFile) -> float | None:
    """Return the lowest share of an iteration's rows that is left, if the file has lost any."""
    counts, totals = _row_counts(judged)
    sizes = Counter(totals.values())
    most = max(sizes, default=0)
    # A small sample may be uneven on purpose. Then only a row at another iteration shows a loss.
    even = most > _SMALL_SAMPLE or sizes[most] > len(totals) / 2
    expected = most * len(totals) if even else sum(totals.values())
    kept = Counter(outcome.iteration for outcome in judged.outcomes)
    return 100 * fewest / expected if counts and (fewest := min(kept.values())) < expected else None


def _clip(row: Row) -> Clip | None:
    """Return the row's clip if its file exists. It is not read, so its length is unknown."""
    with suppress(InputError, OSError):
        path = audio_path(row)
        return Clip(path, row.text("audio_sha256") or "", seconds=0, size=path.stat().st_size)
    return None


def _item_ids(judged: JudgedFile) -> list[str]:
    """Return an id for each row. Only the same row at other iterations has the same id."""
    rows, items = judged.rows, judged.items
    copies: Counter[tuple[tuple[str, ...], Iteration]] = Counter()
    first: dict[tuple[tuple[str, ...], int], int] = {}
    first_rows = [0] * len(rows)
    # Sort by path, since the benchmark's script writes rows in the order that their calls ended.
    for n in sorted(range(len(rows)), key=lambda n: written_path(rows[n])):
        row, item, iteration = rows[n], items[n], judged.outcomes[n].iteration
        id_or_text = _given_id(row) or item.text
        key = (item.speaker, item.label, item.text, id_or_text or _clip_stem(row))
        if copies[key, iteration] and not id_or_text:
            raise row.error(
                "another row of this speaker, label and iteration has a clip of this name, so "
                "neither can be paired with a row of another run. Give the rows 'id' or 'gen_text'."
            )
        first_rows[n] = first.setdefault((key, copies[key, iteration]), n)
        copies[key, iteration] += 1
    names = _unique_names(
        {n: (_given_id(rows[n]) or _clip_stem(rows[n]), items[n]) for n in first.values()}
    )
    return [names[n] for n in first_rows]


def _unique_names(wanted: dict[int, tuple[str, Item]]) -> dict[int, str]:
    """Make the names unique by adding the speaker and the label, and then a number."""
    uses = Counter(name for name, _ in wanted.values())
    counts: Counter[str] = Counter()
    names = {}
    for n, (name, item) in wanted.items():
        full = name if uses[name] == 1 else f"{item.speaker}/{item.label}/{name}"
        counts[full] += 1
        names[n] = full if counts[full] == 1 else f"{full}#{counts[full]}"
    return names


def _given_id(row: Row) -> str | None:
    # Every id of the style subset ends in the literal "idx", and so names no row.
    given = row.text("id")
    return None if not given or given.endswith("-idx") else given


def _clip_stem(row: Row) -> str:
    stem = PurePosixPath(written_path(row)).stem
    return split_iteration(stem)[0] or "clip"


def _row_counts(
    judged: JudgedFile,
) -> tuple[dict[tuple[str, str, Iteration], int], dict[tuple[str, str], int]]:
    """Count each speaker's and label's rows at each iteration, and its texts in all of them.

    Both are empty for a file from `stepeval judge`, which drops no row.
    """
    if UNKNOWN not in judged.judges:
        return {}, {}
    texts: defaultdict[tuple[str, str, Iteration], Counter[str]] = defaultdict(Counter)
    for item, outcome in zip(judged.items, judged.outcomes, strict=True):
        texts[item.speaker, item.label, outcome.iteration][item.text] += 1
    speakers = dict.fromkeys(item.speaker for item in judged.items)
    labels = sorted({item.label for item in judged.items})
    cells = list(product(speakers, labels, iterations_of(judged.outcomes)))
    seen: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for cell in cells:
        seen[cell[:2]] |= texts[cell]
    return {c: texts[c].total() for c in cells}, {key: each.total() for key, each in seen.items()}


def _likely_dropped(judged: JudgedFile) -> tuple[list[Item], list[Outcome]]:
    """Return failed rows that would give every speaker, label and iteration the same count.

    That count is the most rows that any speaker and label has, including texts from all
    iterations. It is a lower bound, since a row that was dropped everywhere cannot be detected.
    """
    counts, totals = _row_counts(judged)
    speakers, most = {item.speaker: item for item in judged.items}, max(totals.values(), default=0)
    items, outcomes = [], []
    for (speaker, label, iteration), count in counts.items():
        for number in range(count, most):
            name = f"dropped {speaker} {label} {iteration} {number}"
            items.append(replace(speakers[speaker], id=name, text="", label=label))
            outcomes.append(Outcome(name, iteration, values=failure_values([judged.metric])))
    return items, outcomes
