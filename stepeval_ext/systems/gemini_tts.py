"""Gemini's speech models, which have preset voices only."""

import re
from typing import TYPE_CHECKING

import numpy as np

from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.io.audio import decode, to_wav
from stepeval_ext.io.audio_repair import BadAudioError
from stepeval_ext.services.calls import MAX_REPLY_PARTS
from stepeval_ext.services.gemini import GeminiClient, continuation_of
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import TIMEOUT_SECONDS, Presets, pcm_as_wav
from stepeval_ext.systems.profiles.profile import ServiceRequest

if TYPE_CHECKING:
    from google.genai import types

_DEFAULT_MODEL, _DEFAULT_VOICE = "gemini-3.8-flash-tts", "Kore"
_PCM_RATE = 24000
_REFUSALS = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "RECITATION", "SPII", "LANGUAGE")


class GeminiSpeech:
    is_vendor, sends_seed = True, False

    def __init__(self, arguments: Arguments) -> None:
        model = arguments.pop_text("model") or _DEFAULT_MODEL
        self._client = GeminiClient(model, "model", arguments.pop_text("base_url"), TIMEOUT_SECONDS)
        self.model = self._client.model
        self.presets = Presets.of(arguments.pop_text, _DEFAULT_VOICE)
        self.options = {"model": self.model, **self.presets.options}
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
        files: list[bytes] = []
        continuation = None
        for _ in range(MAX_REPLY_PARTS):
            try:
                response = await self._client.generate([part], config, continuation)
                continuation = continuation_of(response)
                with self._client.translate_errors():
                    files += _extract_audio(response, required=not (files or continuation))
            except CallError as error:
                error.maybe_billed |= bool(files or continuation)
                raise
            if not continuation:
                return _joined(files)
        detail = f"it was unfinished after {MAX_REPLY_PARTS} calls"
        raise CallError(Action.FAIL_CLIP, "the speech does not end", detail, maybe_billed=True)

    async def close(self) -> None:
        await self._client.close()


def _joined(files: list[bytes]) -> bytes:
    if len(files) == 1:
        return files[0]
    try:
        samples, rates = zip(*map(decode, files), strict=True)
    except BadAudioError as error:
        raise CallError(Action.RETRY, "garbled response", str(error), maybe_billed=True) from None
    return to_wav(np.concatenate(samples), rates[0])


def _extract_audio(response: "types.GenerateContentResponse", required: bool) -> list[bytes]:
    """Return one audio file. A part of a continued reply may have none."""
    blobs = [part.inline_data for part in response.parts or [] if part.inline_data]
    data = b"".join(blob.data or b"" for blob in blobs)
    if not data:
        blocked = response.prompt_feedback and response.prompt_feedback.block_reason
        reason = blocked or (response.candidates and response.candidates[0].finish_reason)
        detail = reason.value if reason else "no reason given"
        if blocked or detail in _REFUSALS:
            raise CallError(Action.FAIL_CLIP, "request refused", detail)
        if not required:
            return []
        raise CallError(Action.RETRY, "no audio in the reply", detail, maybe_billed=True)
    mime_type = (blobs[0].mime_type or "").lower()
    if data.startswith(b"RIFF") or not re.search("l16|pcm", mime_type):
        return [data]
    return [pcm_as_wav(data, mime_type, _PCM_RATE)]
