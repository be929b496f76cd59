"""How each score and each ranking moved under the new verdicts."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from stepeval_ext.core.outcomes import Score
from stepeval_ext.rejudge.run import RejudgedRun
from stepeval_ext.report.leaderboard.board import build_leaderboard
from stepeval_ext.report.leaderboard.load import read_folder
from stepeval_ext.report.leaderboard.ranking import Ranking
from stepeval_ext.report.names import names_by_path
from stepeval_ext.report.results import CommonRows, TaskResult
from stepeval_ext.stats.aggregate import Slice
from stepeval_ext.stats.completeness import low_coverage
from stepeval_ext.stats.paired import ALPHA, PairedDifference, holm_adjust


@dataclass(frozen=True)
class ScoreChange:
    """One judged metric of one run, at its last iteration."""

    old: TaskResult
    new: TaskResult
    part: Slice
    before: Score | None
    after: Score | None
    """Each is None if its run's coverage is too low."""
    difference: PairedDifference | None
    """On the rows that have a value in both."""
    changed_rows: int


@dataclass(frozen=True)
class RankChange:
    system: str
    before: int | None
    """None if the run was not in this ranking, as when it had another judge than the rest."""
    after: int | None


@dataclass(frozen=True)
class RankingChange:
    task: str
    part: Slice
    ranks: Sequence[RankChange]


def score_changes(runs: Sequence[RejudgedRun]) -> Iterator[ScoreChange]:
    for name, run in zip(names_by_path([each.old for each in runs]), runs, strict=True):
        for tasks in zip(run.old.record.tasks, run.new.record.tasks, strict=True):
            old, new = TaskResult(name, run.old, tasks[0]), TaskResult(name, run.new, tasks[1])
            rows, judged = CommonRows(old, new), run.judged_metrics.get(new.task.name, ())
            for metric in (m for m in new.task.metrics if m.name in judged and not m.informational):
                part = Slice(metric.name, metric, new.iterations[-1])
                a, b = (each.values.get((metric.name, part.iteration), {}) for each in (old, new))
                changed = sum(a[x] != b[y] for x, y in rows.ids if x in a and y in b)
                scores = _score(old, part), _score(new, part)
                yield ScoreChange(old, new, part, *scores, rows.difference(part), changed)


def _score(result: TaskResult, part: Slice) -> Score | None:
    too_few = low_coverage(result.task.outcomes, result.task.min_coverage)
    return None if too_few else result.score(part)


def significant(changes: Sequence[ScoreChange]) -> list[ScoreChange]:
    """Return the changes that a two-sided paired test shows, with Holm's correction."""
    tested = [(change, change.difference.p) for change in changes if change.difference]
    corrected = holm_adjust([p for _, p in tested])
    return [change for (change, _), p in zip(tested, corrected, strict=True) if p <= ALPHA]


def ranking_changes(runs: Sequence[RejudgedRun], output: Path) -> Iterator[RankingChange]:
    """Yield the leaderboard's main rankings of the new runs, where the judge has a part."""
    if len(runs) < 2:
        return
    files = {run.new.path.relative_to(output): run for run in runs}
    before = _main_rankings({file: run.old.path for file, run in files.items()})
    after = _main_rankings({file: run.new.path for file, run in files.items()})
    for key, ranking in after.items():
        judged = any(ranking.part.name in run.judged_metrics.get(ranking.task, ()) for run in runs)
        if len(ranking.ranks) < 2 or not judged:
            continue
        # By system, since another of its runs may have been the one that was ranked.
        old = {r.candidate.system_id: r for r in (before[key].ranks if key in before else ())}
        ranks = []
        for rank in ranking.ranks:
            was = old.pop(rank.candidate.system_id, None)
            ranks.append(RankChange(rank.name, was.number if was else None, rank.number))
        ranks += [RankChange(rank.name, rank.number, None) for rank in old.values()]
        yield RankingChange(ranking.task, ranking.part, ranks)


def _main_rankings(files: Mapping[Path, Path]) -> dict[tuple[object, ...], Ranking]:
    """Rank copies of these files alone. Their folders may hold other runs."""
    with TemporaryDirectory() as folder:
        for name, source in files.items():
            (copy := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        rankings = build_leaderboard(read_folder(Path(folder))).rankings
    main = (each for each in rankings if each.group == 1 and not (each.lang or each.label))
    return {
        (each.task, each.part.name, each.final or str(each.part.iteration)): each for each in main
    }
