"""The last lines of an audit, which must claim no more than was tested."""

from pathlib import Path

import soundfile

from tests.support.audits import clips, write_csv

VOICES = ["happy", "sad"] * 20


def trust_by_use(done):
    return {each["use"]: each["trust"] for each in done.conclusions}


def test_a_judge_that_hears_nothing_is_not_said_to_hear_the_voice(listener, audit):
    listener.decide = lambda heard: "natural"
    write_csv(clips(VOICES), task_sub=VOICES)
    done = audit()
    assert trust_by_use(done) == {
        "agreeing with people": "unknown",
        "telling clips apart": "unknown",
        "repeating its accuracy on 40 clips, within 5": "unknown",
        "ignoring the words, within 15 points": "yes",
        "ignoring loudness and encoding, within 15 points": "yes",
    }
    assert done.conclusions[1]["figure"] == "all 40 clips got 'natural'"


def test_a_judge_that_cannot_answer_for_some_mp3_copies_is_not_trusted_with_them(listener, audit):
    def decide(heard):
        return "???" if "wav" not in heard.kind and heard.voice == "fear" else heard.voice

    listener.decide = decide
    write_csv(clips(voices := [*VOICES, *["fear"] * 5]), task_sub=voices)
    done = audit("--checks", "signal", status=1)
    assert {each["result"] for each in done.signal} == {"not_found"}
    assert [*trust_by_use(done).values()] == ["unknown"]


def test_a_few_clips_with_a_louder_copy_do_not_hide_the_other_results(listener, audit):
    write_csv(rows := clips(VOICES), task_sub=VOICES)
    for path in (Path(row["audio_path"]) for row in rows[3:]):
        samples, rate = soundfile.read(path)
        soundfile.write(path, 4 * samples, rate)
    done = audit("--checks", "signal")
    assert [each["result"] for each in done.signal] == ["not_found", "too_few", "not_found"]
    assert [*trust_by_use(done).values()] == ["yes"]
