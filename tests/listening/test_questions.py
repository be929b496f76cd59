"""What a `label` test asks in each suite, and that an answer counts as the same verdict would."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext import evaluate, sdk
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.core.setup import TaskSetup
from stepeval_ext.core.signature import UNKNOWN
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.io.records import read_record
from stepeval_ext.suites.instruct_tts_eval.scoring import CONSISTENCY
from tests.support import releases
from tests.support.benchmark import write_jsonl
from tests.support.clips import write_clip
from tests.support.listening_runs import (
    EMOTIONS,
    answer,
    make,
    run_with_clips,
    task_with_clips,
    worst,
)
from tests.support.making import MARKER
from tests.support.records import grid, saved, stepeval, whole_task

SUITE = """
from stepeval_ext import sdk

def unused(context): ...

def judge_metric(context, item_set):
    def ask(item, clip):
        question = sdk.Question(("Is it loud?", clip), choices=CHOICES)
        return sdk.JudgeRequest("verdict", question, lambda reply: None, for_listeners=REWORDED)

    metric = sdk.Metric("accuracy", higher_is_better=True, low=0, high=100, failure_value=0)
    criterion = sdk.judged_criterion(metric, ask, lambda item, verdict: WORTH * (verdict == "yes"))
    return sdk.Scorecard((criterion,), ("accuracy",), "e" * 64)
"""


@pytest.fixture
def released(monkeypatch):
    """Runs of the real command, on a few rows of each suite."""
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "benchmark")  # their records do not say it
    releases.unpack(releases.STORED / "6c05fdd")


def with_outcomes(key):
    tasks = {task.name: task for task in key.tasks}
    for trial in key.trials:
        task = tasks[trial.task]
        position = [item.id for item in task.items].index(trial.item_id)
        yield trial, task.items[position], task.runs[trial.runs[0]].outcomes[position]


def test_the_benchmarks_subsets_offer_the_choices_that_the_judge_had(released):
    key, _ = make("out/files")
    assert [task.judge_metric.name for task in key.tasks] == [
        "accuracy",
        "accuracy",
        "paralinguistic_score",
    ]
    for trial, item, _ in with_outcomes(key):
        if trial.task.endswith("paralinguistic"):
            assert (trial.prompt.text, trial.values) == (item.text, {"1": 1, "2": 2, "3": 3})
        else:
            assert [label for label, value in trial.values.items() if value] == [item.label]
            assert len(trial.values) == 3
            assert not trial.prompt.text

    from_file, _ = make("out/judge-emotion/judged.jsonl", folder="judged")
    assert {tuple(trial.values) for trial in from_file.trials} == {("happy", "sad", "natural")}


def test_listeners_who_answer_as_the_judge_did_give_the_runs_own_scores(released):
    key, _ = make("out/files")
    answer(key, ann=lambda t: t.verdict if t.verdict in t.values else worst(t))
    record = read_record(next(Path("out/files").rglob("record_*.json")))
    own = [task.scores[task.headline[0]].value for task in record.tasks]
    scores = stepeval("listen", "score", "test", "--json").json["scores"]
    for name in ("judge", "listeners", "corrected"):
        assert [each[name]["value"] for each in scores] == pytest.approx(own)


def test_a_run_of_one_label_still_offers_them_all(small):
    task = task_with_clips("ours", grid(texts=1, labels=["sad"]))
    key, _ = make(saved("ours", replace(task, setup=TaskSetup())))
    assert list(key.trials[0].values) == EMOTIONS
    assert key.trials[0].prompt.choices["natural"] == {"en": "Neutral", "zh": "中性"}


def test_a_verdict_is_spelled_as_the_choices_are():
    items = grid(texts=1, speakers=1, labels=["natural", "sad"], langs=["en"])
    key, _ = make(run_with_clips("ours", items, {"sad-en0-0": "neutral"}))
    assert [trial.verdict for trial in key.trials] == ["natural", "natural"]


def test_a_task_that_an_old_record_does_not_describe_is_not_guessed():
    task = task_with_clips("ours", grid(texts=1, labels=["calm", "bored"]), name="moods")
    run = saved("ours", replace(task, setup=TaskSetup()))
    assert "--include_path" in stepeval("listen", "make", run, "-o", "test", status=2).stderr
    key, _ = make(run, "--include_path", releases.STORED / "moods")
    assert list(key.trials[0].values) == ["calm", "bored", "excited", "natural"]


def test_a_run_with_no_judge_is_asked_the_judges_question(tmp_path, monkeypatch):
    monkeypatch.setenv("MARKER_LOG", str(tmp_path / "marker.log"))
    rows = [{"id": n, "text": f"Hi {n}.", "instruction": "Low.", "gender": "male"} for n in "abc"]
    write_jsonl(Path("rows.jsonl"), rows)
    settings = {"manifest": "rows.jsonl", "judge": "skip", "skip_metrics": "wer"}
    evaluate(MARKER, "instruct_audio_speech", 2, "out", **settings)
    monkeypatch.chdir("out")
    key, _ = make(".")
    assert [trial.values for trial in key.trials] == [{"female": 0, "male": 100, "none": 0}] * 2
    assert key.tasks[0].judge_metric is None


def test_instruct_audio_asks_about_one_of_the_rows_attributes(released):
    key, _ = make("out/class", "--tasks", "instruct_audio_speech,instruct_audio_music")
    asked = set()
    for trial, item, _ in with_outcomes(key):
        (right,) = [choice for choice, value in trial.values.items() if value == 100]
        assert set(trial.values.values()) == {0, 100}
        asked |= {name for name, target in item.details.items() if target == right}
        assert right in item.details.values()
    assert len(asked) > 4

    key, _ = make("out/class", "--tasks", "instruct_audio_speech", "--metric", "gender_accuracy")
    for trial, item, outcome in with_outcomes(key):
        heard = json.loads(outcome.verdicts["attributes"].value)["gender"]
        assert trial.verdict == heard
        assert trial.values[heard] == outcome.values["gender_accuracy"]
        assert trial.values[item.details["gender"]] == 100


def test_audiorole_plays_the_reference_and_a_reply_without_words_fails(released):
    record = read_record(next(Path("out/measured").rglob("record_*.json")))
    task = next(task for task in record.tasks if task.name == "my_audiorole")
    (item,), (outcome,) = task.items, task.outcomes
    wordless = Outcome("x", None, outcome.clip, values={"cp": 0}, measurements={"transcript": "."})
    items, outcomes = (replace(item, id="x"), item), (wordless, outcome)
    signature = replace(task.signature, data=UNKNOWN)
    run = saved("roles", replace(task, signature=signature, items=items, outcomes=outcomes))
    key, _ = make(run, "--include_path", "mine")
    assert [trial.values for trial in key.trials] == [
        {"0": 0, "1": 0, "2": 0},
        {"0": 0, "1": 1, "2": 2},
    ]
    assert (key.tasks[0].metric.name, key.trials[1].prompt.reference) == (
        "cp",
        item.inputs["reference"],
    )
    key, _ = make(run, "--include_path", "mine", "--metric", "cq")
    assert key.trials[1].prompt.reference == item.inputs["question"]
    assert [trial.verdict for trial in key.trials] == [None, outcome.verdicts["cq"].value]


def test_a_task_with_no_choice_is_refused_or_left_out(released):
    arguments = "out/measured", "--tasks", "my_seed_tts_en", "--include_path", "mine", "-o", "test"
    assert "Use --kind mos" in stepeval("listen", "make", *arguments, status=2).stderr
    key, printed = make("out/class", "--clips", 10, "--metadata", "manifest=sample")
    assert len(key.tasks) == 5
    assert "leaves out audio_edit_critique" in printed.stderr


def test_instruct_tts_eval_shows_the_instruction():
    Path("data/eval").mkdir(parents=True)
    Path("data/eval/eval_prompt.txt").write_text("<此处插入待评测的语音风格描述>", encoding="utf-8")
    items = [Item(f"r{n}", "Hi.", "en", "", "DSD", details={"DSD": f"Slow {n}."}) for n in range(2)]
    verdicts, values = {"consistency": Verdict("true", "true", "judge")}, {"consistency": 100.0}
    made = task_with_clips("ours", items).outcomes
    outcomes = [Outcome(o.item_id, None, o.clip, verdicts=verdicts, values=values) for o in made]
    task = whole_task(items, outcomes, "instruct_tts_eval_en", (CONSISTENCY,), {"prompt": UNKNOWN})
    key, _ = make(saved("ours", task), "--metadata", "data_dir=data")
    assert [(trial.prompt.text, trial.values) for trial in key.trials] == [
        (f"Slow {n}.", {"true": 100, "false": 0}) for n in range(2)
    ]


def another_packages_run(choices=("yes", "no"), worth=100, reworded=""):
    Path("own").mkdir()
    settings = f"CHOICES, WORTH, REWORDED = {choices}, {worth}, [{reworded}]"
    Path("own/loud.py").write_text(f"{SUITE}\n{settings}", encoding="utf-8")
    Path("own/loud.yaml").write_text(
        "task: loud\nclass: !function stepeval_ext.harness.task.AudioTask\n"
        "items: !function loud.unused\naudio_generation: !function loud.unused\n"
        "judge_metric: !function loud.judge_metric\nmetadata: {version: 1}\n"
    )
    run = run_with_clips("ours", grid(texts=1, labels=["yes"]), name="loud")
    return run, "--include_path", "own"


def test_another_packages_question_is_asked_as_it_is():
    trial = make(*another_packages_run())[0].trials[0]
    assert (trial.prompt.question["zh"], trial.values) == ("Is it loud?", {"yes": 100, "no": 0})


def test_another_package_may_word_its_question_in_one_language_or_both():
    words = {"en": "Loud?", "zh": "响吗？"}, {"no": {"en": "Soft"}, "yes": "Loud"}
    reworded = f"sdk.ListenerQuestion{words}"
    trial = make(*another_packages_run(choices=(), reworded=reworded))[0].trials[0]
    assert trial.prompt.question == {"en": "Loud?", "zh": "响吗？"}
    assert [words["zh"] for words in trial.prompt.choices.values()] == ["Soft", "Loud"]
    assert (trial.values, trial.verdict) == ({"no": 0, "yes": 100}, "yes")


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"choices": ()}, "no metric comes from one question with a list of choices"),
        ({"worth": 50}, "scored the verdict 'yes' on the row yes-en0-0 as 100"),
        # One part of a verdict says nothing of a metric that is not the mean of the parts.
        ({"reworded": "sdk.ListenerQuestion('?', {'yes': 'Y'}, metric='x')"}, "no metric comes"),
        ({"reworded": "sdk.ListenerQuestion('?', {})"}, "has no choices"),
    ],
)
def test_a_question_that_would_not_give_the_runs_metric_is_refused(suite, message):
    done = stepeval("listen", "make", *another_packages_run(**suite), "-o", "test", status=2)
    assert message in done.stderr


def test_any_task_with_an_original_and_an_instruction_has_the_aspects_of_an_edit():
    original = inspect_clip(write_clip(Path("original.wav").absolute(), "before"))
    edit = {"details": {sdk.INSTRUCTION: "Faster."}, "inputs": {sdk.ORIGINAL: original}}
    items = [replace(item, **edit) for item in grid(texts=1, speakers=1)]
    run = run_with_clips("ours", items, name="not_installed")
    prompt = make(run, "--kind", "mos", "--aspect", "preservation")[0].trials[0].prompt
    assert (prompt.text, prompt.reference) == ("Faster.", original)
