"""Runs of other suites than Step-Audio-Edit, and of a task with a question of its own."""

import json
from pathlib import Path

import pytest

from tests.support.audits import clips
from tests.support.benchmark import write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, evaluate, record_of
from tests.support.instructed import SPEECH, hears_what_the_clip_says, manifest, write_sound
from tests.support.listening_runs import answer, best, make
from tests.support.records import stepeval

OWN_YAML = """
task: my_mood
class: !function stepeval_ext.harness.task.AudioTask
items: !function my_mood.load_items
audio_generation: !function my_mood.protocol
judge_metric: !function my_mood.judge_metric
"""
OWN_CODE = """
from stepeval_ext import sdk

CHOICES = ("happy", "sad", "natural")
CHEER = sdk.Metric("cheer", higher_is_better=True, low=-1, high=1, failure_value=-1)

def load_items(context):
    items = [sdk.Item(str(n), f"Text {n}.", "en", "", "") for n in range(4)]
    return sdk.ItemSet(items, ("my_mood",))

def protocol(context):
    return sdk.OneClip(sdk.plain_request)

def ask(item, clip):
    question = sdk.Question(("Is it happy, sad or natural?", clip), choices=CHOICES)
    return sdk.JudgeRequest("mood", question, lambda reply: reply if reply in CHOICES else None)

def judge_metric(context, item_set):
    cheer = sdk.judged_criterion(CHEER, ask, lambda item, x: (x == "happy") - (x == "sad"))
    return sdk.Scorecard((cheer,), ("cheer",), "prompt")
"""
OWN_JUDGE = """
class Mine:
    local = True

    def answer(self, parts, choices):
        return choices[0]
"""
OWN = ("--include_path", "own")


def record_path(results):
    return results["stepeval"]["record"]


@pytest.fixture
def instructed(gemini, monkeypatch):
    """Runs InstructTTSEval on six clips for each language. The judge finds the first row's fit."""
    Path("copy/eval").mkdir(parents=True)
    prompt = "Does it fit?\n<此处插入待评测的语音风格描述>"
    Path("copy/eval/eval_prompt.txt").write_text(prompt, encoding="utf-8")
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "copy")
    gemini.script = lambda call: json.dumps({"一致性": "yes" in call.says or "pro" in call.model})

    def run(*langs):
        settings, kinds = {}, ("APS", "DSD", "RP")
        for lang in langs:
            rows = [
                {"id": f"{lang}_{n}", "text": {"en": "Line", "zh": "句"}[lang] + str(n)}
                for n in (0, 1)
            ]
            for row, fits in zip(rows, ("yes", "no"), strict=True):
                for kind in kinds:
                    row[kind] = f"{kind} style of {row['id']}"
                    write_clip(Path(f"clips/{row['id']}_{kind}.wav"), f"{fits} {row[kind]}")
            file = write_jsonl(Path(f"{lang}.jsonl"), rows)
            settings[f"instruct_tts_eval_{lang}.manifest"] = str(file)
        tasks = ",".join(f"instruct_tts_eval_{lang}" for lang in langs)
        return record_path(evaluate(tasks, settings=settings))

    return run


def test_instruct_tts_eval_is_asked_as_its_run_was(instructed, gemini, audit):
    record = instructed("en")
    done = audit("--checks", "itself", "--against", "gemini:gemini-2.5-pro", file=record)
    assert (done.task, done.metric, done.calls) == ("instruct_tts_eval_en", "consistency", 6 + 6)
    assert {call.body["generation_config"]["temperature"] for call in gemini.calls} == {0}
    assert (done.itself["changed"]["value"], done.itself["score"]["value"]) == (0, 50)
    assert done.other["confusion"] == {"true": {"false": 3, "true": 3}}
    assert done.other["shifts"]["consistency"]["shift"]["value"] == -50

    key, _ = make(record)
    answer(key, ann=best)
    heard = audit("--checks", "people", file="test")
    assert (heard.calls, heard.people["accuracy"]) == (0, None)
    assert heard.people["shifts"]["consistency"]["shift"]["value"] == -50

    for flags, message in {
        ("--checks", "words"): "choices are not emotions",
        ("--prompt_file", "en.jsonl"): "is for the question of Step-Audio-Edit",
        ("--metric", "wer"): "Give --metric one of consistency, aps, dsd, rp",
        ("zh",): "No single task",
    }.items():
        assert message in audit(*flags, file=record, status=2).error


def test_the_judge_under_audit_is_the_runs_unless_another_is_named(emotion_rows, gemini, audit):
    def audited(settings, *flags, status=0):
        record = record_path(evaluate(EMOTION, settings=settings))
        return audit("--checks", "itself", *flags, file=record, status=status)

    pro, default = {"judge_model": "gemini-2.5-pro"}, "gemini:gemini-3.8-flash"
    done = audited(pro, "--against", "gemini")
    assert (done.judge, done.other["reference"]) == ("gemini:gemini-2.5-pro", default)
    assert audited(pro, "--judge", "gemini").judge == default

    Path(pro["judge_model"]).mkdir()
    assert "Give --judge and --judge_model" in audited(pro, status=2).error
    again = "rejudge", record_path(evaluate(EMOTION, settings=pro)), "--again", "now", "-o", "new"
    assert "Give the run's own --judge" in stepeval(*again, status=2).stderr
    Path("mine.py").write_text(OWN_JUDGE)
    calls = len(gemini.calls)
    assert "Give --judge FILE.py:CLASS" in audited({"judge": "mine.py:Mine"}, status=2).error
    assert len(gemini.calls) == calls


def test_the_tasks_of_a_run_share_one_estimate_and_one_can_be_chosen(instructed, audit, capsys):
    record = instructed("en", "zh")
    capsys.readouterr()
    done = audit("--checks", "itself", file=record)
    assert [(x["task"][-2:], x["itself"]["changed"]["clips"]) for x in done.tasks] == [
        ("en", 6),
        ("zh", 6),
    ]
    assert (done.calls, done.err.count("12 calls")) == (12, 1)
    assert audit("zh", "--checks", "itself", file=record).task == "instruct_tts_eval_zh"


def test_a_task_with_a_question_of_its_own_gets_every_check(listener, audit):
    Path("own").mkdir()
    Path("own/my_mood.yaml").write_text(OWN_YAML)
    Path("own/my_mood.py").write_text(OWN_CODE)
    clips(["happy", "happy", "happy", "sad"])
    record = record_path(evaluate("my_mood", include="own"))
    assert "--include_path" in audit(file=record, status=2).error

    listener.decide = lambda heard: "sad" if heard.peak < 0.1 else heard.words
    done = audit("mood", *OWN, "--judge_model", "gemini-2.5-pro", file=record)
    assert [*done.not_checked] == ["people"]
    assert done.other["confusion"] == {"happy": {"natural": 3}, "sad": {"natural": 1}}
    assert done.other["shifts"]["cheer"]["shift"]["value"] == -0.5
    assert [each["shift"]["value"] for each in done.signal] == [-1, 0, 0]
    assert [(x["result"], x["effect"]["clips"]) for x in done.words] == [("found", 16)]


def test_a_reply_with_several_fields_is_compared_by_its_value(gemini, audit):
    gemini.script = hears_what_the_clip_says
    rows = manifest(*[{"gender": "female", "age": "child", "text": f"Text {n}."} for n in range(3)])
    write_sound("clips/r0.wav", "gender=female,age=child")
    write_sound("clips/r1.wav", "gender=female")
    write_clip(Path("clips/r2.wav"), "too short to hear", seconds=0.01)
    results = evaluate(SPEECH, settings={"manifest": rows, "skip_metrics": "wer"})
    assert record_of(results).tasks[0].scores["control_accuracy"].value == 50

    gemini.script = lambda call: hears_what_the_clip_says(call).replace('"child"', '"none"')
    flags = "--checks", "other", "--judge_model", "gemini-2.5-pro"
    done = audit(*flags, file=record_path(results))
    assert (done.compared, done.coverage, done.calls) == ("values", 100, 2)
    assert (done.other["agreement"]["value"], done.other["kappa"]) == (50, None)
    assert done.other["shifts"]["control_accuracy"]["shift"]["value"] == -25
    assert done.notes == ["No figure counts the 1 clip whose value no judge decides."]
    gender = audit(*flags, "--metric", "gender_accuracy", file=record_path(results))
    assert (gender.calls, gender.other["confusion"]) == (0, {"100": {"100": 2}})
