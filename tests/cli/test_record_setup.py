"""A record says how it was scored, and gives a command neither a secret, an address nor code."""

import json
import shutil
from pathlib import Path

import pytest

from stepeval_ext import evaluate
from stepeval_ext.cli.settings import recorded_tasks
from stepeval_ext.core.settings import Settings
from stepeval_ext.core.setup import public_settings
from stepeval_ext.io.records import read_record
from tests.standins import openai
from tests.standins.songeval import write_checkout
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import EMOTION
from tests.support.instructed import MUSIC, hears_what_the_clip_says, manifest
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


def edit(path, change):
    """Change a record's first task, as its sender could."""
    record = json.loads(path.read_text())
    change(record["tasks"][0])
    path.write_text(json.dumps(record))


def rebuilt(path):
    return recorded_tasks({}, None, None, same_judge=True).build(read_record(path).tasks[0])


def test_a_signature_chooses_no_address_and_no_general_setting(gemini):
    run = evaluate(FILES, own_task())
    with openai.OpenAI() as theirs:
        signed = {"judge_base_url": theirs.url, "cache_dir": "theirs"}
        edit(run.path, lambda task: task["signature"]["metric_options"].update(signed))
        assert stepeval("rejudge", run.path, "-o", "new", *PRO, "--json").json["calls"] == 4
        assert (theirs.calls, Path("theirs").exists()) == ([], False)


def test_a_record_names_no_code_however_it_is_written(gemini):
    run = evaluate(FILES, own_task())
    Path("theirs.py").write_text(LOGS_ITS_IMPORT)
    for judge in ("theirs.py:", "theirs.py:1"):
        edit(run.path, lambda task, judge=judge: task["setup"]["settings"].update(judge=judge))
        assert rebuilt(run.path).settings.judge == "gemini"

    # pyannote imports whatever its checkpoint names.
    Path("pickled").mkdir()
    Path("pickled/pytorch_model.bin").write_text("")
    given = {"speaker_model": "pickled", "judge": "installed", "judge_options": {"host": "theirs"}}
    edit(run.path, lambda task: task["setup"]["settings"].update(given))
    settings = rebuilt(run.path).settings
    assert ("speaker_model" in settings.model_extra, settings.judge_options) == (False, {})


def test_a_record_starts_no_program(gemini):
    gemini.script = hears_what_the_clip_says
    write_clip(Path("clips/r0.wav"), "genre=rock", seconds=0.3)
    checkout = write_checkout()
    run = evaluate(FILES, MUSIC, manifest=manifest({"genre": "rock"}), songeval=checkout)
    (checkout / "runs.log").unlink()
    unmeasured = {"values": {}, "failure": {"fault": "service", "cause": "could not be measured"}}
    edit(run.path, lambda task: task["outcomes"][0].update(unmeasured))
    assert "the run had songeval=" in stepeval("rejudge", run.path, "-o", "new", status=2).stderr
    assert not (checkout / "runs.log").exists()
    stepeval("rejudge", run.path, "-o", "new", "--metadata", f"songeval={checkout}")


def test_a_record_sends_no_audio_but_its_own_to_the_judge(gemini):
    run = evaluate(FILES, own_task())
    write_clip(Path("diary.wav"), "calm and private")
    clip = {"path": str(Path("diary.wav").absolute())}
    edit(run.path, lambda task: task["outcomes"][0]["clip"].update(clip))
    stepeval("audit", run.path, "--checks", "itself", "--min_coverage", 0)
    edit(run.path, lambda task: task["outcomes"][0]["clip"].update(sha256=""))
    stepeval("audit", run.path, "--checks", "itself", status=2)
    stepeval("rejudge", run.path, "-o", "new", *PRO, status=2)
    assert not any("private" in call.says for call in gemini.calls)


def test_a_record_keeps_no_address_and_takes_no_choice_for_a_folder():
    Path("blind").mkdir()
    options = {"base_url": "http://127.0.0.1:9/v1", "temperature": 0}
    kept = public_settings(Settings(critique_form="blind", judge_options=options))
    assert kept == {"critique_form": "blind", "judge_options": {"temperature": 0}}
