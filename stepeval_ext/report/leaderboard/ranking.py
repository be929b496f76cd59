"""Chooses the runs that can be ranked, and ranks each group of them with the paired test."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import mismatches, unchecked_warnings
from stepeval_ext.report.compare.comparison import significant_wins
from stepeval_ext.report.leaderboard.groups import Group, comparable_groups
from stepeval_ext.report.leaderboard.load import Candidate, FolderContents, ReportedScores
from stepeval_ext.report.results import CommonRows, final_slice
from stepeval_ext.report.task_info import TaskInfo, read_task_info, task_title
from stepeval_ext.stats.aggregate import Slice, clips_at
from stepeval_ext.stats.completeness import at_iteration


@dataclass(frozen=True)
class Rank:
    """One system's line in a ranking."""

    candidate: Candidate
    number: int | None
    """One more than the number of systems shown to be better. None for the only system."""
    score: Score
    tied_with: Sequence[str]
    """Not transitive: two systems that are tied with a third may not be tied with each other."""
    other_scores: Mapping[Metric, Score]
    """Its other metrics at the same iteration."""
    iteration: Iteration

    @cached_property
    def clips(self) -> list[Outcome]:
        """The clips behind its score."""
        return clips_at(self.candidate.result.task.outcomes, self.iteration)

    @property
    def name(self) -> str:
        return self.candidate.result.name


@dataclass(frozen=True)
class Ranking:
    """The systems of one group, on one metric, at one iteration or each at its own last."""

    task: str
    group: int
    """Counted from 1. A task has several groups if its runs are not all comparable."""
    part: Slice
    ranks: Sequence[Rank]
    notes: Sequence[str]
    chosen_from: Group
    final: bool
    """Whether it has the final score of each system of the group."""

    @property
    def label(self) -> str | None:
        return self.ranks[0].candidate.label

    @property
    def lang(self) -> str | None:
        """The language of its rows. None if it is on all the rows of the task."""
        return self.ranks[0].candidate.lang

    @property
    def recomputed(self) -> bool:
        return any(rank.candidate.recomputed_metric == self.part.name for rank in self.ranks)


@dataclass(frozen=True)
class Exclusion:
    """A candidate that is not ranked."""

    candidate: Candidate
    reasons: Mapping[str, str]
    """A sentence for each reason, by the reason's fixed name, such as `partial`."""

    @property
    def message(self) -> str:
        return " ".join(self.reasons.values())

    @cached_property
    def headline(self) -> tuple[Metric, Score] | None:
        """Its headline score at its last iteration. None if it has none or is inconsistent."""
        result = self.candidate.result
        scores = {} if self.candidate.inconsistencies else result.scores_at(result.iterations[-1])
        return next(
            ((m, score) for m, score in scores.items() if m.name in result.task.headline), None
        )


@dataclass(frozen=True)
class Leaderboard:
    rankings: Sequence[Ranking]
    """Those on all the rows come first, and then each language's."""
    reported: ReportedScores
    unranked: Sequence[Exclusion]
    skipped: Mapping[str, str]
    tasks: Mapping[str, TaskInfo]
    label_rankings: Sequence[Ranking]

    @property
    def systems(self) -> list[str]:
        """Each system, in the order of the first ranking that has it. Tasks are never averaged."""
        ranked = [rank.name for ranking in self.rankings for rank in ranking.ranks]
        others = sorted(name for cells in self.reported.values() for name in cells)
        return list(dict.fromkeys(ranked + others))

    def warnings(self) -> Iterator[str]:
        yield from self.skipped.values()
        for each in self.unranked:
            if each.candidate.inconsistencies:
                subject = f"{each.candidate.file}: {each.candidate.result.task.name}"
                yield f"{subject} is inconsistent, and so not ranked. {each.message}"


def build_leaderboard(
    contents: FolderContents, judge: str | None = None, task_info: Path | None = None
) -> Leaderboard:
    """Rank each group of runs that can be compared.

    Args:
        contents: The runs.
        judge: The judge whose group comes first, among those on equally good data.
        task_info: A file that describes more tasks than the installed ones.
    """
    declared = read_task_info(task_info)
    names = sorted({each.result.task.name for each in contents.candidates})
    infos = {name: declared.get(name, TaskInfo()) for name in names}
    tasks = {n: x.model_copy(update={"title": x.title or task_title(n)}) for n, x in infos.items()}

    def rank_language(lang: str | None) -> tuple[list[Ranking], list[Exclusion]]:
        return _rank_all([each for each in contents.candidates if each.lang == lang], tasks, judge)

    rankings, unranked = rank_language(None)
    listed = {each.source for each in contents.candidates if not each.lang}
    excluded = {each.candidate.source for each in unranked}
    for lang in sorted({each.lang for each in contents.candidates if each.lang}):
        found, left_out = rank_language(lang)
        unranked += [each for each in left_out if each.candidate.source not in listed]
        # A run that is ranked on all its rows is not listed as unranked. It gets a note instead.
        rankings += _noted(found, [x for x in left_out if x.candidate.source in listed - excluded])
    by_label: list[Ranking] = []
    for label in sorted({each.label for each in contents.by_label if each.label}):
        found, left_out = _rank_all(
            [c for c in contents.by_label if c.label == label], tasks, judge
        )
        by_label += _noted(found, [x for x in left_out if x.candidate.source not in excluded])
    unranked.sort(key=lambda each: each.candidate.age)
    unranked.sort(key=lambda each: (each.candidate.result.task.name, each.candidate.result.name))
    return Leaderboard(rankings, contents.reported, unranked, contents.skipped, tasks, by_label)


def _noted(rankings: Sequence[Ranking], left_out: Sequence[Exclusion]) -> Iterator[Ranking]:
    """Add a note to each ranking for each comparable run that was left out."""
    for ranking in rankings:
        notes = [
            f"{each.candidate.result.name} ({each.candidate.file}) is left out. {each.message}"
            for each in left_out
            if not mismatches(each.candidate.result, ranking.ranks[0].candidate.result)
        ]
        yield replace(ranking, notes=[*ranking.notes, *notes])


def _rank_all(
    candidates: Sequence[Candidate], tasks: Mapping[str, TaskInfo], judge: str | None
) -> tuple[list[Ranking], list[Exclusion]]:
    eligible: defaultdict[str, list[Candidate]] = defaultdict(list)
    rankings, unranked = [], []
    for candidate in candidates:
        if reasons := _exclusion_reasons(candidate):
            unranked.append(Exclusion(candidate, reasons))
        else:
            eligible[candidate.result.task.name].append(candidate)
    for task, its_runs in eligible.items():
        for number, group in enumerate(comparable_groups(its_runs, tasks[task], judge), start=1):
            selected, excluded = _select_runs(group.runs)
            # A metric's first ranking is that of the final scores.
            final = {part.name: part for part in reversed(selected)}
            rankings += [
                _rank(runs, part, number, group, final[part.name] is part)
                for part, runs in selected.items()
            ]
            unranked += excluded
    return sorted(rankings, key=lambda ranking: (ranking.group, ranking.task)), unranked


def _exclusion_reasons(candidate: Candidate) -> dict[str, str]:
    if candidate.inconsistencies:
        return {"inconsistent": " ".join(candidate.inconsistencies)}
    reasons = dict(candidate.result.caveats())
    if not candidate.result.metrics and "no scores" not in reasons:
        reasons["no scores"] = "Its clips were not scored."
    return reasons


def _select_runs(
    group: Sequence[Candidate],
) -> tuple[dict[Slice, list[Candidate]], list[Exclusion]]:
    """Choose the runs for each ranking of a group, one for each system, and list the rest.

    Each headline metric is ranked on the systems' final scores. If the runs end at different
    iterations, it is also ranked at each of those, among the runs that have it.
    """
    current = [c for n, c in enumerate(group) if not any(_supersedes(x, c) for x in group[:n])]
    ends = sorted({c.result.iterations[-1] for c in current}, key=_furthest_first)
    selected: dict[Slice, list[Candidate]] = {}
    excluded: dict[Candidate, Exclusion] = {}
    for name in _headline_metrics(current):
        at_ends: dict[Slice, list[Candidate]] = {}
        final: dict[str, Candidate] = {}
        for iteration in ends:
            scored = [c for c in group if (name, iteration) in c.result.values]
            low_coverage = _low_coverage_at(scored, name, iteration)
            excluded = low_coverage | excluded
            newest: dict[str, Candidate] = {}
            for candidate in (each for each in scored if each not in low_coverage):
                newest.setdefault(candidate.system_id, candidate)
                # Of a system's runs, the one that goes furthest has its final score.
                if candidate.result.iterations[-1] == iteration:
                    final.setdefault(candidate.system_id, candidate)
            if runs := [*newest.values()]:
                at_ends[Slice(name, runs[0].result.metrics[name], iteration)] = runs
        if runs := [*final.values()]:
            part = final_slice(runs[0].result.metrics[name], [c.result for c in runs])
            selected[part] = at_ends.pop(part, runs)
        selected |= at_ends
    ranked = [c for c in group if any(c in runs for runs in selected.values())]
    unused = [c for c in group if c not in ranked and c not in excluded]
    return selected, [*excluded.values(), *(_exclude_unused(each, ranked) for each in unused)]


def _furthest_first(iteration: Iteration) -> tuple[bool, int]:
    return iteration is None, -(iteration or 0)


def _supersedes(newer: Candidate, older: Candidate) -> bool:
    has_all_scores = older.result.values.keys() <= newer.result.values.keys()
    return newer.system_id == older.system_id and has_all_scores


def _headline_metrics(group: Sequence[Candidate]) -> list[str]:
    """Return the metrics that are a headline in at least half of the runs that have them."""
    names = dict.fromkeys(name for c in group for name in c.result.task.headline)
    votes = {
        name: [name in c.result.task.headline for c in group if name in c.result.metrics]
        for name in names
    }
    return [name for name in names if votes[name] and 2 * sum(votes[name]) >= len(votes[name])]


def _low_coverage_at(
    candidates: Sequence[Candidate], metric: str, iteration: Iteration
) -> dict[Candidate, Exclusion]:
    """Find the runs with too few values for one ranking. An edit may have removed values."""
    scorable = max((_scorable_rows(each, metric, iteration) for each in candidates), default=0)
    excluded = {}
    for candidate in candidates:
        percent = 100 * len(candidate.result.values[metric, iteration]) / max(scorable, 1)
        if percent < (minimum := candidate.result.task.min_coverage):
            message = (
                f"{floor_percent(percent)}% of its rows have a value of {metric}"
                f"{at_iteration(iteration)}, and {minimum:g}% must for that ranking."
            )
            excluded[candidate] = Exclusion(candidate, {"low coverage": message})
    return excluded


def _scorable_rows(candidate: Candidate, metric: str, iteration: Iteration) -> int:
    """Count the rows that the metric applies to, according to this run. It may not be all rows."""
    clips = [o for o in candidate.result.task.outcomes if o.iteration == iteration]
    has_value = [metric in outcome.values for outcome in clips if not outcome.failure]
    return len(clips) if has_value and all(has_value) else sum(has_value)


def superseded(candidate: Candidate, newer: Candidate) -> Exclusion:
    day = f", from {newer.created:%Y-%m-%d}," if newer.created else ""
    return Exclusion(candidate, {"superseded": f"A newer run of the same system{day} replaces it."})


def _exclude_unused(candidate: Candidate, ranked: Sequence[Candidate]) -> Exclusion:
    """Explain why an eligible run is in no ranking."""
    if newer := [c for c in ranked if c.system_id == candidate.system_id and c.age < candidate.age]:
        return superseded(candidate, newer[0])
    headline = " or ".join(candidate.result.task.headline) or "a headline metric"
    message = f"It has no score on {headline}, which the ranking uses."
    return Exclusion(candidate, {"no scores": message})


def _rank(
    runs: Sequence[Candidate], part: Slice, group: int, chosen_from: Group, final: bool
) -> Ranking:
    """Rank the runs. One is behind another only if the paired test shows that it is worse."""
    results = [candidate.result for candidate in runs]
    pairs = list(combinations(results, 2))
    sign = 1 if part.metric.higher_is_better else -1
    beats = significant_wins((CommonRows(*pair) for pair in pairs), part)
    other_scores = {each: each.scores_at(part.iteration_in(each.iterations)) for each in results}
    scores = {each: other_scores[each].pop(each.metrics[part.name]) for each in results}
    numbers = {each: 1 + sum((other, each) in beats for other in results) for each in results}
    ordered = sorted(
        runs, key=lambda c: (numbers[c.result], -sign * scores[c.result].value, c.result.name)
    )
    ranks = []
    for candidate in ordered:
        result, others = candidate.result, [c.result for c in ordered if c is not candidate]
        tied = [x.name for x in others if (x, result) not in beats and (result, x) not in beats]
        number = numbers[result] if others else None
        iteration = part.iteration_in(result.iterations)
        ranks.append(Rank(candidate, number, scores[result], tied, other_scores[result], iteration))
    warnings = [text for pair in pairs for text in unchecked_warnings(*pair)]
    for each in ordered:
        warnings += [f"{each.result.name}: {x}" for x in (*each.result.run.warnings, *each.notes)]
    return Ranking(
        results[0].task.name, group, part, ranks, [*dict.fromkeys(warnings)], chosen_from, final
    )
