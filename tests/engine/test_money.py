import heapq
import json
import random
from datetime import date
from pathlib import Path

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.engine.cost import Budget
from stepeval_ext.io.records import read_record
from stepeval_ext.services.prices import Prices, same_model
from tests.standins.gemini import BLOCKED, Error
from tests.standins.judge import DROP, repeat_the_clip
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.commands import (
    EMOTION,
    evaluate,
    on_files,
    record_of,
    results_in,
    run,
    scores,
    the_error,
)
from tests.support.simulation import THINKING

pytestmark = pytest.mark.usefixtures("quick_retries")
A_CALL = 0.00054
"""The estimate at the prices below: 540 output tokens, and input for nothing."""


@pytest.fixture(autouse=True)
def _own_prices(monkeypatch):
    Path("prices.yaml").write_text("models: {gemini-3.8-flash: {input: 0, output: 1}}")
    monkeypatch.setenv("STEPEVAL_PRICES", "prices.yaml")


def estimate(*arguments, status=0):
    return json.loads(run("stepeval", "estimate", *arguments, "--json", status=status).stdout)


def test_a_run_that_costs_three_times_its_estimate_stops_in_time_and_goes_on(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [3])
    arguments = *on_files(EMOTION), "--limit", 120, "-o", "out"
    gemini.thinking_tokens, gemini.latency = 3 * 540 - 6, 0.5
    budget = 1.2 * estimate(*arguments)["usd"]
    assert budget == pytest.approx(1.2 * 120 * A_CALL)

    done = run("lm_eval", *arguments, "--metadata", json.dumps({"budget_usd": budget}), status=1)
    assert "budget is used up" in the_error(done)
    spent = len(gemini.calls) * 3 * A_CALL
    assert 0.9 * budget <= spent <= budget + 1e-9
    assert read_record(next(Path("out").rglob("record_*"))).spending.usd == pytest.approx(spent)

    # The store now shows what this judge really costs.
    rest = estimate(*arguments)
    assert (
        rest["usd_low"]
        == rest["usd"]
        == rest["usd_high"]
        == pytest.approx(120 * 3 * A_CALL - spent)
    )
    assert (rest["stored"], rest["calls"]) == (len(gemini.calls), 120 - len(gemini.calls))
    done = run("lm_eval", *arguments, "--metadata", '{"budget_usd": 1}')
    assert len(gemini.calls) == 120
    assert scores(results_in("out"), EMOTION)["coverage"] == 100
    assert f"${rest['usd']:.4f}" in done.stderr.partition("Judging")[2]
    assert f"spent: ${rest['usd']:.4f}" in done.stdout


@pytest.mark.parametrize("first", [BLOCKED, DROP, "sad"])
def test_one_cheap_reply_does_not_let_expensive_calls_pass_the_budget(emotion_rows, gemini, first):
    expensive = {"candidatesTokenCount": 3 * 540}
    reply = {"candidates": [{"content": {"parts": [{"text": "sad"}]}}], "usageMetadata": expensive}
    gemini.script = lambda call: first if len(gemini.calls) == 1 else reply
    gemini.thinking_tokens, gemini.latency = 0, 0.2
    with pytest.raises(IncompleteError, match="budget is used up"):
        evaluate(EMOTION, settings={"budget_usd": 20 * A_CALL})
    assert 3 * (len(gemini.calls) - 1) <= 20


def test_an_estimate_over_the_budget_is_refused_before_the_first_call(emotion_rows, gemini):
    with pytest.raises(InputError, match=r"\$0\.0086 for 16 calls, exceeds budget_usd=0\.008"):
        evaluate(EMOTION, settings={"budget_usd": 0.008})
    assert gemini.urls == []
    evaluate(EMOTION, settings={"budget_usd": 0.008, "tier": "flex"})
    assert record_of(evaluate(EMOTION, settings={"budget_usd": 0})).spending.usd == 0


def test_a_budget_with_no_known_price_is_an_error(emotion_rows, gemini):
    with pytest.raises(InputError, match=r"gemini-9 has no known price.*`prices`"):
        evaluate(EMOTION, settings={"budget_usd": 5, "judge_model": "gemini-9"})
    assert gemini.urls == []


def test_replies_that_were_lost_on_the_way_count_against_the_budget(emotion_rows, gemini):
    gemini.script = lambda call: DROP
    with pytest.raises(IncompleteError, match="budget is used up"):
        evaluate(EMOTION, settings={"budget_usd": 20.5 * A_CALL})
    assert len(gemini.calls) == 19  # the last tenth is kept for a long answer


def test_a_reply_without_token_counts_is_not_taken_to_be_free(emotion_rows, gemini):
    content = {"parts": [{"text": "sad"}]}
    gemini.script = lambda call: {"candidates": [{"content": content}], "usageMetadata": {}}
    assert record_of(evaluate(EMOTION)).spending.usd == pytest.approx(16 * A_CALL)


def test_a_judge_whose_every_reply_is_nonsense_is_not_paid_for_long(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [3])
    gemini.script = lambda call: "I cannot hear audio."
    with pytest.raises(IncompleteError, match="none of the judge's replies can be read"):
        evaluate(EMOTION, settings={"num_workers": 5})
    assert len(gemini.calls) < 60


def test_a_service_that_refuses_every_request_is_not_sent_them_all(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [3])
    gemini.script = lambda call: Error(400, "INVALID_ARGUMENT", "This model takes no audio.")
    with pytest.raises(IncompleteError, match=r"refuses every request: 400 .*This model takes no"):
        evaluate(EMOTION, settings={"num_workers": 5})
    assert len(gemini.calls) < 60


def test_a_budget_holds_beside_a_task_manager_of_ones_own(emotion_rows, gemini):
    with pytest.raises(InputError, match="exceeds budget_usd=0"):
        evaluate(EMOTION, metadata={"budget_usd": 0})


def test_stepeval_judge_keeps_a_budget_too(emotion_rows, gemini, monkeypatch):
    rows = [{"audio_path": str(path)} for path in Path("clips").rglob("*.wav")]
    Path("rows.jsonl").write_text(json.dumps(rows))
    monkeypatch.setenv("STEPEVAL_BUDGET_USD", "0.001")
    assert "exceeds" in the_error(run("stepeval", "judge", "rows.jsonl", "emotion", status=2))
    gemini.thinking_tokens = 3 * 540 - 6
    run("stepeval", "judge", "rows.jsonl", "emotion", "--budget_usd", 0.01, status=1)
    assert len(gemini.calls) == 6


def test_an_estimate_needs_no_key_no_clips_and_writes_no_results(benchmark):
    got = estimate("--tasks", "step_audio_edit", "-o", "out", "--calls_per_minute", 2000)
    assert (got["calls"], got["seconds"], got["audio_tokens"]) == (27200, 816, 27200 * 320)
    assert got["usd"] == pytest.approx(27200 * A_CALL)
    assert (got["days_free_tier"], got["days_tier_1"]) == (1360, 3)
    assert (got["usd_low"], got["usd_high"]) == pytest.approx((got["usd"] / 4, got["usd"] * 4))
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name a stepeval task"),
        (("--tasks", EMOTION, "--metadata", '{"teir": "flex"}'), "Did you mean 'tier'"),
        (("--tasks", f"step_audio_edit,{EMOTION}"), "Duplicate task"),
        (("--tasks", EMOTION, "--limt", "3"), "refused these arguments"),
    ],
)
def test_a_mistake_in_an_estimate_is_one_json_document(arguments, message):
    assert message in estimate(*arguments, status=2)["error"]


def test_a_price_takes_effect_on_its_day_and_the_users_own_wins():
    def output(day, own=None):
        return Prices.load(own, day).price_for("gemini-3.8-flash-001").output

    assert (output(date(2026, 12, 31)), output(date(2027, 1, 1))) == (3.75, 7.5)
    assert output(date(2027, 1, 1), Path("prices.yaml")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {m: {input: 1}}", r"models\.m\.output: Field required"),
        ("models:\n  m:\n    input: 1,5\n    output: 2", r"models\.m\.input"),
        ("models: {m: {input: 1, output: 2, outptu: 3}}", "outptu"),
        ("models:\n  m: {input: 1\n", "line 3"),
        ("", "the file"),
    ],
)
def test_a_broken_price_file_is_named(text, message):
    Path("prices.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Prices.load(Path("prices.yaml"), date.today())


@pytest.mark.parametrize(
    ("answered", "same"),
    [("m-2.5-001", True), ("m-2.5-preview-05-20", True), ("m-2.5-lite", False), ("m-2.55", False)],
)
def test_a_revision_is_the_same_model_and_a_sibling_is_not(answered, same):
    assert same_model("m-2.5", answered) is same


@pytest.mark.parametrize("thinking", THINKING)
@pytest.mark.parametrize("limit", [10 * 8192, 300_000, 3_000_000])
def test_long_answers_that_arrive_last_never_pass_the_budget(thinking, limit):
    for seed in range(20):
        chance, budget, now, in_flight = random.Random(seed), Budget(limit), 0, []
        while (reserved := budget.try_start(540, 8192)) or in_flight:
            if reserved:
                tokens = THINKING[thinking](chance)
                heapq.heappush(in_flight, (now + tokens, reserved, tokens))
            else:
                now, reserved, tokens = heapq.heappop(in_flight)
                budget.finish(reserved, tokens)
        assert 0.9 * limit <= budget.spent <= limit


def test_nor_do_they_in_a_run(benchmark, gemini):
    write_clips(Path("clips"), benchmark_rows("emotion", benchmark), [3])

    def script(call):
        call.thinking_tokens = 300 if len(gemini.calls) % 4 else 8000
        return repeat_the_clip(call)

    gemini.script, gemini.latency = script, lambda call: call.thinking_tokens / 20_000
    with pytest.raises(IncompleteError, match="budget is used up"):
        evaluate(EMOTION, limit=100, settings={"budget_usd": 0.1})
    assert 0.09 <= sum(call.thinking_tokens + 6 for call in gemini.calls) / 1e6 <= 0.1


def test_a_run_whose_last_answer_passes_the_budget_does_not_succeed(emotion_rows, gemini):
    gemini.thinking_tokens, settings = 20_000, {"budget_usd": 0.01, "iters": [0]}
    with pytest.raises(IncompleteError, match=r"budget was passed: \$0\.0200 is spent"):
        evaluate(EMOTION, limit=1, settings=settings)
    assert scores(evaluate(EMOTION, limit=1, settings=settings), EMOTION)["coverage"] == 100
