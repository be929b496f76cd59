"""Running the real commands, and reading what they leave."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import lm_eval
import pytest
from lm_eval.tasks import TaskManager

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.io.records import read_record
from tests.support.benchmark import REPOSITORY
from tests.support.warm import WarmProcess

BIN = Path(sys.executable).parent
BASE_INSTALL = Path(__file__).with_name("base_install")
EMOTION = "step_audio_edit_emotion"
STYLE = "step_audio_edit_style"
PARALINGUISTIC = "step_audio_edit_paralinguistic"

_started = []


def run(program, *arguments, status=0, **options):
    with start(program, *arguments, **options) as process:
        try:
            output = process.communicate()
        finally:
            process.kill()  # if the test's time is over
    done = subprocess.CompletedProcess(arguments, process.returncode, *output)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr
    return done


def start(program, *arguments, cold=False, **options):
    """A new interpreter is started if `cold`, or if the test has changed how one starts."""
    command = [str(BIN / program), *map(str, arguments)]
    is_usual = options.keys() <= {"cwd", "errors"} and _at_start_up() == _USUAL_START_UP
    if cold or program == "python" or not is_usual:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        _started.append(subprocess.Popen(command, **pipes, **options))
    else:
        _started.append(WarmProcess(command, **options))
    return _started[-1]


def kill_started():
    """End what a test left running, as it does when it fails."""
    while _started:
        process = _started.pop()
        process.kill()
        process.wait()


def _at_start_up():
    read_then = ("PYTHON", "LANG", "LC_", "STEPEVAL_AUTOLOAD")
    return {name: value for name, value in os.environ.items() if name.startswith(read_then)}


_USUAL_START_UP = _at_start_up() | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(BASE_INSTALL), os.getenv("PYTHONPATH")]))
}


def the_error(done):
    (message,) = [line for line in done.stderr.splitlines() if line.startswith("stepeval: error")]
    return message


def on_files(task, path="clips"):
    return "--tasks", task, "--model", "stepeval", "--model_args", f"system=files,path={path}"


def results_in(folder):
    return json.loads(max(Path(folder).rglob("results_*.json")).read_text(encoding="utf-8"))


def scores(results, task):
    return {
        key.removesuffix(",none"): value
        for key, value in results["results"][task].items()
        if key.endswith(",none")
    }


def record_of(results):
    return read_record(Path(results["stepeval"]["record"]))


def with_no_score(call, *arguments, **options):
    """Runs `call`, in which no row succeeds. Returns results that hold only the record's path."""
    with pytest.raises(IncompleteError, match="No row succeeded"):
        call(*arguments, **options)
    return {"stepeval": {"record": max(Path("cache/records").glob("record_*.json"))}}


def task_record(results):
    return record_of(results).tasks[0]


def failures(results):
    return Counter(o.failure.cause for o in task_record(results).outcomes if o.failure)


def evaluate_system(task, system, settings=None, **arguments):
    """`evaluate` for a system that makes clips."""
    options = {n: arguments.pop(n) for n in ("limit", "predict_only", "include") if n in arguments}
    return evaluate(task, None, {"system": system, **arguments}, settings=settings, **options)


def evaluate(task, path="clips", arguments=None, include=None, settings=None, **options):
    """`simple_evaluate` on files, without the seconds that lm-eval takes to index its own tasks."""
    manager = TaskManager(
        include_path=[REPOSITORY / "tasks", *([include] if include else [])],
        include_defaults=False,
        metadata=settings,
    )
    return lm_eval.simple_evaluate(
        model="stepeval",
        model_args=({"system": "files", "path": str(path)} if path else {}) | (arguments or {}),
        tasks=task.split(","),
        task_manager=manager,
        **options,
    )
