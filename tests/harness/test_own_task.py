"""A user's copy of a task's YAML."""

from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import evaluate, on_files, results_in, run, scores

ROWS = [
    {"id": "a", "gen_text": "The lake is still.", "task_sub": "calm"},
    {"id": "b", "gen_text": "Is it over yet?", "task_sub": "bored"},
    {"id": "c", "gen_text": "Another form to fill in.", "task_sub": "bored"},
]
OWN_LABELS = {"# labels:": "labels:"}


def copy_task(changes=OWN_LABELS, subset="emotion", rows=ROWS):
    name = f"step_audio_edit_{subset}"
    text = (REPOSITORY / "tasks" / "step_audio_edit" / f"{name}.yaml").read_text()
    for old, new in {f"task: {name}": "task: moods", "# rows:": "rows:", **changes}.items():
        assert old in text
        text = text.replace(old, new)
    write_jsonl(Path("mine/my_rows.jsonl"), rows)
    Path("mine/moods.yaml").write_text(text)
    for item, heard in {"a": "calm", "b": "bored", "c": "excited"}.items():
        write_clip(Path(f"clips/moods/iter_1/{item}.wav"), f"{heard} {item}")


def test_own_texts_and_labels_run_with_include_path_and_no_download(gemini):
    copy_task()
    run("lm_eval", *on_files("moods"), "--include_path", "mine", "--output_path", "out")
    assert scores(results_in("out"), "moods")["accuracy"] == (100 + 50) / 2
    assert all("calm, bored, excited" in call.prompt for call in gemini.calls)


def test_a_yaml_named_in_tasks_finds_its_rows_beside_it(gemini):
    copy_task()
    run("lm_eval", *on_files("mine/moods.yaml"), "--output_path", "out")
    assert scores(results_in("out"), "moods")["accuracy"] == 75


def test_rows_with_no_id_or_speaker_serve_as_their_own_manifest(gemini):
    rows = [
        {"gen_text": r["gen_text"], "task_sub": r["task_sub"]}
        | {"audio_path": f"clips/moods/iter_1/{r['id']}.wav"}
        for r in ROWS
    ]
    copy_task(rows=rows)
    assert (
        scores(evaluate("moods", "mine/my_rows.jsonl", include="mine"), "moods")["accuracy"] == 75
    )


def test_an_own_prompt_is_sent_as_written(gemini):
    copy_task({"# labels:": "prompt: 'Calm or bored? {{JSON}}' #"})
    assert scores(evaluate("moods", include="mine"), "moods")["accuracy"] == 75
    assert {call.prompt for call in gemini.calls} == {"Calm or bored? {{JSON}}"}


def test_labels_that_the_prompt_never_offers_are_refused_rather_than_scored_zero(benchmark):
    copy_task({})
    with pytest.raises(
        InputError, match=r"does not offer bored, calm.*labels: \['bored', 'calm'\]"
    ):
        evaluate("moods", include="mine")


def test_own_tagged_texts_get_the_benchmarks_prompt(benchmark, gemini):
    row = {"id": "a", "gen_text": "Well [Cough] no.", "task_sub": "[Cough]"}
    copy_task({}, "paralinguistic", [row])
    gemini.script = lambda call: "2"
    assert scores(evaluate("moods", include="mine"), "moods")["paralinguistic_score"] == 2
    assert "`Well [声音0] no.`" in gemini.calls[0].prompt


def test_a_yaml_setting_yields_to_the_environment_and_that_to_the_run(gemini, monkeypatch):
    copy_task(OWN_LABELS | {"  version: 1": "  version: 7\n  judge_model: gemini-4-neon"})

    def model(**settings):
        results = evaluate("moods", include="mine", settings=settings)
        assert results["versions"]["moods"] == 7
        return results["stepeval"]["signatures"]["moods"].split("answered:")[1].split("|")[0]

    assert model() == "gemini-4-neon"
    monkeypatch.setenv("STEPEVAL_JUDGE_MODEL", "gemini-3.8-flash")
    assert model() == "gemini-3.8-flash"
    assert model(judge_model="gemini-4-neon") == "gemini-4-neon"


@pytest.mark.parametrize(
    ("changes", "rows", "message"),
    [
        ({"# labels:": "lables:"}, ROWS, "unknown key 'lables'. Did you mean 'labels'"),
        ({"  # labels:": "labels:"}, ROWS, "unknown key 'labels'.*under dataset_kwargs"),
        ({"# labels: [calm": "labels: [no"}, ROWS, "'labels' must be a list of words"),
        (OWN_LABELS | {"version: 1": "jugde: skip"}, ROWS, "Did you mean 'judge'"),
        ({"# labels: [calm": "labels: [calm+, calm"}, ROWS, "differ only in case or punctuation"),
        (OWN_LABELS, [*ROWS, ROWS[0]], "line 4: the id 'a' is also on line 1"),
        (OWN_LABELS, [ROWS[0] | {"lang": "en"}, ROWS[1]], "line 2: the row has no 'lang'"),
    ],
)
def test_a_slip_in_the_copy_is_named(changes, rows, message):
    copy_task(changes, rows=rows)
    with pytest.raises(InputError, match=message):
        evaluate("moods", include="mine")
