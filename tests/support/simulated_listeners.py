"""Listening tests with no audio, drawn and scored by the product, whose true score is known."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.core.outcomes import Failure, Metric, Outcome
from stepeval_ext.listening.key import Prompt, RunClips, TaskSample, Trial
from stepeval_ext.listening.sample import Sampler
from stepeval_ext.listening.scoring import TaskScorer
from stepeval_ext.stats.prediction_powered import Ratings, estimate
from tests.support.records import ACCURACY, EMOTION, grid, task_from

FAILED = "failed"
MOS = Metric("nmos", True, low=1, high=5, failure_value=1)
_CLIP = Clip(Path("clip.wav"), "c" * 64, 1.0, 1)
_PROMPT = Prompt(question={"en": "?", "zh": "?"}, choices={})


def outcome_of(item, value, metric=ACCURACY):
    """`value` is the judge's, None for no verdict, or FAILED."""
    if value is FAILED:
        values = {metric.name: metric.failure_value}
        return Outcome(item.id, 3, failure=Failure("system", "raised"), values=values)
    if value is None:
        return Outcome(item.id, 3, _CLIP, Failure("service", "server error"))
    return Outcome(item.id, 3, _CLIP, values={metric.name: float(value)})


def sample_of(items, *judged, metric=ACCURACY, is_judged=True, name=EMOTION):
    """A task with no row drawn. `judged` has, for each run, what `outcome_of` takes."""
    runs = []
    for values in judged:
        outcomes = tuple(outcome_of(*pair, metric) for pair in zip(items, values, strict=True))
        signature = task_from(items, outcomes, name, (metric,), scored=False).signature
        runs.append(RunClips(signature=signature, outcomes=outcomes))
    return TaskSample(
        name=name,
        metric=metric,
        judge_metric=metric if is_judged else None,
        items=tuple(items),
        runs=tuple(runs),
        drawn={},
    )


def trial_of(task, row, runs, values, prompt=_PROMPT):
    item = task.items[row]
    name = f"t{''.join(map(str, runs))}-{row}"
    verdicts = task.runs[runs[0]].outcomes[row].verdicts.values() if task.judge_metric else ()
    return Trial(
        id=name,
        task=task.name,
        item_id=item.id,
        lang=item.lang,
        runs=runs,
        prompt=prompt,
        values=values,
        verdict=next((each.value for each in verdicts), None),
    )


class _Design:
    """The product's sampler and estimator, for many samples of one task."""

    def __init__(self, task, rows):
        self._sampler, self._scorer = Sampler(task, rows), TaskScorer(task, "label")
        self._position = {item.id: n for n, item in enumerate(task.items)}
        self._range = task.metric.low, task.metric.high

    def draw(self, seed):
        drawn = self._sampler.draw(seed)
        self._population = self._scorer.population(drawn)
        self._rows = [self._position[item_id] for item_id in drawn]
        return self._rows

    def ratings(self, judged, listeners, values):
        rows, unknown = np.repeat(self._rows, values.shape[1]), np.full(len(judged), np.nan)
        return Ratings(unknown, judged, rows, listeners.ravel(), values.ravel())

    def estimate(self, *systems):
        return estimate(self._population, systems, *self._range)


def _assigned(random, trials, votes, pool):
    """For each trial, `votes` different listeners of `pool`, or with None all new ones."""
    if pool is None:
        return np.arange(trials * votes).reshape(trials, votes)
    return random.random((trials, pool)).argsort(axis=1)[:, :votes]


@dataclass
class Accuracy:
    """How some estimates of one true value did."""

    bias: float
    coverage: float
    """In percent."""
    width: float

    @classmethod
    def of(cls, scores, truth):
        value, low, high = np.array([(s.value, s.low, s.high) for s in scores]).T
        covered = (low <= truth) & (truth <= high)
        return cls(value.mean() - truth, 100 * covered.mean(), (high - low).mean())


def accuracies(results, truth):
    """That of the listeners' scores, and that of the corrected ones."""
    columns = zip(*((each.listeners, each.corrected) for each in results), strict=True)
    return [Accuracy.of(scores, truth) for scores in columns]


class CremaD:
    """Real votes on 7,442 clips. The judge is the label of raters who also saw the face."""

    def __init__(self, folder, by_sentence, clips=200):
        with (folder / "votes.csv").open() as file:
            rows = list(csv.DictReader(file))
        labels = sorted({row["target"] for row in rows})
        items = [
            Item(r["clip"], r["sentence" if by_sentence else "clip"], "en", r["actor"], r["target"])
            for r in rows
        ]
        self.right = np.array([int(row[row["target"]]) for row in rows])
        self.votes = np.array([sum(int(row[label]) for label in labels) for row in rows])
        self.judged = np.array([100.0 * (row["with_video"] == row["target"]) for row in rows])
        task = sample_of(items, self.judged, metric=replace(ACCURACY, averaged_over=()))
        self.truth = 100 * float((self.right / self.votes).mean())
        self._design = _Design(task, clips)

    def test(self, seed, votes, pool):
        random, rows = np.random.default_rng(seed), self._design.draw(seed)
        right = random.hypergeometric(self.right[rows], (self.votes - self.right)[rows], votes)
        values = random.permuted(100.0 * (np.arange(votes) < right[:, None]), axis=1)
        listeners = _assigned(random, len(rows), votes, pool)
        return self._design.estimate(self._design.ratings(self.judged, listeners, values))

    def measure(self, tests, votes, pool=None):
        """The data names no listeners, so each vote gets its own, or a random one of `pool`."""
        return accuracies([self.test(seed, votes, pool) for seed in range(tests)], self.truth)


@dataclass
class Panel:
    """Two systems, and listeners who differ in strictness. Each test has new texts and listeners.

    A clip's quality is normal. Half its variance is the text's, which both systems share. A
    listener accepts it if it is above their own threshold, give or take some noise.
    """

    listeners: int = 30
    strictness: float = 0.15
    """The standard deviation of the thresholds, where that of the quality is 1."""
    noise: float = 0.2
    judge_noise: float = 0.17
    leniency: float = 0.1
    """How far the judge's threshold is below the average listener's."""
    votes: int = 3
    rows: int = 200
    texts: int = 50
    """For each language and label. A text has four speakers."""
    rating: bool = False
    """Whether answers are from 1 to 5, with no judge."""
    means = (0.2, 0.5)

    def __post_init__(self):
        items = grid(self.texts, speakers=4, labels=("happy", "sad", "angry", "fear", "calm"))
        self._text = np.unique([item.text for item in items], return_inverse=True)[1]
        self._cuts = np.array([-2, -1, 0, 1] if self.rating else [0])
        self._metric = metric = MOS if self.rating else ACCURACY
        self._step = (metric.high - metric.low) / len(self._cuts)
        self._design = _Design(sample_of(items, [0] * len(items), metric=metric), self.rows)
        spread = np.sqrt(1 + self.strictness**2 + self.noise**2)
        above = [ndtr((mean - self._cuts) / spread).sum() for mean in self.means]
        self.truths = [metric.low + self._step * each for each in above]

    def test(self, seed):
        """The first system's score, the difference, and how often judge and listener agree."""
        random, count = np.random.default_rng(seed), len(self._text)
        shared = random.normal(size=count)[self._text]
        quality = np.c_[list(self.means)] + (shared + random.normal(size=(2, count))) / np.sqrt(2)
        judged = quality + self.judge_noise * random.normal(size=(2, count)) > -self.leniency
        predicted = judged * (np.nan if self.rating else 100.0)
        rows, systems, agreement = self._design.draw(seed), [], []
        thresholds = self.strictness * random.normal(size=self.listeners)
        for run in (0, 1):
            who = _assigned(random, len(rows), self.votes, self.listeners)
            heard = quality[run, rows, None] + self.noise * random.normal(size=who.shape)
            steps = ((heard - thresholds[who])[..., None] > self._cuts).sum(axis=-1)
            agreement.append((steps == judged[run, rows, None]).mean())
            values = self._metric.low + self._step * steps
            systems.append(self._design.ratings(predicted[run], who, values))
        return (
            self._design.estimate(systems[0]),
            self._design.estimate(*systems),
            np.mean(agreement),
        )

    def measure(self, tests):
        """The `accuracies` of the score and of the difference, and the judge's agreement."""
        scores, differences, agreements = zip(*map(self.test, range(tests)), strict=True)
        first, second = self.truths
        return (
            accuracies(scores, first),
            accuracies(differences, second - first),
            100 * np.mean(agreements),
        )
