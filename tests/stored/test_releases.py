"""A release's commands must still run on what it stored, and pay for none of it again.

If one of these fails, fix the code. The files that a release stored never change.
"""

import hashlib
import json
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.io.records import read_record, write_record
from tests.support import releases
from tests.support.commands import run
from tests.support.making import CHECKED
from tests.support.records import stepeval
from tests.support.releases import digest, read_json, run_command

RELEASES = sorted(path.parent for path in releases.STORED.glob("*/commands.json"))
COMMANDS = [
    pytest.param(release, command, id=f"{release.name}-{name}")
    for release in RELEASES
    for name, command in read_json(release / "commands.json").items()
]
# In out/class, 6c05fdd scored a silent clip, and its edit, as right. Now that row is tried again,
# three times and with three probes, and fails.
SILENT_ROW_TASK, SILENT_ROW_CLIPS = "step_audio_edit_emotion", 3 + 3
CLIPS_ASKED = {
    "out/class": CHECKED + SILENT_ROW_CLIPS,
    "out/hosted": CHECKED,
    "out/measured": CHECKED,
}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def server(release, monkeypatch):
    releases.unpack(release)
    with releases.services(monkeypatch) as server:
        yield server


def stored_clips():
    paths = [*Path("cache/clips").rglob("*.wav"), *Path("cache/made-1").rglob("*.jsonl")]
    return {path: path.read_bytes() for path in paths}


def scores_in(folder):
    return {
        (task.name, metric): score.value
        for path in Path(folder).rglob("record_*.json")
        for task in read_record(path).tasks
        for metric, score in task.scores.items()
        if (folder, task.name) != ("out/class", SILENT_ROW_TASK)
    }


def against_another_record(command):
    """A release could gate a record against itself. Its rows are too few to pass with no floor."""
    folder = command["line"].split()[2]
    record = read_record(max(Path(folder).rglob("record_*.json")))
    write_record(replace(record, created=datetime.now(timezone.utc)), Path("baseline"))
    line = command["line"].replace(f"--baseline {folder}", "--baseline baseline")
    return command | {"line": line, "status": command.get("status", 2)}


@pytest.mark.parametrize(("release", "command"), COMMANDS)
def test_a_command_runs_on_its_store_with_the_same_scores_and_pays_nothing_again(command, server):
    if "gate" in command["line"].split():
        command = against_another_record(command)
    folder = command.get("writes", "out")
    clips, scores = stored_clips(), scores_in(folder)
    done, clips_asked = run_command(command, server)
    assert (server.questions, clips_asked) == ([], CLIPS_ASKED.get(folder, 0))
    assert clips.items() <= stored_clips().items()
    now = scores_in(folder)
    assert {name: now[name] for name in scores} == pytest.approx(scores, rel=1e-5, abs=1e-6)
    if command.get("status") == 2:
        assert "too few to show any drop" in done.stderr
    elif "--json" in command["line"]:
        assert "error" not in json.loads(done.stdout)


@each_release
def test_the_judge_of_a_record_with_no_setup_is_asked_again(server):
    (path,) = Path("out/hosted").rglob("record_*.json")
    assert not any("setup" in task for task in read_json(path)["tasks"])
    run("stepeval", "rejudge", path, "--again", "second", "-o", "again")
    (old,), (new,) = (read_record(p).tasks for p in (path, *Path("again").rglob("record_*.json")))
    assert old.signature.judge.startswith("openai:")  # which is not the default
    assert new.signature.judge == old.signature.judge
    assert len(server.questions) == len(old.outcomes)
    assert new.scores["accuracy"].value == old.scores["accuracy"].value


@each_release
def test_the_clips_of_a_class_in_a_users_folder_are_reused_even_after_a_touch(release, server):
    """Its path was in its identity, so no stored folder can match. This is the released formula."""
    file = Path("site-packages/voice.py").rename("voice.py")
    chosen = {"class": "voice.py:Voice", "home": str(file.resolve()), "python": None}
    chosen |= {"arguments": {"speech": "speech.wav"}, "revision": "r2"}
    speech = Path("speech.wav").stat()
    files = {"voice.py": hashlib.sha256(file.read_bytes()).hexdigest()}
    files["speech.wav"] = f"{speech.st_size} {speech.st_mtime_ns}"
    folder = Path("cache/made-1", digest([chosen, files])[:32])
    folder.mkdir()
    system = "system=voice.py:Voice,speech=speech.wav,revision=r2"
    arguments = "--tasks", "step_audio_edit_emotion", "--model_args", system, "--limit", 1
    run("lm_eval", *arguments, "--predict_only", "--output_path", "made")
    assert list(folder.glob("*.jsonl"))
    Path("speech.wav").touch()
    assert "reusing" in run("lm_eval", *arguments, "--predict_only", "--output_path", "o").stderr


@each_release
def test_every_flag_is_accepted(release):
    for subcommand, flags in read_json(release / "names.json")["flags"].items():
        words = [word for flag, valued in flags.items() for word in [flag, "1"][: 1 + valued]]
        # An unknown flag is refused before the help is shown.
        assert f"stepeval {subcommand}" in stepeval(subcommand, *words).stdout


@each_release
def test_every_setting_is_accepted_beside_any_task(release, server):
    settings = read_json(release / "names.json")["settings"]
    task = "step_audio_edit_style"
    settings |= {f"{task}.{name}": value for name, value in settings.items()}
    done = run(
        "stepeval", "estimate", "--tasks", task, "--metadata", json.dumps(settings), "--json"
    )
    assert json.loads(done.stdout)["calls"] == 8
