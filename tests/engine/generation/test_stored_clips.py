"""Nothing is made twice, and nothing stale is scored."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.commands import (
    EMOTION,
    evaluate_system,
    failures,
    record_of,
    run,
    start,
    task_record,
)
from tests.support.making import (
    BARE_PYTHON,
    CHECKED,
    MARKER,
    MARKER_FILE,
    NO_JUDGE,
    logged,
    marked,
    said,
)


def made_by(system=MARKER, settings=None, **arguments):
    """How many clips a run of one row makes."""
    settings = NO_JUDGE | (settings or {})
    results = evaluate_system(EMOTION, system, settings, **{"limit": 1} | arguments)
    made = record_of(results).spending.clips_made
    assert len(logged("generate", "edit")) <= made + CHECKED
    logged()
    return made


def test_what_cannot_change_a_clip_makes_none(rows):
    assert made_by() == 4
    assert made_by(name="other", devices="cpu", export_dir="out", shard="1/1") == 0
    assert made_by(settings={"iters": [2]}) == 0
    assert made_by(limit=2) == 4
    assert made_by(settings={"protocol": "prompt_fixed"}) == 3
    assert made_by(revision="b") == 4
    assert made_by(seconds=0.001) == 4


@pytest.mark.parametrize("named", ["model/weights.bin", "model"])
def test_a_checkpoint_overwritten_in_place_is_a_new_system(rows, named, capsys):
    Path("model/__pycache__").mkdir(parents=True)
    Path("model/weights.bin").write_bytes(b"step 100")
    assert made_by(checkpoint=named) == 4
    Path("model/__pycache__/x.pyc").touch()
    assert made_by(checkpoint=named) == 0
    Path("model/weights.bin").write_bytes(b"step 200")
    os.utime("model/weights.bin", (1e9, 1e9))
    assert made_by(checkpoint=named) == 4
    assert "model/weights.bin changed since the last run" in capsys.readouterr().err


@pytest.mark.parametrize("python", [None, BARE_PYTHON])
@pytest.mark.parametrize("system", ["lab/entry.py:Mine", "lab.entry:Mine"])
def test_an_edit_to_a_file_that_the_class_imports_makes_new_clips(rows, system, python):
    Path("lab").mkdir()
    shutil.copy(MARKER_FILE, "lab/inner.py")
    inner = "inner" if ".py" in system else ".inner"
    Path("lab/entry.py").write_text(f"from {inner} import Marker\nclass Mine(Marker): ...\n")
    Path("lab/unused.py").write_text("")
    assert made_by(system, python=python) == 4
    Path("lab/unused.py").write_text("x = 1")
    assert made_by(system, python=python) == 0
    Path("lab/inner.py").write_text(MARKER_FILE.read_text().replace("plain {", "newer {"))
    results = evaluate_system(EMOTION, system, NO_JUDGE, limit=1, python=python)
    assert next(iter(said(results).values())).startswith("newer ")


def lab(folder, word):
    """The same entry file in every folder. What it says comes from a module beside it."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.py").write_text(f"WORD = {word!r}")
    Path(folder, "entry.py").write_text(
        "from config import WORD\n"
        "class Mine:\n"
        "    def generate(self, request):\n"
        "        return [64 * byte for byte in WORD.encode()] + [0] * 800, 16000\n"
        "    edit = generate\n"
    )
    return f"{folder}/entry.py:Mine"


def words_of(system, **arguments):
    return list(said(evaluate_system(EMOTION, system, NO_JUDGE, limit=1, **arguments)).values())


def test_systems_with_like_named_modules_never_get_each_others(rows):
    one, two = lab("one", "first"), lab("two", "second")
    assert words_of(one, editor=two) == ["first", *["second"] * 3]
    turns = [words_of(each, revision=f"r{n}")[0] for n, each in enumerate([two, one, two])]
    assert turns == ["second", "first", "second"]


@pytest.mark.parametrize("python", [None, BARE_PYTHON])
def test_code_that_is_found_by_changing_the_path_counts_as_source(rows, python):
    lab("model", "old")
    Path("adapter.py").write_text(
        "import os, sys\n"
        "class Mine:\n"
        "    def __init__(self):\n"
        "        os.chdir('model')\n"
        "        sys.path.insert(0, os.getcwd())\n"
        "    def generate(self, request):\n"
        "        return __import__('entry').Mine().generate(request)\n"
    )
    here, clips = Path.cwd(), []
    for word in ("old", "newer", "old"):
        lab("model", word)
        results = evaluate_system(EMOTION, "adapter.py:Mine", NO_JUDGE, limit=1, python=python)
        assert list(said(results).values()) == [word]
        clips.append(record_of(results).spending.clips_made)
    assert (clips, Path.cwd()) == ([1, 1, 0], here)


def test_an_editor_that_is_edited_before_its_turn_is_refused(rows):
    editor = lab("editor", "first")
    Path("meddler.py").write_text(
        "class Mine:\n"
        "    def generate(self, request):\n"
        "        with open('editor/config.py', 'w') as file:\n"
        "            file.write('WORD = str(2)')\n"
        "        return [0.1, -0.1] * 400, 16000\n"
    )
    with pytest.raises(InputError, match="edited after the run began"):
        words_of("meddler.py:Mine", editor=editor)


def test_a_damaged_clip_or_index_line_is_made_again_alone(rows):
    record = task_record(evaluate_system(EMOTION, MARKER, NO_JUDGE, limit=1))
    logged()
    record.outcomes[1].clip.path.write_bytes(b"RIFF")
    (index,) = Path("cache").glob("made-1/*/*.jsonl")
    index.write_bytes(index.read_bytes()[:-9])
    evaluate_system(EMOTION, MARKER, NO_JUDGE | {"reuse_clips": True}, limit=1)
    assert [entry["iteration"] for entry in logged("generate", "edit")] == [1, 3]


def test_a_failure_stands_until_retry_failed(rows, capsys):
    def calls(**settings):
        trouble = {"trouble": "raise", "trouble_at": f"edit {rows[0]['id']}"}
        results = evaluate_system(EMOTION, MARKER, NO_JUDGE | settings, **trouble)
        assert failures(results) == {"the system raised": 3}
        return len([entry for entry in logged() if entry["call"] != "load"])

    assert calls() == 30 + 2 + 2  # two more attempts, and two probes
    assert "out of memory (" in capsys.readouterr().err
    assert calls() == CHECKED
    assert "retry_failed=true" in capsys.readouterr().err
    assert calls(retry_failed=True) == CHECKED + 3 + 3


def slow_run(*more):
    return (
        "--tasks", EMOTION, "--model_args", f"system={MARKER},seconds=0.05{''.join(more)}",
        "--predict_only", "--output_path", "out",
    )  # fmt: skip


def test_a_killed_run_goes_on_and_leaves_no_worker(rows):
    process = start("lm_eval", *slow_run(",devices=cpu"), cold=True)
    while len(logged("edit")) < 3 and process.poll() is None:
        time.sleep(0.02)
    process.kill()
    process.communicate(timeout=60)  # the worker holds standard error open for as long as it lives
    assert 10 < len(logged("generate", "edit")) < 32
    results = evaluate_system(EMOTION, MARKER, NO_JUDGE, seconds=0.05)
    assert said(results) == marked(rows)
    assert len(logged("generate", "edit")) <= 32 + CHECKED + 2  # two were not stored yet


def test_two_copies_of_a_run_make_each_clip_once(rows):
    copies = [start("lm_eval", *slow_run()) for _ in range(2)]
    errors = [process.communicate(timeout=120)[1] for process in copies]
    assert [process.returncode for process in copies] == [0, 0], errors
    assert 32 < len(logged("generate", "edit")) <= 32 + 2 * CHECKED  # before and after it waits


def test_an_estimate_counts_what_is_left_and_makes_nothing(rows):
    made_by(limit=3)
    done = run(
        "stepeval", "estimate", "--tasks", EMOTION, "--model_args", f"system={MARKER}", "--json"
    )
    assert json.loads(done.stdout)["clips_to_make"] == 20
    assert json.loads(done.stdout)["calls"] == 32
    assert logged() == []
