"""Verdicts on a crossed task, drawn from a model whose true scores are known.

On some texts the judge names one label, whatever it hears. On the others, a clip is right when
the sum of its effects is above zero. Those of its target, of its words' label and of its speaker
stay fixed. Its text's and its own are drawn for each run.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from stepeval_ext.stats.aggregate import GroupedItems, Slice
from stepeval_ext.stats.means import factorize, nested_weights
from stepeval_ext.suites.step_audio_edit.crossed import accuracy_metrics

FIXED = {"label": 0.4, "text_label": 0.3, "speaker": 0.2}
"""Standard deviations, beside the clip's own of 1."""
HELP_OF_WORDS = 0.8


@dataclass(frozen=True)
class Case:
    skill: float
    text: float = 0.8
    """The standard deviation of the text's effect."""
    unheard: float = 0
    """The share of texts on which the judge ignores the voice."""
    follows_words: bool = True
    """Whether it then names the label of the words, and not always the same label."""


def crossed_coverage(items, limit, case, runs, seed=0):
    """The shares of runs on the first `limit` rows whose intervals hold the true scores.

    Those are the whole task's `accuracy` and `accuracy_against_words`.
    """
    random = np.random.default_rng(seed)
    with_words = np.array([item.text_label == item.label for item in items])
    fixed = case.skill + HELP_OF_WORDS * with_words
    for field, deviation in FIXED.items():
        groups = factorize([getattr(item, field) for item in items])
        fixed += random.normal(0, deviation, groups.max() + 1)[groups]
    by_voice = ndtr(fixed / np.hypot(1, case.text))
    guessed = (
        with_words if case.follows_words else np.array([i.label == items[0].label for i in items])
    )
    expected = 100 * (case.unheard * guessed + (1 - case.unheard) * by_voice)

    def truth(rows):
        return nested_weights([(items[n].label,) for n in np.flatnonzero(rows)]) @ expected[rows]

    truths = truth(np.ones_like(with_words)), truth(~with_words)
    metrics = accuracy_metrics(len({item.label for item in items}))
    grouped, hits = GroupedItems(items[:limit]), np.zeros(2)
    texts = factorize([item.text for item in grouped.items])
    fixed, with_words, guessed = fixed[:limit], with_words[:limit], guessed[:limit]
    for _ in range(runs):
        effects = random.normal(0, case.text, limit)[texts] + random.normal(size=limit)
        unheard = (random.random(limit) < case.unheard)[texts]
        values = 100.0 * np.where(unheard, guessed, fixed + effects > 0)
        columns = values, np.where(with_words, np.nan, values)
        for n, metric in enumerate(metrics):
            score = grouped.score(Slice("", metric, None), columns[n])
            hits[n] += score.low <= truths[n] <= score.high
    return hits / runs
