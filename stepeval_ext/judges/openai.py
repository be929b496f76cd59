"""A judge on OpenAI, or on any compatible server whose chat completions accept audio."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import encode_for
from stepeval_ext.judges import remote
from stepeval_ext.services.openai import OpenAIClient

DEFAULT_MODEL = "gpt-audio-1.5"
AUDIO_TYPES = ("audio/wav", "audio/mp3")
_FINISHED = (None, "stop", "eos", "end_turn")


class OpenAIJudge:
    remote = True

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._settings = settings
        model = settings.judge_model or DEFAULT_MODEL
        self._client = OpenAIClient(
            "The judge's server",
            model,
            "judge_model",
            settings.judge_base_url,
            remote.TIMEOUT_SECONDS[settings.tier],
            api_key,
        )
        self.identity = JudgeIdentity(
            "openai", model, self._client.endpoint, remote.identity_options(settings)
        )

    def view(self, question: Question) -> Question:
        # OpenAI's audio models refuse response_format, so the prompt alone asks for JSON.
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        self._client.check("judge=openai", "judge_base_url")
        self._client.sdk()

    async def ping(self) -> None:
        await self._client.ping(self.identity.model)

    async def answer(self, question: Question) -> Answer:
        import openai

        content = await remote.encode_parts(question, _encode_part)
        with self._client.translate_errors():
            response = await self._client.sdk().chat.completions.create(
                model=self.identity.model,
                messages=[{"role": "user", "content": content}],
                service_tier="flex" if self._settings.tier == "flex" else openai.omit,
                reasoning_effort=self._settings.thinking_level or openai.omit,
            )
            body = response.to_dict(warnings=False)
            if body.get("error"):  # gateways return a provider's error with status 200
                raise self._client.classify(200, body["error"], {})
            return _parse_response(body, self.identity.model)

    async def close(self) -> None:
        await self._client.close()


def _encode_part(part: str | Clip) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    audio = encode_for(part, AUDIO_TYPES)
    data, audio_format = base64.b64encode(audio.data).decode(), audio.mime_type.split("/")[1]
    return {"type": "input_audio", "input_audio": {"data": data, "format": audio_format}}


def _parse_response(response: Mapping[str, Any], requested_model: str) -> Answer:
    choice = response["choices"][0] if response["choices"] else {}
    message, counts = choice.get("message") or {}, response.get("usage") or {}
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    reason = "refusal" if message.get("refusal") else choice.get("finish_reason")
    audio = (counts.get("prompt_tokens_details") or {}).get("audio_tokens") or 0
    text = max(0, (counts.get("prompt_tokens") or 0) - audio)
    return Answer(
        reply=str(content),
        model=str(response.get("model") or requested_model),
        usage=Usage(int(text), int(audio), int(counts.get("completion_tokens") or 0)),
        cut_short=None if reason in _FINISHED else str(reason),
        full_price=response.get("service_tier") != "flex",
    )
