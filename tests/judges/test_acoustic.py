import asyncio
import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.judging import CallError, Question
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.judges.acoustic import AcousticJudge
from tests.support.benchmark import REPOSITORY
from tests.support.commands import run
from tests.support.generated_benchmark import SPEECH

JUDGE = AcousticJudge(Settings(), None)


def reply_for(path, choices):
    return asyncio.run(
        JUDGE.answer(Question((inspect_clip(path, allow_silence=True),), choices=choices))
    ).reply


def test_the_documented_figure_on_unseen_speakers_is_what_the_script_measures(test_data):
    done = run("python", REPOSITORY / "scripts/fit_acoustic_judge.py", test_data / "data/emodb")
    measured = json.loads(done.stdout)
    page = (REPOSITORY / "docs/tested.md").read_text(encoding="utf-8")
    stated = float(re.search(r"mean accuracy over labels is ([\d.]+)%", page)[1])
    assert measured["mean_over_labels"] == pytest.approx(stated, abs=1.5)
    assert measured["mean_over_labels"] > 2 * measured["chance"]


def test_it_is_never_shown_the_text_that_holds_the_target():
    clip = inspect_clip(SPEECH[0])
    seen = JUDGE.view(Question(("Listen for [Sigh]", clip), choices=("1", "2", "3")))
    assert seen == Question((clip,), choices=("1", "2", "3"))


def test_it_tells_a_real_whisper_from_the_same_speakers_normal_voice(test_data):
    folder = test_data / "data/speech/expressive"
    for name, label in (("whisper", "whisper"), ("neutral", "normal")):
        assert reply_for(next(folder.glob(f"*{name}*.flac")), ("normal", "whisper")) == label


@pytest.mark.parametrize("samples", [np.zeros(16000), np.ones(3) / 2])
def test_silence_and_a_click_get_an_answer(samples):
    soundfile.write("a.wav", samples, 16000)
    assert reply_for(Path("a.wav"), ("happy", "sad")) in ("happy", "sad")
    assert reply_for(Path("a.wav"), ("1", "2", "3")) == "1"


def test_it_refuses_labels_that_it_has_no_model_of():
    with pytest.raises(CallError, match="no model of bored"):
        reply_for(SPEECH[0], ("bored", "sad"))
