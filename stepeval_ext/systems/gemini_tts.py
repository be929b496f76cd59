"""Gemini's speech models, which have preset voices only."""

import re
from typing import TYPE_CHECKING

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services.gemini import GeminiClient
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import TIMEOUT_SECONDS, Presets, pcm_as_wav
from stepeval_ext.systems.profiles.profile import ServiceRequest

if TYPE_CHECKING:
    from google.genai import types

_DEFAULT_MODEL, _DEFAULT_VOICE = "gemini-3.8-flash-tts", "Kore"
_PCM_RATE = 24000
_REFUSALS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII", "LANGUAGE")


class GeminiSpeech:
    is_vendor = True

    def __init__(self, arguments: Arguments) -> None:
        model = arguments.pop_text("model") or _DEFAULT_MODEL
        self._client = GeminiClient(model, "model", arguments.pop_text("base_url"), TIMEOUT_SECONDS)
        self.model = self._client.model
        self.presets = Presets(
            arguments.pop_text("voice") or _DEFAULT_VOICE, arguments.pop_text("voice_zh")
        )
        self.options = {"model": self.model, **vars(self.presets)}
        self.endpoint = self._client.endpoint

    def check(self) -> None:
        self._client.check("system=gemini_tts", "base_url")

    def refusal(self, request: GenerateRequest) -> str | None:
        if isinstance(request, ServiceRequest):
            return "its profile sets fields, and this service takes only a text and a style"
        return None

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        from google.genai import types

        # The model may read out an instruction that is written into the text.
        style = {"speech_metadata": {"style": request.instruction}} if request.instruction else {}
        part = types.Part.model_validate({"text": request.text, **style})
        preset = types.VoiceConfig(
            prebuilt_voice_config=types.PrebuiltVoiceConfig(voice_name=voice)
        )
        config = types.GenerateContentConfig(
            response_modalities=["AUDIO"],
            speech_config=types.SpeechConfig(voice_config=preset),
        )
        response = await self._client.generate([part], config)
        with self._client.translate_errors():
            return _extract_audio(response)

    async def close(self) -> None:
        await self._client.close()


def _extract_audio(response: "types.GenerateContentResponse") -> bytes:
    blobs = [part.inline_data for part in response.parts or [] if part.inline_data]
    data = b"".join(blob.data or b"" for blob in blobs)
    if not data:
        blocked = response.prompt_feedback and response.prompt_feedback.block_reason
        reason = blocked or (response.candidates and response.candidates[0].finish_reason)
        detail = reason.value if reason else "no reason given"
        if blocked or detail in _REFUSALS:
            raise CallError(Action.FAIL_CLIP, "request refused", detail)
        raise CallError(Action.RETRY, "no audio in the reply", detail, maybe_billed=True)
    mime_type = (blobs[0].mime_type or "").lower()
    if data.startswith(b"RIFF") or not re.search("l16|pcm", mime_type):
        return data
    return pcm_as_wav(data, mime_type, _PCM_RATE)
