"""How well a test's listeners agree with each other, and its judge with them."""

from dataclasses import dataclass

from stepeval_ext.core.outcomes import Score
from stepeval_ext.listening.key import Kind, TaskSample
from stepeval_ext.listening.scoring import Answered
from stepeval_ext.stats.agreement import (
    cohen_kappa,
    krippendorff_alpha,
    pairwise_agreement,
    proportion_ci,
)


@dataclass(frozen=True)
class Agreement:
    listeners: Score | None
    """How often two listeners give one answer, in percent. None if no trial has two answers."""
    listeners_alpha: Score | None
    judge: Score | None = None
    """How often the judge gives a listener's answer. None if its verdicts are not such answers."""
    judge_kappa: Score | None = None


def task_agreement(task: TaskSample, kind: Kind, trials: Answered) -> Agreement:
    """Return the agreement on the task's answered trials, of all systems together."""
    position = {item.id: n for n, item in enumerate(task.items)}
    answered = [(trial, answers) for trial, answers in trials if answers]
    rows = [position[trial.item_id] for trial, _ in answered]
    texts = [task.items[n].text or task.items[n].id for n in rows]
    # Which system is `a` differs between trials, so preferences are compared by their values.
    ratings = [
        [str(trial.values[each.answer]) if kind == "ab" else each.answer for each in answers]
        for trial, answers in answered
    ]
    listeners = pairwise_agreement(ratings, texts)
    alpha = krippendorff_alpha(ratings, texts, numeric=kind == "mos")

    judged = [
        (trial.verdict, labels, text)
        for (trial, _), labels, text in zip(answered, ratings, texts, strict=True)
        if trial.verdict is not None
    ]
    if not judged:
        return Agreement(listeners, alpha)
    shares = [(labels.count(verdict) / len(labels), text) for verdict, labels, text in judged]
    pairs = [(verdict, label, text) for verdict, labels, text in judged for label in labels]
    return Agreement(
        listeners,
        alpha,
        proportion_ci(*zip(*shares, strict=True)),
        cohen_kappa(*zip(*pairs, strict=True)),
    )
