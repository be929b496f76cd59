import json
from pathlib import Path

import pytest

from tests.standins.gemini import BLOCKED, Error
from tests.support.audits import clips, write_csv
from tests.support.commands import EMOTION, evaluate, record_of
from tests.support.records import WER, saved
from tests.support.report_pages import emotion_task

UNJUDGED = {"judge": "skip", "data": "unknown", "prompt": "unknown", "task_version": "unknown"}


@pytest.fixture
def rows():
    rows = [row | {"label": "sad"} for row in clips(["sad"] * 4)]
    write_csv(rows)
    return rows


def test_a_budget_that_covers_each_check_but_not_all_pays_nothing(listener, audit, rows):
    done = audit("--budget_usd", 0.001, status=2)
    assert "60 calls, exceeds budget_usd=0.001" in done.error
    estimate = float(done.error.split("$")[1].split()[0])
    assert "exceeds" in audit("--budget_usd", 0.9 * estimate, status=2).error
    assert not listener.calls


def test_an_audit_that_costs_more_than_expected_stops_and_goes_on(listener, audit, rows):
    listener.thinking_tokens = 20_000
    done = audit("--checks", "itself,signal", "--budget_usd", 0.5, "--num_workers", 1, status=1)
    assert 0 < done.usd <= 0.5
    assert "the budget is used up" in done.err
    assert len(done.left_out) == 20 - done.calls
    assert audit("--checks", "itself,signal").calls == 20 - done.calls


def test_a_part_that_fails_whole_is_listed_and_fails_the_audit(listener, audit, rows):
    refusal = Error(400, "INVALID_ARGUMENT", "Unsupported audio.")
    listener.decide = lambda heard: refusal if heard.kind == "audio/mp3" else heard.voice
    done = audit("--checks", "signal", "--min_coverage", 50, status=1)
    assert (done.coverage, done.signal[-1]["result"]) == (0, "too_few")
    assert [each["part"] for each in done.left_out] == ["mp3"] * 4
    assert "mp3: 4 clips left out, request refused" in done.err


def test_with_no_verdict_at_all_nothing_is_claimed(listener, audit, rows):
    listener.decide = lambda _: BLOCKED
    text = audit("--limit", 1, "--checks", "people,itself,signal", status=1, as_json=False).out
    assert "none found" not in text
    assert "coverage: 0%" in text


def test_a_broken_or_absent_clip_is_not_held_against_the_judge(listener, audit, rows):
    Path("clips/0.wav").unlink()
    assert "1 of 4 clips are missing" in audit(status=2).error
    assert audit("--checks", "people", "--allow_missing").coverage == 100
    Path("clips/0.wav").write_bytes(b"")
    done = audit("--checks", "people", status=1)
    assert (done.coverage, done.people["agreement"]["value"]) == (75, 100)
    assert done.left_out[0]["cause"] == "empty audio"


def test_clips_with_no_labels_still_show_the_judges_noise(listener, audit):
    write_csv([{"file": row["audio_path"]} for row in clips(["sad"] * 2)])
    done = audit()
    assert [*done.not_checked] == ["people", "other"]
    assert (done.itself["changed"]["clips"], done.itself["score"]) == (2, None)
    assert "not checked, people" in audit(as_json=False).out


def test_a_run_is_audited_from_its_record_and_its_verdicts_are_reused(emotion_rows, gemini, audit):
    results = evaluate(EMOTION)
    record, task = results["stepeval"]["record"], record_of(results).tasks[0]
    done = audit("--checks", "itself", file=Path(record).parent)
    assert done.calls == 8
    assert done.itself["score"]["value"] == task.scores["accuracy"].value
    newer = audit("--checks", "other", "--judge_model", "gemini-4-neon", file=record)
    assert newer.other["reference"] == "gemini:gemini-3.8-flash"
    shifted = [name for name in task.scores if name.startswith("accuracy")]
    assert ([*newer.other["shifts"]], newer.notes) == (shifted, [])

    prompts = {"emotion": {"prompt": "JSON: happy, sad, angry, fear or surprised?"}}
    Path("mine.json").write_text(json.dumps(prompts))
    reworded = audit(
        "--prompt_file", "mine.json", "--against", record, "--checks", "other", file=record
    )
    assert (reworded.prompt, gemini.calls[-1].prompt) == ("file", prompts["emotion"]["prompt"])
    assert "another prompt" in reworded.notes[0]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"label": "suprised"}, [], "line 2: 'suprised' is not a known label. Did you mean"),
        ({"label": "4"}, [], "line 2: 'label' is 4"),
        ({"audio_path": "clips/1.wav", "text": "Text 1."}, [], "also on line 2"),
        ({}, ["paralinguistic"], "line 2: the rating is 'sad'"),
        ({}, ["emotoin"], "Did you mean 'emotion'?"),
        ({}, ["--checks", "word"], "Did you mean 'words'?"),
        ({}, ["--against", "old.jsonl"], "neither a file nor a judge"),
        ({}, ["--against", "gemini"], "is the judge under audit"),
        ({}, ["--against", "rows.csv"], "no row has a 'gemini_res'"),
        ({}, ["--iters", "2"], "has no iteration 2"),
        ({}, ["--sample", "0"], "Give 1 or more"),
        ({}, ["--judge", "skip"], "nothing to audit"),
    ],
)
def test_bad_input_is_refused_before_any_call(listener, audit, rows, change, arguments, message):
    write_csv([rows[0] | change, *rows[1:]])
    assert message in audit(*arguments, status=2).error
    assert not listener.calls


def test_a_run_with_no_judge_is_refused_before_any_call(listener, audit):
    record = saved("mine", emotion_task(name="seed_tts_en", metrics=[WER], signed=UNJUDGED))
    assert "so there is nothing to audit" in audit(file=record, status=2).error
    assert not listener.calls


def test_clips_that_a_run_never_had_are_counted(listener, audit):
    task = emotion_task(name=EMOTION, signed={"data": "unknown", "prompt": "unknown"})
    done = audit("--budget_usd", 0, file=saved("mine", task), status=2)
    assert "lacks 1 clip that its system failed to make" in done.err
