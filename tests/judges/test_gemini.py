"""Vertex, the flex tier and the thinking level. The failure rules are in harness/test_scores.py."""

import base64
import json
from pathlib import Path

import pytest
from google.genai.types import GenerateContentConfig, ThinkingLevel

from stepeval_ext.core.errors import IncompleteError, InputError
from tests.standins.gemini import ACCESS_TOKEN, KEY, OVERLOADED, Error, rate_limit, unfinished
from tests.standins.judge import repeat_the_clip
from tests.support.commands import EMOTION, evaluate, record_of, scores

pytestmark = pytest.mark.usefixtures("emotion_rows", "quick_retries")


@pytest.fixture
def vertex(gemini, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", gemini.url)
    return gemini


def test_flex_halves_the_cost_waits_long_and_shares_its_verdicts(gemini):
    flex = record_of(evaluate(EMOTION, settings={"tier": "flex"})).spending
    assert {call.body["service_tier"] for call in gemini.calls} == {"flex"}
    assert int(gemini.calls[0].headers["x-server-timeout"]) > 15 * 60
    assert record_of(evaluate(EMOTION)).spending.answers == 0
    standard = record_of(evaluate(EMOTION, settings={"cache_dir": "other"})).spending
    assert flex.usd == pytest.approx(standard.usd / 2)
    assert flex.usd > 0


def test_a_thinking_level_is_sent_signed_and_paid_for_again(gemini):
    evaluate(EMOTION)
    results = evaluate(EMOTION, settings={"thinking_level": "LOW"})
    assert len(gemini.calls) == 32
    assert gemini.calls[-1].body["generation_config"]["thinking_config"] == {
        "thinking_level": "LOW"
    }
    assert "gemini-3.8-flash:thinking_level=low|" in results["stepeval"]["signatures"][EMOTION]


def test_a_model_that_takes_no_thinking_level_stops_the_run(gemini):
    gemini.script = lambda call: Error(400, "INVALID_ARGUMENT", "Thinking level is not supported.")
    with pytest.raises(InputError, match="Leave thinking_level"):
        evaluate(EMOTION, settings={"thinking_level": "low"})


def test_the_thinking_levels_are_the_sdks(gemini):
    highest = list(ThinkingLevel)[-1].value
    evaluate(EMOTION, settings={"thinking_level": highest}, limit=1)
    assert gemini.calls[0].body["generation_config"]["thinking_config"] == {
        "thinking_level": highest
    }
    with pytest.raises(InputError, match=r"no thinking_level=max\. Choose from: minimal, low"):
        evaluate(EMOTION, settings={"thinking_level": "max"}, limit=1)


@pytest.mark.skipif(
    "continuation_token" not in GenerateContentConfig.model_fields, reason="an older SDK"
)
def test_each_call_of_a_continued_reply_is_counted_and_none_is_repeated(gemini):
    faults, one = iter([OVERLOADED]), {"iters": [0], "num_workers": 1}

    def script(call):
        token, whole = call.body.get("continuation_token"), repeat_the_clip(call)
        if not token:
            return unfinished({"text": whole[:15]}, b"rest")
        assert base64.b64decode(token) == b"rest"
        return next(faults, whole[15:])

    gemini.script = script
    results = evaluate(EMOTION, settings=one, limit=2)
    assert (scores(results, EMOTION)["accuracy"], len(gemini.calls)) == (100, 5)
    assert record_of(results).spending.usage.output_tokens == 4 * 106

    gemini.script = lambda call: unfinished({"text": "sad"}, b"more")
    with pytest.raises(IncompleteError, match="coverage"):
        evaluate(EMOTION, settings=one | {"cache_dir": "endless"}, limit=1)
    assert len(gemini.calls) == 5 + 10

    gemini.thinking_tokens = 100_000
    with pytest.raises(IncompleteError, match="budget is used up"):
        evaluate(EMOTION, settings=one | {"cache_dir": "costly", "budget_usd": 1}, limit=1)
    assert len(gemini.calls) <= 15 + 2


def test_nothing_is_sent_while_retry_info_asks_for_a_wait(gemini):
    gemini.script = lambda call: rate_limit(3) if len(gemini.calls) == 4 else repeat_the_clip(call)
    evaluate(EMOTION, settings={"num_workers": 1})
    assert gemini.calls[4].at - gemini.calls[3].at >= 3


def test_a_wait_of_hours_stops_the_run(gemini):
    gemini.script = lambda call: rate_limit(7200)
    with pytest.raises(IncompleteError, match="rate limit does not lift"):
        evaluate(EMOTION)


def test_vertex_with_a_key_and_its_own_way_to_ask_for_flex(vertex, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", KEY)
    assert scores(evaluate(EMOTION, settings={"tier": "flex"}), EMOTION)["accuracy"] == 100
    assert set(vertex.urls) == {
        "/v1beta1/publishers/google/models/gemini-3.8-flash:generateContent"
    }
    assert vertex.calls[0].headers["x-vertex-ai-llm-shared-request-type"] == "flex"
    assert "service_tier" not in vertex.calls[0].body


def test_vertex_with_a_project_and_its_credentials(vertex, monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "lab")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    with pytest.raises(InputError, match="gcloud auth application-default login"):
        evaluate(EMOTION)
    assert vertex.urls == []

    # A token that has not expired is used as it is, with no call to Google.
    credentials = {
        "type": "authorized_user",
        "token": ACCESS_TOKEN,
        "expiry": "2999-01-01T00:00:00",
    }
    credentials |= dict.fromkeys(["client_id", "client_secret", "refresh_token"], "unused")
    Path("credentials.json").write_text(json.dumps(credentials))
    assert scores(evaluate(EMOTION), EMOTION)["accuracy"] == 100
    assert vertex.urls[0].startswith("/v1beta1/projects/lab/locations/europe-west4/publishers/")


def test_vertex_with_neither_says_what_it_needs(vertex):
    with pytest.raises(InputError, match="needs GOOGLE_CLOUD_PROJECT"):
        evaluate(EMOTION)


def test_options_go_into_the_generation_config_and_the_signature(gemini):
    results = evaluate(EMOTION, settings={"judge_options": {"temperature": 0, "top_p": 0.5}})
    config = gemini.calls[0].body["generation_config"]
    assert (config["temperature"], config["top_p"]) == (0, 0.5)
    assert "flash:temperature=0:top_p=0.5|" in results["stepeval"]["signatures"][EMOTION]
    for options, message in (
        ({"max_tokens": 9}, "Did you mean 'max_output_tokens'"),
        ({"temperature": "hot"}, "temperature is not valid"),
    ):
        with pytest.raises(InputError, match=message):
            evaluate(EMOTION, settings={"judge_options": options})


@pytest.mark.parametrize("ending", ["", "/v1beta", "/v1beta/", "/v1beta/models"])
def test_a_relay_that_serves_only_v1beta_answers_however_its_address_ends(gemini, ending):
    gemini.prefix = "/v1beta/"
    results = evaluate(EMOTION, settings={"judge_base_url": gemini.url + ending, "num_workers": 1})
    assert scores(results, EMOTION)["accuracy"] == 100
    assert len(gemini.urls) <= 16 + 1
