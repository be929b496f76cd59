"""A criterion with a mistake gives the right score or a clear error, never a wrong score."""

from dataclasses import replace

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import JudgeRequest, Question
from stepeval_ext.core.measures import MeasureRequest, MeasureSpec
from stepeval_ext.core.outcomes import Metric
from stepeval_ext.core.scorecards import Criterion, Scorecard
from stepeval_ext.engine.evaluation import Evaluation
from stepeval_ext.systems import make_system
from tests.support.tasks import build_task

RIGHT = Metric("right", higher_is_better=True, low=0, high=100, failure_value=0)
AUDIBILITY = MeasureSpec("audibility")


def heard(clip, scoring, prompt="Which emotion?"):
    return scoring.verdict(JudgeRequest("heard", Question((prompt, clip)), str)).value


def right(item, clip, scoring):
    return {"right": 100 * (item.label in heard(clip, scoring))}


def record_with(*criteria):
    task = replace(build_task("emotion"), scorecard=Scorecard(criteria, ("right",), ""))
    system = make_system({"system": "files", "path": "clips"})
    with Evaluation(task.settings, system, [task]) as evaluation:
        return evaluation.run({task.name: task.item_set.items}).tasks[0]


@pytest.mark.parametrize("caught", [Exception, BaseException])
@pytest.mark.parametrize("fallback", [lambda: {"right": 0}, lambda: {}, lambda: 1 / 0])
def test_one_that_catches_every_error_still_gets_its_verdicts(
    emotion_rows, gemini, quick_retries, caught, fallback
):
    def careful(item, clip, scoring):
        try:
            return right(item, clip, scoring)
        except caught:
            return fallback()

    record = record_with(Criterion((RIGHT,), careful, uses_judge=True))
    assert (record.scores["right"].value, record.coverage, len(gemini.calls)) == (100, 100, 16)


def audible(item, clip, scoring):
    return {"right": 100 * scoring.measure(MeasureRequest("audible", AUDIBILITY, (clip,)))}


def another_prompt(item, clip, scoring):
    return {"loud": len(heard(clip, scoring, "How loud?"))}


LOUD = replace(RIGHT, name="loud")


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ([Criterion((RIGHT,), right)], "asks the judge.*uses_judge=True"),
        (
            [
                Criterion((LOUD,), lambda *_: {"loud": 1}, uses_judge=True),
                Criterion((RIGHT,), right),
            ],
            "for right asks the judge",
        ),
        ([Criterion((RIGHT,), audible)], "uses the measure 'audibility'"),
        ([Criterion((RIGHT,), lambda *_: {"rihgt": 1})], "returns no 'right'"),
        ([Criterion((RIGHT,), right, uses_judge=True)] * 2, "two metrics named 'right'"),
        (
            [
                Criterion((RIGHT,), right, uses_judge=True),
                Criterion((LOUD,), another_prompt, uses_judge=True),
            ],
            "reuses the name 'heard'",
        ),
    ],
)
def test_a_mistake_is_refused_before_any_call(emotion_rows, gemini, criteria, message):
    with pytest.raises(InputError, match=message):
        record_with(*criteria)
    assert gemini.calls == []


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 101, -1])
def test_an_impossible_value_lowers_the_coverage(emotion_rows, value):
    first = emotion_rows[0]["id"]
    record = record_with(
        Criterion((RIGHT,), lambda i, *_: {"right": value if i.id == first else 5})
    )
    assert (record.scores["right"].value, record.coverage) == (5, 87.5)
    assert {o.failure.cause for o in record.outcomes if o.failure} == {"invalid value"}


def test_none_says_that_a_metric_is_not_defined_for_a_clip(emotion_rows):
    first = emotion_rows[0]["id"]
    record = record_with(Criterion((RIGHT,), lambda i, *_: {"right": None if i.id == first else 5}))
    assert (record.scores["right"].clips, record.coverage) == (7, 100)


def test_an_error_of_its_own_is_not_hidden(emotion_rows):
    with pytest.raises(ZeroDivisionError):
        record_with(Criterion((RIGHT,), lambda *_: 1 / 0))
