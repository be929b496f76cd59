"""Piper, a small local voice that runs on a CPU. It imports nothing of stepeval."""

from __future__ import annotations

import io
import json
import re
import wave
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

DEFAULT_VOICE = "en_US-ljspeech-medium"
_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")


class Piper:
    voices = "preset"
    generate_protocols = ("iterative", "prompt_fixed", "substituted")

    def __init__(self, voice: str = DEFAULT_VOICE, **by_language: str) -> None:
        try:
            from piper import PiperVoice
        except ImportError:
            raise ImportError(
                "piper is not installed. In stepeval's folder, run: pip install '.[piper]'"
            ) from None
        self._voice = PiperVoice.load(_model_file(voice))
        self._others = {
            lang: PiperVoice.load(_model_file(name)) for lang, name in _others(by_language).items()
        }

    def generate(self, request: Any) -> bytes:
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as file:
            self._others.get(request.lang, self._voice).synthesize_wav(request.text, file)
        return buffer.getvalue()


def fetch(arguments: Mapping[str, Any]) -> None:
    """Download the voices that the arguments name."""
    for voice in [arguments.get("voice", DEFAULT_VOICE), *_others(arguments).values()]:
        _model_file(voice)


def refusal(arguments: Mapping[str, Any], languages: Collection[str]) -> str | None:
    """Return why rows in these languages cannot be spoken. A piper voice has only one."""
    for name in arguments:
        if not re.fullmatch(r"voice(_[a-z]{2,3})?", name):
            return f"it takes no '{name}' in --model_args, only voice and such as voice_zh"
    voice = str(arguments.get("voice", DEFAULT_VOICE))
    own = _language(voice)
    lacking = sorted({*languages} - {own, "", *_others(arguments)})
    if not (own and lacking):
        return None
    return (
        f"its voice {voice} is for '{own}', and there are rows in {', '.join(lacking)}. Add a "
        f"voice for each, as voice_{lacking[0]}=NAME in --model_args, or add --metadata lang={own}"
    )


def _others(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Return the voice that each `voice_LANG` gives, by language."""
    named = (name for name in arguments if name.startswith("voice_") and arguments[name])
    return {name.partition("_")[2]: arguments[name] for name in named}


def _language(voice: str) -> str:
    """Return the code of a voice's language, or "" if its name or settings do not give one."""
    if not Path(voice).is_file():
        parts = _VOICE_NAME.fullmatch(voice)
        return parts[2] if parts else ""
    try:
        config = json.loads(Path(f"{voice}.json").read_bytes())
        code = config.get("language", {}).get("code") or config["espeak"]["voice"]
    except (OSError, ValueError, KeyError):
        return ""
    return str(re.split("[-_]", code.replace("cmn", "zh"))[0])


def _model_file(voice: str) -> str:
    """Return the model's file, given its path or a piper voice's name. Downloads it if needed."""
    if Path(voice).is_file():
        return voice
    parts = _VOICE_NAME.fullmatch(voice)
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
