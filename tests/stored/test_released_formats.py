"""What users have stored must open whole. stepeval wrote these files, and they never change."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date, datetime, timezone
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.engine.cache.clips import add_clip
from stepeval_ext.io.records import read_record
from stepeval_ext.stats.aggregate import score_all
from tests.support.clips import wav_saying, write_clip
from tests.support.commands import evaluate, evaluate_system, record_of, scores
from tests.support.records import stepeval

HERE = Path(__file__).parent
STORED_SYSTEM = {"base_url": "http://127.0.0.1:9/v1", "voice": "coral", "editor": "dsp"}
STORED_SETTINGS = {"iters": [0, 1], "measures": True, "asr_model": "openai/whisper-tiny"}


def test_a_version_1_store_still_answers_its_questions_with_no_call():
    Path("cache").mkdir()
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        db.executescript((HERE / "store_v1.sql").read_text(encoding="utf-8"))
        (stored,) = db.execute("SELECT max(created) FROM answers").fetchone()
        db.execute("UPDATE answers SET created = 1767311999 WHERE id = 1")  # 23:59:59 in UTC
        db.commit()
    shutil.copytree(HERE / "moods", "mine")
    for name, heard in {"a": "calm", "b": "bored", "c": "calm"}.items():
        write_clip(Path(f"clips/iter_1/{name}.wav"), f"{heard} {name}")
    got = scores(results := evaluate("moods", include="mine"), "moods")
    assert (got["accuracy"], got["coverage"]) == (75, 100)
    last = datetime.fromtimestamp(stored, timezone.utc).date()
    assert record_of(results).tasks[0].verdict_dates == (date(2026, 1, 1), last)


def test_a_format_1_listening_test_is_scored_without_its_runs():
    printed = stepeval("listen", "score", HERE / "listening-1", "--json").json
    assert [each["listener"] for each in printed["left_out"]] == ["cy"]
    ours, theirs = printed["scores"]
    judged = [each["judge"]["value"] for each in (ours, theirs)]
    assert judged == pytest.approx([100 * 5 / 6, 100 * 4 / 6])
    # One of two listeners missed each sad clip, and the second system failed on one row of six.
    heard = [each["listeners"]["value"] for each in (ours, theirs)]
    assert heard == pytest.approx([75, 5 / 6 * (100 + 50 + 50) / 3])


def test_a_format_1_record_gives_its_scores_again():
    record = read_record(HERE / "record_v1.json")
    (task,) = record.tasks
    again = score_all(task.metrics, task.items, task.outcomes)
    assert [(name, s.value, s.stderr) for name, s in again.items()] == [
        (name, s.value, s.stderr) for name, s in task.scores.items()
    ]
    assert (task.scores["accuracy"].value, task.verdict_dates) == (75, None)
    assert task.judged_metrics == ("accuracy",)
    assert task.outcomes[0].verdicts["verdict"].reply == '{"emotion": "bored"}'
    assert (record.spending.answers, task.signature.answered_by) == (3, ("gemini-3.8-flash",))


def test_a_record_with_a_setup_is_judged_again_with_no_task_file_and_no_settings(gemini):
    text = (HERE / "record_v1_setup.json").read_text(encoding="utf-8")
    Path("record_old.json").write_text(text.replace("<root>", str(Path.cwd())), encoding="utf-8")
    for name, heard in {"a": "calm", "b": "bored", "c": "calm"}.items():
        write_clip(Path(f"clips/iter_1/{name}.wav"), f"{heard} {name}")
    stepeval("rejudge", "record_old.json", "--again", "second", "-o", "again")
    (task,) = read_record(next(Path("again").rglob("record_*.json"))).tasks
    assert task.setup.options["labels"] == ["calm", "bored", "excited"]
    assert task.signature.judge == "gemini:gemini-2.5-pro:temperature=0.5"
    assert (task.scores["accuracy"].value, len(gemini.calls)) == (75, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":99', "Upgrade stepeval"),
        ('"items"', '"x"', "not a whole run record"),
    ],
)
def test_a_newer_or_broken_record_is_refused(old, new, message):
    text = (HERE / "record_v1.json").read_text(encoding="utf-8")
    Path("record.json").write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_record(Path("record.json"))


@pytest.mark.parametrize(("version", "imported"), [(2, 0), (3, 1)])
def test_a_store_and_its_index_of_clips_need_no_service_and_no_model(version, imported):
    shutil.copytree(HERE / "made-1", "cache/made-1")
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        db.executescript((HERE / f"store_v{version}.sql").read_text(encoding="utf-8"))
    shutil.copytree(HERE / "moods", "mine")
    for words in (f"{heard} {name}" for heard in ("plain", "calm") for name in "abc"):
        add_clip(Path("cache"), wav_saying(words))
    settings = STORED_SETTINGS | {"reuse_clips": True}
    results = evaluate_system("moods", "openai", settings, include="mine", **STORED_SYSTEM)
    got = scores(results, "moods")
    assert (got["accuracy_iter0"], got["accuracy"], got["coverage"]) == (0, 50, 100)
    assert got["wer"] == pytest.approx(200 / 3)
    spent = record_of(results).spending
    assert (spent.clips_made, spent.imported) == (0, imported)
