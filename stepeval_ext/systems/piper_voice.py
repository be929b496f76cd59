"""Piper, a small local voice that runs on a CPU. It imports nothing of stepeval."""

from __future__ import annotations

import io
import re
import wave
from collections.abc import Mapping
from pathlib import Path
from typing import Any

DEFAULT_VOICE = "en_US-ljspeech-medium"
_REPOSITORY = "rhasspy/piper-voices"


class Piper:
    voices = "preset"
    generate_protocols = ("iterative", "prompt_fixed", "substituted")

    def __init__(self, voice: str = DEFAULT_VOICE, voice_zh: str | None = None) -> None:
        try:
            from piper import PiperVoice
        except ImportError:
            raise ImportError(
                "piper is not installed. In stepeval's folder, run: pip install '.[piper]'"
            ) from None
        self._voice = PiperVoice.load(_model_file(voice))
        self._voice_zh = PiperVoice.load(_model_file(voice_zh)) if voice_zh else self._voice

    def generate(self, request: Any) -> bytes:
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as file:
            voice = self._voice_zh if request.lang == "zh" else self._voice
            voice.synthesize_wav(request.text, file)
        return buffer.getvalue()


def fetch(arguments: Mapping[str, Any]) -> None:
    """Download the voices that the arguments name."""
    for voice in filter(None, [arguments.get("voice", DEFAULT_VOICE), arguments.get("voice_zh")]):
        _model_file(voice)


def _model_file(voice: str) -> str:
    """Return the model's file, given its path or a piper voice's name. Downloads it if needed."""
    if Path(voice).is_file():
        return voice
    parts = re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", voice)
    if not parts:
        raise ValueError(f"'{voice}' is neither an .onnx file nor a name such as {DEFAULT_VOICE}")
    from huggingface_hub import hf_hub_download

    name = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{voice}.onnx"

    def download(**options: Any) -> str:
        hf_hub_download(_REPOSITORY, f"{name}.json", **options)
        return str(hf_hub_download(_REPOSITORY, name, **options))

    try:
        return download(local_files_only=True)
    except OSError:
        return download()
