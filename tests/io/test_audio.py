"""Clips as servers and libraries really write them."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.outcomes import Failure
from stepeval_ext.io.audio import MAX_BYTES, encode_for, inspect_clip
from stepeval_ext.judges import gemini, openai
from tests.standins.gemini import CONTAINERS
from tests.support.clips import wav_saying
from tests.support.commands import EMOTION, evaluate, failures, scores

FILE = Path("clip.wav")  # whatever it holds
FORMATS = [
    *[("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")],
    *[(name, "PCM_16") for name in ("WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC")],
    *[("AIFF", "FLOAT"), ("FLAC", "PCM_24"), ("OGG", "VORBIS"), ("OGG", "OPUS")],
    ("MP3", "MPEG_LAYER_III"),
]


def sweep(frames=24000, channels=1):
    return np.tile(0.4 * np.sin(np.linspace(0, 60, frames) ** 2)[:, None], channels)


def encoded(samples, container="WAV", subtype="PCM_16", rate=24000):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=container)
    return buffer.getvalue()


def inspected(data):
    FILE.write_bytes(data)
    return inspect_clip(FILE)


def as_received(data, accepted=gemini.AUDIO_TYPES):
    """What a service gets, decoded by libsndfile alone, after checking its declared type."""
    sent = encode_for(inspected(data), accepted)
    assert sent.mime_type in accepted
    assert soundfile.info(io.BytesIO(sent.data)).format in CONTAINERS[sent.mime_type]
    return soundfile.read(io.BytesIO(sent.data), always_2d=True)


def patched(data, *fields):
    data = bytearray(data)
    for offset, layout, value in fields:
        struct.pack_into(layout, data, offset, value)
    return bytes(data)


@given(
    st.sampled_from(FORMATS),
    st.sampled_from([8000, 16000, 24000, 48000]),
    st.sampled_from([1, 2, 6]),
    st.integers(3000, 9000),
    st.sampled_from([gemini.AUDIO_TYPES, openai.AUDIO_TYPES]),
)
def test_any_format_reaches_a_judge_whole_under_its_true_type(kind, rate, channels, frames, types):
    data = encoded(sweep(frames, min(channels, 2) if kind[0] == "MP3" else channels), *kind, rate)
    original, _ = soundfile.read(io.BytesIO(data), always_2d=True)
    received, received_rate = as_received(data, types)
    assert received_rate == rate
    # A lossy codec can overshoot full scale, and a conversion then scales the whole clip down.
    scale = np.abs(received.mean(axis=1)).max() / np.abs(original.mean(axis=1)).max()
    assert scale == pytest.approx(1, abs=1e-3) or np.abs(original).max() > 1
    np.testing.assert_allclose(received.mean(axis=1), scale * original.mean(axis=1), atol=1e-4)


@given(st.sampled_from(FORMATS), st.floats(0.35, 0.97))
def test_a_file_cut_anywhere_in_its_sound_is_named_truncated(kind, share):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 48000)
    data = encoded(noise, *kind)
    assert inspected(data[: int(len(data) * share)]).cause == "truncated audio"


@given(
    st.sampled_from(FORMATS),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 255)), max_size=4),
    st.integers(0, 3000),
)
def test_a_damaged_header_gives_a_clip_or_a_cause_and_never_an_error(kind, damage, length):
    data = patched(encoded(sweep(1200), *kind), *[(at, "B", value) for at, value in damage])
    result = inspected(data[:length])
    assert isinstance(result, Failure) or len(as_received(data[:length])[0]) > 0


WAV = encoded(sweep())
FLAC = encoded(soundfile.read(io.BytesIO(WAV), dtype="int16")[0], "FLAC")


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(patched(WAV, (4, "<I", 36), (40, "<I", 0)), id="size 0"),
        pytest.param(patched(WAV, (4, "<I", 2**32 - 1), (40, "<I", 2**32 - 1)), id="largest size"),
        pytest.param(patched(WAV, (4, "<I", 0x7FFFF024), (40, "<I", 0x7FFFF000)), id="from sox"),
        pytest.param(patched(WAV, (4, "<I", 2 * 10**9 + 36), (40, "<I", 2 * 10**9)), id="2e9"),
        pytest.param(patched(WAV, (40, "<I", 600 * 48000)), id="ten minutes"),
        pytest.param(patched(WAV, (4, "<I", 2036), (40, "<I", 2000)), id="size of the first piece"),
        pytest.param(encoded(sweep()[:9001]) + encoded(sweep()[9001:]), id="a file per sentence"),
        pytest.param(WAV + b"LIST" + struct.pack("<I", 24) + b"INFO".ljust(24, b"x"), id="tags"),
        pytest.param(patched(FLAC, (22, ">I", 0)), id="FLAC of no stated length"),
    ],
)
def test_a_streamed_file_is_sent_sample_for_sample(data):
    assert np.array_equal(as_received(data)[0], soundfile.read(io.BytesIO(WAV), always_2d=True)[0])


@given(st.sampled_from(["WAV", "WAVEX", "AIFF", "AU"]), st.integers(MAX_BYTES, 2**32 - 1))
def test_any_length_that_no_clip_may_have_is_a_placeholder(container, size):
    data = encoded(sweep(), container)
    name, layout = {"AIFF": (b"SSND", ">I"), "AU": (data[4:8], ">I")}.get(
        container, (b"data", "<I")
    )
    streamed = patched(data, (data.index(name) + 4, layout, size))
    assert np.array_equal(as_received(streamed)[0], as_received(data)[0])


def test_an_mp3_that_states_no_length_is_sent_to_its_end():
    loud_then_quiet = np.concatenate(
        [np.random.default_rng(0).uniform(-1, 1, 2400), np.zeros(48000)]
    )
    data = encoded(loud_then_quiet, "MP3", "MPEG_LAYER_III")
    streamed = data[data.index(b"\xff\xf3", 4) :]
    assert soundfile.info(io.BytesIO(streamed)).frames < 40000
    assert len(as_received(streamed)[0]) >= len(loud_then_quiet)


@pytest.mark.parametrize("kind", [("MP3", "MPEG_LAYER_III"), ("OGG", "VORBIS"), ("FLAC",)])
def test_joined_files_are_sent_one_after_the_other(kind):
    assert len(as_received(encoded(sweep(), *kind) + encoded(sweep(), *kind))[0]) >= 48000


def test_a_plain_file_is_sent_byte_for_byte():
    assert encode_for(inspected(WAV), gemini.AUDIO_TYPES).data == WAV


def test_samples_past_full_scale_are_scaled_not_clipped():
    received, _ = as_received(encoded(sweep() * 32768, "WAV", "FLOAT"))
    np.testing.assert_allclose(received, sweep() / 0.4, atol=1e-3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty audio"),
        (encoded(sweep(0)), "empty audio"),
        (WAV[44:], "undecodable audio"),
        (WAV[:20], "undecodable audio"),
        (encoded([0.1, np.inf], "WAV", "FLOAT"), "non-finite audio"),
    ],
    ids=range(5),
)
def test_the_systems_faults_are_named(data, cause):
    failure = inspected(data)
    assert (failure.fault, failure.cause) == ("system", cause)


@pytest.mark.parametrize(
    ("data", "remedy"),
    [
        (b"\0\0\0\x20ftypM4A " + bytes(99), "ffmpeg"),
        (b"version https://git-lfs.github", "lfs pull"),
    ],
)
def test_a_file_that_is_not_the_systems_fault_is_not_scored_wrong(data, remedy):
    with pytest.raises(InputError, match=remedy):
        inspected(data)


def test_a_clip_past_a_limit_is_not_sent_and_is_wrong_if_too_long(emotion_rows, gemini):
    long, large, fine = (Path(f"clips/iter_1/{row['id']}.wav") for row in emotion_rows[:3])
    long.write_bytes(encoded(np.zeros(601 * 8000), "FLAC", rate=8000))
    with large.open("r+b") as file:
        file.truncate(MAX_BYTES + 1)
    fine.write_bytes(wav_saying(emotion_rows[2]["task_sub"], seconds=600, rate=8000))
    assert "it lasts 601 s, and the limit is 600 s" in str(inspect_clip(long))
    assert isinstance(inspect_clip(fine), Clip)

    results = evaluate(EMOTION, settings={"min_coverage": 80})
    assert failures(results) == {"clip too big to judge": 1, "over-long audio": 1}
    assert scores(results, EMOTION)["accuracy"] < 100
    assert len(gemini.calls) == 14


def test_a_silent_clip_is_a_failure_and_a_quiet_one_is_not(emotion_rows):
    hiss = np.random.default_rng(0).integers(-3, 4, 8000) / 2**15
    sounds = [(np.zeros(8000), "WAV"), (hiss, "FLAC"), (np.full((8000, 2), [0.5, 0]), "WAV")]
    for row, (samples, kind) in zip(emotion_rows, [*sounds, (hiss * 10, "WAV")], strict=False):
        Path(f"clips/iter_1/{row['id']}.wav").write_bytes(encoded(samples, kind))
    results = evaluate(EMOTION, settings={"iters": [1], "judge": "acoustic"})
    assert failures(results) == {"silent audio": 3}
