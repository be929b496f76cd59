"""Gemini's speech models, which have preset voices only."""

import re
from typing import TYPE_CHECKING

import numpy as np

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.io.audio import to_wav
from stepeval_ext.services.calls import Caller
from stepeval_ext.services.gemini_access import Access
from stepeval_ext.services.gemini_errors import gemini_errors
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import TIMEOUT_SECONDS, Presets

if TYPE_CHECKING:
    from google.genai import Client, types

_DEFAULT_MODEL, _DEFAULT_VOICE = "gemini-3.8-flash-tts", "Kore"
_PCM_RATE = 24000
_REFUSALS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII", "LANGUAGE")


class GeminiSpeech:
    def __init__(self, arguments: Arguments) -> None:
        self.model = (arguments.take_text("model") or _DEFAULT_MODEL).removeprefix("models/")
        self.presets = Presets(
            arguments.take_text("voice") or _DEFAULT_VOICE, arguments.take_text("voice_zh")
        )
        self.options = {"model": self.model, **vars(self.presets)}
        self._access = Access.find(arguments.take_text("base_url"))
        self._caller = Caller("Gemini", self._access.key, self.model, "model")
        self._client: Client | None = None
        self.endpoint = self._access.endpoint

    def check(self) -> None:
        self._access.check("system=gemini_tts", "base_url")

    def refusal(self, request: GenerateRequest) -> str | None:
        if not request.instruction:
            return None
        from google.genai import types

        if "speech_metadata" not in types.Part.model_fields:
            return "this google-genai cannot send a style. Upgrade it, on Python 3.11 or later"
        return None

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        from google.genai import types

        self._client = self._client or self._access.connect(TIMEOUT_SECONDS)
        # The model may read out an instruction that is written into the text.
        style = {"speech_metadata": {"style": request.instruction}} if request.instruction else {}
        part = types.Part.model_validate({"text": request.text, **style})
        preset = types.VoiceConfig(
            prebuilt_voice_config=types.PrebuiltVoiceConfig(voice_name=voice)
        )
        config = types.GenerateContentConfig(
            response_modalities=["AUDIO"],
            speech_config=types.SpeechConfig(voice_config=preset),
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        with gemini_errors(self._caller, self.endpoint):
            response = await self._client.aio.models.generate_content(
                model=self.model, contents=types.Content(role="user", parts=[part]), config=config
            )
            return _audio(response)

    async def close(self) -> None:
        if self._client:
            await self._client.aio.aclose()
            self._client = None


def _audio(response: "types.GenerateContentResponse") -> bytes:
    sounds = [part.inline_data for part in response.parts or [] if part.inline_data]
    data = b"".join(sound.data or b"" for sound in sounds)
    if not data:
        blocked = response.prompt_feedback and response.prompt_feedback.block_reason
        reason = blocked or (response.candidates and response.candidates[0].finish_reason)
        named = reason.value if reason else "no reason given"
        if blocked or named in _REFUSALS:
            raise CallError(Action.FAIL_CLIP, "request refused", named)
        raise CallError(Action.RETRY, "no audio in the reply", named, maybe_billed=True)
    kind = (sounds[0].mime_type or "").lower()
    if data.startswith(b"RIFF") or not re.search("l16|pcm", kind):
        return data
    rate = re.search(r"rate=(\d+)", kind)
    samples = (np.frombuffer(data, "<i2") / 32768).astype(np.float32)
    return to_wav(samples, int(rate[1]) if rate else _PCM_RATE)
