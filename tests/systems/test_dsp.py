"""The editor, measured on a tone whose pitch is known, with none of the judge's code."""

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.items import EditRequest
from stepeval_ext.systems.dsp import DspEditor

RATE = 16000
TONE = sum(0.1 / n * np.sin(2 * np.pi * 200 * n * np.arange(2 * RATE) / RATE) for n in range(1, 9))


def edit(target, kind="emotion", text="", times=1, samples=TONE, instruction=None):
    for iteration in range(times):
        soundfile.write("in.wav", samples, RATE, "FLOAT")
        request = EditRequest(
            **dict.fromkeys(["id", "lang", "voice_audio", "voice_text", "audio_text"], ""),
            text=text,
            instruction=instruction,
            seed=iteration,
            audio="in.wav",
            kind=kind,
            target=target,
            iteration=iteration + 1,
        )
        samples, rate = DspEditor().edit(request)
        assert rate == RATE
    return samples


def pitch(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def periodicity(samples):
    return np.corrcoef(samples[:-80], samples[80:])[0, 1]


def test_sad_is_lower_slower_and_quieter():
    sad = edit("sad")
    assert pitch(sad) == pytest.approx(200 * 2 ** (-2.2 / 12), rel=0.01)
    assert len(sad) == pytest.approx(len(TONE) / 0.87, rel=0.01)
    assert 20 * np.log10(sad.std() / TONE.std()) == pytest.approx(-2, abs=0.1)


def test_pace_changes_without_the_pitch_and_edits_add_up():
    slow = edit("recite", "style", times=2)
    assert len(slow) == pytest.approx(len(TONE) / 0.85**2, rel=0.01)
    assert pitch(slow) == pytest.approx(200, rel=0.01)


def test_whisper_removes_the_voicing():
    assert periodicity(TONE) > 0.99
    assert abs(periodicity(edit("whisper", "style", times=3))) < 0.3


def test_a_tag_becomes_a_sound_where_the_text_has_it():
    edited = edit("[Sigh]", "paralinguistic", text="aaaaaa[Sigh]bb")
    added = len(edited) - len(TONE)
    start = np.flatnonzero(np.abs(edited[: len(TONE)] - TONE) > 1e-4)[0]
    assert added > RATE / 2
    assert start == pytest.approx(0.75 * len(TONE), abs=0.16 * RATE)
    assert edited[start : start + added].std() > TONE.std() / 4
    assert edited[start + added :] == pytest.approx(TONE[start:], abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "instruction", "seconds", "level", "hertz"),
    [
        ("speed", "adjusts the speed to 0.5.", 4, 1, 200),
        ("speed", "把语速调整为原来的2倍", 1, 1, 200),
        ("volume", "adjusts the volume to 1.5", 2, 1.5, 200),
        ("volume", "音量调到0.3。", 2, 0.3, 200),
        ("pitch", "shifts the pitch by -12 steps.", 2, 1, 100),
        ("pitch", "把音调升高7个半音", 2, 1, 300),
        ("pitch", "音高降低5个半音", 2, 1, 150),
    ],
)
def test_an_instruction_changes_one_thing_by_its_number(kind, instruction, seconds, level, hertz):
    edited = edit("", kind, instruction=instruction)
    strongest = np.abs(np.fft.rfft(edited)).argmax() * RATE / len(edited)
    found = len(edited) / RATE, np.abs(edited).mean() / np.abs(TONE).mean(), strongest
    assert found == pytest.approx((seconds, level, hertz), rel=0.02)


@pytest.mark.parametrize("end", ["up", "by 2", "to 50%", "to 0", "to -1", "to 1,5"])
def test_an_instruction_without_a_clear_factor_is_refused(end):
    with pytest.raises(ValueError, match="gives no number for the speed"):
        edit("", "speed", instruction=f"adjusts the speed {end}")
