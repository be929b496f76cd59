"""A leaderboard: each task's rankings, its main one, and each of its other runs once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import SKIP
from stepeval_ext.report.comparability import mismatches
from stepeval_ext.report.leaderboard.groups import matching_judges
from stepeval_ext.report.leaderboard.load import Candidate, FolderContents, ReportedScores
from stepeval_ext.report.leaderboard.ranking import Exclusion, Ranking, rank_runs
from stepeval_ext.report.leaderboard.reasons import group_reasons, why_not_ranked
from stepeval_ext.report.paper_table.wording import listed
from stepeval_ext.report.task_info import TaskInfo, read_task_info, task_title


@dataclass(frozen=True)
class Standing:
    """One task of a leaderboard. Each of its runs is either in `main` or in `others`."""

    task: str
    info: TaskInfo
    rankings: Sequence[Ranking]
    """Those on all the rows, then each language's, and then each label's, also by language."""
    main: Ranking | None
    unranked: Sequence[Exclusion]
    """The runs that no group ranks."""
    others: Sequence[Exclusion]

    @property
    def ranked(self) -> list[Candidate]:
        return [rank.candidate for rank in self.main.ranks] if self.main else []

    @property
    def runs(self) -> list[Candidate]:
        return [*self.ranked, *(each.candidate for each in self.others)]

    @property
    def own_data(self) -> bool | None:
        return self.main.chosen_from.own_data if self.main else None

    @property
    def subsets(self) -> list[Ranking]:
        """The first ranking of each other group that differs from the main one only in its rows."""
        firsts = {x.group: x for x in reversed(self.rankings) if not (x.lang or x.label)}
        subsets = (x for x in reversed(firsts.values()) if x.chosen_from.subset)
        return [each for each in subsets if each is not self.main and self._like_main(each)]

    @property
    def set_apart(self) -> list[Exclusion]:
        """The other runs, apart from those that are ranked on a subset."""
        files = {rank.candidate.file for each in self.subsets for rank in each.ranks}
        return [each for each in self.others if each.candidate.file not in files]

    def title(self, first: Ranking | None) -> str:
        """Return a group's heading, which says if it ran on other data or on a subset."""
        title = self.info.title or task_title(self.task)
        if first and first.chosen_from.own_data is False:
            title += ", on other data"
        if first and first.chosen_from.subset:
            task = first.ranks[0].candidate.result.task
            title += f", on a subset ({len(task.items):,} of {task.total_items:,} rows)"
        return title

    def rankings_with(self, first: Ranking) -> list[Ranking]:
        """Return a group's rankings, and those that go with them in each language and label."""
        files = {rank.candidate.file for rank in first.ranks}

        def belongs(each: Ranking) -> bool:
            if first.chosen_from.subset:
                return any(run.file in files for run in each.chosen_from.runs)
            return not each.chosen_from.subset and self._like_main(each)

        groups = {(first.lang, first.label): first.group}
        found = [
            each
            for each in filter(belongs, self.rankings)
            if groups.setdefault((each.lang, each.label), each.group) == each.group
        ]
        return sorted(found, key=lambda each: each.lang != first.lang)

    def _like_main(self, ranking: Ranking) -> bool:
        run = ranking.ranks[0].candidate
        return bool(self.main and not group_reasons(run, self.main.chosen_from, same_rows=False))

    def warnings(self) -> Iterator[str]:
        """Name each inconsistent record, and say if the main ranking's judge was a choice."""
        for each in (each for each in self.unranked if each.candidate.inconsistencies):
            subject = f"{each.candidate.file}: {self.task}"
            yield f"{subject} is inconsistent, and so not ranked. {each.message}"
        if not self.main:
            return
        main, groups = self.main.chosen_from, [each.chosen_from for each in self.rankings]
        rivals = {x.judge for x in groups if x.data_order == main.data_order and not x.other_judge}
        if main.other_judge and main.judge != SKIP:
            yield (
                f"{self.task}: no run with the chosen judge can be ranked on the main ranking's "
                f"data, so its judge is {main.judge}."
            )
        elif rivals := rivals - {main.judge}:
            yield (
                f"{self.task}: the main ranking has the judge {main.judge}. Other runs have "
                f"{listed(sorted(rivals))}. Choose one with --judge."
            )


@dataclass(frozen=True)
class Leaderboard:
    standings: Sequence[Standing]
    """Those on a benchmark's own data come first, and then the larger rankings."""
    reported: ReportedScores
    skipped: Mapping[str, str]

    @property
    def rankings(self) -> list[Ranking]:
        found = (ranking for each in self.standings for ranking in each.rankings)
        return sorted(found, key=lambda x: (x.label or "", x.lang or "", x.group, x.task))

    def warnings(self) -> Iterator[str]:
        yield from self.skipped.values()
        yield from (text for each in self.standings for text in each.warnings())


def build_leaderboard(
    contents: FolderContents, judge: str | None = None, task_info: Path | None = None
) -> Leaderboard:
    """Rank each group of runs that can be compared.

    Args:
        contents: The runs.
        judge: The judge whose group comes first, among those on equally good data.
        task_info: A file that describes more tasks than the installed ones.
    """
    runs, declared = contents.candidates, read_task_info(task_info)
    if judge is not None and not matching_judges(runs, judge):
        judges = sorted({run.result.task.signature.judge for run in runs}) or ["none"]
        raise InputError(
            f"--judge is {judge}, and no run has that judge. The runs have {listed(judges)}. "
            "Give one of those, or its model."
        )
    standings = []
    for task in sorted({run.result.task.name for run in runs}):
        own = [run for run in runs if run.result.task.name == task]
        standings.append(_standing(task, own, declared.get(task, TaskInfo()), judge))
    standings.sort(key=lambda x: (not x.main, x.own_data is False, not x.own_data, -len(x.ranked)))
    return Leaderboard(standings, contents.reported, contents.skipped)


def _standing(task: str, runs: Sequence[Candidate], info: TaskInfo, judge: str | None) -> Standing:
    parts: defaultdict[tuple[str, str], list[Candidate]] = defaultdict(list)
    # Each file is listed once, by its first candidate: the whole run, or its only language.
    files: dict[str, Candidate] = {}
    for run in runs:
        parts[run.label or "", run.lang or ""].append(run)
        files.setdefault(run.file, run)
    rankings: list[Ranking] = []
    unranked: dict[str, Exclusion] = {}
    for key in sorted(parts):
        found, left_out = rank_runs(parts[key], info, judge)
        unranked |= {x.candidate.file: x for x in left_out if x.candidate in files.values()}
        noted = [each for each in left_out if each.candidate.file not in unranked]
        rankings += (_with_notes(ranking, noted) for ranking in found)
    # A group's first ranking is that of the final scores on its first headline metric.
    firsts = (each for each in rankings if each.group == 1 and not each.label)
    main = min(firsts, key=lambda ranking: ranking.chosen_from.order, default=None)
    for rank in main.ranks if main else ():
        del files[rank.candidate.file]
    rest = sorted(files.values(), key=_by_name)
    others = [Exclusion(run, why_not_ranked(run, unranked.get(run.file), main)) for run in rest]
    in_order = sorted(unranked.values(), key=lambda each: _by_name(each.candidate))
    return Standing(task, info, rankings, main, in_order, others)


def _by_name(run: Candidate) -> tuple[str, tuple[float, str]]:
    return run.result.name, run.age


def _with_notes(ranking: Ranking, left_out: Sequence[Exclusion]) -> Ranking:
    """Name each comparable run that is ranked on the whole task, but not on this part of it."""
    notes = [
        f"{each.candidate.result.name} is left out. {each.message}"
        for each in left_out
        if not mismatches(each.candidate.result, ranking.ranks[0].candidate.result)
    ]
    return replace(ranking, notes=[*ranking.notes, *notes])
