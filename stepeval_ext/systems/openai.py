"""Any server with OpenAI's speech route. With no `voice`, it clones through vllm-omni's fields."""

import base64
import json
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import GenerateRequest
from stepeval_ext.io.console import warn
from stepeval_ext.services import calls
from stepeval_ext.services.openai_access import OpenAIAccess
from stepeval_ext.systems.arguments import Arguments
from stepeval_ext.systems.hosted import TIMEOUT_SECONDS, Presets, require_audio, voice_wav

_PAPERS_MODEL = "gpt-4o-mini-tts"


class OpenAISpeech:
    def __init__(self, arguments: Arguments) -> None:
        self.model = arguments.take_text("model") or _PAPERS_MODEL
        self.presets = Presets(arguments.take_text("voice"), arguments.take_text("voice_zh"))
        extra = {
            "speed": arguments.take_number("speed"),
            "task_type": arguments.take_text("task_type"),
            "language": arguments.take_text("language"),
            "max_new_tokens": arguments.take_number("max_new_tokens"),
        }
        self._extra = {name: value for name, value in extra.items() if value is not None}
        self.options = {"model": self.model, **vars(self.presets), **extra}
        self._key = calls.Key.find(None, ("OPENAI_API_KEY",))
        self._access = OpenAIAccess(
            calls.Caller("The speech server", self._key, self.model, "model"),
            arguments.take_text("base_url"),
            TIMEOUT_SECONDS,
        )
        self.endpoint = self._access.endpoint
        self._warned = False
        if self._access.is_openai and not self.presets.voice:
            raise InputError(
                "system=openai: OpenAI's own service does not clone voices. Give a preset, such "
                "as voice=coral, or base_url= for a server that does."
            )

    def check(self) -> None:
        calls.check_url(self._access.base_url, "base_url")
        self._key.check()
        if not self._key.value and self._access.is_openai:
            raise InputError(
                "system=openai needs a key, and OPENAI_API_KEY is not set. Set it, or give "
                "base_url for a server of your own."
            )

    def refusal(self, request: GenerateRequest) -> str | None:
        if request.instruction and self.model.startswith("tts-1"):
            return f"{self.model} takes no instruction. Give model={_PAPERS_MODEL}"
        return None

    async def speak(self, request: GenerateRequest, voice: str | None) -> bytes:
        import openai

        extra: dict[str, Any] = dict(self._extra)
        if not voice:
            sound = _data_url(str(request.voice_audio))
            extra |= {"ref_audio": sound, "ref_text": request.voice_text, "seed": request.seed}
        with self._access.errors():
            response = await self._access.client().audio.speech.create(
                model=self.model,
                input=request.text,
                voice=voice or openai.omit,  # type: ignore[arg-type]  # cloning names none
                instructions=request.instruction or openai.omit,
                response_format="wav",
                extra_body=extra,
            )
            data: bytes = response.content
            if data.lstrip()[:1] == b"{":  # gateways pass a provider's error on inside a 200
                raise self._access.classify(200, json.loads(data)["error"], {})
        if response.response.headers.get("x-audio-truncated") == "true" and not self._warned:
            self._warned = True
            warn(
                f"{self.endpoint} cut {request.id} short, and may cut others. They are judged as "
                "they are. Raise max_new_tokens in --model_args."
            )
        return require_audio(data, self.endpoint)

    async def close(self) -> None:
        await self._access.close()


def _data_url(path: str) -> str:
    return f"data:audio/wav;base64,{base64.b64encode(voice_wav(path)).decode()}"
