import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.cli.main import main
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.records import saved
from tests.support.report_pages import emotion_task


@pytest.fixture
def report(monkeypatch, capsys):
    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["stepeval", "report", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as stop:
            main()
        assert (stop.value.code or 0) == status
        return json.loads(capsys.readouterr().out)

    return call


def test_it_says_what_it_wrote(report):
    record = saved("mine", emotion_task(min_coverage=98))
    printed = report("mine", "-o", "new/report.html")
    low, failures = printed.pop("warnings")
    assert "low coverage. It has a coverage of 87.5% at iteration 1" in low
    assert "failed on 1 of 16 clips" in failures
    assert [each["coverage"] for each in printed.pop("results")] == [93.75]
    assert printed == {
        "report": "new/report.html",
        "bytes": Path("new/report.html").stat().st_size,
        "runs": [str(record)],
        "clips": {"playable": 15, "absent": 0, "changed": 0, "undecodable": 0, "left_out": 0},
    }
    assert report("mine", "-o", "r.html", "--audio-mb", 0)["clips"]["left_out"] == 15
    assert report("mine", "-o", "r.html", "--link-audio")["clips"]["playable"] == 15
    assert b'id="clip-0"' not in Path("r.html").read_bytes()


def test_a_released_record_from_another_machine(report):
    clips = report(REPOSITORY / "tests/stored/record_v1.json", "-o", "r.html")["clips"]
    assert clips["playable"] == 0 < clips["absent"]


def test_a_judged_file_beside_a_record(report):
    task = emotion_task(name="step_audio_edit_emotion")
    rows = [
        {"speaker": i.speaker, "task": "emotion", "task_sub": i.label, "gen_text": i.text}
        | {"audio_path": f"clips/iter_1/{i.id}.wav", "gemini_res": "sad"}
        for i in task.items[1:]
    ]
    Path(rows[0]["audio_path"]).unlink()
    judged = write_jsonl(Path("theirs.jsonl"), rows)
    printed = report(judged, "-o", "r.html")
    assert (printed["clips"]["playable"], printed["clips"]["absent"]) == (6, 1)
    assert "may have been dropped" in Path("r.html").read_text(encoding="utf-8")
    warnings = " ".join(report(saved("mine", task), judged, "-o", "r.html")["warnings"])
    assert "A and B have 7 rows in common" in warnings
    assert "judge (gemini:gemini-3.8-flash against unknown)" in warnings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine"], "--output"),
        (["mine", "-o", "mine"], "ends in .html"),
        (["mine", "-o", "record.json"], "ends in .html"),
        (["mine", "-o", "voices/ann.wav/r.html"], "Cannot write in"),
        (["nowhere", "-o", "r.html"], "nowhere"),
        (["mine", "-o", "r.html", "--audio-mb", "-1"], "0 or more"),
        (["mine", "-o", "r.html", "--audio-mb", "nan"], "0 or more"),
        (["mine", "-o", "r.html", "--audio-mb", "5", "--link-audio"], "Give only one"),
        (["mine", "mine", "-o", "r.html", "--name", "old"], "once for each run"),
        (["mine", "-o", "r.html", "--name", " "], "none empty"),
    ],
)
def test_bad_usage(report, arguments, message):
    saved("mine", emotion_task())
    assert message in report(*arguments, status=2)["error"]
    assert not Path("r.html").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda task: [],
        lambda task: [replace(task, outcomes=())],
        lambda task: [replace(task, items=task.items[1:])],
        lambda task: [replace(task, outcomes=task.outcomes * 2)],
        lambda task: [replace(task, metrics=(replace(task.metrics[0], averaged_over=("x",)),))],
    ],
)
def test_a_damaged_record_is_refused(report, damage):
    saved("mine", *damage(emotion_task()))
    assert "not a whole run record" in report("mine", "-o", "r.html", status=2)["error"]
