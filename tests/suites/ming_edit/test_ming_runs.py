"""Ming-Freeform-Audio-Edit through real runs and commands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import stepeval_ext
from stepeval_ext import score_clips
from stepeval_ext.core.errors import InputError
from stepeval_ext.listening.key import read_key
from tests.standins.hub import Hub
from tests.support.cloning import VOICE, hear_messages, say
from tests.support.commands import evaluate, evaluate_system, scores, task_record
from tests.support.ming import HEADER, PROMPTS, add_row, write_scripts
from tests.support.records import stepeval
from tests.support.speech import WHISPER

DELETION, INSERTION = "ming_edit_deletion", "ming_edit_insertion"
EMOTION, DIALECT = "ming_edit_emotion", "ming_edit_dialect"
COPY = {"data_dir": "copy"}
NO_MODELS = {"skip_metrics": "wer:voice_similarity"}
OLD, SHORT = "we walked to the old harbour today", "we walked to the harbour today"


@pytest.fixture
def heard_by(monkeypatch):
    return hear_messages(monkeypatch)


def record_path(results):
    return results["stepeval"]["record"]


def test_no_edit_wer_is_pooled_over_the_words_that_upstream_leaves(heard_by):
    add_row("insertion", "a", "insert 'old'", SHORT, OLD, set_name="basic")
    add_row("insertion", "b", "insert 'very good'", "a day", "a very good day")
    add_row("insertion", "c", "insert 'too'", "me", "me too")
    add_row("insertion", "d", "insert '好'", "天气", "好天气", "zh")
    said = {"a": "we talked to the old harbour today", "b": "a day", "d": "好 天 气"}
    for name, words in said.items():
        say(f"out/ins/edit_ins_basic/tts/{name}.wav", words)
    results = evaluate(INSERTION, "out", {"allow_missing": True}, settings=COPY)
    found = scores(results, INSERTION)
    # One error in the six words beside a made edit, two in four of a failed one, and a lost clip.
    assert found["no_edit_wer_en"] == pytest.approx(100 * (1 + 2 + 2) / (6 + 4 + 2))
    assert found["full_no_edit_wer_en"] == pytest.approx(100 * 4 / 6)
    assert [found[f"{each}_accuracy_en"] for each in ("basic", "full")] == [100, 0]
    assert (found["accuracy"], found["faithful_accuracy"], found["full_wer_zh"]) == (50, 50, 0)
    assert heard_by == {"en": "openai/whisper-large-v3", "zh": "paraformer-zh"}
    columns = "--metrics", "full_no_edit_wer,no_edit_wer", "--langs", "en"
    table = stepeval("table", record_path(results), *columns, "--paper", "--format", "csv").stdout
    assert all(figure in table for figure in ("41.6", "66.6", "18.84")), table


def test_an_editor_is_not_told_the_wanted_text(heard_by):
    add_row("deletion", "a", "remove the fifth word", OLD, SHORT)
    requests = []

    class Editor:
        def edit(self, request):
            requests.append(vars(request))
            return request.audio

    stepeval_ext.evaluate(Editor(), DELETION, **COPY)
    assert {OLD, "remove the fifth word"} <= set(requests[0].values())
    assert SHORT not in requests[0].values()


def test_a_clip_serves_both_sets_only_if_their_instructions_agree(heard_by):
    for set_name in ("basic", "full"):
        add_row("deletion", "a", "delete 'old'", OLD, SHORT, set_name=set_name)
    say("out/del/edit_del_basic/tts/a.wav", SHORT)
    for path in ("out", "out/del", "out/del/edit_del_basic", "out/del/edit_del_basic/tts"):
        assert scores(evaluate(DELETION, path, settings=COPY), DELETION)["accuracy"] == 100
    add_row("deletion", "b", "delete 'old'", OLD, SHORT, set_name="basic")
    add_row("deletion", "b", "remove the fifth word", OLD, SHORT)
    say("out/del/edit_del_basic/tts/b.wav", OLD)
    with pytest.raises(InputError, match=r"b\.wav may be of the basic set or of the full one"):
        evaluate(DELETION, "out", settings=COPY)
    one_set = evaluate(DELETION, "out", settings=COPY | {"ming_edit_words.label": "full"})
    assert scores(one_set, DELETION)["full_accuracy"] == 50
    for name in "ab":
        say(f"out/del/edit_del_open/tts/{name}.wav", SHORT)
    found = scores(evaluate(DELETION, "out", settings=COPY), DELETION)
    assert (found["basic_accuracy"], found["full_accuracy"]) == (50, 100)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b|wavs/a.wav|adjusts the speed to 2|Hi", "line 3.*is not of the form file_name"),
        ("b|wavs/a.wav|speak faster|Hi|Hi", "line 3.*unclear which speed.*speed to 1.5"),
        ("b|wavs/b.wav|adjusts the speed to 2|Hi|Hi", r"line 3.*b\.wav is missing"),
        ("a|wavs/a.wav|adjusts the speed to 2|Hi|Hi", "line 3.*also on line 2"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(line, message):
    path = add_row("speed", "a", "adjusts the speed to 2", "Hi")
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        evaluate_system("ming_edit_speed", "dsp", COPY | NO_MODELS)


def test_only_a_tasks_own_files_are_downloaded_and_a_copy_gives_the_same_rows(monkeypatch):
    for kind, lang in (("speed", "en"), ("speed", "zh"), ("volume", "en"), ("volume", "zh")):
        add_row(kind, f"{kind}_{lang}", f"adjusts the {kind} to 0.5", '"Hi," he said', lang=lang)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(Path("hf").absolute()))
    with Hub("inclusionAI/Ming-Freeform-Audio-Edit-Benchmark", Path("copy")) as hub:
        hub.serve(monkeypatch)
        speed = task_record(evaluate_system("ming_edit_speed", "dsp", NO_MODELS))
        assert not any("vol" in name for name in hub.downloads)
        assert len(task_record(evaluate_system("ming_edit_volume", "dsp", NO_MODELS)).items) == 2
        assert len(set(hub.downloads)) == len(hub.downloads)
    assert speed.items[0].text == '"Hi," he said'
    shutil.copytree("copy", "all/Ming-Freeform-Audio-Edit")
    path = Path("all/Ming-Freeform-Audio-Edit/meta/time_stretch/meta_en_time_stretch.csv")
    resaved = path.read_text().replace(HEADER, "||||").replace('"Hi," he said', '"""Hi,"" he said"')
    path.write_text(resaved, encoding="utf-8-sig", newline="\r\n")
    copied = evaluate_system("ming_edit_speed", "dsp", NO_MODELS | {"data_dir": "all"})
    assert task_record(copied).signature == speed.signature


def test_dsp_has_small_errors_and_doing_nothing_has_the_whole_amount():
    errors = {"speed": "duration_error", "volume": "level_error", "pitch": "pitch_error"}
    settings = {"manifest": "sample"} | NO_MODELS
    tasks = ",".join(f"ming_edit_{kind}" for kind in errors)
    results = evaluate_system(tasks, "dsp", settings)
    found = [scores(results, f"ming_edit_{kind}")[name] for kind, name in errors.items()]
    assert all(error < limit for error, limit in zip(found, (0.1, 1, 0.3), strict=True)), found
    samples, rate = soundfile.read(VOICE)
    noise = np.random.default_rng(0).normal(0, 0.1, rate), rate
    clips = [VOICE, (samples * 0, rate), noise]
    nothing = score_clips(clips, task="ming_edit_pitch", ids="pitch0", **settings)
    assert [each.value for each in nothing] == pytest.approx([3, 12, 12], abs=0.01)
    with pytest.raises(InputError, match="cannot do ming_edit_deletion: it changes only the speed"):
        evaluate_system(DELETION, "dsp", settings)


def test_a_louder_clip_keeps_its_level_when_a_peak_passes_full_scale():
    add_row("volume", "a", "adjusts the volume to 1.6", "Hi")
    samples, rate = soundfile.read(VOICE)
    soundfile.write("copy/wavs/a.wav", 0.9 * samples / np.abs(samples).max(), rate)
    results = evaluate_system("ming_edit_volume", "dsp", COPY | NO_MODELS)
    assert scores(results, "ming_edit_volume")["level_error"] < 1


def test_on_real_speech_only_the_real_edit_is_faithful(models):
    samples, rate = soundfile.read(VOICE)  # "I found the keys under the sofa."
    cut, other = samples[: int(0.9 * rate)], VOICE.with_name("ljspeech-4.flac")
    clips = [(cut, rate), VOICE, (samples * 0, rate), other]
    settings = {"manifest": "sample", "asr_model": WHISPER, "skip_metrics": "voice_similarity"}
    found = score_clips(clips, task=DELETION, ids="basic-deletion0", **settings)
    assert [each.values["faithful_accuracy"] for each in found] == [100, 0, 0, 0]
    # Upstream passes the input too, since the transcript's "sofa." is not "sofa".
    assert [each.values["accuracy"] for each in found] == [100, 100, 0, 100]


def test_a_dialect_needs_the_judge_and_the_words_and_a_changed_clip(heard_by, gemini):
    write_scripts("copy")
    text = "我们明天去海边"
    for name, said in {"right": text, "words": "今天不下雨", "same": text}.items():
        say(f"out/dialect/dialect_basic_zh/tts/dialect_{name}.wav", said)
        add_row("dialect", name, "Change the accent of the speech to Chengdu.", text, lang="zh")
    say("copy/wavs/same.wav", text)
    gemini.script = lambda call: "这是四川话。"
    record = task_record(evaluate(DIALECT, "out", settings=COPY))
    found = {
        o.item_id: (o.values["accuracy"], o.values["faithful_accuracy"]) for o in record.outcomes
    }
    assert found == {"right": (100, 100), "words": (100, 0), "same": (100, 0)}
    assert {(call.prompt, call.kinds[0]) for call in gemini.calls} == {(PROMPTS["dialect"], "text")}
    assert "temperature" not in gemini.calls[0].body.get("generation_config", {})


def test_a_judged_task_and_a_word_edit_work_in_every_command(heard_by, gemini):
    write_scripts("copy")
    replies = {"good": "strong happy", "poor": "normal surprised"}
    for n in range(4):
        add_row("emotion", f"e{n}", "change the emotion to happy mood.", f"line {n}")
        add_row("deletion", f"d{n}", "delete 'old'", f"{OLD} {n}", f"{SHORT} {n}")
        for system, seconds, words in (("good", 0.3, SHORT), ("poor", 0.5, OLD)):
            say(f"{system}/emotion/emotion_basic_en/tts/e{n}.wav", f"line {n}", seconds)
            say(f"{system}/del/edit_del_basic/tts/d{n}.wav", f"{words} {n}")
    gemini.script = lambda call: replies["good" if call.seconds < 0.4 else "poor"]
    Path("runs").mkdir()
    for system, faithful in (("good", 100), ("poor", 0)):
        results = evaluate(f"{EMOTION},{DELETION}", system, settings=COPY)
        found = scores(results, EMOTION)
        assert (found["accuracy"], found["faithful_accuracy"]) == (100, faithful)
        assert scores(results, DELETION)["faithful_accuracy"] == faithful
        shutil.copy(record_path(results), f"runs/record_{system}.json")
    good, poor = "runs/record_good.json", "runs/record_poor.json"
    assert {call.prompt for call in gemini.calls} == {PROMPTS["emotion"]}
    assert "Ming-UniAudio" in stepeval("compare", poor, good, "--paper").stdout
    assert "faithful" in stepeval("table", good, poor, "--format", "latex").stdout.lower()
    stepeval("leaderboard", "runs", "-o", "board")
    assert "faithful_accuracy" in Path("board/leaderboard.json").read_text(encoding="utf-8")
    stepeval("report", good, poor, "-o", "report.html")
    assert "faithful_accuracy" in Path("report.html").read_text(encoding="utf-8")
    floors = "--floor", "accuracy=0", "--floor", "faithful_accuracy=90"
    stepeval("gate", good, "--baseline", poor, *floors)
    stepeval("gate", poor, "--baseline", good, *floors, status=1)
    stepeval("listen", "make", poor, "-o", "labels", "--clips", 4, "--no_checks")
    trials = read_key(Path("labels")).trials
    assert {(t.verdict, t.values["happy"], t.values["sad"]) for t in trials} == {
        ("surprised", 100, 0)
    }
    edits = "--kind", "mos", "--aspect", "effectiveness", "--clips", 4, "--no_checks"
    stepeval("listen", "make", good, "-o", "ratings", *edits)
    assert "delete 'old'" in {trial.prompt.text for trial in read_key(Path("ratings")).trials}
    audit = stepeval("audit", good, "--checks", "itself", "--json").json
    assert (audit["metric"], audit["clips"]) == ("accuracy", 4)
    gemini.script = lambda call: "normal neutral"
    other = "--judge_model", "gemini-2.5-pro"
    moved = stepeval("rejudge", good, "-o", "new", *other, "--json").json["scores"]
    assert [(each["before"]["value"], each["after"]["value"]) for each in moved] == [(100, 0)] * 2
