"""How a test's trials are shared among listeners, and how long they take."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stepeval_ext.listening.key import TaskSample, Trial, clips_by_trial
from stepeval_ext.listening.site.build import CHECKS_IN_GROUP, TRIALS_IN_GROUP

# An interval covers the differences between listeners, so many short turns are better than a few
# long ones. But below some length, a turn is mostly its introduction.
_WANTED_LISTENERS, _MIN_TRIALS, _MAX_SECONDS = 30, 10, 15 * 60
# Assumed, not measured.
_ANSWER_SECONDS, _INTRODUCTION_SECONDS, _HEADPHONES_SECONDS = 4, 60, 45


@dataclass(frozen=True)
class Workload:
    trials_per_listener: int
    minutes: int
    """For one listener."""
    listeners: dict[str, int]
    """By language, if each listener knows one. The empty name is for rows that anyone may hear."""


def plan_workload(
    tasks: Sequence[TaskSample], trials: Sequence[Trial], answers_per_trial: int, checks: bool
) -> Workload:
    clips = [clip for each in clips_by_trial(tasks, trials).values() for clip in each]
    clips += [trial.prompt.reference for trial in trials if trial.prompt.reference]
    seconds = _ANSWER_SECONDS + sum(clip.seconds for clip in clips) / len(trials)
    with_checks = seconds * (1 + checks * CHECKS_IN_GROUP / TRIALS_IN_GROUP)
    by_lang = Counter(trial.lang for trial in trials)
    wanted = max(_MIN_TRIALS, math.ceil(len(trials) * answers_per_trial / _WANTED_LISTENERS))
    share = max(1, min(wanted, int(_MAX_SECONDS / with_checks), max(by_lang.values())))
    heard = share + checks * CHECKS_IN_GROUP * math.ceil(share / TRIALS_IN_GROUP)
    total = heard * seconds + _INTRODUCTION_SECONDS + checks * _HEADPHONES_SECONDS
    listeners = {
        lang: math.ceil(count * answers_per_trial / min(share, count))
        for lang, count in sorted(by_lang.items())
    }
    return Workload(share, math.ceil(total / 60), listeners)
