"""Which trials are matched for loudness, and how loud the site's files then are."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.items import Clip, Item
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.listening.loudness import matching_gains
from stepeval_ext.listening.questions import AspectQuestion
from stepeval_ext.listening.site.manifest import read_manifest
from tests.support.listening_runs import answer, best, make, run_with_clips
from tests.support.listening_sites import key_of, written
from tests.support.records import grid, stepeval

RATE = 16000


def tone(amplitude, seconds=1.0, hertz=997):
    time = np.arange(int(seconds * RATE))[:, None] / RATE
    return (amplitude * np.sin(2 * np.pi * hertz * time)).astype(np.float32)


def decibels(samples):
    """A tone of 997 Hz has this loudness in LUFS, by the standard's own calibration."""
    return 20 * np.log10(np.abs(samples).max()) - 3.01


def saved_tone(path, amplitude, channels=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.tile(tone(amplitude, 3), channels), RATE)
    return path


@pytest.mark.parametrize("kind", ["ab", "mos"])
def test_both_systems_the_reference_and_the_checks_are_equally_loud(kind):
    def clip(path, message):
        return saved_tone(path.with_suffix(".wav"), 0.8 if "ourvoice" in message else 0.02)

    reference = inspect_clip(saved_tone(Path("original.wav"), 0.3, channels=2))
    written(key_of("runs", kind, ["en"], clip, {"same_loudness": True, "reference": reference}))
    manifest = read_manifest(Path("test/site"))
    screens = [manifest.screens[trial] for group in manifest.groups for trial in group]
    names = [name for screen in screens for name in (screen.reference, *screen.audio)]
    levels = [decibels(soundfile.read(f"test/site/{name}", RATE)[0]) for name in names]
    assert levels == pytest.approx([-26] * len(names), abs=0.4)


def test_pauses_short_clips_silence_and_peaks():
    paused = np.concatenate([tone(0.5, 5), tone(0, 20)])
    sounds = [paused, tone(0.01, 0.05), tone(0)]
    *gains, of_silence = matching_gains([(each, RATE) for each in sounds])
    levels = [decibels(each * gain) for each, gain in zip(sounds, gains, strict=False)]
    assert (levels, of_silence) == (pytest.approx([-26, -26], abs=0.3), 1)

    clicked = tone(0.03, 10)
    clicked[100] = 1
    own, other = matching_gains([(clicked, RATE), (tone(0.5), RATE)])
    assert own == pytest.approx(1)
    assert other * 0.5 == pytest.approx(0.03, rel=0.02)


@pytest.mark.parametrize(
    ("aspect", "lang", "instruction", "matched"),
    [
        ("effectiveness", "en", "change the emotion to happy", True),
        ("effectiveness", "zh", "删除“今天”", True),
        ("naturalness", "de", "lösche das erste Wort", True),
        ("quality", "en", "adjusts the volume to 0.5", True),
        ("request", "en", "say it happily", True),
        ("effectiveness", "en", "replace 'cloud' with 'yellow'", True),
        ("request", "en", "adjusts the volume to 0.5", False),
        ("effectiveness", "zh", "声音小一点", False),
        ("effectiveness", "en", "turn it down by 6dB", False),
        ("effectiveness", "de", "mach es leiser", False),
        ("effectiveness", "", "remove the barking", False),
        ("preservation", "en", "change the emotion to happy", False),
    ],
)
def test_only_a_question_that_may_be_about_loudness_keeps_it(aspect, lang, instruction, matched):
    inputs = {"original": Clip(Path("original.wav"), "", 1, 1)}
    item = Item(
        "1", "A loud noise.", lang, "", "", details={"instruction": instruction}, inputs=inputs
    )
    assert AspectQuestion("ab", aspect).ask(item, None).prompt.same_loudness == matched


def test_the_methods_say_what_was_matched_and_the_judges_question_never_is():
    items = grid(texts=1, speakers=1, labels=("happy", "whisper"))
    runs = [run_with_clips(system, items, name="step_audio_edit_style") for system in "xy"]
    for folder, flags, said in [
        ("label", [], "played at their own loudness."),
        ("mos", ["--kind", "mos"], "matched for loudness (ITU-R BS.1770)."),
        ("ab", ["--kind", "ab", "--aspect", "request"], "except in 2 trials that may be about"),
    ]:
        answer(make(*runs, *flags, folder=folder)[0], folder, ann=best)
        assert said in stepeval("listen", "score", folder, "--json").json["methods"]
