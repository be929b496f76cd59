"""Any server with OpenAI's chat completions route that takes audio, through OpenAI's SDK."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import encode_for
from stepeval_ext.judges import remote
from stepeval_ext.services.calls import Caller, Key, check_url
from stepeval_ext.services.openai_access import OpenAIAccess

DEFAULT_MODEL = "gpt-audio-1.5"
AUDIO_TYPES = ("audio/wav", "audio/mp3")
_FINISHED = (None, "stop", "eos", "end_turn")


class OpenAIJudge:
    remote = True

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._settings = settings
        self._key = Key.find(api_key, ("OPENAI_API_KEY",))
        model = settings.judge_model or DEFAULT_MODEL
        self._access = OpenAIAccess(
            Caller("The judge's server", self._key, model, "judge_model"),
            settings.judge_base_url,
            remote.timeout_seconds(settings),
        )
        self.identity = JudgeIdentity(
            "openai", model, self._access.endpoint, remote.options(settings)
        )

    def view(self, question: Question) -> Question:
        # OpenAI's audio models refuse response_format, so the prompt alone asks for JSON.
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        check_url(self._access.base_url, "judge_base_url")
        self._key.check()
        if not self._key.value and self._access.is_openai:
            raise InputError(
                "judge=openai needs a key, and OPENAI_API_KEY is not set. Set it, or give "
                "judge_base_url for a server of your own."
            )
        self._access.client()

    async def answer(self, question: Question) -> Answer:
        import openai

        content = await remote.off_the_loop(_content, question)
        with self._access.errors():
            response = await self._access.client().chat.completions.create(
                model=self.identity.model,
                messages=[{"role": "user", "content": content}],
                service_tier="flex" if self._settings.tier == "flex" else openai.omit,
                reasoning_effort=self._settings.thinking_level or openai.omit,
            )
            body = response.to_dict(warnings=False)
            if body.get("error"):  # gateways pass a provider's error on inside a 200
                raise self._access.classify(200, body["error"], {})
            return _answer(body, self.identity.model)

    async def close(self) -> None:
        await self._access.close()


def _content(question: Question) -> list[Any]:
    content: list[Any] = []
    for part in question.parts:
        if isinstance(part, str):
            content.append({"type": "text", "text": part})
        else:
            audio = encode_for(part, AUDIO_TYPES)
            sound = {
                "data": base64.b64encode(audio.data).decode(),
                "format": audio.mime_type.removeprefix("audio/"),
            }
            content.append({"type": "input_audio", "input_audio": sound})
    return content


def _answer(response: Mapping[str, Any], asked_model: str) -> Answer:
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
        model=str(response.get("model") or asked_model),
        usage=Usage(int(text), int(audio), int(counts.get("completion_tokens") or 0)),
        cut_short=None if reason in _FINISHED else str(reason),
        full_price=response.get("service_tier") != "flex",
    )
