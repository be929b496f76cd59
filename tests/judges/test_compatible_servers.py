"""Servers of one's own, DashScope, and `judge_options`, against the stand-in for chat."""

import json

import pytest

from stepeval_ext.core.errors import IncompleteError, InputError
from tests.standins.judge import repeat_the_clip
from tests.standins.openai import KEY, Error, OpenAI, event_stream
from tests.support.commands import (
    EMOTION,
    evaluate,
    failures,
    record_of,
    scores,
    task_record,
    with_no_score,
)

pytestmark = pytest.mark.usefixtures("emotion_rows", "quick_retries")


@pytest.fixture
def server():
    with OpenAI() as server:
        server.key = None
        yield server


def judged(server, **settings):
    base = {"judge": "openai", "judge_base_url": f"{server.url}/v1", "iters": 0}
    return evaluate(EMOTION, settings=base | settings, limit=4)


def serve(server, name, **facts):
    """As llama-server does, it answers under its own name whatever model is asked for."""
    server.listed, server.model_version = [{"id": name, **facts}], name


def calls_made(results):
    return record_of(results).spending.answers


def test_the_only_model_of_a_server_is_signed_unpriced_and_asked_not_to_speak(server):
    serve(server, "Qwen/Qwen3-Omni", root="Qwen/Qwen3-Omni")
    results = judged(server)
    assert task_record(results).signature.judge == "openai:Qwen/Qwen3-Omni"
    assert record_of(results).spending.usd is None
    assert (server.calls[0].model, server.calls[0].body) == (
        "Qwen/Qwen3-Omni",
        {"modalities": ["text"]},
    )
    assert calls_made(judged(server, judge_model="Qwen/Qwen3-Omni")) == 0


@pytest.mark.parametrize("named", [{}, {"judge_model": "mine"}])
@pytest.mark.parametrize(
    "second",
    [{"name": "b"}, {"name": "a", "root": "/b"}, {"name": "a", "meta": {"size": 2}}],
)
def test_a_second_model_on_the_port_is_asked_and_the_first_keeps_its_verdicts(
    server, named, second
):
    for model, calls in (({"name": "a"}, 4), (second, 4), ({"name": "a"}, 0)):
        serve(server, **model)
        assert calls_made(judged(server, **named)) == calls


@pytest.mark.parametrize("named", [{}, {"judge_model": "mine"}, {"judge_model": "a.gguf"}])
def test_verdicts_stored_before_servers_were_asked_are_kept_for_their_own_model(server, named):
    server.model_version = "a.gguf"
    # With several models listed, the keys are the released ones.
    judged(server, **named, judge_alias_of="a.gguf")
    for name, calls in (("a.gguf", 0), ("b.gguf", 4)):
        serve(server, name, meta={"size": 1})
        assert calls_made(judged(server, **named)) == calls


def test_two_servers_that_list_no_model_must_be_named_and_share_no_verdict(server):
    server.model_version = "omni-7b"
    judged(server, judge_alias_of="omni-7b")  # stored as the release did for an unnamed server
    server.listed = None
    with pytest.raises(InputError, match=r"lists no model.*judge_model"):
        judged(server)
    assert calls_made(judged(server, judge_model="omni-7b")) == 0
    server.model_version, server.script = None, lambda call: "natural"
    results = judged(server, judge_model="omni-3b")
    assert (calls_made(results), scores(results, EMOTION)["accuracy"]) == (4, 0)
    assert task_record(results).signature.judge == "openai:omni-3b"


def test_a_server_that_refuses_to_list_its_models_must_be_named_too(server):
    read, refusal = server.read, Error(403, "forbidden", "This key may not list models.")
    server.read = lambda r, *rest: refusal if r.path == "/v1/models" else read(r, *rest)
    with pytest.raises(InputError, match=r"lists no model.*judge_model"):
        judged(server)
    assert server.calls == []


def test_a_server_with_one_model_is_not_signed_as_a_vendors(server):
    serve(server, "omni-7b.gguf")
    with pytest.raises(InputError, match=r"set judge_model=omni-7b\.gguf"):
        judged(server, judge_model="gpt-audio-1.5")
    assert calls_made(judged(server, judge_model="qwen3-omni")) == 4


def test_a_model_that_takes_the_port_during_a_run_stops_it(server):
    def swap(call):
        if len(server.calls) == 3:
            serve(server, "b")
        return repeat_the_clip(call)

    serve(server, "a")
    server.script = swap
    with pytest.raises(IncompleteError, match="now serves b"):
        judged(server, num_workers=1)
    serve(server, "a")
    results = judged(server)
    assert (calls_made(results), task_record(results).signature.answered_by) == (2, ("a",))


def test_a_gateway_may_answer_under_another_name_than_it_lists(server):
    server.listed, server.model_version = [{"id": "alias"}], "real-model"
    assert [calls_made(judged(server)) for _ in range(2)] == [4, 0]


def test_an_alias_that_moves_to_another_model_never_mixes_the_two(server):
    server.listed, server.model_version = [{"id": "alias"}], "omni-7b"
    judged(server)
    server.model_version = "omni-3b"
    with pytest.raises(InputError, match=r"stands for omni-7b.*judge_alias_of=omni-3b"):
        judged(server, iters=[0, 1])
    results = judged(server, iters=[0, 1], judge_alias_of="omni-3b")
    assert (calls_made(results), task_record(results).signature.answered_by) == (8, ("omni-3b",))


def test_one_of_several_models_must_be_named(server):
    server.listed = [{"id": "a"}, {"id": "b"}]
    with pytest.raises(InputError, match=r"serves a, b\. Name one"):
        judged(server)
    server.listed.append({"id": "gpt-audio-1.5"})
    assert record_of(judged(server)).spending.usd > 0


@pytest.mark.parametrize(
    ("prefix", "streams"),
    [
        ("data:;base64,", None),
        ("data:audio/wav;base64,", None),
        ("", "only"),
        ("", "always"),
        ("data:;base64,", "only"),
    ],
)
def test_a_server_that_wants_a_data_uri_or_a_stream_gives_verdicts(server, prefix, streams):
    server.audio_prefix, server.streams = prefix, streams
    assert scores(judged(server, num_workers=1), EMOTION)["accuracy"] == 100
    assert len(server.calls) == 4
    assert server.urls.count("/v1/chat/completions") <= 4 + 4  # only the first clip tries forms


def test_a_clip_that_is_refused_in_every_form_keeps_each_reason(server):
    server.streams = "only"
    server.script = lambda call: Error(400, "x", "The audio is too long.")
    for outcome in task_record(with_no_score(judged, server, min_coverage=0)).outcomes:
        assert "only support stream" in outcome.failure.detail
        assert "too long" in outcome.failure.detail


def test_a_stream_that_breaks_off_or_ends_in_an_error_is_no_verdict(server):
    start = json.dumps({"choices": [{"delta": {"content": "sad"}}]})
    server.script = lambda call: event_stream(start)
    assert failures(with_no_score(judged, server, min_coverage=0)) == {"garbled response": 4}
    error = json.dumps({"error": {"code": "Arrearage", "message": "Access denied."}})
    server.script = lambda call: event_stream(start, error)
    with pytest.raises(IncompleteError, match=r"credit is spent.*Access denied"):
        judged(server)


def test_dashscope_takes_its_own_key_and_its_form_at_once(server, monkeypatch):
    server.key, server.audio_prefix, server.streams = KEY, "data:;base64,", "only"
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(InputError, match="DASHSCOPE_API_KEY is not set"):
        judged(server, judge="dashscope")
    monkeypatch.setenv("DASHSCOPE_API_KEY", KEY)
    results = judged(server, judge="dashscope")
    assert scores(results, EMOTION)["accuracy"] == 100
    assert task_record(results).signature.judge == "dashscope:qwen3.5-omni-plus"
    assert server.urls.count("/v1/chat/completions") == 4
    assert server.calls[0].body["modalities"] == ["text"]
    assert record_of(results).spending.usage.audio_tokens == 4 * 100


def test_options_are_sent_signed_and_keyed(server):
    judged(server)
    results = judged(server, judge_options={"temperature": 0, "stop": ["|"]})
    assert server.calls[-1].body == {"temperature": 0, "stop": ["|"]}
    assert calls_made(results) == 4
    signed = task_record(results).signature.judge
    assert signed.endswith(":temperature=0")
    assert "|" not in signed
    assert calls_made(judged(server, judge_options='{"stop": ["|"], "temperature": 0.0}')) == 0
    assert calls_made(judged(server, judge_options={})) == 0

    with pytest.raises(InputError, match="stepeval sets itself"):
        judged(server, judge_options={"model": "other"})
    server.script = lambda call: Error(400, "unsupported_parameter", "Unsupported: 'top_k'.")
    with pytest.raises(InputError, match="Change top_k in judge_options"):
        judged(server, judge_options={"top_k": 1})


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_reasoning_field_is_read_only_if_it_holds_nothing_but_the_answer(server, capsys, field):
    def in_field(form):
        return lambda call: {
            "message": {"content": None, field: form.format(repeat_the_clip(call))},
            "finish_reason": "stop",
        }

    server.script = in_field("It could be {} but let me listen again.")
    with pytest.raises(IncompleteError, match="coverage of 0%"):
        judged(server)
    assert f"in the field '{field}'" in capsys.readouterr().err
    server.script = in_field("{}")
    assert scores(judged(server), EMOTION)["coverage"] == 100
