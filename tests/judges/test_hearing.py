"""A judge that does not hear gives no score, and a flat or perfect system keeps its own."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import soundfile

from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.engine import control_clips
from stepeval_ext.io.records import read_record
from tests.standins.gemini import SPENT_DAY, Error
from tests.standins.judge import repeat_the_clip
from tests.standins.openai import OpenAI
from tests.support.benchmark import FILES, benchmark_rows, write_clips, write_jsonl
from tests.support.clips import wav_saying
from tests.support.commands import EMOTION, PARALINGUISTIC, STYLE, evaluate, record_of, scores
from tests.support.records import stepeval

pytestmark = pytest.mark.usefixtures("quick_retries")
CONTROLS, ASKED_AGAIN = 7, 8


@pytest.fixture
def clips(benchmark, monkeypatch):
    """Cuts a task to 100 rows and writes their clips. With no `verdict`, they are perfect."""
    monkeypatch.setattr("stepeval_ext.engine.scheduling.rate_limit.FIRST_RATE", 1000)
    shutil.copytree(benchmark / "script", "copy/script")
    Path("copy/prompt_audios").symlink_to(benchmark / "prompt_audios")
    monkeypatch.setenv("STEPEVAL_DATA_DIR", "copy")

    def write(task, verdict=None, folder="clips"):
        subset = task.rpartition("_")[2]
        rows = sorted(benchmark_rows(subset, benchmark), key=lambda row: row["position"])[:100]
        write_jsonl(Path(f"copy/data/{FILES[subset]}.jsonl"), rows)
        said = [lambda row, iteration: verdict] if verdict else []
        write_clips(Path(folder), rows, [0], *said)

    return write


def judged(task=EMOTION, limit=60, path="clips", **settings):
    return evaluate(task, path, settings={"num_workers": 1} | settings, limit=limit)


def outcome(results, task=EMOTION):
    """Return the headline score and the number of calls."""
    name = "paralinguistic_score" if task == PARALINGUISTIC else "accuracy"
    return scores(results, task)[name], record_of(results).spending.answers


def last_record():
    return max(Path("cache/records").glob("record_*.json"))


def is_control(call):
    return call.seconds > 1


def store_as_the_release_did(gemini, monkeypatch, script):
    gemini.script = script
    with monkeypatch.context() as patch:
        patch.setattr("stepeval_ext.engine.hearing.MIN_CLIPS", 1000)
        judged()
    gemini.calls.clear()


@pytest.mark.parametrize(
    ("task", "verdict"), [(EMOTION, "happy"), (STYLE, "None"), (PARALINGUISTIC, "3")]
)
def test_one_verdict_for_every_clip_is_no_score_and_is_not_reused(clips, gemini, task, verdict):
    clips(task)
    gemini.script = lambda call: verdict
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(task, limit=100)
    assert len(gemini.calls) <= 50 + CONTROLS + 3
    assert read_record(last_record()).tasks[0].scores == {}
    gemini.calls.clear()
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(task, limit=4)
    assert len(gemini.calls) <= 1 + CONTROLS + 3
    gemini.script = repeat_the_clip
    best = 3 if task == PARALINGUISTIC else 100
    assert outcome(judged(task, limit=20), task) == (best, 20 + CONTROLS)
    assert outcome(judged(task, limit=20), task) == (best, 0)


@pytest.mark.parametrize(
    ("task", "verdict", "score"), [(EMOTION, "natural", 0), (PARALINGUISTIC, "3", 3)]
)
def test_a_flat_or_perfect_system_keeps_its_score_and_is_checked_once(
    clips, gemini, task, verdict, score
):
    clips(task, verdict)
    assert outcome(judged(task), task) == (score, 60 + CONTROLS)
    assert outcome(judged(task, limit=55), task) == (score, 0)
    stepeval("cache", "export", last_record(), "-o", "run.zip")
    stepeval("cache", "import", "run.zip", "--cache_dir", "other")
    assert outcome(judged(task, limit=55, cache_dir="other"), task) == (score, 0)


def test_a_judge_that_rates_every_control_lowest_may_show_that_it_hears_words(clips, gemini):
    paths = [clip.path for clip in control_clips.sentences(Path())]
    frames = [soundfile.info(path).frames for path in paths]
    sentences = dict(zip(frames, control_clips.SENTENCES.values(), strict=True))
    for verdict in "13":
        clips(PARALINGUISTIC, verdict, folder=verdict)
    gemini.script = lambda call: sentences[call.frames] if "Write down" in call.prompt else "1"
    assert outcome(judged(PARALINGUISTIC, path="1"), PARALINGUISTIC) == (1, 60 + CONTROLS + 3)
    gemini.script = lambda call: sentences[call.frames] if "Write down" in call.prompt else "3"
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(PARALINGUISTIC, path="3")


def test_the_gate_does_not_pass_a_run_whose_judge_did_not_hear(clips, gemini):
    clips(PARALINGUISTIC)
    clips(PARALINGUISTIC, "1", folder="worse")
    baseline = judged(PARALINGUISTIC)["stepeval"]["record"]
    gemini.script = lambda call: "3"
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(PARALINGUISTIC, path="worse")
    assert "coverage" in stepeval("gate", last_record(), "--baseline", baseline, status=1).stdout


def test_a_judge_that_stops_hearing_loses_only_its_later_verdicts(clips, gemini):
    clips(EMOTION)
    gemini.script = lambda call: repeat_the_clip(call) if len(gemini.calls) <= 30 else "natural"
    with pytest.raises(InputError, match="does not hear the clips"):
        judged(limit=100)
    gemini.script = repeat_the_clip
    assert outcome(judged(limit=100)) == (100, 70 + CONTROLS)


def test_stored_verdicts_from_a_judge_that_did_not_hear_are_replaced(clips, gemini, monkeypatch):
    clips(EMOTION)
    store_as_the_release_did(gemini, monkeypatch, lambda call: "happy")
    gemini.script = repeat_the_clip
    assert outcome(judged()) == (100, CONTROLS + ASKED_AGAIN + 60)
    assert outcome(judged()) == (100, 0)


def test_a_short_run_that_was_not_checked_does_not_spoil_a_later_one(clips, gemini):
    clips(EMOTION)
    gemini.script = lambda call: "natural"
    judged(limit=12)
    gemini.script = repeat_the_clip
    assert [outcome(judged()) for _ in range(2)] == [(100, 60 + ASKED_AGAIN), (100, 0)]


def test_stored_verdicts_of_a_flat_system_are_kept(clips, gemini, monkeypatch):
    clips(EMOTION, "natural")
    store_as_the_release_did(gemini, monkeypatch, repeat_the_clip)
    assert [outcome(judged()) for _ in range(2)] == [(0, CONTROLS + ASKED_AGAIN), (0, 0)]


def test_rejudge_takes_no_stored_verdict_from_a_judge_that_does_not_hear(
    clips, gemini, monkeypatch
):
    clips(EMOTION)
    store_as_the_release_did(gemini, monkeypatch, lambda call: "happy")
    done = stepeval("rejudge", last_record(), "-o", "again", status=2)
    assert "does not hear the clips" in done.stderr
    assert not list(Path("again").rglob("*.json"))


@pytest.mark.parametrize("error", [SPENT_DAY, Error(400, "INVALID_ARGUMENT", "Bad audio.")])
def test_a_check_that_cannot_finish_gives_no_score_and_loses_nothing(clips, gemini, error):
    clips(EMOTION, "natural")
    gemini.script = lambda call: error if is_control(call) else repeat_the_clip(call)
    with pytest.raises(IncompleteError):
        judged(limit=50)
    assert read_record(last_record()).tasks[0].scores == {}
    gemini.script = repeat_the_clip
    assert outcome(judged(limit=50)) == (0, CONTROLS + ASKED_AGAIN)


def test_the_acoustic_judge_tells_the_control_clips_apart(clips):
    clips(EMOTION, "natural")
    assert scores(judged(judge="acoustic"), EMOTION)["coverage"] == 100
    with closing(sqlite3.connect("cache/store.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM answers WHERE reply LIKE 'hears %'").fetchone()[0]


@pytest.fixture
def server():
    with OpenAI() as server:
        server.key = None
        yield server


def asking(server, limit):
    return judged(limit=limit, judge="openai", judge_base_url=f"{server.url}/v1")


def counting(tokens):
    details = {"prompt_tokens_details": {"audio_tokens": 0}}
    return lambda call: {"prompt_tokens": tokens(call), **details}


def test_counts_that_show_dropped_audio_stop_the_run_at_once(clips, server):
    clips(EMOTION)
    server.count = counting(lambda call: 410)
    server.script = lambda call: ("sad", "happy")[len(server.calls) % 2]
    with pytest.raises(InputError, match="drops the audio"):
        asking(server, 40)
    assert len(server.calls) == 3
    del server.count
    server.script = repeat_the_clip
    assert outcome(asking(server, 8)) == (100, 8)


@pytest.mark.parametrize(
    ("tokens", "controls"),
    [
        (lambda call: 410 + int(25 * call.seconds), 1),
        (lambda call: 410 + 750 * bool(call.frames), 2),
    ],
    ids=["by length", "padded"],
)
def test_a_relay_may_count_audio_as_text(clips, server, tokens, controls):
    clips(EMOTION)
    server.count = counting(tokens)
    assert outcome(asking(server, 4)) == (100, 4 + controls)


def test_ten_clips_are_enough_if_the_counts_do_not_show_their_length(clips, server):
    clips(EMOTION)
    for n, path in enumerate(Path("clips").rglob("*.wav")):
        if n % 2:
            path.write_bytes(wav_saying(path.name, seconds=1.1))
    server.count, server.script = lambda call: {"prompt_tokens": 410}, lambda call: "natural"
    with pytest.raises(InputError, match="does not hear the clips"):
        asking(server, 40)


def test_replies_that_are_no_verdict_do_not_pass_the_check(clips, gemini):
    clips(EMOTION)
    gemini.script = lambda call: "happy" if len(gemini.calls) % 3 else "I cannot hear any audio."
    for _ in range(2):
        with pytest.raises(InputError, match="does not hear"):
            judged()
