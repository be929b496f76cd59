"""Verdicts drawn from a model whose true scores are known.

A clip is right when the sum of five normal effects is above zero: its speaker's and its label's,
which stay fixed, and its text's, its text's for this system, and its own, drawn for each run.
"""

from collections import Counter
from contextlib import redirect_stderr
from dataclasses import replace
from functools import cache
from io import StringIO

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.core.settings import Settings
from stepeval_ext.report.gate.checks import GateRules, run_gate
from stepeval_ext.report.gate.early_stop import EarlyStop
from stepeval_ext.stats.aggregate import GroupedItems, Slice, score_rows
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.support.records import WER, grid, run_of, task_of

TEXT, TEXT_FOR_SYSTEM, SPEAKER, LABEL = 0.8, 0.5, 0.2, 0.4
"""Standard deviations, beside the clip's own of 1."""


class World:
    """`items` must have as many rows for each speaker and label, so the truth is a plain mean."""

    def __init__(self, items, seed=0):
        assert len(set(Counter((item.speaker, item.label) for item in items).values())) == 1
        self._skill = cache(self._solve_skill)
        self.items, self._random = items, np.random.default_rng(seed)
        self._texts = _numbered((item.label, item.text) for item in items)
        self._fixed = self._effect(_numbered(item.speaker for item in items), SPEAKER)
        self._fixed += self._effect(_numbered(item.label for item in items), LABEL)

    def draw(self, *true_scores):
        """The values of one system for each true score, on the same new texts."""
        shared = self._fixed + self._effect(self._texts, TEXT)
        own = (
            self._effect(self._texts, TEXT_FOR_SYSTEM) + self._random.normal(size=len(shared))
            for _ in true_scores
        )
        return [
            (100.0 * (self._skill(score) + shared + noise > 0)).tolist()
            for score, noise in zip(true_scores, own, strict=True)
        ]

    def _effect(self, groups, deviation):
        return self._random.normal(0, deviation, groups.max() + 1)[groups]

    def _solve_skill(self, score):
        spread = np.sqrt(1 + TEXT**2 + TEXT_FOR_SYSTEM**2)
        return brentq(lambda s: 100 * ndtr((s + self._fixed) / spread).mean() - score, -9, 9)


def paired_difference(metric, items, a, b):
    return GroupedItems(items).difference(Slice("", metric, None), np.array(a), np.array(b))


def interval_coverage(items, runs, clustered=True, seed=0):
    """The shares of runs whose intervals hold the true score, 65, and the true difference, 5."""
    world, hits = World(items, seed), np.zeros(2)
    # An item with no text is a cluster of its own.
    seen = items if clustered else [replace(item, text="") for item in items]
    for _ in range(runs):
        a, b = world.draw(65, 70)
        score, difference = score_rows(ACCURACY, seen, a), paired_difference(ACCURACY, seen, a, b)
        hits += [score.low <= 65 <= score.high, difference.low <= 5 <= difference.high]
    return hits / runs


def edge_rows(count, design):
    """Rows with the texts that the first `count` of a task might have, and how often each is used.

    `independent` rows have a text each. Speakers share each text of `clustered` rows. Those of
    `identical` rows share the verdict too, which is the strongest clustering that there can be.
    """
    speakers = 1 if design == "independent" else 2 if count < 40 else 4
    texts = count // speakers
    labels, langs = "abcde", ("en", "zh") if texts % 10 == 0 else ("en",)
    items = grid(texts // len(labels) // len(langs), speakers, labels, langs)
    return items, speakers if design == "identical" else 1


def edge_coverage(count, design, kind, truth, runs, seed=0):
    """The share of runs whose interval holds the true value.

    `truth` is an accuracy, or for the other kinds a pair of them. A `difference` is the second
    minus the first. A `rating` is 1 and a point for each. A clip that is wrong by the first has a
    `wer` of 20, and 80 more if it is wrong by the second.
    """
    items, copies = edge_rows(count, design)
    world, hits = World(items[::copies], seed), 0
    first, second = (truth, truth) if kind == "accuracy" else truth
    for _ in range(runs):
        a, b = np.repeat(world.draw(first, second), copies, axis=1)
        if kind == "accuracy":
            found, true = score_rows(ACCURACY, items, a), first
        elif kind == "difference":
            found, true = paired_difference(ACCURACY, items, a, b), second - first
        elif kind == "rating":
            found = score_rows(PARALINGUISTIC_SCORE, items, 1 + (a + b) / 100)
            true = 1 + (first + second) / 100
        else:
            found = score_rows(WER, items, 100 - 0.2 * a - 0.8 * b)
            true = 100 - 0.2 * first - 0.8 * second
        hits += found.low <= true <= found.high
    return hits / runs


def simulated_pairs(items, runs, drop, tasks=1, seed=0):
    """Baselines and runs. Each task's baseline is truly 70, and the first task loses `drop`."""
    world, template = World(items, seed), task_of(items, [0] * len(items), scored=False)
    either = [{v: Outcome(i.id, 3, values={"accuracy": v}) for v in (0.0, 100.0)} for i in items]

    def task(number, values):
        outcomes = (each[value] for each, value in zip(either, values, strict=True))
        return replace(template, name=f"task{number}", outcomes=tuple(outcomes))

    for _ in range(runs):
        drawn = [world.draw(70, 70 - drop * (n == 0)) for n in range(tasks)]
        yield [run_of("x", *(task(n, v[side]) for n, v in enumerate(drawn))) for side in (0, 1)]


def gate_failures(items, runs, drop, tasks=1, max_drop=0, seed=0):
    """The share of runs that fail."""
    rules = GateRules(max_drops={(f"task{n}", "accuracy"): max_drop for n in range(tasks)})
    pairs = simulated_pairs(items, runs, drop, tasks, seed)
    return sum(bool(run_gate(new, old, rules).failures) for old, new in pairs) / runs


def stopped_early(run, baseline, **settings):
    """What `run`, with one clip for each row, would have been under the setting `baseline`."""
    whole = run.record
    chosen = {task.name: Settings(baseline="baseline", **settings) for task in whole.tasks}
    test = EarlyStop(chosen, read=lambda path: baseline)

    def part(task, rows):
        ids = {item.id for item in rows}
        outcomes = tuple(each for each in task.outcomes if each.item_id in ids)
        return replace(task, items=tuple(rows), outcomes=outcomes)

    planned = tuple(part(t, test.rows_to_run(t.name, t.items, True)) for t in whole.tasks)
    rows = test.first_wave(replace(whole, tasks=planned))
    while rows:
        so_far = replace(whole, tasks=tuple(part(t, rows[t.name]) for t in whole.tasks))
        rows = test.next_wave(so_far)
    return replace(run, record=test.with_decisions(so_far))


def early_gate(items, runs, drop, tasks=1, seed=0):
    """The share of runs that fail if they stop early, and the mean share of the rows they use."""
    failed = used = 0
    for old, new in simulated_pairs(items, runs, drop, tasks, seed):
        with redirect_stderr(StringIO()):
            stopped = stopped_early(new, old)
        failed += bool(run_gate(stopped, old, GateRules()).failures)
        used += sum(len(task.items) for task in stopped.record.tasks)
    return failed / runs, used / (runs * tasks * len(items))


def _numbered(keys):
    numbers = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
