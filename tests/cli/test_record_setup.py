"""A record says how it was scored, and gives a command neither a secret, an address nor code."""

import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext import evaluate
from stepeval_ext.io.records import read_record
from tests.standins import openai
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION
from tests.support.records import stepeval

pytestmark = pytest.mark.usefixtures("quick_retries")
FILES, PRO = "system=files,path=clips", ("--judge_model", "gemini-2.5-pro")
LOGS_ITS_IMPORT = "open('imported', 'w').close()\n"


def own_task(**replaced):
    shutil.copytree(REPOSITORY / "tests/stored/moods", "mine")
    rows = [{"id": f"r{n}", "gen_text": f"Line {n}.", "task_sub": "calm"} for n in range(4)]
    write_jsonl(Path("mine/my_rows.jsonl"), rows)
    for row in rows:
        write_clip(Path(f"clips/iter_1/{row['id']}.wav"), f"calm {row['id']}")
    task = Path("mine/moods.yaml")
    for old, new in replaced.items():
        task.write_text(task.read_text().replace(old, new))
    return task


def go_elsewhere(monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")


def test_rejudge_needs_no_setting_again(emotion_rows, small, gemini, monkeypatch):
    monkeypatch.delenv("STEPEVAL_DATA_DIR")
    shutil.copytree(small, "copy")
    settings = {"data_dir": "copy", "lang": "en", "skip_metrics": "upstream_accuracy"}
    run = evaluate(FILES, EMOTION, 3, **settings)
    go_elsewhere(monkeypatch)
    assert stepeval("rejudge", run.path, "-o", "new", *PRO, "--json").json["calls"] == 6

    Path("../copy").rename("moved")
    assert "copy" in stepeval("rejudge", run.path, "-o", "x", *PRO, status=2).stderr
    stepeval("rejudge", run.path, "-o", "x", *PRO, "--data_dir", "moved")


def test_an_own_task_is_built_from_the_record_even_if_its_file_has_changed(gemini, monkeypatch):
    task = own_task()
    run = evaluate(FILES, task, 3)
    task.write_text(task.read_text().replace("excited", "angry"))
    go_elsewhere(monkeypatch)
    for flags in ((), ("--include_path", "../mine")):
        stepeval("rejudge", run.path, "-o", "new", *PRO, *flags)
    assert len({call.prompt for call in gemini.calls}) == 1
    (old,), (new,) = (read_record(p).tasks for p in (run.path, Path("new", run.path.name)))
    assert (new.setup.options, new.setup.functions) == (old.setup.options, old.setup.functions)


def test_a_record_never_causes_an_import(gemini):
    task = own_task(**{"stepeval_ext.suites.step_audio_edit.load_items": "loader.load_items"})
    loader = "from stepeval_ext.suites.step_audio_edit import load_items\n"
    Path("mine/loader.py").write_text(LOGS_ITS_IMPORT + loader)
    judge = "class Judge:\n    def answer(self, parts):\n        return 'calm'\n"
    Path("judge.py").write_text(LOGS_ITS_IMPORT + judge)
    run = evaluate(FILES, task, judge="judge.py:Judge")
    Path("imported").unlink()
    Path("mine/loader.py").write_text(LOGS_ITS_IMPORT + loader + "\n")
    assert "--include_path" in stepeval("rejudge", run.path, "-o", "new", status=2).stderr
    assert not Path("imported").exists()
    again = "rejudge", run.path, "-o", "new", "--include_path", "mine", "--again", "today"
    assert "needs the same judge" in stepeval(*again, status=2).stderr
    stepeval(*again, "--judge", "judge.py:Judge")


def test_a_judges_address_and_private_options_stay_out_of_the_record(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", openai.KEY)
    task = own_task()
    with openai.OpenAI() as server:
        address = f"{server.url}/v1"
        options = {"temperature": 0.5, "user": "team-4f9a1c77e2b04d"}
        run = evaluate(FILES, task, judge="openai", judge_base_url=address, judge_options=options)
        text = run.path.read_text()
        assert [part in text for part in (server.url[7:], options["user"])] == [False, False]
        again = "rejudge", run.path, "-o", "new", "--again", "today"
        again += "--judge_options", json.dumps(options)
        assert "--judge_base_url" in stepeval(*again, status=2).stderr
        assert stepeval(*again, "--judge_base_url", address, "--json").json["calls"] == 4
