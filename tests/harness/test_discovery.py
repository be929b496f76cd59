"""Being found by lm-eval, and leaving it alone otherwise."""

import os
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.commands import EMOTION, on_files, results_in, run, scores, the_error


def python(code, **variables):
    return run("python", "-c", textwrap.dedent(code), env=os.environ | variables)


@pytest.fixture
def text_task():
    write_jsonl(Path("rows.jsonl"), [{"q": "1+1", "a": "lol"}, {"q": "2+2", "a": "4"}])
    Path("mine").mkdir()
    Path("mine/sums.yaml").write_text(
        "task: sums\ndataset_path: json\ndataset_kwargs: {data_files: {test: rows.jsonl}}\n"
        "test_split: test\ndoc_to_text: q\ndoc_to_target: a\nmetric_list: [{metric: exact_match}]\n"
    )


def test_starting_python_loads_only_the_watcher():
    code = "import sys; print(*sorted(sys.modules))"
    loaded = set(python(code).stdout.split())
    assert {name for name in loaded if "stepeval" in name or "lm_eval" in name} == {
        "stepeval_ext",
        "stepeval_ext.harness",
        "stepeval_ext.harness.autoload",
    }
    assert not loaded & {"typing", "pathlib", "logging"}


def test_a_run_without_our_tasks_prints_the_same_with_and_without_the_hooks(text_task):
    arguments = "--model", "dummy", "--tasks", "sums", "--include_path", "mine"
    hooked = run("lm_eval", *arguments, "--metadata", '{"jugde": 1, "token": "x"}')
    plain = run("lm_eval", *arguments, env=os.environ | {"STEPEVAL_AUTOLOAD": "0"})
    assert "exact_match" in hooked.stdout
    assert hooked.stdout == plain.stdout


def test_a_text_task_beside_ours_is_refused_before_any_call(text_task, small, gemini):
    Path("clips").mkdir()
    done = run("lm_eval", *on_files(f"{EMOTION},sums"), "--include_path", "mine", status=2)
    assert "cannot answer the task 'sums'" in the_error(done)
    assert gemini.urls == []


def test_another_model_is_refused_with_the_right_one():
    done = run("lm_eval", "--tasks", EMOTION, "--model", "dummy", status=2)
    assert "--model stepeval" in the_error(done)


def test_stepeval_run_needs_no_pth_file(monkeypatch):
    monkeypatch.setenv("STEPEVAL_AUTOLOAD", "0")
    run("stepeval", "run", "--tasks", EMOTION, "--limit", 5, "-o", "out")
    assert scores(results_in("out"), EMOTION)["coverage"] == 100


def test_register_works_after_lm_eval_was_imported_and_hides_none_of_its_own():
    done = python(
        f"""
        from lm_eval import simple_evaluate
        from lm_eval.api.registry import get_model, model_registry
        import stepeval_ext

        get_model("dummy")
        print("stepeval" in model_registry)
        stepeval_ext.register()
        stepeval_ext.register()
        results = simple_evaluate(model="stepeval", tasks=["{EMOTION}"], limit=5)
        print(results["results"]["{EMOTION}"]["coverage,none"], "hf" in model_registry)
        """,
        STEPEVAL_AUTOLOAD="0",
    )
    assert done.stdout.split() == ["False", "100.0", "True"]


def test_moved_hook_points_give_one_warning_and_leave_lm_eval_working():
    for package in ("", "tasks", "_cli"):
        Path("lm_eval", package).mkdir()
        Path("lm_eval", package, "__init__.py").write_text(
            "class TaskManager:\n    def __init__(self, folders=()): self.folders = folders\n"
        )
    done = python("import lm_eval._cli, lm_eval.tasks as t; print(t.TaskManager().folders)")
    assert done.stdout == "()\n"
    assert done.stderr.count("does not fit this version of lm-eval") == 1


def test_the_wheel_ships_tasks_configs_clips_and_the_pth_file_and_runs_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("LMEVAL_LOG_LEVEL", "INFO")  # lm-eval then says where the task is
    run("python", "-m", "build", "--wheel", "--no-isolation", "-o", "dist", REPOSITORY)
    (wheel,) = Path("dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        archive.extractall("site")
    assert {"stepeval.pth", "stepeval_ext/configs/paper.yaml"} <= set(names)
    fields = next(Path("site").glob("*.dist-info/METADATA")).read_text().partition("\n\n")[0]
    assert not [line for line in fields.splitlines() if "torch" in line and "extra ==" not in line]
    # -S reads no .pth file, so the checkout is out of sight and the wheel's own file is used.
    libraries = next(path for path in sys.path if path.endswith("site-packages"))
    code = (
        f"import site, sys; site.addsitedir('site'); sys.path.append({libraries!r}); "
        "from lm_eval.__main__ import cli_evaluate; cli_evaluate()"
    )
    done = run("python", "-S", "-c", code, "--tasks", EMOTION, "--limit", 5)
    assert f"{EMOTION} (TRIAL)" in done.stdout
    assert str(tmp_path / "site" / "stepeval_ext" / "tasks") in done.stderr
