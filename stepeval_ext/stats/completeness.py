"""Whether a task has enough results for a score, and what is unusual about its clips.

Every command uses these functions, so that all apply the same rules in the same words.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stepeval_ext.core.items import Item, Iteration
from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.core.record import TaskRecord
from stepeval_ext.io.console import floor_percent, format_list, pluralize
from stepeval_ext.stats.aggregate import Slice, any_row_succeeded, iterations_of, lowest_coverage
from stepeval_ext.stats.paired import ALPHA

_MIN_LOSS_RATIO = 2


def at_iteration(iteration: Iteration) -> str:
    return "" if iteration is None else f" at iteration {iteration}"


def at_slice(part: Slice) -> str:
    return " at each system's last iteration" if part.own_last else at_iteration(part.iteration)


def low_coverage(outcomes: Sequence[Outcome], minimum: float) -> str | None:
    """Describe the iteration with the lowest coverage, if that is under `minimum`."""
    percent, iteration = lowest_coverage(outcomes)
    if percent >= minimum:
        return None
    return (
        f"a coverage of {floor_percent(percent)}%{at_iteration(iteration)}, "
        f"under min_coverage={minimum:g}"
    )


def distrust_of_judge(metrics: Iterable[Metric], outcomes: Sequence[Outcome]) -> str | None:
    """Return a sentence if a metric of the judge is above its limit."""
    for metric in metrics:
        if (limit := metric.distrust_above) is None:
            continue
        values = [each.values[metric.name] for each in outcomes if metric.name in each.values]
        if values and (mean := sum(values) / len(values)) > limit:
            return (
                f"The judge cannot be trusted: its {metric.name} is {mean:.1f} on "
                f"{pluralize(len(values), 'row')}, and the limit is {limit:g}. Use another judge."
            )
    return None


def lost_rows(kept_percent: float) -> str:
    return (
        f"The file seems to have lost rows: at most {floor_percent(kept_percent)}% are left. Judge "
        "the whole list with `stepeval judge`. If the rows are uneven on purpose, give "
        f"--min_coverage {int(kept_percent)}."
    )


def all_rows_failed(outcomes: Sequence[Outcome]) -> str | None:
    """If no row succeeded, return a sentence that says so and gives the most common cause."""
    if not outcomes or any_row_succeeded(outcomes):
        return None
    last = iterations_of(outcomes)[-1]
    causes = Counter(o.failure.cause for o in outcomes if o.failure and o.iteration == last)
    return (
        f"No row succeeded{at_iteration(last)}, so there is no score. "
        f"The most common cause is: {causes.most_common(1)[0][0]}."
    )


def uneven_losses(items: Sequence[Item], outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Yield a sentence for each language or label that lost clips much more often than the rest.

    Its share of rows with a failed or left-out clip must be at least twice that of the other rows,
    and Fisher's exact test must find the difference significant. If the system itself failed on
    most of a language's lost rows, the sentence ends with the setting that leaves them out.
    """
    lost_ids = {outcome.item_id for outcome in outcomes if outcome.failure}
    for field, noun in (("lang", "language"), ("label", "label")):
        sizes = Counter(getattr(item, field) for item in items)
        losses = Counter(getattr(item, field) for item in items if item.id in lost_ids)
        for name, lost in sorted(losses.items()):
            rows, other_rows, other_lost = (
                sizes[name],
                len(items) - sizes[name],
                losses.total() - lost,
            )
            if not other_rows or lost / rows < _MIN_LOSS_RATIO * other_lost / other_rows:
                continue
            from scipy.stats import fisher_exact  # slow to import, and rarely needed

            table = [[lost, rows - lost], [other_lost, other_rows - other_lost]]
            if fisher_exact(table, alternative="greater").pvalue < ALPHA / len(sizes):
                yield (
                    f"The {noun} '{name}' has a failed or left-out clip in {lost:,} of {rows:,} "
                    f"rows, against {other_lost:,} of the {other_rows:,} other rows."
                ) + (_filter_hint(name, items, outcomes) if field == "lang" else "")


def _filter_hint(lang: str, items: Sequence[Item], outcomes: Sequence[Outcome]) -> str:
    lang_of = {item.id: item.lang for item in items}
    failed = Counter(lang_of[i] for i in {o.item_id for o in outcomes if o.system_failed})
    lost = Counter(lang_of[i] for i in {o.item_id for o in outcomes if o.failure})
    sizes = Counter(lang_of.values())
    highest = failed[lang] / sizes[lang] / _MIN_LOSS_RATIO
    others = sorted(name for name in sizes if name and failed[name] / sizes[name] <= highest)
    if not (lang and others) or 2 * failed[lang] <= lost[lang]:
        return ""
    return f" If the system does not speak it, run it with the setting lang={':'.join(others)}"


def identical_clips(task: TaskRecord) -> str | None:
    """Return a sentence about rows that need different clips but have the same one, if any."""
    # Rows with one text and one voice may rightly share a clip, as they do before any edit.
    one_voice = task.signature.voices == "preset"
    requests = {i.id: (i.text or i.id, "" if one_voice else i.speaker) for i in task.items}
    ids_by_clip: defaultdict[tuple[str, Iteration], list[str]] = defaultdict(list)
    for outcome in task.outcomes:
        if outcome.clip and outcome.clip.sha256:
            ids_by_clip[outcome.clip.sha256, outcome.iteration].append(outcome.item_id)
    groups = [ids for ids in ids_by_clip.values() if len({requests[i] for i in ids}) > 1]
    if not groups:
        return None
    rows, examples = len(set().union(*groups)), format_list(max(groups, key=len))
    return (
        f"{rows:,} of {len(task.items):,} rows have the same clip as a row with another text or "
        f"speaker, such as {examples}. Check that the system uses each row's text and voice."
    )
