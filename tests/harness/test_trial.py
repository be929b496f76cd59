from pathlib import Path

from stepeval_ext.io.records import read_record
from stepeval_ext.suites.step_audio_edit.trial import CLIPS
from tests.support.commands import (
    EMOTION,
    PARALINGUISTIC,
    STYLE,
    evaluate,
    results_in,
    run,
    scores,
    the_error,
    with_no_score,
)


def test_the_bare_command_prints_a_trial_table_and_a_real_command():
    done = run("lm_eval", "--tasks", EMOTION, cold=True)
    assert f"|{EMOTION} (TRIAL)|" in done.stdout
    assert f"signature: TRIAL|task:{EMOTION}|" in done.stdout
    assert done.stdout.index("|accuracy_iter3") < done.stdout.index("| language |")
    assert "--model_args system=files,path=" in done.stdout
    assert "(TRIAL): 30 rows" in done.stdout.splitlines()[-2]


def test_all_three_tasks_improve_with_editing_and_never_call_a_service(gemini, monkeypatch):
    monkeypatch.setenv("STEPEVAL_JUDGE", "gemini")
    done = run("lm_eval", "--tasks", "step_audio_edit", "--output_path", "out", "--log_samples")
    assert gemini.urls == []
    assert "GEMINI_API_KEY is set, but the trial does not use it" in done.stderr
    results = results_in("out")
    for task in (EMOTION, STYLE):
        assert scores(results, task)["accuracy"] > scores(results, task)["accuracy_iter0"] + 20
    ratings = scores(results, PARALINGUISTIC)
    assert ratings["paralinguistic_score"] > ratings["paralinguistic_score_iter0"] + 1
    files = list(Path("out/TRIAL").iterdir())
    assert len(files) == 5
    assert all("TRIAL" in file.read_text(encoding="utf-8") for file in files)


def test_only_the_iterations_asked_for_are_judged_though_earlier_ones_are_made():
    whole = scores(evaluate(EMOTION, path=None, limit=10), EMOTION)
    results = evaluate(EMOTION, path=None, limit=10, settings={"iters": 2})
    assert [name for name in scores(results, EMOTION) if "iter" in name] == [
        "accuracy_iter2",
        "accuracy_iter2_stderr",
        "upstream_accuracy_iter2",
        "upstream_accuracy_iter2_stderr",
    ]
    assert scores(results, EMOTION)["accuracy"] == whole["accuracy_iter2"]


def test_a_system_that_raises_fails_that_iteration_and_all_later_ones(monkeypatch):
    from stepeval_ext.systems.dsp import DspEditor

    edit = DspEditor.edit

    def fragile(self, request):
        if request.iteration == 2:
            raise RuntimeError("out of memory")
        return edit(self, request)

    monkeypatch.setattr(DspEditor, "edit", fragile)
    results = with_no_score(evaluate, EMOTION, path=None, limit=5)
    (task,) = read_record(Path(results["stepeval"]["record"])).tasks
    assert (task.coverage, task.failure_rate) == (100, 50)
    assert [str(outcome.failure) for outcome in task.outcomes[:4]] == [
        "None",
        "None",
        *["the system raised: RuntimeError: out of memory"] * 2,
    ]


def test_model_arguments_without_a_system_are_an_error_not_a_trial():
    done = run("lm_eval", "--tasks", EMOTION, "--model_args", "path=clips", status=2)
    assert "no system" in the_error(done)
    assert "TRIAL" not in done.stdout


def test_the_shipped_clips_are_under_a_megabyte():
    assert 0 < sum(file.stat().st_size for file in CLIPS.iterdir()) < 1_000_000
