from math import sqrt
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.measures.distortions import pair_frames
from tests.support.commands import evaluate, scores, task_record
from tests.support.instructed import SPEECH as TASK
from tests.support.instructed import manifest
from tests.support.speech import SPEECH, clips_of

NO_MODELS = {"judge": "skip", "skip_metrics": "wer:voice_similarity:emotion_similarity"}
DISTANCES = ("lsd", "mcd", "msep", "mr")


def measured(recording, clips, **settings):
    Path("clips").mkdir(exist_ok=True)
    for name, sound in clips.items():
        soundfile.write(f"clips/{name}.wav", sound, 16000)
    path = manifest(*({"id": name, "recording": str(recording)} for name in clips))
    return evaluate(TASK, settings={"manifest": path, **NO_MODELS, **settings})


def by_id(results):
    return {outcome.item_id: outcome.values for outcome in task_record(results).outcomes}


@pytest.fixture
def speech(test_data):
    sound = soundfile.read(clips_of(0)[0])[0][8000:20800]
    soundfile.write("real.wav", sound, 16000)
    return sound


def test_versas_values(test_data):
    pair = SPEECH / "distortion"
    generated = soundfile.read(pair / "generated.wav", dtype="int16")[0]
    found = scores(measured(pair / "reference.wav", {"a": generated}), TASK)
    assert found["mcd"] == pytest.approx(5.0452265, abs=2e-4)
    assert found["f0_rmse"] == pytest.approx(20.2810045, abs=2e-4)
    assert sqrt(found["msep"]) == pytest.approx(20.2810045, abs=2e-4)
    assert found["f0_correlation"] == pytest.approx(-0.0754090, abs=2e-4)
    assert found["mr"] == pytest.approx(31 / 201)


def test_a_clip_gains_nothing_by_being_cut_short_or_silent(speech):
    noisy = np.concatenate([speech[:6400], np.random.default_rng(0).normal(0, 0.05, 6400)])
    clips = {"same": speech, "noisy": noisy, "cut": speech[:6400], "silent": 0 * speech}
    found = by_id(measured("real.wav", clips | {"blip": speech[4000:4008] * 3}))
    for name in DISTANCES:
        same, whole, cut, silent = (found[clip][name] for clip in clips)
        assert same == pytest.approx(0, abs=1e-6)
        assert same < whole < cut < found["blip"][name] <= silent
    assert found["cut"]["f0_correlation"] < 0.01 < found["same"]["f0_correlation"]


def test_ten_times_the_amplitude_is_two_in_lsd():
    noise = np.random.default_rng(0).normal(0, 0.01, 4000)
    soundfile.write("real.wav", noise, 16000)
    assert by_id(measured("real.wav", {"a": 10 * noise}))["a"]["lsd"] == pytest.approx(2, abs=0.01)


def test_alignment_allows_a_late_start_and_is_signed(speech):
    late = {"late": np.concatenate([speech[:2560], speech])}
    plain, aligned = measured("real.wav", late), measured("real.wav", late, dtw=True)
    for name in DISTANCES:
        assert scores(aligned, TASK)[name] < scores(plain, TASK)[name] / 3
    signed = [task_record(each).signature.metric_options["alignment"] for each in (plain, aligned)]
    assert signed == ["none", "dtw"]


def test_alignment_does_not_stretch_a_vowel_over_a_sentence(speech):
    other = soundfile.read(clips_of(1)[0])[0][8000:20800]
    found = by_id(measured("real.wav", {"whole": other, "vowel": speech[4000:5920]}, dtw=True))
    for name in DISTANCES:
        assert found["whole"][name] < found["vowel"][name]


@pytest.mark.parametrize(("frames", "unpaired"), [(2, 0.5), (4, 0), (16, 0), (64, 0.75)])
def test_alignment_stretches_a_sound_to_twice_its_length_at_most(frames, unpaired):
    assert pair_frames(np.zeros((frames, 1)), np.zeros((8, 1)), dtw=True).unpaired == unpaired


@pytest.mark.parametrize("lengths", [(1, 1), (1, 6), (6, 1), (9, 14), (17, 8)])
def test_the_path_is_the_cheapest(lengths):
    clip, recording = (np.random.default_rng(n).normal(size=(n, 3)) for n in lengths)
    costs = np.linalg.norm(clip[:, None] - recording[None], axis=2)
    totals = np.full((len(clip) + 1, len(recording) + 1), np.inf)
    totals[0, 0] = 0
    for i, j in np.ndindex(costs.shape):
        totals[i + 1, j + 1] = costs[i, j] + min(totals[i, j], totals[i + 1, j], totals[i, j + 1])
    pairs = pair_frames(clip, recording, dtw=True)
    assert costs[pairs.clip, pairs.recording].sum() == pytest.approx(totals[-1, -1])
    assert np.bincount(pairs.recording, pairs.weights) == pytest.approx(1)
