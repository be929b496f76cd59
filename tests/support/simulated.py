"""A system, a recogniser and a local judge that only wait. They log to the file in MARKER_LOG.

A clip holds its text in its first samples, so the recogniser hears each clip without an error.
"""

import json
import os
import signal
import time
import wave
from pathlib import Path

import numpy as np

RATE = 16000


def log(call, **fields):
    entry = {"call": call, "pid": os.getpid(), "gpu": os.getenv("CUDA_VISIBLE_DEVICES"), **fields}
    with Path(os.environ["MARKER_LOG"]).open("a") as file:
        file.write(json.dumps(entry | {"time": time.time()}) + "\n")


def saying(text, seconds=0.5):
    samples = (4000 * np.sin(np.arange(int(seconds * RATE)) / 10)).astype(np.int16)
    coded = [64 * byte for byte in text.encode()] + [0]
    samples[: len(coded)] = coded
    return samples, RATE


def said_in(path):
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(400), np.int16)
    return bytes((samples // 64).clip(0, 255).tolist()).partition(b"\0")[0].decode()


def write_rows(path, count, **fields):
    """A manifest for Seed-TTS. No two rows have a word in common."""
    words = ["".join(chr(97 + int(digit)) for digit in f"{n:05}") for n in range(count)]
    rows = [{"id": f"row{n}", "text": word, **fields} for n, word in enumerate(words)]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


def work(call, path):
    """TROUBLE names a fault, and TROUBLE_AT the GPU or the clip that has it."""
    heard = said_in(path)
    log(call, path=str(path), heard=heard)
    time.sleep(float(os.getenv("MODEL_SECONDS", "0")))
    if os.getenv("TROUBLE_AT", "none") in (os.getenv("CUDA_VISIBLE_DEVICES"), heard):
        if os.environ["TROUBLE"] == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        raise RuntimeError(os.environ["TROUBLE"])
    return heard


class Speaker:
    def __init__(self, seconds=0):
        self.seconds = seconds

    def generate(self, request):
        log("generate", path=request.voice_audio)
        time.sleep(self.seconds)
        return saying(request.text)


class Ears:
    def __init__(self):
        log("load ears")
        if os.getenv("TROUBLE") == "no weights":
            raise OSError("no weights")

    def transcribe(self, path, lang):
        return work("transcribe", path)


class Judge:
    local = True

    def __init__(self):
        log("load judge")

    def answer(self, parts):
        return json.dumps({"emotion": work("answer", parts[-1]).split()[0]})
