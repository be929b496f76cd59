"""What real models return, from the worker's message to a clip."""

import io
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from stepeval_ext.engine.generation.replies import WRONG_RETURN, audio_in
from stepeval_ext.io.audio import as_plain_wav, to_wav
from stepeval_ext.systems.worker import returns
from stepeval_ext.systems.worker.returns import as_message

RATE = 24000
TONE = (np.sin(np.arange(1601) / 5) / 2).astype("float32")
PIECES = np.split(TONE, [3, 3, 900, 1600])
STEREO = np.stack([TONE, TONE])
WAV = to_wav(TONE, RATE)

FORMS = {
    "Qwen3-TTS": lambda: ([TONE], RATE),
    "Gradio": lambda: (RATE, (TONE * 2**15).round().astype("int16")),
    "F5-TTS": lambda: (TONE, RATE, np.zeros((100, 7))),
    "F5-TTS with no spectrogram": lambda: (TONE, RATE, None),
    "a transformers pipeline": lambda: {"audio": TONE[None], "sampling_rate": RATE},
    "a pipeline's batch of one": lambda: [{"audio": TONE, "sampling_rate": RATE}],
    "datasets": lambda: {"path": None, "array": TONE, "sampling_rate": RATE},
    "datasets, not decoded": lambda: {"bytes": WAV, "path": "gone.wav"},
    "datasets, with only a path": lambda: {"bytes": None, "path": saved(WAV)},
    "datasets' decoder": lambda: SimpleNamespace(
        get_all_samples=lambda: SimpleNamespace(data=TONE[None], sample_rate=RATE)
    ),
    "an object": lambda: SimpleNamespace(samples=TONE.tolist(), sample_rate=RATE),
    "CosyVoice": lambda: (({"tts_speech": piece[None]} for piece in PIECES), RATE),
    "pieces with rates": lambda: ((piece, RATE) for piece in PIECES),
    "pieces, channels first": lambda: (iter(np.split(STEREO, [1, 1600], axis=1)), RATE),
    "pieces, channels last": lambda: (RATE, iter(np.split(STEREO.T, [1, 1600]))),
    "a file in pieces": lambda: iter([WAV[:10], WAV[10:]]),
    "a file for each piece": lambda: (to_wav(piece, RATE) for piece in np.split(TONE, [900])),
}


def saved(data):
    Path("clip.wav").write_bytes(data)
    return "clip.wav"


def heard(returned):
    return soundfile.read(io.BytesIO(as_plain_wav(audio_in(as_message(returned)), "the clip")))


@pytest.mark.parametrize("form", FORMS)
def test_a_value_with_one_meaning_is_the_whole_clip(form):
    samples, rate = heard(FORMS[form]())
    assert rate == RATE
    assert samples.reshape(len(samples), -1)[:, 0] == pytest.approx(TONE, abs=1e-4)


def test_tensors_in_a_list_or_in_pieces():
    import torch

    tensor = torch.tensor(TONE, requires_grad=True).half()[None]
    for samples in ([tensor], ({"tts_speech": piece} for piece in tensor.split(500, dim=1))):
        assert heard((samples, torch.tensor(RATE)))[0] == pytest.approx(TONE, abs=1e-3)


def test_a_quiet_piece_of_32_bit_samples_stays_quiet():
    pieces = [np.full(9, level, "int32") for level in (2**30, 2**14)]
    assert heard((iter(pieces), RATE))[0] == pytest.approx([0.5] * 9 + [0] * 9, abs=1e-4)


@pytest.mark.parametrize(
    ("returned", "named"),
    [
        (([TONE, TONE], RATE), "list of 2 as its samples"),
        ([(TONE, RATE), (TONE, RATE)], "list of 2"),
        ((TONE, RATE, 16000), "tuple of 3"),
        ((b"\0\1" * 99, RATE), "bytes as its samples"),
        ({"audio": TONE}, "dict (audio)"),
        ({"speech": TONE, "sr": RATE}, "dict (speech, sr) as its samples"),
        ({"audio": TONE, "wav": TONE, "sr": RATE}, "has both audio and wav"),
        (iter([{"tts_speech": TONE}]), "pieces with no sample rate"),
        (iter([(TONE, RATE), (TONE, 16000)]), "16000 and 24000"),
        ((iter([(TONE, 16000)]), RATE), "16000 and 24000"),
        ((iter([TONE, TONE.astype("int16")]), RATE), "different rates or types"),
        ((iter([TONE[None], STEREO]), RATE), "shapes do not fit"),
        (iter([WAV, TONE]), "pieces of bytes, and then"),
    ],
    ids=itertools.count(),
)
def test_a_value_with_no_meaning_or_several_is_described(returned, named):
    failure = audio_in(as_message(returned))
    assert failure.cause == WRONG_RETURN
    assert named in failure.detail


def test_no_pieces_are_empty_audio():
    assert audio_in(as_message((iter([]), RATE))).cause == "empty audio"


def test_an_error_in_a_generator_is_the_systems_own():
    with pytest.raises(ValueError, match="could not convert"):
        as_message(((np.array([piece] * 9, float) for piece in "1x"), RATE))


def test_an_endless_generator_is_stopped(monkeypatch):
    monkeypatch.setattr(returns, "_MAX_STREAM_BYTES", 10 * TONE.nbytes)
    monkeypatch.setattr(returns, "_MAX_PIECES", 99)
    assert len(heard((itertools.repeat(TONE), RATE))[0]) == 11 * len(TONE)
    assert audio_in(as_message(itertools.repeat(b""))).detail == "over 99 pieces"
