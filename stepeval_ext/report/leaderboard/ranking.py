"""Chooses the runs that can be ranked, and ranks each group of them with the paired test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from stepeval_ext.core.items import Iteration
from stepeval_ext.core.outcomes import Metric, Outcome, Score
from stepeval_ext.io.console import floor_percent
from stepeval_ext.report.comparability import unchecked_warnings
from stepeval_ext.report.compare.comparison import significant_wins
from stepeval_ext.report.leaderboard.groups import Group, comparable_groups
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.results import CommonRows, final_slice
from stepeval_ext.report.tables import iteration_key
from stepeval_ext.report.task_info import (
    TaskInfo,
    capitalized,
    readable,
)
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

    def readable(self, metric: Metric) -> str:
        return capitalized(readable(metric.name, self.chosen_from.info.abbreviations))

    @property
    def recomputed(self) -> bool:
        return any(self.part.name in rank.candidate.checked_metrics for rank in self.ranks)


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


def rank_runs(
    candidates: Sequence[Candidate], info: TaskInfo, judge: str | None
) -> tuple[list[Ranking], list[Exclusion]]:
    """Rank the runs of one task, or of one language or label of it, and list those left out."""
    eligible, rankings, unranked = [], [], []
    for candidate in candidates:
        if (reasons := exclusion_reasons(candidate)).keys() - {"partial"}:
            unranked.append(Exclusion(candidate, reasons))
        else:
            eligible.append(candidate)
    groups = []
    for group in comparable_groups(eligible, info, judge):
        if group.subset and group.systems == 1:
            unranked += (Exclusion(run, exclusion_reasons(run)) for run in group.runs)
        else:
            groups.append(group)
    for number, group in enumerate(groups, start=1):
        selected, excluded = _select_runs(group.runs)
        # A metric's first ranking is that of the final scores.
        final = {part.name: part for part in reversed(selected)}
        rankings += [
            _rank(runs, part, number, group, final[part.name] is part)
            for part, runs in selected.items()
        ]
        unranked += excluded
    return rankings, unranked


def exclusion_reasons(candidate: Candidate) -> dict[str, str]:
    if candidate.inconsistencies:
        return {"inconsistent": " ".join(candidate.inconsistencies)}
    reasons = dict(candidate.result.caveats())
    if candidate.run_is_covered:
        # A language or label needs it only at the ranked iteration, which is checked later.
        reasons.pop("low coverage", None)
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
    return selected, [*excluded.values(), *(passed_over(each, ranked) for each in unused)]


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


def passed_over(run: Candidate, ranked: Sequence[Candidate]) -> Exclusion:
    """Explain why a run that compares with the ranked ones is not among them."""
    own = [each for each in ranked if each.system_id == run.system_id]
    if newer := next((each for each in own if each.age < run.age), None):
        day = f", from {newer.created:%Y-%m-%d}," if newer.created else ""
        return Exclusion(run, {"superseded": f"A newer run of the same system{day} replaces it."})
    if own and own[0].result.iterations[-1] != run.result.iterations[-1]:
        ours, theirs = (iteration_key(each.result.iterations[-1]) for each in (run, own[0]))
        message = f"It ends at iteration {ours}, and the system's ranked run at {theirs}."
        return Exclusion(run, {"other iteration": message})
    return Exclusion(run, {"no scores": "It has no score on the metric that the ranking uses."})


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
