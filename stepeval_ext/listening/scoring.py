"""From a test's answers to its scores: the listeners', the judge's, and the corrected one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from stepeval_ext.core.outcomes import Score
from stepeval_ext.listening.answers import ListenerAnswer
from stepeval_ext.listening.key import Key, Kind, TaskSample, Trial
from stepeval_ext.listening.sample import row_weights
from stepeval_ext.report.listeners import ListeningScore
from stepeval_ext.stats.aggregate import GroupedItems, Slice
from stepeval_ext.stats.means import factorize
from stepeval_ext.stats.prediction_powered import Population, Ratings, estimate

Answered = Sequence[tuple[Trial, Sequence[ListenerAnswer]]]
"""Trials, each with its answers. A trial may have none."""


def answered_trials(key: Key, answers: Sequence[ListenerAnswer]) -> dict[str, Answered]:
    """Return each task's trials, by the task's name."""
    by_trial = defaultdict(list)
    for answer in answers:
        by_trial[answer.trial].append(answer)
    return {
        task.name: [(trial, by_trial[trial.id]) for trial in key.trials if trial.task == task.name]
        for task in key.tasks
    }


def of_run(trials: Answered, run: int) -> Answered:
    return [(trial, answers) for trial, answers in trials if run in trial.runs]


class TaskScorer:
    """Scores a task's rows, or those of one language, from any sample of them."""

    def __init__(self, task: TaskSample, kind: Kind, lang: str | None = None) -> None:
        kept = [n for n, item in enumerate(task.items) if lang in (None, item.lang)]
        items, metric = [task.items[n] for n in kept], task.metric
        outcomes = [[run.outcomes[n] for n in kept] for run in task.runs]
        assert metric.high is not None, "some choice has the highest value"
        self._range = low, high = metric.low, metric.high
        self._judge_metric, self._grouped = task.judge_metric, GroupedItems(items)
        self._is_covered = [run.is_covered for run in task.runs]
        self._position = {item.id: n for n, item in enumerate(items)}
        self._weights = row_weights(metric, items)
        # The strata and clusters of the task's own score.
        self._labels = factorize([(item.lang, item.text_label) for item in items])
        self._langs = factorize([item.lang for item in items])
        self._texts = factorize([(i.lang, i.text_label, i.text or i.id) for i in items])
        name = task.judge_metric.name if task.judge_metric else ""
        self._judged = np.array([[o.values.get(name, np.nan) for o in own] for own in outcomes])
        failed = np.array([[outcome.system_failed for outcome in own] for own in outcomes])
        self._known = np.where(failed, metric.failure_value, np.nan)
        if kind == "ab":
            # A clip is preferred to a failure, and two failures are the same.
            cases = [failed.all(axis=0), *failed]
            self._known[:] = np.select(cases, [(low + high) / 2, high, low], np.nan)

    def score(
        self, trials: Answered, drawn: Mapping[str, float], runs: Sequence[int]
    ) -> ListeningScore:
        """Return the scores of one of the runs, or of the second of two minus the first."""
        trials = [each for each in trials if each[0].item_id in self._position]
        judge = self._judge_score(runs)
        listeners = {name: n for n, name in enumerate(listener_names(trials))}
        systems = [self._ratings(of_run(trials, run), run, listeners) for run in runs]
        found = estimate(self.population(drawn), systems, *self._range)
        # Answers in one language say nothing about another.
        if found is None or any(unheard_languages(of_run(trials, run)) for run in runs):
            return ListeningScore(judge, None, None)
        if self._judge_metric is None:
            return ListeningScore(None, found.listeners, None, None, found.over_listeners)
        return ListeningScore(
            judge, found.listeners, found.corrected, found.judge_weight, found.over_listeners
        )

    def population(self, drawn: Mapping[str, float]) -> Population:
        probabilities = np.zeros(len(self._position))
        for item_id in drawn.keys() & self._position.keys():
            probabilities[self._position[item_id]] = drawn[item_id]
        return Population(self._weights, (self._labels, self._langs), self._texts, probabilities)

    def _ratings(self, trials: Answered, run: int, listeners: Mapping[str, int]) -> Ratings:
        given = [(trial, answer) for trial, answers in trials for answer in answers]
        return Ratings(
            known=self._known[run],
            predictions=self._judged[run],
            rows=np.array([self._position[trial.item_id] for trial, _ in given], dtype=np.intp),
            listeners=np.array([listeners[answer.listener] for _, answer in given], dtype=np.intp),
            values=np.array([trial.values[answer.answer] for trial, answer in given], dtype=float),
        )

    def _judge_score(self, runs: Sequence[int]) -> Score | None:
        if self._judge_metric is None or not all(self._is_covered[run] for run in runs):
            return None
        part = Slice(self._judge_metric.name, self._judge_metric, None)
        if len(runs) == 1:
            return self._grouped.score(part, self._judged[runs[0]])
        found = self._grouped.difference(part, *self._judged[list(runs)])
        if found is None:
            return None
        return Score(found.value, found.stderr, found.low, found.high, found.rows)


def listener_names(trials: Answered) -> list[str]:
    return sorted({answer.listener for _, answers in trials for answer in answers})


def unheard_languages(trials: Answered) -> list[str]:
    """Return the languages that have trials and no answer."""
    heard = {trial.lang for trial, answers in trials if answers}
    return sorted({trial.lang for trial, _ in trials} - heard)
