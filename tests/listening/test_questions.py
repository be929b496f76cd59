"""What a `label` test asks in each suite, and that an answer counts as the same verdict would."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.io.records import read_record
from stepeval_ext.suites.instruct_tts_eval.scoring import CONSISTENCY
from tests.support import releases
from tests.support.listening_runs import answer, make, run_with_clips, task_with_clips, worst
from tests.support.records import grid, saved, stepeval, task_from

EMOTIONS = ["happy", "sad", "angry", "surprised", "fear", "natural"]
SUITE = """
from stepeval_ext import sdk

def unused(context): ...

def judge_metric(context, item_set):
    def ask(item, clip):
        question = sdk.Question(("Is it loud?", clip), choices=CHOICES)
        return sdk.JudgeRequest("verdict", question, lambda reply: None)

    metric = sdk.Metric("accuracy", higher_is_better=True, low=0, high=100, failure_value=0)
    criterion = sdk.judged_criterion(metric, ask, lambda item, verdict: WORTH * (verdict == "yes"))
    return sdk.Scorecard((criterion,), ("accuracy",), "e" * 64)
"""


@pytest.fixture
def released():
    """Runs of the real command, on a few rows of each suite."""
    releases.unpack(releases.STORED / "6c05fdd")


def with_outcomes(key):
    tasks = {task.name: task for task in key.tasks}
    for trial in key.trials:
        task = tasks[trial.task]
        position = [item.id for item in task.items].index(trial.item_id)
        yield trial, task.items[position], task.runs[trial.runs[0]].outcomes[position]


def test_the_benchmarks_subsets_need_none_of_its_files(released):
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
            assert len(trial.values) == (6 if trial.task.endswith("emotion") else 8)
            assert not trial.prompt.text

    from_file, _ = make("out/judge-emotion/judged.jsonl", folder="judged")
    assert {tuple(trial.values) for trial in from_file.trials} == {tuple(EMOTIONS)}


def test_listeners_who_answer_as_the_judge_did_give_the_runs_own_scores(released):
    key, _ = make("out/files")
    answer(key, ann=lambda t: t.verdict if t.verdict in t.values else worst(t))
    record = read_record(next(Path("out/files").rglob("record_*.json")))
    own = [task.scores[task.headline[0]].value for task in record.tasks]
    scores = stepeval("listen", "score", "test", "--json").json["scores"]
    for name in ("judge", "listeners", "corrected"):
        assert [each[name]["value"] for each in scores] == pytest.approx(own)


def test_a_run_of_one_label_still_offers_them_all():
    key, _ = make(run_with_clips("ours", grid(texts=1, labels=["sad"])))
    assert list(key.trials[0].values) == EMOTIONS
    assert key.trials[0].prompt.choices["natural"] == {"en": "Neutral", "zh": "中性"}


def test_a_verdict_is_spelled_as_the_choices_are():
    items = grid(texts=1, speakers=1, labels=["neutral", "sad"], langs=["en"])
    key, _ = make(run_with_clips("ours", items, {"sad-en0-0": "natural"}))
    assert [trial.verdict for trial in key.trials] == ["neutral", "neutral"]
    assert list(key.trials[0].values) == [*EMOTIONS[:-1], "neutral"]


def test_an_own_task_offers_the_labels_of_its_file():
    run = run_with_clips("ours", grid(texts=1, labels=["calm", "bored"]), name="moods")
    key, _ = make(run, "--include_path", releases.STORED / "moods")
    assert list(key.trials[0].values) == ["calm", "bored", "excited", "natural"]
    key, printed = make(run)
    assert list(key.trials[0].values) == ["bored", "calm", "natural"]
    assert "the judge may have had more" in printed.stderr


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
    run = saved("roles", replace(task, items=items, outcomes=outcomes))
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
    arguments = "out/measured", "--tasks", "seed_tts_en", "-o", "test"
    assert "Use --kind mos" in stepeval("listen", "make", *arguments, status=2).stderr
    key, printed = make("out/class", "--clips", 10)
    assert len(key.tasks) == 5
    assert "leaves out audio_edit_critique" in printed.stderr


def test_instruct_tts_eval_shows_the_instruction():
    Path("data/eval").mkdir(parents=True)
    Path("data/eval/eval_prompt.txt").write_text("<此处插入待评测的语音风格描述>", encoding="utf-8")
    items = [Item(f"r{n}", "Hi.", "en", "", "DSD", details={"DSD": f"Slow {n}."}) for n in range(2)]
    verdicts, values = {"consistency": Verdict("true", "true", "judge")}, {"consistency": 100.0}
    made = task_with_clips("ours", items).outcomes
    outcomes = [Outcome(o.item_id, None, o.clip, verdicts=verdicts, values=values) for o in made]
    run = saved("ours", task_from(items, outcomes, "instruct_tts_eval_en", (CONSISTENCY,)))
    key, _ = make(run, "--data_dir", "data")
    assert [(trial.prompt.text, trial.values) for trial in key.trials] == [
        (f"Slow {n}.", {"true": 100, "false": 0}) for n in range(2)
    ]


@pytest.mark.parametrize(
    ("choices", "worth", "message"),
    [
        (("yes", "no"), 100, None),
        ((), 100, "no metric comes from one question with a list of choices"),
        (("yes", "no"), 50, "scored the verdict 'yes' on the row yes-en0-0 as 100"),
    ],
)
def test_another_packages_question_is_asked_as_it_is(choices, worth, message):
    Path("own").mkdir()
    Path("own/loud.py").write_text(f"{SUITE}\nCHOICES, WORTH = {choices}, {worth}")
    Path("own/loud.yaml").write_text(
        "task: loud\nclass: !function stepeval_ext.harness.task.AudioTask\n"
        "items: !function loud.unused\naudio_generation: !function loud.unused\n"
        "judge_metric: !function loud.judge_metric\n"
    )
    run = run_with_clips("ours", grid(texts=1, labels=["yes"]), name="loud")
    if message:
        done = stepeval("listen", "make", run, "--include_path", "own", "-o", "test", status=2)
        assert message in done.stderr
    else:
        trial = make(run, "--include_path", "own")[0].trials[0]
        assert (trial.prompt.question["en"], trial.values) == ("Is it loud?", {"yes": 100, "no": 0})
