"""Each speech service against its stand-in."""

import asyncio
import base64
import itertools
import json
import re
from datetime import date
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from google.genai.types import GenerateContentConfig

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.report.published import published_for
from tests.standins import gemini as google
from tests.standins import openai, speech
from tests.standins.speech import SERVICES, eleven_error, minimax_reply
from tests.support.benchmark import REPOSITORY
from tests.support.clips import wav_saying
from tests.support.commands import (
    EMOTION,
    STYLE,
    failures,
    record_of,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.making import MARKER, logged, said

TEMPORARY = {
    "openai": [
        openai.Error(429, "rate_limit_exceeded", "Slow down.", {"retry-after-ms": "20"}).response,
        openai.Error(200, "server_error", "The provider failed.").response,
    ],
    "elevenlabs": [lambda: eleven_error(429, "system_busy"), lambda: web.Response(status=502)],
    "minimax": [lambda: minimax_reply(1002), lambda: minimax_reply(1001), minimax_reply],
    "gemini_tts": [
        google.rate_limit(0.02).response,
        lambda: web.json_response({"candidates": [{"finishReason": "OTHER"}]}),
    ],
}
REFUSED = {
    "openai": openai.Error(400, "invalid_request_error", "Too long.").response,
    "elevenlabs": lambda: eleven_error(400, "max_character_limit_exceeded"),
    "minimax": lambda: minimax_reply(1026),
    "gemini_tts": lambda: web.json_response(google.BLOCKED),
}
SPENT = {
    "openai": openai.Error(429, "insufficient_quota", "No credit.").response,
    "elevenlabs": lambda: eleven_error(401, "quota_exceeded"),
    "minimax": lambda: minimax_reply(1008),
    "gemini_tts": google.SPENT_DAY.response,
}
each_service = pytest.mark.parametrize("name", SERVICES)


def spoken_by_row(rows):
    return {(row["id"], 0): f"plain {row['gen_text']}" for row in rows}


@each_service
def test_temporary_faults_and_rate_limits_lose_no_clip_and_none_is_paid_twice(serve, rows, name):
    server = serve(name)
    faults = itertools.chain(TEMPORARY[name], itertools.repeat(lambda: None))
    server.script = lambda spoken: next(faults)()
    results = server.make()
    assert said(results) == spoken_by_row(rows)
    assert task_record(results).signature.voices == ("preset" if name == "gemini_tts" else "cloned")
    assert said(server.make()) == spoken_by_row(rows)
    # A server of one's own is checked: with two voices, and against three stored clips.
    assert len(server.spoken) == 8 + (2 + 3) * (name == "openai")


@each_service
def test_a_refused_text_counts_against_the_system_but_a_refused_set_up_stops(serve, rows, name):
    server = serve(name)
    server.script = lambda spoken: REFUSED[name]()
    with pytest.raises(InputError, match="made no clip: request refused"):
        server.make()
    server.script = lambda spoken: REFUSED[name]() if spoken.text == rows[0]["gen_text"] else None
    results = server.make({"judge": "acoustic"})
    assert failures(results) == {"request refused": 1}
    assert scores(results, EMOTION)["coverage"] == 100


@each_service
def test_a_spent_quota_stops_the_run_and_the_next_one_goes_on(serve, rows, name):
    server, lenient = serve(name), {"num_workers": 1, "min_coverage": 50}
    checks = 2 * (name == "openai")  # one text with two voices
    server.script = lambda spoken: SPENT[name]() if len(server.spoken) >= checks + 6 else None
    with pytest.raises(IncompleteError, match=r"is spent.*lacks 2 clips"):
        server.make(lenient)
    server.script = lambda spoken: None
    assert said(server.make({"ignore_changes": "server"})) == spoken_by_row(rows)
    assert len(server.spoken) == checks + 8


@pytest.mark.parametrize(
    ("body", "arguments"), [({"url": "/a.wav"}, {"voice": "coral"}), ({"error": "No model"}, {})]
)
def test_a_server_that_answers_with_json_gets_one_call(serve, body, arguments):
    server, calls = serve("openai"), []
    server.script = lambda spoken: calls.append(spoken) or web.json_response(body)
    with pytest.raises(InputError, match=r"answered with text, not audio.*(a\.wav|No model)"):
        server.make(**arguments)
    assert len(calls) == 1


def test_a_vendors_model_is_refused_from_its_end_date_and_its_clips_are_kept(serve, monkeypatch):
    def on(day):
        clock = SimpleNamespace(today=lambda: date(2027, 1, day))
        monkeypatch.setattr("stepeval_ext.services.end_dates.date", clock)

    server, ended = serve("openai"), "gpt-4o-mini-tts was retired on 2027-01-06. Give base_url="
    on(6)
    server.script = lambda spoken: openai.Error(404, "model_not_found", "Gone.").response()
    with pytest.raises(InputError, match=f"404 .*{ended}"):  # from a relay
        server.make(voice="coral", limit=1)
    server.script = lambda spoken: None
    monkeypatch.setattr("stepeval_ext.services.end_dates._VENDOR_HOSTS", "127.0.0.1")
    on(5)
    server.make(voice="coral", limit=1)
    on(6)
    server.make({"reuse_clips": True}, voice="coral", limit=1)
    with pytest.raises(InputError, match=ended):
        server.make(voice="alloy", limit=1)
    assert len(server.spoken) == 1


@pytest.mark.skipif(
    "continuation_token" not in GenerateContentConfig.model_fields, reason="an older SDK"
)
def test_speech_that_gemini_continues_is_joined(serve):
    server, first = serve("gemini_tts"), wav_saying("first part", rate=24000)
    part = {"inlineData": {"mimeType": "audio/wav", "data": base64.b64encode(first).decode()}}
    replies = iter([web.json_response(google.unfinished(part, b"rest"))])
    server.script = lambda spoken: next(replies, None)
    (outcome,) = task_record(server.make(limit=1)).outcomes
    rest = wav_saying(f"plain {server.spoken[0].text}", rate=24000)
    assert outcome.clip.seconds == pytest.approx(speech.seconds_of(first) + speech.seconds_of(rest))


def test_refusals_that_no_good_clip_follows_are_left_out_and_asked_again(serve, rows):
    server, lenient = serve("openai"), {"judge": "acoustic", "min_coverage": 0, "num_workers": 1}
    with pytest.raises(IncompleteError, match=r"fails whatever the row.*Invalid 'voice'"):
        server.make(lenient, voice="coral", voice_zh="aloy")
    server.spoken.clear()
    server.script = lambda spoken: REFUSED["openai"]() if len(server.spoken) >= 2 else None
    with pytest.raises(IncompleteError, match="fails whatever the row"):
        server.make(lenient, voice="alloy")
    server.script = lambda spoken: None
    assert said(server.make(voice="alloy")) == spoken_by_row(rows)


def test_a_server_that_fails_on_one_language_is_wrong_on_it(serve, rows):
    server = serve("openai")
    server.script = lambda spoken: None if spoken.text.isascii() else web.Response(status=500)
    assert failures(server.make()) == {"server error": 4}


def test_a_server_that_has_changed_behind_its_address_gets_new_clips(serve, rows):
    server = serve("openai")
    server.make = partial(server.make, voice="coral")
    server.make()
    server.script = lambda spoken: web.Response(body=wav_saying("another model"))
    assert said(server.make({"ignore_changes": "server"})) == spoken_by_row(rows)
    assert set(said(server.make()).values()) == {"another model"}


def test_a_server_that_repeated_its_clips_and_now_samples_has_changed(serve):
    server, calls = serve("openai"), itertools.count()
    assert said(server.make()) == said(server.make())
    server.script = lambda spoken: web.Response(body=wav_saying(str(next(calls))))
    with pytest.raises(InputError, match="has changed"):
        server.make()


def test_a_server_that_samples_or_is_off_cannot_be_checked(serve, rows):
    server, calls = serve("openai"), itertools.count()
    server.make = partial(server.make, voice="coral")
    server.script = lambda spoken: web.Response(body=wav_saying(f"old {next(calls)}"))
    first = said(server.make())
    server.script = lambda spoken: web.Response(body=wav_saying(f"new {next(calls)}"))
    with pytest.raises(InputError, match=r"each time.*reuse_clips=true.*reuse_clips=false"):
        server.make()
    assert all(
        text.startswith("new") for text in said(server.make({"reuse_clips": False})).values()
    )
    server.script = lambda spoken: web.Response(status=503)
    with pytest.raises(InputError, match=r"503.*reuse_clips=true"):
        server.make()
    assert said(server.make({"reuse_clips": True})).keys() == first.keys()


def test_a_server_whose_audio_depends_on_its_load_is_not_taken_for_changed(serve):
    async def speak(spoken, respond):
        server.in_flight += 1
        await asyncio.sleep(0.2)
        audio = wav_saying(f"{spoken.text} {server.in_flight > 1}")
        await asyncio.sleep(0.2)
        server.in_flight -= 1
        return respond(audio)

    server = serve("openai")
    server.speak = speak
    runs = [record_of(server.make(voice="coral", revision=1)) for _ in range(2)]
    assert [each.spending.clips_made for each in runs] == [8, 0]


@each_service
def test_a_wrong_key_stops_the_run_and_is_not_shown(serve, name, monkeypatch):
    server = serve(name)
    monkeypatch.setenv(SERVICES[name][1], "a-wrong-key-0123456789")
    with pytest.raises(InputError, match=f"refused the key.*{SERVICES[name][1]}") as error:
        server.make()
    assert "a-wrong-key" not in str(error.value)


@pytest.mark.parametrize("name", ["elevenlabs", "minimax"])
def test_each_voice_is_cloned_once_from_its_long_recording_and_again_if_it_expires(serve, name):
    server = serve(name)
    server.make()
    server.make(revision="again")
    assert server.clones == 2
    assert all(seconds > 10 for seconds in server.voices.values())
    assert sorted(sum(s.voice == voice for s in server.spoken) for voice in server.voices) == [8, 8]
    server.voices.clear()
    assert failures(server.make(revision="later")) == {}
    assert server.clones == 4


@pytest.mark.parametrize(
    ("name", "voice"),
    [
        ("openai", "coral"),
        ("elevenlabs", speech.ElevenLabs.PRESET),
        ("minimax", speech.MiniMax.PRESET),
    ],
)
def test_a_preset_voice_shows_in_the_signature(serve, name, voice):
    server = serve(name)
    assert "voices:preset" in str(task_record(server.make(voice=voice)).signature)
    assert ({spoken.voice for spoken in server.spoken}, server.clones) == ({voice}, 0)
    with pytest.raises(InputError, match="voice"):
        server.make(voice="nobody")


def test_vllm_omni_gets_the_rows_voice_and_a_cut_clip_is_reported(serve, rows, capsys):
    server = serve("openai")
    server.headers = {"x-audio-truncated": "true"}
    server.make(max_new_tokens=512)
    assert {s.body["ref_text"] for s in server.spoken} == {row["prompt_text"] for row in rows}
    assert all(1 < s.body["ref_audio"] < 10 and "voice" not in s.body for s in server.spoken)
    assert server.spoken[0].body["max_new_tokens"] == 512
    assert capsys.readouterr().err.count("Raise max_new_tokens") == 1


def test_older_gemini_models_give_headerless_samples(serve, rows):
    server = serve("gemini_tts")
    results = server.make(model="gemini-2.5-flash-preview-tts", voice="Puck", voice_zh="Kore")
    assert said(results) == spoken_by_row(rows)
    assert task_record(results).outcomes[0].clip.seconds == 0.05
    assert {(s.text.isascii(), s.voice) for s in server.spoken} == {(True, "Puck"), (False, "Kore")}


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("openai", {"voice": "coral"}, lambda body: body["instructions"]),
        ("elevenlabs", {"model": "eleven_v3"}, lambda body: body["text"].partition("]")[0]),
        ("minimax", {}, lambda body: body["voice_setting"]["emotion"]),
        ("gemini_tts", {}, lambda part: part["speech_metadata"]["style"]),
    ],
)
def test_with_no_profile_an_instruction_goes_where_each_service_takes_it(
    serve, rows, name, arguments, told
):
    server = serve(name)
    server.make({"protocol": "instructed"}, profile="none", **arguments)
    for row in rows:
        (spoken,) = [spoken for spoken in server.spoken[-8:] if row["gen_text"] in spoken.text]
        assert row["task_sub"] in told(spoken.body)


@pytest.mark.parametrize(
    ("name", "arguments"), [("openai", {"model": "tts-1"}), ("elevenlabs", {}), ("minimax", {})]
)
def test_an_instruction_that_a_service_cannot_take_is_refused_before_any_call(
    serve, name, arguments
):
    server = serve(name)
    with pytest.raises(InputError, match="cannot do step_audio_edit_"):
        server.make({"protocol": "instructed"}, task=f"{EMOTION},{STYLE}", **arguments)
    assert (server.spoken, server.clones) == ([], 0)


def test_a_limit_on_concurrent_calls_is_kept_to(serve, rows):
    server = serve("elevenlabs")
    server.concurrency, server.latency = 2, 0.1
    assert said(server.make()) == spoken_by_row(rows)
    assert server.refusals


def test_speech_falls_under_the_budget(serve, rows):
    server = serve("minimax")
    with pytest.raises(InputError, match=r"speech-2\.6-hd has no known price"):
        server.make({"budget_usd": 10})
    Path("prices.yaml").write_text("speech: {speech-2.6-hd: {characters: 1000, clone: 1.5}}")
    cost = sum(len(row["gen_text"]) for row in rows) / 1000 + 2 * 1.5
    with pytest.raises(InputError, match="over budget_usd"):
        server.make({"budget_usd": cost - 0.01, "prices": "prices.yaml"})
    assert (server.spoken, server.clones) == ([], 0)
    spent = record_of(server.make({"budget_usd": cost + 1e-6, "prices": "prices.yaml"})).spending
    assert (spent.usd, spent.clips_made) == (pytest.approx(cost), 8)


def test_an_editor_that_cannot_load_is_found_before_the_service_is_paid(serve):
    server = serve("elevenlabs")
    with pytest.raises(InputError, match=r"has no tts\.py"):
        server.make(editor="step_audio_editx", editor_checkout=".")
    assert (server.spoken, server.clones) == ([], 0)


@each_service
def test_the_ready_config_runs_with_an_editor(serve, rows, name):
    server = serve(name)
    arguments = json.dumps({"base_url": server.base_url, "editor": MARKER})
    done = run(
        "lm_eval", "--config", f"configs/{name}.yaml", "--model_args", arguments, "--limit", 2,
        "--metadata", '{"judge": "acoustic"}',
    )  # fmt: skip
    assert "|accuracy_iter3" in done.stdout
    assert "characters at an unknown price" in done.stdout
    config = (REPOSITORY / "configs" / f"{name}.yaml").read_text(encoding="utf-8")
    (follows,) = re.findall(r"# Published row: (.*?)\. ", config)
    voices = {row.system: row.voices for row in published_for(EMOTION)[0].rows}
    assert follows == "none" or f"|voices:{voices[follows]}|" in done.stdout
    assert failures(results_in(f"runs/{name}")) == {}
    assert (len(server.spoken), len(logged("edit"))) == (6, 14)
    written = b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file())
    assert speech.KEY.encode() not in written + done.stderr.encode()


def test_a_seed_is_refused_for_a_service_that_takes_none(serve):
    with pytest.raises(InputError, match="takes no seed"):
        serve("openai").make({"seed": 1}, voice="coral")
