from pathlib import Path

import pytest
from aiohttp import web

from stepeval_ext.core.errors import IncompleteError, InputError
from tests.standins.judge import DROP, repeat_the_clip
from tests.standins.openai import KEY, Error, OpenAI
from tests.support.commands import (
    EMOTION,
    evaluate,
    failures,
    on_files,
    record_of,
    results_in,
    run,
    scores,
    with_no_score,
)

pytestmark = pytest.mark.usefixtures("emotion_rows", "quick_retries")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with OpenAI() as server:
        yield server


def judged(server, **settings):
    base = {"judge": "openai", "judge_base_url": f"{server.url}/v1"}
    return evaluate(EMOTION, settings=base | settings)


def test_a_run_through_lm_eval_records_the_model_and_the_cost(server, tmp_path):
    settings = f'{{"judge": "openai", "judge_base_url": "{server.url}/v1"}}'
    done = run("lm_eval", *on_files(EMOTION), "--metadata", settings, "-o", "out")
    results = results_in("out")
    assert scores(results, EMOTION)["accuracy"] == 100
    assert [(call.kinds, call.body) for call in server.calls] == [(["text", "wav"], {})] * 16
    assert "|judge:openai:gpt-audio-1.5|answered:gpt-audio-1.5-2026-02-23|" in done.stdout
    each = (200 * 2.5 + 100 * 32 + 10 * 10) / 1e6
    assert record_of(results).spending.usd == pytest.approx(16 * each)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and KEY.encode() in f.read_bytes()]


def test_a_server_of_ones_own_needs_no_key_and_no_price(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.key = None
    results = judged(server, judge_model="Qwen/Qwen2.5-Omni-7B")
    assert scores(results, EMOTION)["coverage"] == 100
    assert record_of(results).spending.usd is None


def test_tier_and_thinking_level_are_passed_on(server):
    judged(server, tier="flex", thinking_level="low")
    assert server.calls[0].body == {"service_tier": "flex", "reasoning_effort": "low"}


def test_a_rate_limit_is_waited_out_and_temporary_faults_lose_nothing(server):
    limit = Error(429, "rate_limit_exceeded", "Slow down.", {"retry-after-ms": "700"})
    page = web.Response(text="<html></html>", content_type="text/html")
    faults = [limit, Error(500, "server_error", "Sorry."), DROP, page, web.json_response({})]
    server.script = lambda call: faults.pop(0) if faults else repeat_the_clip(call)
    assert scores(judged(server), EMOTION)["coverage"] == 100
    first, again, *_ = (call.at for call in server.calls if call.says == server.calls[0].says)
    assert again - first >= 0.7
    assert len(server.calls) == 16 + 5


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"message": {"content": None}, "finish_reason": "stop"}, "empty reply"),
        ({"message": {"content": "sad"}, "finish_reason": "length"}, "cut-off reply (length)"),
        ({"message": {"content": None, "refusal": "No."}}, "cut-off reply (refusal)"),
    ],
)
def test_an_unfinished_reply_is_no_verdict(server, choice, cause):
    server.script = lambda call: choice
    ((listed, count),) = failures(with_no_score(judged, server, min_coverage=0, iters=0)).items()
    assert (cause in listed, count) == (True, 8)


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (Error(429, "insufficient_quota", "Check your plan."), IncompleteError, "credit is spent"),
        (Error(429, "requests", "On requests per day (RPD)."), IncompleteError, "day's quota"),
        (Error(404, "model_not_found", "No such model."), InputError, "has no gpt-audio-1.5"),
        (Error(400, "x", "Unknown: reasoning_effort"), InputError, "Leave thinking_level"),
    ],
)
def test_what_no_retry_can_fix_stops_the_run(server, error, raised, message):
    server.script = lambda call: error
    with pytest.raises(raised, match=message):
        judged(server)
    assert len({call.says for call in server.calls}) == len(server.calls)


def test_no_part_of_a_wrong_key_is_repeated(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-key-that-ends-WXYZ")
    with pytest.raises(InputError, match="Check the key from OPENAI_API_KEY") as raised:
        judged(server)
    record = next(Path("cache/records").iterdir()).read_text(encoding="utf-8")
    assert "WXYZ" not in f"{raised.value} {record}"


def test_a_key_in_the_address_is_refused():
    with pytest.raises(InputError, match="looks like a key"):
        evaluate(EMOTION, settings={"judge_base_url": "http://me:secret@127.0.0.1:9/v1"})
