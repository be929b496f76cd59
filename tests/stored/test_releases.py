"""What a release stored, printed and accepted must go on working. Only real commands run here.

If one of these fails, fix the code. The files of a release never change.
"""

import hashlib
import json
import re
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.io.records import read_record, write_record
from tests.support import releases
from tests.support.commands import run
from tests.support.releases import differences, digest, documents_in, read_json, run_command

RELEASES = sorted(path.parent for path in releases.STORED.glob("*/commands.json"))

# In out/class, 6c05fdd scored a silent clip, and its edit, as right. Now that row fails.
SILENT_ROW = re.compile(
    r"out/class/.*(/tasks/0/(outcomes/2[67]|scores)/|/spending/|/results/step_audio_edit(_emotion)?/acc)"
)


# Runs that end at different iterations are now tested on their final scores, and a drop that the
# rows are too few to show is skipped. These choose the entries that are as they were.
KEPT_ENTRIES = {
    "compare": {"differences": lambda each: "_iter" in each["metric"]},
    "leaderboard": {
        "rankings": lambda each: (
            each["iteration"] == each["systems"][0].get("iteration", each["iteration"])
        )
    },
    "gate": {"checks": lambda each: each["check"] != "drop"},
}


def only(kept, document):
    return document | {key: list(filter(keep, document[key])) for key, keep in kept.items()}


def against_another_record(command):
    """A release could gate a record against itself. Its rows are too few to pass with no floor."""
    folder = command["line"].split()[2]
    record = read_record(max(Path(folder).rglob("record_*.json")))
    write_record(replace(record, created=datetime.now(timezone.utc)), Path("baseline"))
    line = command["line"].replace(f"--baseline {folder}", "--baseline baseline")
    return command | {"line": line, "status": command.get("status", 2)}


def each_command(start):
    cases = [
        pytest.param(release, command, id=f"{release.name}-{name}")
        for release in RELEASES
        for name, command in read_json(release / "commands.json").items()
        if start in command
    ]
    return pytest.mark.parametrize(("release", "command"), cases)


each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@pytest.fixture
def server(release, monkeypatch):
    releases.unpack(release)
    with releases.services(monkeypatch) as server:
        yield server


def changes_in_files(release, command, ignored=()):
    folder = command.get("writes", "out")
    lines = differences(documents_in(release / folder), documents_in(folder), folder, ignored)
    return [line for line in lines if not SILENT_ROW.match(line)]


def stored_clips():
    paths = [*Path("cache/clips").rglob("*.wav"), *Path("cache/made-1").rglob("*.jsonl")]
    return {path: path.read_bytes() for path in paths}


@each_command("from_store")
def test_with_its_store_a_command_gives_the_same_with_no_call_and_no_clip(release, command, server):
    clips, words = stored_clips(), command["line"].split()
    if "gate" in words:
        command = against_another_record(command)
    done = run_command(command, server)
    if command.get("writes") == "out/class":  # the silent row is tried again, with probes
        assert len(done["requests"]) == 3 + 3
        assert clips.items() <= stored_clips().items()
    else:
        assert (done["requests"], stored_clips()) == ([], clips)
    printed = command["from_store"]["printed"]
    if "estimate" in command["line"].split():  # the silent clip and its edit are yet to be made
        now = done["printed"]
        grown = ("usd", "seconds", "text_tokens", "audio_tokens", "output_tokens")
        assert all(1 < now[key] / printed[key] < 1.5 for key in grown)
        printed = printed | {key: now[key] for key in grown} | {"calls": 50, "clips_to_make": 2}
    if "report" in command["line"].split():  # the class's later edits repeat its first
        now = done["printed"]
        now["warnings"] = [each for each in now["warnings"] if "unchanged edits" not in each]
    if command.get("status") == 2:
        assert "too few to show any drop" in done["printed"]["error"]
        return
    if kept := next((KEPT_ENTRIES[word] for word in words if word in KEPT_ENTRIES), None):
        printed, done["printed"] = (only(kept, each) for each in (printed, done["printed"]))
    assert differences(printed, done["printed"]) == []
    assert changes_in_files(release, command, ignored=["spending"]) == []


@each_command("from_empty")
def test_with_no_store_a_command_sends_and_writes_the_same(release, command, server, request):
    if command.get("extras"):
        request.getfixturevalue("models")  # a run looks for them before it pays for anything
    releases.empty_the_cache(keep_measurements=command.get("extras"))
    done = run_command(command, server)
    released, now = command["from_empty"]["requests"], done["requests"]
    if command.get("writes") == "out/class":  # less the silent clip's verdict and its edit
        assert (set(now) - set(released), len(set(released) - set(now))) == (set(), 2)
    else:
        assert now == released
    assert differences(command["from_empty"]["printed"], done["printed"]) == []
    assert changes_in_files(release, command) == []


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
        assert f"stepeval {subcommand}" in run("stepeval", subcommand, *words).stdout


@each_release
def test_every_setting_is_accepted_beside_any_task(release, server):
    settings = read_json(release / "names.json")["settings"]
    task = "step_audio_edit_style"
    settings |= {f"{task}.{name}": value for name, value in settings.items()}
    done = run(
        "stepeval", "estimate", "--tasks", task, "--metadata", json.dumps(settings), "--json"
    )
    assert json.loads(done.stdout)["calls"] == 8
