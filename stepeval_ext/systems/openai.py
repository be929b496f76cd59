"""Any server with OpenAI's speech route. With no `voice`, it clones through vllm-omni's fields."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.io.console import warn
from stepeval_ext.services.openai import OpenAIClient
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import TIMEOUT_SECONDS, Presets, is_markup, pcm_as_wav, voice_wav
from stepeval_ext.systems.profiles.profile import ServiceRequest, with_fields

_DEFAULT_MODEL = "gpt-4o-mini-tts"  # the one in the paper
_FORMATS = ("wav", "flac", "pcm", "mp3")  # those that lose nothing come first
_FORMAT_REFUSED = re.compile("format|pcm|mp3", re.IGNORECASE)
_TEMPORARY = re.compile(
    r"^(?!200 )|server_error|time.?out|timed out|overload|unavailable|busy|rate.?limit|try again",
    re.IGNORECASE,
)
"""Matches an error's detail, which starts with its status."""


class OpenAISpeech:
    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.pop_text("model") or _DEFAULT_MODEL
        self.presets = Presets.of(arguments.pop_text)
        extra = {
            "speed": arguments.pop_number("speed"),
            "task_type": arguments.pop_text("task_type"),
            "language": arguments.pop_text("language"),
            "max_new_tokens": arguments.pop_number("max_new_tokens"),
        }
        self._extra = {name: value for name, value in extra.items() if value is not None}
        self._rate = arguments.pop_number("sample_rate")
        self._formats: Sequence[str] = _FORMATS
        self.options = {
            "model": self.model,
            **self.presets.options,
            **extra,
            "sample_rate": self._rate,
        }
        self._client = OpenAIClient(
            "The speech server",
            self.model,
            "model",
            arguments.pop_text("base_url"),
            TIMEOUT_SECONDS,
        )
        self.endpoint = self._client.endpoint
        self.sends_seed = not self.presets.voice
        self.is_vendor = self._client.is_openai
        self._warned = self._has_spoken = False
        if self._client.is_openai and not self.presets.voice:
            raise InputError(
                "system=openai: OpenAI's own service does not clone voices. Give a preset, such "
                "as voice=coral, or base_url= for a server that does."
            )

    def check(self) -> None:
        self._client.check("system=openai", "base_url")

    def refusal(self, request: GenerateRequest) -> str | None:
        if request.instruction and self.model.startswith("tts-1"):
            return f"{self.model} takes no instruction. Give model={_DEFAULT_MODEL}"
        fields = request.fields if isinstance(request, ServiceRequest) else {}
        if self.presets.voice and fields.get("ref_text"):
            return "its profile puts an instruction in a recording's transcript. Remove voice="
        return None

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        """Until the server has accepted a format, ask for the next one when it refuses one."""
        refusals = []
        for name in self._formats:
            try:
                audio = await self._speak_in(name, request, voice)
            except CallError as error:
                if error.action is not Action.FAIL_CLIP or not _FORMAT_REFUSED.search(error.detail):
                    raise
                refusals.append(error)
            else:
                self._formats = [name]
                return audio
        raise refusals[0]

    async def _speak_in(
        self, format_name: Any, request: GenerateRequest, voice: str | None
    ) -> bytes:
        import openai

        extra: dict[str, Any] = dict(self._extra)
        if request.instruction:
            extra["instructions"] = request.instruction
        if voice:
            extra["voice"] = voice
        else:
            recording = _data_url(str(request.voice_audio))
            extra |= {"ref_audio": recording, "ref_text": request.voice_text, "seed": request.seed}
        with self._client.translate_errors():
            response = await self._client.sdk().audio.speech.create(
                model=self.model,
                input=request.text,
                voice=openai.omit,  # type: ignore[arg-type]  # it is in `extra`, unless cloning
                response_format=format_name,
                extra_body=with_fields(extra, request),
            )
            data: bytes = response.content
        kind = response.response.headers.get("content-type", "").lower()
        is_raw = _is_raw(data, kind, format_name)
        if not is_raw and is_markup(data):
            raise self._no_audio(data)
        self._has_spoken = True
        if response.response.headers.get("x-audio-truncated") == "true" and not self._warned:
            self._warned = True
            warn(
                f"{self.endpoint} cut {request.id} short, and may cut others. They are judged as "
                "they are. Raise max_new_tokens in --model_args."
            )
        return pcm_as_wav(data, kind, self._rate) if is_raw else data

    async def close(self) -> None:
        await self._client.close()

    def _no_audio(self, body: bytes) -> CallError:
        # Gateways return a provider's error with status 200.
        error = self._client.errors.classify(200, body, {})
        if self._has_spoken or error.action is not Action.RETRY or _TEMPORARY.search(error.detail):
            return error
        remedy = "Check base_url and model: the route must reply with the bytes of an audio file"
        return self._client.errors.fatal("answered with text, not audio", error.detail, remedy)


def _is_raw(data: bytes, content_type: str, format_name: str) -> bool:
    """Raw samples may start with any byte, so the content type tells them from an error."""
    as_asked = format_name == "pcm" and not re.search("json|text|mpeg|mp3|ogg|flac", content_type)
    return not data.startswith(b"RIFF") and (as_asked or bool(re.search("pcm|l16", content_type)))


def _data_url(path: str) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(voice_wav(path)).decode()}"
