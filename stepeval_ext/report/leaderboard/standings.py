"""Chooses each task's main ranking, and lists each of the task's other runs once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Iteration
from stepeval_ext.core.languages import language_name
from stepeval_ext.core.settings import SKIP
from stepeval_ext.report.leaderboard.groups import has_judge
from stepeval_ext.report.leaderboard.load import Candidate
from stepeval_ext.report.leaderboard.ranking import Exclusion, Leaderboard, Ranking, superseded
from stepeval_ext.report.leaderboard.reasons import (
    Reasons,
    group_reasons,
    own_reasons,
    signature_reasons,
)
from stepeval_ext.report.paper_table.wording import listed
from stepeval_ext.report.task_info import TaskInfo, readable


@dataclass(frozen=True)
class Standing:
    """One task of a leaderboard. Each of its runs is either in `main` or in `others`."""

    task: str
    info: TaskInfo
    main: Ranking | None
    further: Sequence[Ranking]
    """Of runs with the same data and judge: by language, or on another metric or iteration."""
    others: Sequence[Exclusion]

    @property
    def ranked(self) -> list[Candidate]:
        return [rank.candidate for rank in self.main.ranks] if self.main else []

    @property
    def runs(self) -> list[Candidate]:
        return [*self.ranked, *(each.candidate for each in self.others)]

    @property
    def on_other_data(self) -> bool:
        return bool(self.main and self.main.chosen_from.own_data is False)

    @property
    def title(self) -> str:
        """A ranking on other data does not get the benchmark's name as it is."""
        return f"{self.info.title}, on other data" if self.on_other_data else self.info.title


def standings(board: Leaderboard) -> list[Standing]:
    """Return the tasks. Those on a benchmark's own data come first, then the larger rankings."""

    def order(standing: Standing) -> tuple[bool, bool, bool, int]:
        own_data = standing.main and standing.main.chosen_from.own_data
        return not standing.main, standing.on_other_data, not own_data, -len(standing.ranked)

    return sorted((_standing(board, task) for task in board.tasks), key=order)


def _standing(board: Leaderboard, task: str) -> Standing:
    rankings = [each for each in board.rankings if each.task == task]
    excluded = [each for each in board.unranked if each.candidate.result.task.name == task]
    # A group's first ranking is that of the final scores on its first headline metric.
    main = min(rankings, key=lambda ranking: ranking.chosen_from.priority, default=None)
    further = _further_rankings(main, rankings) if main else []
    # The rankings on all the rows come first, so a whole run stands for its languages.
    runs = {each.candidate.source: each.candidate for each in excluded}
    for rank in (rank for ranking in rankings for rank in ranking.ranks):
        runs.setdefault(rank.candidate.source, rank.candidate)
    for rank in main.ranks if main else ():
        del runs[rank.candidate.source]
    exclusions = {each.candidate: each for each in excluded}
    others = [
        Exclusion(run, _reasons(run, exclusions.get(run), main, further))
        for run in sorted(runs.values(), key=lambda run: (run.result.name, run.age))
    ]
    return Standing(task, board.tasks[task], main, further, others)


def _further_rankings(main: Ranking, rankings: Sequence[Ranking]) -> list[Ranking]:
    """Return the rest of the main group's rankings, and each language's that go with it."""
    sources = {rank.candidate.source for rank in main.ranks}
    further = [r for r in rankings if r.chosen_from is main.chosen_from and r is not main]
    for ranking in rankings:
        if ranking.lang in (None, main.lang) or not ranking.final:
            continue
        runs = ranking.chosen_from.runs
        # If no run has all the languages, the languages' rankings share no run.
        matches = main.lang and not signature_reasons(runs[0], main.chosen_from)
        if matches or any(run.source in sources for run in runs):
            further.append(ranking)
    return further


def _reasons(
    run: Candidate, exclusion: Exclusion | None, main: Ranking | None, further: Sequence[Ranking]
) -> Reasons:
    own = own_reasons(exclusion) if exclusion else {}
    # The signature of these says nothing that a visitor could use.
    if not main or own.keys() & {"trial", "inconsistent", "no scores"}:
        return own
    group = main.chosen_from
    if member := next((each for each in group.runs if each.source == run.source), None):
        return own or _left_out_of_group(member, main)
    if own:
        return signature_reasons(run, group) | own
    if run.lang == main.lang:
        return group_reasons(run, group)
    if found := signature_reasons(run, group):
        return found
    if not run.lang:
        text = f"It cannot be ranked on the rows in {language_name(main.lang or '')} alone."
        return {"other language": text}
    text = f"It has only the rows in {language_name(run.lang)}."
    if any(rank.candidate is run for ranking in further for rank in ranking.ranks):
        text += " See that language under “More rankings and scores”."
    return {"one language": text}


def _left_out_of_group(run: Candidate, main: Ranking) -> Reasons:
    """Explain a run that compares with the ranked ones, and is only in some other ranking."""
    for rank in (rank for rank in main.ranks if rank.candidate.system_id == run.system_id):
        if rank.candidate.age < run.age:
            return dict(superseded(run, rank.candidate).reasons)
        if (last := run.result.iterations[-1]) != rank.iteration:
            text = f"It ends at {_iteration(last)}, and the system's ranked run at "
            return {"other iteration": f"{text}{_iteration(rank.iteration)}."}
    return {"no scores": f"It has no score on {readable(main.part.name)}, which the ranking uses."}


def _iteration(iteration: Iteration) -> str:
    return "an unknown iteration" if iteration is None else f"iteration {iteration}"


def require_judge(runs: Sequence[Candidate], judge: str) -> None:
    if not any(has_judge(run, judge) for run in runs):
        judges = sorted({run.result.task.signature.judge for run in runs}) or ["none"]
        raise InputError(
            f"--judge is {judge}, and no run has that judge. The runs have {listed(judges)}. "
            "Give one of those, or its model."
        )


def judge_warnings(
    board: Leaderboard, shown: Sequence[Standing], judge: str | None
) -> Iterator[str]:
    """Say where the judge of a main ranking was a choice, or is not the one that was asked for."""
    for main in filter(None, (standing.main for standing in shown)):
        run, priority = main.ranks[0].candidate, main.chosen_from.priority
        chosen = run.result.task.signature.judge
        rivals = {
            ranking.ranks[0].candidate.result.task.signature.judge
            for ranking in board.rankings
            if ranking.task == main.task and priority.same_until_size(ranking.chosen_from.priority)
        } - {chosen}
        if priority.unwanted_judge and chosen != SKIP:
            yield (
                f"{main.task}: no run under {judge} can be ranked on the main ranking's data, so "
                f"its judge is {chosen}."
            )
        elif rivals:
            yield (
                f"{main.task}: the main ranking has the judge {chosen}. Other runs have "
                f"{listed(sorted(rivals))}. Choose one with --judge."
            )
