"""The failure rules, the settings and the signature, through `simple_evaluate`."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile
from aiohttp import web

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.stats.aggregate import score_all
from tests.standins.gemini import BLOCKED, OVERLOADED, SPENT_CREDIT, Error, rate_limit
from tests.standins.judge import DROP, repeat_the_clip
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.clips import write_clip
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    STYLE,
    evaluate,
    failures,
    scores,
    task_record,
    with_no_score,
)

pytestmark = pytest.mark.usefixtures("quick_retries")
ANY_COVERAGE = {"min_coverage": 0}


@pytest.fixture
def rows(emotion_rows):
    return emotion_rows


def for_one_clip(row, reply):
    return lambda call: reply if call.says.endswith(f"{row['id']} 1") else repeat_the_clip(call)


def test_half_right_and_half_normal_scores_fifty(benchmark, gemini):
    def verdict(row, iteration):
        right = {"act_coy": "act_cute"}.get(row["task_sub"], row["task_sub"])
        return right if row["position"] % 2 else "normal"

    write_clips(Path("clips"), benchmark_rows("style", benchmark), [3], verdict)
    got = scores(evaluate(STYLE, log_samples=False), STYLE)
    assert (got["accuracy"], got["coverage"]) == (50.0, 100.0)
    assert len(gemini.calls) == 2800


@pytest.mark.parametrize("label", ["None", "natural", "melancholic"])
def test_any_label_is_a_verdict_and_wrong_unless_it_is_the_target(rows, gemini, label):
    gemini.script = for_one_clip(rows[0], f'{{"emotion": "{label}"}}')
    got = scores(evaluate(EMOTION), EMOTION)
    assert (got["accuracy"], got["accuracy_iter0"], got["coverage"]) == (87.5, 100, 100)
    assert len(gemini.calls) == 16


def test_corrupt_audio_is_wrong_listed_covered_and_never_sent(rows, gemini, capsys):
    paths = [Path(f"clips/iter_1/{row['id']}.wav") for row in rows]
    paths[0].write_bytes(b"")
    paths[1].write_bytes(b'{"error": "overloaded"}')
    paths[2].write_bytes(paths[2].read_bytes()[:500])
    soundfile.write(paths[3], [0.1, np.nan], 16000, "FLOAT")
    results = evaluate(EMOTION)
    assert (scores(results, EMOTION)["accuracy"], scores(results, EMOTION)["coverage"]) == (50, 100)
    assert failures(results) == dict.fromkeys(
        ["empty audio", "undecodable audio", "truncated audio", "non-finite audio"], 1
    )
    assert len(gemini.calls) == 12
    assert f"iter_1/{rows[2]['id']}" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["arguments", "settings"])
def test_an_allowed_missing_clip_gets_the_lowest_rating(small, gemini, place):
    rows = benchmark_rows("paralinguistic", small)
    write_clips(Path("clips"), rows[1:], [1])
    results = evaluate(PARALINGUISTIC, **{place: {"allow_missing": True}})
    assert scores(results, PARALINGUISTIC)["paralinguistic_score"] == (7 * 3 + 1) / 8
    assert scores(results, PARALINGUISTIC)["coverage"] == 100
    assert failures(results) == {"missing clip": 1}


@pytest.mark.parametrize(
    ("reply", "cause", "calls"),
    [
        (OVERLOADED, "server error", 6),
        (Error(503, "UNAVAILABLE", "Later.", rate_limit(86400).details), "server error", 1),
        (DROP, "no reply from the service", 6),
        (Error(400, "INVALID_ARGUMENT", "Cannot process it."), "request refused", 1),
        ("happy or sad", "unreadable reply", 3),
        ({"candidates": []}, "empty reply", 3),
        (BLOCKED, "blocked or cut-off reply (PROHIBITED_CONTENT)", 3),
        (
            {
                "candidates": [
                    {"content": {"parts": [{"text": "sad"}]}, "finishReason": "MAX_TOKENS"}
                ]
            },
            "blocked or cut-off reply (MAX_TOKENS)",
            3,
        ),
    ],
)
def test_no_usable_answer_is_left_out_listed_and_asked_again_next_run(
    rows, gemini, reply, cause, calls
):
    gemini.script = for_one_clip(rows[0], reply)
    results = evaluate(EMOTION, settings={"min_coverage": 80})
    got = scores(results, EMOTION)
    assert (got["accuracy"], got["coverage"]) == (100, 93.75)
    assert failures(results) == {cause: 1}
    assert len(gemini.calls) == 15 + calls

    gemini.script = repeat_the_clip
    assert scores(evaluate(EMOTION), EMOTION)["coverage"] == 100
    assert len(gemini.calls) == 15 + calls + 1


def test_passing_faults_and_rate_limits_lose_nothing(rows, gemini):
    page = web.Response(text="<html>Sign in to the network</html>", content_type="text/html")
    faults = iter([OVERLOADED, rate_limit(0.05), DROP, page, rate_limit(), "I cannot tell."])
    gemini.script = lambda call: (
        fault if (fault := next(faults, None)) is not None else repeat_the_clip(call)
    )
    assert scores(evaluate(EMOTION), EMOTION)["coverage"] == 100
    assert len(gemini.calls) == 16 + 6


def test_spent_credit_stops_the_run_without_retries(rows, gemini):
    gemini.script = lambda call: SPENT_CREDIT
    with pytest.raises(IncompleteError, match=r"credit is spent.*Add credit"):
        evaluate(EMOTION)
    assert max(Counter(call.says for call in gemini.calls).values()) == 1


def test_an_iteration_with_no_verdict_has_no_score_and_no_earlier_one_stands_in(rows, gemini):
    gemini.script = lambda call: BLOCKED if call.says.endswith(" 1") else repeat_the_clip(call)
    assert task_record(with_no_score(evaluate, EMOTION, settings=ANY_COVERAGE)).scores == {}


def test_a_clip_is_judged_again_only_if_its_bytes_or_the_judge_change(rows, gemini):
    evaluate(EMOTION)
    Path("clips").rename("moved")
    write_clip(Path(f"moved/iter_1/{rows[0]['id']}.wav"), "natural")
    assert scores(evaluate(EMOTION, "moved"), EMOTION)["accuracy"] == 87.5
    assert len(gemini.calls) == 17
    evaluate(EMOTION, "moved", settings={"judge_model": "gemini-4-neon"})
    assert len(gemini.calls) == 33


def test_identical_clips_are_paid_for_once(rows, gemini):
    for row in rows:
        Path(f"clips/iter_1/{row['id']}.wav").write_bytes(
            Path(f"clips/iter_0/{row['id']}.wav").read_bytes()
        )
    assert scores(evaluate(EMOTION), EMOTION)["coverage"] == 100
    assert len(gemini.calls) == 8


def test_stored_verdicts_need_no_key(rows, gemini, monkeypatch):
    first = scores(evaluate(EMOTION), EMOTION)
    monkeypatch.delenv("GEMINI_API_KEY")
    assert scores(evaluate(EMOTION), EMOTION) == first


def test_a_clip_rewritten_during_the_run_is_not_judged_under_its_old_hash(small, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", small), [0])

    def rewrite(call):
        if len(gemini.calls) > 1:
            return repeat_the_clip(call)
        write_clip(Path(f"clips/iter_0/{call.says.split()[1]}.wav"), "natural")
        return OVERLOADED

    gemini.script = rewrite
    results = evaluate(EMOTION, settings=ANY_COVERAGE)
    assert failures(results) == {"the clip changed during the run": 1}


@pytest.mark.parametrize("judge", ["skip", None, "none"])
def test_without_a_judge_there_is_no_score_and_no_call(rows, gemini, monkeypatch, judge):
    monkeypatch.setenv("STEPEVAL_JUDGE", "gemini")
    assert scores(evaluate(EMOTION, settings={"judge": judge}), EMOTION) == {}
    assert gemini.urls == []


def test_a_setting_for_one_task_leaves_the_others_alone(rows, small, gemini):
    write_clips(Path("clips"), benchmark_rows("style", small), [0, 1])
    results = evaluate(f"{EMOTION},{STYLE}", settings={f"{STYLE}.iters": 0})
    assert "accuracy_iter1" in scores(results, EMOTION)
    assert "accuracy_iter1" not in scores(results, STYLE)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"samples": {"step_audio_edit": [0]}}, "not a task of this run"),
        ({"samples": {EMOTION: [8]}}, "numbers from 0 to 7"),
        ({"samples": {EMOTION: []}}, "numbers from 0 to 7"),
        ({"limit": 0}, "above 0"),
    ],
)
def test_a_slip_in_choosing_rows_does_not_pay_for_all_of_them(rows, gemini, choice, message):
    with pytest.raises(InputError, match=message):
        evaluate(EMOTION, **choice)
    assert gemini.urls == []


def test_the_substituted_protocol_is_for_tags_only(rows):
    with pytest.raises(InputError, match=f"{PARALINGUISTIC}.protocol=substituted"):
        evaluate(EMOTION, settings={"protocol": "substituted"})


def test_the_signature_tells_rows_judges_and_iterations_apart(rows, gemini):
    whole = task_record(evaluate(EMOTION)).signature
    part = task_record(evaluate(EMOTION, limit=4, settings={"iters": 0})).signature
    assert (part.data, part.prompt, part.judge) == (whole.data, whole.prompt, whole.judge)
    assert part.rows != whole.rows
    assert (part.last_iteration, whole.last_iteration) == (0, 1)
    assert "|judge:gemini:gemini-3.8-flash|answered:gemini-3.8-flash|" in str(whole)


def test_the_record_alone_gives_the_scores_again(rows, gemini):
    gemini.script = for_one_clip(rows[0], '{"emotion": "natural"}')
    results = evaluate(EMOTION)
    task = task_record(results)
    again = score_all(task.metrics, task.items, task.outcomes)
    assert again == task.scores
    assert again["accuracy"].stderr == scores(results, EMOTION)["accuracy_stderr"] > 0
