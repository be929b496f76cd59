"""A judge on OpenAI, on DashScope, or on any server whose chat completions accept audio."""

import asyncio
import base64
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Action, Answer, CallError, JudgeIdentity, Question, Usage
from stepeval_ext.core.model_names import is_alias, is_named, is_vendors
from stepeval_ext.core.reasoning import is_only_an_answer
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import encode_for
from stepeval_ext.io.console import format_list
from stepeval_ext.io.migrations import with_released_answers
from stepeval_ext.judges.options import identity_options, refuse_reserved
from stepeval_ext.judges.served_model import ServedModels, ask_server
from stepeval_ext.services import chat
from stepeval_ext.services.calls import JUDGE_TIMEOUT_SECONDS
from stepeval_ext.services.openai import DASHSCOPE, OPENAI, OpenAIClient

AUDIO_TYPES = ("audio/wav", "audio/mp3")
_FINISHED = (None, "stop", "eos", "end_turn")
_RESERVED = ("model", "messages", "n", "service_tier", "stream", "stream_options", "thinking_level")


class OpenAIJudge:
    remote = True
    vendor = OPENAI
    default_model = "gpt-audio-1.5"

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        refuse_reserved(settings, _RESERVED)
        self._settings = settings
        self._client = OpenAIClient(
            "The judge's server",
            settings.judge_model or self.default_model,
            "judge_model",
            settings.judge_base_url,
            JUDGE_TIMEOUT_SECONDS,
            api_key,
            self.vendor,
            tuple(settings.judge_options),
        )
        forms = chat.ALL_FORMS[:1] if self._client.is_openai else chat.ALL_FORMS
        self._chat = chat.Chat(
            self._client, [chat.DASHSCOPE_FORM] if self.vendor is DASHSCOPE else forms
        )
        self._known_answerers: set[str] = set()

    @cached_property
    def identity(self) -> JudgeIdentity:
        """Found on first use, so that a run that needs no judge asks no server."""
        return self._identify(self._served)

    def view(self, question: Question) -> Question:
        # OpenAI's audio models refuse response_format, so the prompt alone asks for JSON.
        return replace(question, choices=(), wants_json=False, schema=None)

    def check(self) -> None:
        self._client.check(f"judge={self._settings.judge}", "judge_base_url")
        self._client.errors = replace(self._client.errors, model=self.identity.model)
        self._client.sdk()

    async def ping(self) -> None:
        await self._client.ping(self.identity.model)
        # It answers now, so it was not off: it refuses to list its models.
        if self._served is None and not self._settings.judge_model:
            raise CallError(Action.STOP_BAD_INPUT, "the judge is unknown", self._name_the_model())

    async def answer(self, question: Question) -> Answer:
        if self._served is None and not self._settings.judge_model:
            await self.ping()  # raises the reason why the server could not be asked
        parts = [_encode_part(part, question.sample_rate) for part in question.parts]
        response = await self._chat.complete(question.system_prompt, parts, self._fields())
        with self._client.translate_errors():
            answer = _parse_response(response, self.identity.model)
        await self._check_same_server(answer.model)
        return answer

    async def close(self) -> None:
        await self._client.close()

    @cached_property
    def _served(self) -> ServedModels | None:
        return self._ask_server()

    @property
    def _only(self) -> str | None:
        return self._served.only if self._served else None

    @property
    def _at_vendor(self) -> bool:
        return self.vendor is not OPENAI or self._client.is_openai

    def _ask_server(self) -> ServedModels | None:
        return ServedModels([], []) if self._at_vendor else ask_server(self._client, self._settings)

    def _identify(self, served: ServedModels | None) -> JudgeIdentity:
        settings, endpoint = self._settings, self._client.endpoint
        model, alias_of = settings.judge_model or self.default_model, settings.judge_alias_of
        options = identity_options(settings, thinking_level=settings.thinking_level)
        named = JudgeIdentity(settings.judge, model, endpoint, options, answers_as=alias_of)
        if self._at_vendor:
            return named
        if served and not served.only and not settings.judge_model and model not in served.names:
            listed = f"{endpoint} serves {format_list(served.names, 8)}. Name one in judge_model"
            raise InputError(f"{listed if served.names else self._name_the_model()}.")
        identity, only = named, served.only if served else None
        if served and only:
            model = settings.judge_model or only
            if model != only or served.weights:
                endpoint += f"#{digest([only, *served.weights])}"
            # Such a server answers to any name, but it cannot turn its model into a vendor's.
            if not (alias_of or is_alias(model) or is_vendors(model) or model == only):
                alias_of = only
            identity = replace(named, model=model, endpoint=endpoint, answers_as=alias_of)
        return with_released_answers(
            identity, named.endpoint, settings.judge_model, self.default_model, only
        )

    def _name_the_model(self) -> str:
        return (
            f"{self._client.endpoint} lists no model, so its verdicts could not be told from "
            "another model's. Give the model's name in judge_model"
        )

    def _fields(self) -> dict[str, Any]:
        settings, model = self._settings, self.identity.model
        # Unless it is told otherwise, a model that can speak also says each verdict aloud.
        may_speak = self._only or "omni" in model.lower()
        fields = {
            "model": model,
            "modalities": ["text"] if may_speak else None,
            "service_tier": "flex" if settings.tier == "flex" else None,
            "reasoning_effort": settings.thinking_level,
            **settings.judge_options,
        }
        return {name: value for name, value in fields.items() if value is not None}

    async def _check_same_server(self, answered_by: str) -> None:
        """Stop if another model has taken the port: its answers must not go under this key."""
        expected = self._only or self.identity.model
        if is_named(expected, answered_by) or answered_by in self._known_answerers:
            return
        if self._identify(await asyncio.to_thread(self._ask_server)) != self.identity:
            detail = f"it now serves {answered_by}. Run the command again to use that one"
            raise CallError(Action.STOP, "the judge's server changed its model", detail)
        self._known_answerers.add(answered_by)


class DashScopeJudge(OpenAIJudge):
    """Alibaba Cloud's Qwen-Omni models."""

    vendor = DASHSCOPE
    default_model = "qwen3.5-omni-plus"


def _encode_part(part: str | Clip, sample_rate: int | None) -> str | chat.ChatAudio:
    if isinstance(part, str):
        return part
    audio = encode_for(part, AUDIO_TYPES, sample_rate)
    return chat.ChatAudio(base64.b64encode(audio.data).decode(), audio.mime_type.split("/")[1])


def _parse_response(response: Mapping[str, Any], requested_model: str) -> Answer:
    choice = response["choices"][0] if response["choices"] else {}
    message, counts = choice.get("message") or {}, response.get("usage") or {}
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        said = (part for part in content if part.get("type") not in ("thinking", "reasoning"))
        content = "".join(part.get("text") or "" for part in said)
    reason = "refusal" if message.get("refusal") else choice.get("finish_reason")
    field = next((name for name in chat.REASONING_FIELDS if message.get(name)), None)
    if field and not str(content).strip() and reason in _FINISHED:
        # A server's reasoning parser takes the whole reply if the model did not think first.
        content = str(message[field])
        if not is_only_an_answer(content):
            content = f"<{field}>{content}</{field}>"
            reason = f"all of it is in the field '{field}': turn off the server's reasoning parser"
    reported = (counts.get("prompt_tokens_details") or {}).get("audio_tokens")
    audio = reported or 0
    text = max(0, (counts.get("prompt_tokens") or 0) - audio)
    return Answer(
        reply=str(content),
        model=str(response.get("model") or requested_model),
        usage=Usage(int(text), int(audio), int(counts.get("completion_tokens") or 0)),
        cut_short=None if reason in _FINISHED else str(reason),
        full_price=response.get("service_tier") != "flex",
        zero_audio=reported == 0 and text > 0,
    )
