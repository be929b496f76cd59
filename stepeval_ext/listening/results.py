"""A listening test with its answers: its scores, and what a reader must know to trust them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from stepeval_ext.core.outcomes import Score
from stepeval_ext.io.console import pluralize
from stepeval_ext.listening.agreement import Agreement, task_agreement
from stepeval_ext.listening.answers import Answers, read_answers
from stepeval_ext.listening.judged_pairs import with_judged_pairs
from stepeval_ext.listening.key import Key, TaskSample, read_key
from stepeval_ext.listening.scoring import (
    Answered,
    TaskScorer,
    answered_trials,
    listener_names,
    of_run,
    unheard_languages,
)
from stepeval_ext.report.listeners import ListeningScore, too_much_unanswered

_MAX_UNANSWERED = 0.2
# One language or label may have more, since few of its trials can be missed by chance.
_MAX_UNANSWERED_IN_GROUP, _MIN_UNANSWERED_IN_GROUP = 0.5, 3
_FEW_LISTENERS = 5


@dataclass(frozen=True, eq=False)
class TaskResults:
    key: Key
    sample: TaskSample
    trials: Answered
    can_correct: bool = True
    """False if the judge heard only a sample, which says nothing of the other rows."""

    def scores(self, lang: str | None = None) -> list[ListeningScore]:
        """Return each system's scores, and then their difference if they are rated separately."""
        if lang not in self._scores:
            scorer = TaskScorer(self.sample, self.key.kind, lang)
            chosen = [[0], [1], [0, 1]] if len(self.sample.runs) == 2 else [[0]]
            if self.key.kind == "ab":
                second = scorer.score(self.trials, self.sample.drawn, [1])
                if not self.can_correct:
                    second = replace(second, corrected=None, judge_weight=None)
                first = replace(
                    second,
                    judge=_complement(second.judge),
                    listeners=_complement(second.listeners),
                    corrected=_complement(second.corrected),
                )
                found = [first, second]
            else:
                found = [scorer.score(self.trials, self.sample.drawn, runs) for runs in chosen]
            self._scores[lang] = found
        return self._scores[lang]

    @cached_property
    def _scores(self) -> dict[str | None, list[ListeningScore]]:
        return {}

    @cached_property
    def agreement(self) -> Agreement:
        return task_agreement(self.sample, self.key.kind, self.trials)

    @property
    def languages(self) -> list[str]:
        return sorted({item.lang for item in self.sample.items} - {""})

    @property
    def listeners(self) -> int:
        return len(listener_names(self.trials))

    @property
    def answers(self) -> int:
        return sum(len(answers) for _, answers in self.trials)

    @property
    def answered(self) -> int:
        """The number of trials that have an answer."""
        return sum(bool(answers) for _, answers in self.trials)

    def problems(self) -> Iterator[str]:
        """Yield each reason why too much of the sample is unanswered to trust its scores."""
        systems = self.key.systems
        is_separate = len(systems) > 1 and self.key.kind != "ab"
        found = [self._problem(of_run(self.trials, run)) for run in range(len(systems))]
        if len(set(found)) == 1 or not is_separate:
            subjects = {self.sample.name: found[0]}
        else:
            named = zip(systems, found, strict=True)
            subjects = {f"{system} on {self.sample.name}": text for system, text in named}
        yield from (f"{subject}: {text}." for subject, text in subjects.items() if text)

    def _problem(self, trials: Answered) -> str | None:
        missed = [trial for trial, answers in trials if not answers]
        if len(missed) == len(trials):
            reason = "no trial has an answer" if trials else "no drawn row has a clip"
            return f"{reason}, so there is no listeners' score"
        if unheard := unheard_languages(trials):
            names = " or ".join(lang or "unnamed" for lang in unheard)
            return f"no trial in the language {names} has an answer, so there is no overall score"
        if len(missed) > _MAX_UNANSWERED * len(trials):
            return (
                f"{len(missed):,} of {pluralize(len(trials), 'trial')} have no answer, which is "
                f"over {_MAX_UNANSWERED:.0%}"
            )
        items = {item.id: item for item in self.sample.items}
        for field, noun in (("lang", "language"), ("label", "label")):
            sizes = Counter(getattr(items[trial.item_id], field) for trial, _ in trials)
            losses = Counter(getattr(items[trial.item_id], field) for trial in missed)
            for name, lost in losses.most_common():
                if (
                    lost >= _MIN_UNANSWERED_IN_GROUP
                    and lost > _MAX_UNANSWERED_IN_GROUP * sizes[name]
                ):
                    return f"{lost} of the {sizes[name]} trials of the {noun} {name} have no answer"
        return None

    def interval_warnings(self) -> Iterator[str]:
        name, scored = self.sample.name, [each for each in self.scores() if each.listeners]
        if any(each.listeners and each.listeners.low is None for each in scored):
            yield f"{name}: too few texts were rated to give an interval."
        elif not all(each.over_listeners for each in scored):
            yield (
                f"{name}: the intervals are over texts only, and hold for these listeners alone. "
                "To estimate how listeners vary, several must answer in the same language."
            )
        elif scored and self.listeners < _FEW_LISTENERS:
            yield (
                f"{name}: {self.listeners} listeners say little about how listeners vary, so the "
                f"intervals are rough. Use {_FEW_LISTENERS} or more."
            )

    def run_warnings(self) -> Iterator[str]:
        name = self.sample.name
        yield from self.sample.caveats
        for system, run in zip(self.key.systems, self.sample.runs, strict=True):
            if failed := sum(outcome.system_failed for outcome in run.outcomes):
                yield (
                    f"{system} on {name}: the system failed on {failed:,} of "
                    f"{pluralize(len(run.outcomes), 'row')}. They count against it, unheard."
                )
            unjudged = sum(not outcome.covered for outcome in run.outcomes)
            if unjudged and self.sample.judge_metric:
                effect = "leaves out" if run.is_covered else "is not given, because of"
                yield (
                    f"{system} on {name}: the judge's score {effect} "
                    f"{pluralize(unjudged, 'row')} with no verdict. The other scores include them."
                )


def _complement(score: Score | None) -> Score | None:
    """Turn the percentage that prefer one system into that for the other."""
    if score is None:
        return None
    low, high = (None if end is None else 100 - end for end in (score.high, score.low))
    return replace(score, value=100 - score.value, low=low, high=high)


@dataclass(frozen=True)
class Results:
    key: Key
    answers: Answers
    tasks: Sequence[TaskResults]

    @property
    def listeners(self) -> int:
        """The number whose answers count."""
        return len({answer.listener for answer in self.answers.kept})

    def warnings(self) -> list[str]:
        own = (text for t in self.tasks for text in (*t.interval_warnings(), *t.run_warnings()))
        return [*self.answers.warnings, *own]

    def incomplete(self) -> str | None:
        """Say why the scores cannot be trusted yet, if they cannot."""
        if not self.answers.kept:
            return "Every listener was left out, so there is no listeners' score. Find others."
        return too_much_unanswered([text for task in self.tasks for text in task.problems()])


def read_results(folder: Path, files: Sequence[Path] = (), judged: Path | None = None) -> Results:
    """Read the test in `folder`, with the answers that are saved there and those in `files`.

    `judged` is what `compare --head_to_head --json` printed about the same pairs.
    """
    key, partly_judged = read_key(folder), set[str]()
    if judged:
        key, partly_judged = with_judged_pairs(key, judged)
    answers = read_answers(folder, key, files)
    trials = answered_trials(key, answers.kept)
    tasks = [TaskResults(key, t, trials[t.name], t.name not in partly_judged) for t in key.tasks]
    return Results(key, answers, tasks)
