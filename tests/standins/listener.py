"""A Gemini stand-in that hears the whole clip, so that a bias can be planted in what it says.

A test clip is two tones: one for its voice and a higher one for its words. Both outlast a change of
level and MP3. The shipped clips are known by their sound, as a listener knows a sentence.
"""

import base64
import io
import json
import random
from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import soundfile

from tests.standins.gemini import Gemini
from tests.standins.judge import Call
from tests.support.benchmark import REPOSITORY, read_jsonl

RATE, FRAMES = 16000, 3200
VOICES_HZ, WORDS_HZ, STEP_HZ = 200, 2000, 100
EMOTIONS = ("natural", "happy", "sad", "angry", "fear", "surprised")
LABELS = (*EMOTIONS, "child", "whisper", "bored", "1", "2", "3")


def write_tones(path, voice, words="natural", seed=0):
    time = np.arange(FRAMES) / RATE
    pitches = VOICES_HZ + STEP_HZ * LABELS.index(voice), WORDS_HZ + STEP_HZ * LABELS.index(words)
    sound = sum(0.1 * np.sin(2 * np.pi * pitch * time) for pitch in pitches)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound + np.random.default_rng(seed).normal(0, 1e-3, FRAMES), RATE)


@dataclass
class Heard:
    voice: str
    words: str
    peak: float
    kind: str
    prompt: str
    model: str
    lot: random.Random
    """Seeded by the request and by how often it has come, so the order of calls is no matter."""


def by_the_voice(heard):
    return heard.voice


def noisy(decide, rate):
    return lambda heard: heard.lot.choice(EMOTIONS) if heard.lot.random() < rate else decide(heard)


class Listener(Gemini):
    """`decide` turns what was heard into a verdict, or into an error."""

    def __init__(self, decide=by_the_voice):
        super().__init__(script=self._reply)
        self.decide = decide
        self._times = Counter()

    def read(self, request, headers, data):
        call = super().read(request, headers, data)
        if isinstance(call, Call):
            part = json.loads(data)["contents"][0]["parts"][-1]
            audio = base64.urlsafe_b64decode(
                (part.get("inlineData") or part["inline_data"])["data"]
            )
            self._times[call.model, call.prompt, audio] += 1
            lot = random.Random(audio + bytes([self._times[call.model, call.prompt, audio]]))
            samples, _ = soundfile.read(io.BytesIO(audio))
            voice, words = _tones(samples) if len(samples) < RATE / 2 else _sentence(samples)
            peak = np.abs(samples).max()
            call.heard = Heard(voice, words, peak, call.kinds[-1], call.prompt, call.model, lot)
        return call

    def _reply(self, call):
        verdict = self.decide(call.heard)
        if not isinstance(verdict, str) or "JSON" not in call.prompt:
            return verdict
        return json.dumps({"style" if "style" in call.prompt else "emotion": verdict})


def _tones(samples):
    spectrum = np.abs(np.fft.rfft(samples, RATE))
    return [LABELS[spectrum[hz::STEP_HZ][: len(LABELS)].argmax()] for hz in (VOICES_HZ, WORDS_HZ)]


def _sentence(samples):
    alike = [(row, path) for row, path, frames in _shipped() if frames == len(samples)]
    row, _ = min(alike, key=lambda each: np.abs(_samples(each[1]) - samples).sum())
    voice = {"emotion": "natural", "style": "normal", "paralinguistic": "1"}[row["task"]]
    return voice, row["text_label"]


@cache
def _shipped():
    folder = REPOSITORY / "stepeval_ext/word_clips"
    paths = [(row, folder / row["audio_path"]) for row in read_jsonl(folder / "clips.jsonl")]
    return [(row, path, soundfile.info(path).frames) for row, path in paths]


@cache
def _samples(path):
    return soundfile.read(path)[0]
