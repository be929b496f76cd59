"""Model profiles: what goes to each server, what is refused, and what stays stored."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.engine.generation.same_speech import same_speech
from stepeval_ext.io.audio import mono, to_wav
from stepeval_ext.io.files import PACKAGE
from stepeval_ext.systems import make_system
from stepeval_ext.systems.profiles import find_profile, shipped_profiles
from tests.support.benchmark import read_jsonl, write_jsonl
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    STYLE,
    evaluate,
    evaluate_system,
    task_record,
)
from tests.support.making import MARKER_FILE, NO_JUDGE, logged

INSTRUCTED = {"protocol": "instructed"}
COSYVOICE = "You are a helpful assistant. 请非常生气地说一句话。<|endofprompt|>"
OWN_SERVER = {"system": "openai", "base_url": "http://127.0.0.1:9/v1", "voice": "any"}


def signature(results):
    return str(task_record(results).signature)


def body_for(server, row):
    (body,) = [spoken.body for spoken in server.spoken if row["gen_text"] in spoken.text]
    return body


def first(rows, lang, label="angry"):
    return next(row for row in rows if (row["lang"], row["task_sub"]) == (lang, label))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"model": "Qwen/Qwen3-TTS-12Hz-0.6B-Base"}, "qwen3_tts_base/1"),
        ({"model": "Qwen/Qwen3-TTS-12Hz-1.7B-CustomVoice"}, "qwen3_tts_custom_voice/1"),
        ({"model": "Qwen/Qwen3-TTS-12Hz-0.6B-CustomVoice"}, "qwen3_tts_custom_voice_small/1"),
        ({"model": "/m/Qwen3-TTS-12Hz-1.7B-VoiceDesign/"}, "qwen3_tts_voice_design/1"),
        ({"model": "/database/Qwen3-TTS-12Hz-1.7B-CustomVoice"}, "qwen3_tts_custom_voice/1"),
        ({"model": "FunAudioLLM/Fun-CosyVoice3-0.5B-2512"}, "cosyvoice3/1"),
        ({"model": "FunAudioLLM/CosyVoice-300M"}, "None"),
        ({"model": "openbmb/VoxCPM2"}, "voxcpm2/1"),
        ({"model": "IndexTeam/IndexTTS-2"}, "indextts2/1"),
        ({"model": "IndexTeam/IndexTTS-2.5"}, "None"),
        ({"model": "fishaudio/s2-pro"}, "fish_s2/1"),
        ({"model": "fishaudio/drama-3"}, "fish_drama3/1"),
        ({"model": "bosonai/higgs-audio-v3-tts-4b"}, "higgs_v3/1"),
        ({"model": "bosonai/higgs-tts-3-4b"}, "higgs_v3/1"),
        ({"model": "bosonai/higgs-audio-v2-generation-3B-base"}, "None"),
        ({"model": "k2-fsa/OmniVoice"}, "omnivoice/1"),
        ({"model": "speaches-ai/Kokoro-82M-v1.0-ONNX"}, "kokoro/1"),
        ({"model": "gpt-4o-mini-tts"}, "None"),  # Kokoro-FastAPI answers to this name too
        ({"base_url": "https://api.openai.com/v1"}, "gpt_4o_mini_tts/1"),
        ({"model": "mine", "profile": "Fish-S2"}, "fish_s2/1"),
        ({"model": "kokoro", "profile": None}, "None"),
        ({"system": "elevenlabs", "model": "eleven_v4"}, "eleven_v3/1"),
        ({"system": "elevenlabs"}, "None"),
        ({"system": "minimax"}, "minimax_2_6/1"),
        ({"system": "gemini_tts"}, "gemini_3_8_tts/1"),
    ],
)
def test_a_profile_is_found_from_the_models_name(arguments, expected):
    assert str(make_system(OWN_SERVER | arguments).source.generator.profile) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "kokoro", "voice": None}, "kokoro/1 says that the model does not clone.*voice="),
        ({"model": "drama-3", "language": "English"}, "the server refuses language"),
        ({"profile": "minimax_2_8"}, "is for system=minimax"),
        ({"profile": "voxcmp2"}, "no profile 'voxcmp2'.*voxcpm2"),
        ({"model": "kokoro/voxcpm2"}, "fits the profiles kokoro and voxcpm2"),
    ],
)
def test_arguments_that_a_profile_rules_out_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        make_system(OWN_SERVER | arguments)


CLONED = {"ref_audio", "ref_text", "seed"}


@pytest.mark.parametrize(
    ("profile", "lang", "prefix", "fields", "others"),
    [
        ("voxcpm2", "zh", "(生气)", {}, {"ref_audio", "seed"}),
        ("fish_s2", "en", "[angry] ", {}, CLONED),
        ("fish_drama3", "en", "[angry] ", {}, CLONED - {"seed"}),
        ("higgs_v3", "zh", "<|emotion:anger|>", {}, CLONED),
        ("cosyvoice3", "en", "", {"ref_text": COSYVOICE + "TRANSCRIPT"}, CLONED),
        ("cosyvoice3_instruct", "en", "", {"instructions": COSYVOICE}, {"ref_audio", "seed"}),
        ("indextts2", "en", "", {"extra_params": {"emo_vector": [0, 0.8] + [0] * 6}}, CLONED),
        ("qwen3_tts_custom_voice", "zh", "", {"instructions": "用生气的语气说。"}, {"voice"}),
        (
            "qwen3_tts_voice_design", "en", "",
            {"instructions": "Make your voice sound angry.", "task_type": "VoiceDesign"}, {"voice"},
        ),
    ],
)  # fmt: skip
def test_each_open_model_gets_an_emotion_in_its_own_form(
    serve, rows, profile, lang, prefix, fields, others
):
    server, row = serve("openai"), first(rows, lang)
    voice = "coral" if "voice" in others else None
    results = server.make(INSTRUCTED, profile=profile, voice=voice)
    body = json.loads(json.dumps(body_for(server, row)).replace(row["prompt_text"], "TRANSCRIPT"))
    assert body["input"] == prefix + row["gen_text"]
    assert {name: body[name] for name in fields} == fields
    assert body.keys() == {"model", "input", "response_format", *fields, *others}
    assert f"|profile:{profile}/1|" in signature(results)
    assert len(server.spoken) == 8


@pytest.mark.parametrize(
    ("name", "arguments", "told", "expected"),
    [
        ("elevenlabs", {"model": "eleven_v4"}, lambda body: body["text"][:10], "[fearful] "),
        ("minimax", {}, lambda body: body["voice_setting"]["emotion"], "fearful"),
        ("gemini_tts", {}, lambda part: part["speech_metadata"]["style"], "fearful"),
    ],
)
def test_each_service_gets_an_emotion_in_its_own_form(serve, rows, name, arguments, told, expected):
    server = serve(name)
    server.make(INSTRUCTED, **arguments)
    assert told(body_for(server, first(rows, "zh", "fear"))) == expected


@pytest.mark.parametrize(
    ("profile", "asked", "text", "instruction"),
    [
        ("qwen3_tts_custom_voice", {"target": "act_coy", "lang": "zh"}, "Hi.", "用撒娇的语气说。"),
        ("voxcpm2", {"target": "generous", "lang": "de"}, "(bold and hearty)Hi.", None),
        ("voxcpm2", {"target": "very_bored"}, "(very bored)Hi.", None),
        ("voxcpm2", {"kind": None, "instruction": "A man (old)"}, "(A man old)Hi.", None),
        ("omnivoice", {"target": "older"}, "Hi.", "elderly"),
        ("omnivoice", {"kind": "paralinguistic", "text": "[Uhm], so [Sigh]"}, "so [sigh]", None),
        ("minimax_2_8", {"kind": "paralinguistic", "text": "So [Uhm] no"}, "So (emm) no", None),
        ("omnivoice", {"kind": None, "instruction": None, "text": "See [1]."}, "See [1].", None),
    ],
)
def test_labels_descriptions_and_tags_are_worded(profile, asked, text, instruction):
    row = {"id": "a", "text": "Hi.", "lang": "en", "voice_audio": None, "voice_text": None}
    plain = None if asked.get("kind") == "paralinguistic" else "Speak."
    request = replace(GenerateRequest(**row, seed=1, kind="style", instruction=plain), **asked)
    worded = shipped_profiles()[profile].for_class(request)
    assert (worded.text, worded.instruction) == (text, instruction)


def test_a_shipped_profile_changes_only_with_its_version():
    """If this fails, increase the version of each profile that changed, and then the hash."""
    labels = (PACKAGE / "systems/profiles/labels.yaml").read_text(encoding="utf-8")
    profiles = [each.model_dump(mode="json") for each in shipped_profiles().values()]
    wording = [{key: value for key, value in each.items() if key != "models"} for each in profiles]
    assert digest([labels, wording])[:8] == "82740cd0"


def test_a_tag_with_no_spelling_is_listed_and_not_read_aloud(serve, small, capsys):
    server = serve("openai")
    server.make(INSTRUCTED, task=PARALINGUISTIC, model="CosyVoice3")
    assert "no spelling for [Confirmation-en] (4 rows)" in capsys.readouterr().err
    tags = sorted(
        spoken.text.count("[") + spoken.text.count("[breath]") for spoken in server.spoken
    )
    assert tags == [0] * 4 + [2] * 4


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        ("Qwen3-TTS-Base", EMOTION, "qwen3_tts_base/1 takes no instruction"),
        ("OmniVoice", EMOTION, "no wording for angry, fear. It has only child, older, whisper"),
        ("OmniVoice", STYLE, r"no wording for act_coy\. "),
        ("IndexTTS-2", PARALINGUISTIC, "has no tags.*protocol=substituted"),
        ("IndexTTS-2", "instruct_audio_speech", "not a description"),
    ],
)
def test_what_a_profile_rules_out_is_refused_before_any_call(serve, model, task, message):
    server = serve("openai")
    settings = {"manifest": "sample"} if task == "instruct_audio_speech" else INSTRUCTED
    with pytest.raises(InputError, match=message):
        server.make(settings, task=task, model=model, predict_only=True)
    assert server.spoken == []


@pytest.mark.parametrize(("name", "model"), [("minimax", None), ("openai", "VoxCPM2")])
def test_a_request_with_nothing_to_word_keeps_its_stored_clip(serve, name, model):
    server, unchecked = serve(name), {"ignore_changes": "server"}
    assert "profile" not in signature(server.make(model=model, profile="none", export_dir="out"))
    (made_by,) = {row["stepeval_made_by"] for row in read_jsonl(Path("out", f"{EMOTION}.jsonl"))}
    server.spoken.clear()
    assert "|profile:" in signature(server.make(unchecked, model=model, export_dir="out"))
    assert server.spoken == []
    assert read_jsonl(Path("out", f"{EMOTION}.jsonl"))[0]["stepeval_made_by"] == made_by


def test_clips_made_with_no_profile_are_made_again_only_when_asked(serve, capsys):
    server = serve("gemini_tts")
    server.make(INSTRUCTED, profile="none", limit=2)
    assert "profile" not in signature(server.make(INSTRUCTED))
    assert len(server.spoken) == 8
    assert "2 stored clips of system=gemini_tts, made with no profile" in capsys.readouterr().err
    server.make(INSTRUCTED, profile="gemini_3_8_tts", limit=2)
    assert "profile:gemini_3_8_tts/1" in signature(server.make(INSTRUCTED))
    assert len(server.spoken) == 16


def test_stored_clips_whose_instruction_was_never_read_stop_the_run(serve):
    server = serve("openai")
    server.make(INSTRUCTED, model="VoxCPM2", profile="none", limit=2)
    server.spoken.clear()
    with pytest.raises(InputError, match=r"does not read.*add profile=voxcpm2"):
        server.make(INSTRUCTED, model="VoxCPM2")
    assert server.spoken == []


def test_a_users_own_profile_is_signed_by_its_content_and_survives_an_export(serve, rows):
    server, file = serve("openai"), Path("my model.yaml")
    text = "version: 2\nclones: yes\ninstruction:\n  field: extra.mood\n  free_text: true\n"
    file.write_text(text)
    before = signature(server.make(INSTRUCTED, profile=str(file)))
    assert body_for(server, first(rows, "zh"))["extra"] == {"mood": "生气"}
    file.write_text(text + "  language: en\n", encoding="utf-16")
    after = server.make(INSTRUCTED | {"ignore_changes": "server"}, profile=file, export_dir="out")
    assert "|profile:my_model/2@" in before != signature(after)
    assert len(server.spoken) == 8 + 4  # only the Chinese rows are worded differently
    again = task_record(evaluate(EMOTION, "out", settings=NO_JUDGE)).signature
    assert again.profile == task_record(after).signature.profile


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("tags:\n  Sigh: [sigh]", r"line 4: tags\.Sigh: .*in quotes"),
        ("tags:\n  [Sigh]: x", "line 4: .*in quotes"),
        ("instructions: {}", "line 3: instructions: no such key.*instruction"),
        ("instruction:\n  free_text: true", "line 3: instruction: it needs either field or prefix"),
        ("instruction:\n  prefix: input\n  template: ()", r"line 5: .*needs \{\}"),
        ("instruction: {prefix: input, labels: {sad: [1, 0]}}", "needs a field of its own"),
        ("tags: {Sigh: {zh: 唉}}", "it needs en"),
        pytest.param("tags: " + "[" * 5000, "limit of 50 levels", id="deep"),
        pytest.param("#" * 100_000, "over 100,000 characters", id="long"),
    ],
)
def test_a_mistake_in_a_profile_is_named_with_its_line(lines, message):
    Path("mine.yaml").write_text(f"version: 1\nclones: true\n{lines}\n", encoding="utf-8")
    with pytest.raises(InputError, match=message):
        find_profile("mine.yaml", Path.cwd())


def write_class(profile):
    Path("mine").mkdir(exist_ok=True)
    source = f"{MARKER_FILE.read_text()}\n    profile = {profile}\n"
    Path("mine/voice.py").write_text(f"from pathlib import Path\n{source}")
    return "mine/voice.py:Marker"


def test_a_class_gets_its_profiles_wording_in_first_clips_and_edits(rows):
    system = write_class("'cosyvoice3'")
    results = evaluate_system(EMOTION, system, NO_JUDGE | INSTRUCTED | {"iters": "0:1"}, limit=1)
    assert "|profile:cosyvoice3/1|" in signature(results)
    calls = [(each["instruction"], each["target"]) for each in logged("generate", "edit")]
    assert calls == [(COSYVOICE, "angry")] * 2


def test_a_classs_own_profile_is_found_beside_it(rows):
    system = write_class("Path(__file__).with_name('own.yaml')")
    Path("mine/own.yaml").write_text("version: 1\nclones: false\ntags: {'[breathing]': <in>}")
    results = evaluate_system(PARALINGUISTIC, system, NO_JUDGE, limit=1)
    assert "|voices:preset|profile:own/1@" in signature(results)
    (edit,) = logged("edit")
    assert ("<in>" in edit["text"], edit["target"]) == (True, "[Breathing]")
    assert edit["instruction"] == "Add the sound <in> where the text marks it."


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {}, "same audio for two voices, so it ignores ref_audio.*voice="),
        ({}, {"limit": 1}, "same audio for two voices"),
        (INSTRUCTED, {"voice": "coral"}, "same audio for two instructions.*profile="),
    ],
)
def test_a_server_that_ignores_a_field_is_found_in_two_calls(serve, settings, arguments, message):
    server = serve("openai")
    server.reads = ()
    with pytest.raises(InputError, match=message):
        server.make(settings, **arguments)
    one, other = (spoken.body for spoken in server.spoken)
    assert (one["input"], one["seed"]) == (other["input"], other["seed"])


def test_a_server_that_passes_is_not_checked_again(serve):
    server = serve("openai")
    server.make(INSTRUCTED, limit=1)
    assert len(server.spoken) == 2 + 2 + 1
    server.make(INSTRUCTED | {"ignore_changes": "server"}, limit=2)
    assert len(server.spoken) == 5 + 1


def test_a_server_that_is_busy_at_first_is_checked_before_there_is_a_score(serve):
    server, busy = serve("openai"), [web.Response(status=503) for _ in range(2)]
    server.reads, server.script = (), lambda spoken: busy.pop() if busy else None
    for _ in range(2):
        with pytest.raises(InputError, match="same audio for two voices"):
            server.make()


@pytest.fixture
def one_text(rows, small, monkeypatch):
    """A copy of the rows, as data_dir, that all have the same text."""
    shutil.copytree(small, "data")
    write_jsonl(Path("data/data/emotion.jsonl"), [{**row, "gen_text": "Hello."} for row in rows])
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "data")


def test_two_copies_of_one_recording_are_not_two_voices(serve, rows, one_text):
    shutil.copy(*{Path("data", row["prompt_audio"]) for row in rows})
    server = serve("openai")
    server.make(profile="fish_s2")
    assert "voices:cloned" in signature(server.make())


def test_stored_clips_that_are_the_same_for_two_voices_are_not_scored(serve, one_text):
    server = serve("openai")
    server.reads = ()
    server.make(profile="fish_s2")
    server.spoken.clear()
    with pytest.raises(InputError, match="same audio for two voices"):
        server.make({"reuse_clips": True})
    assert server.spoken == []


def test_a_vocoders_noise_does_not_make_speech_differ():
    one, other = (
        mono((PACKAGE / "trial_clips" / f"ljspeech-{n}.flac").read_bytes(), 16000)[:24000]
        for n in range(2)
    )
    noise = np.random.default_rng(0).normal(0, 0.0005, len(one)).astype(np.float32)
    assert same_speech(to_wav(one, 16000), to_wav(noise - one, 16000))
    assert not same_speech(to_wav(one, 16000), to_wav(other, 16000))


def test_a_system_that_cannot_be_told_the_target_is_offered_what_it_can_do(serve):
    server = serve("minimax")
    with pytest.raises(InputError, match=f"{PARALINGUISTIC}.protocol=substituted") as refusal:
        evaluate_system(PARALINGUISTIC, "minimax", {"judge": "skip"}, base_url=server.base_url)
    assert "protocol=instructed" not in str(refusal.value)
