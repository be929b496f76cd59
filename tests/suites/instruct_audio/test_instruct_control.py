import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.suites.instruct_audio.attributes import ATTRIBUTES
from stepeval_ext.suites.instruct_audio.prompts import AttributePrompt
from tests.support.clips import write_clip
from tests.support.commands import evaluate, scores
from tests.support.instructed import SPEECH, hears_what_the_clip_says, loaded, manifest, write_sound


def test_one_blind_call_a_clip(gemini, capsys):
    gemini.script = hears_what_the_clip_says
    path = manifest(
        {"gender": "F", "emotion": "sarcastic", "description": "A secret wish."},
        {"gender": "female", "age": "kid"},
        {"gender": "female"},
        {},
    )
    write_sound("clips/r0.wav", "gender=Woman,emotion=sarcastic")
    write_sound("clips/r1.wav", "gender=male,age=child")
    soundfile.write("clips/r2.wav", np.zeros(8000), 16000)
    write_sound("clips/r3.wav", "never asked about")
    found = scores(evaluate(SPEECH, settings={"manifest": path, "skip_metrics": "wer"}), SPEECH)

    assert found["gender_accuracy"] == pytest.approx(100 / 3)
    assert (found["age_accuracy"], found["emotion_accuracy"], found["coverage"]) == (100, 100, 100)
    assert found["control_accuracy"] == 50
    assert "style_accuracy" not in found
    assert "skipping style_accuracy, accent_accuracy, dialogue_accuracy" in capsys.readouterr().err
    first, second = gemini.calls
    assert (first.prompt, first.body) == (second.prompt, second.body)
    assert "secret" not in first.prompt
    assert "Some words" not in first.prompt
    assert '["female", "male"]' in first.prompt
    assert '"sad", "sarcastic", "surprised"]' in first.prompt


def test_a_click_is_silence_and_gets_no_lucky_guess(gemini):
    gemini.script = hears_what_the_clip_says
    write_clip(Path("clips/r0.wav"), "dialogue=no", seconds=0.01)
    settings = {"manifest": manifest({"dialogue": "no"}), "skip_metrics": "wer"}
    assert scores(evaluate(SPEECH, settings=settings), SPEECH)["dialogue_accuracy"] == 0
    assert not gemini.calls


def test_the_question_does_not_depend_on_which_usual_values_are_asked_for():
    rows = {"gender": "male"}, {"emotion": "sad", "dialogue": True}, {"emotion": "smug"}
    one, other, own = (loaded(manifest(row))[1].prompt_digest for row in rows)
    assert one == other != own


@pytest.mark.parametrize(
    ("reply", "heard"),
    [
        ('```json\n{"Age": "Young or middle-aged", "emotion": "Anger"}\n```', "angry"),
        ("**age**: young or middle-aged\n**emotion**: 悲伤", "sad"),
        ('{"age": "adult", "emotion": "bored"}', "bored"),
        ('{"age": "adult", "emotion": null}', "none"),
        ('{"age": "adult", "emotion": "happy or sad"}', None),
        ('{"age": "adult", "emotion": ["happy", "sad"]}', None),
        ('{"age": "adult", "emotion": "not happy"}', None),
        ('{"age": "adult", "emotion": "slightly happy"}', None),
        ('{"age": "adult", "emotion": "sad", "emotion": "happy"}', None),
        ('{"age": "adult"}', None),
        ('{"age": "adult", "emotion": "indeterminate"}', None),
        ('{"age": "adult", "emotion": "ANG"}', "angry"),
        ('I cannot hear it. For example: {"age": "adult", "emotion": "sad"}', None),
    ],
)
def test_replies(reply, heard):
    verdict = AttributePrompt("speech", ATTRIBUTES["speech"][1:3]).parse(reply)
    assert verdict == (heard and json.dumps({"age": "young or middle-aged", "emotion": heard}))
