"""Gemini as the judge, through google-genai, on the Gemini API or on Vertex."""

import base64
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.items import Clip
from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import encode_for
from stepeval_ext.judges.options import (
    identity_options,
    invalid_option,
    refuse_reserved,
    refuse_unknown,
)
from stepeval_ext.services.calls import JUDGE_TIMEOUT_SECONDS
from stepeval_ext.services.gemini import GeminiClient, continuation_of

if TYPE_CHECKING:
    from google.genai import types

DEFAULT_MODEL = "gemini-3.8-flash"
AUDIO_TYPES = ("audio/wav", "audio/mp3", "audio/aiff", "audio/ogg", "audio/flac")
_RESERVED = (
    "candidate_count http_options response_json_schema response_mime_type response_schema "
    "service_tier thinking_config thinking_level"
).split()


class GeminiJudge:
    remote = True

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        refuse_reserved(settings, _RESERVED)
        self._settings = settings
        self._client = GeminiClient(
            settings.judge_model or DEFAULT_MODEL,
            "judge_model",
            settings.judge_base_url,
            JUDGE_TIMEOUT_SECONDS,
            api_key,
            flex=settings.tier == "flex",
            options=tuple(settings.judge_options),
        )
        options = identity_options(settings, thinking_level=settings.thinking_level)
        model, endpoint = self._client.model, self._client.endpoint
        self.identity = JudgeIdentity(
            "gemini", model, endpoint, options, answers_as=settings.judge_alias_of
        )

    @property
    def has_daily_quota(self) -> bool:
        return not self._client.vertex

    def view(self, question: Question) -> Question:
        return replace(question, choices=())

    def check(self) -> None:
        self._client.check("The Gemini judge", "judge_base_url")
        self._check_options()

    async def ping(self) -> None:
        await self._client.ping()

    async def answer(self, question: Question) -> Answer:
        from google.genai import types

        parts = [_encode_part(part, question.sample_rate) for part in question.parts]
        contents = [{"role": "user", "parts": parts}]
        config = self._config(question)
        # Given audio as bytes, the SDK would hold one more copy of it until the reply comes.
        config.http_options = types.HttpOptions(extra_body={"contents": contents})
        response = await self._client.generate([], config, question.continuation)
        return _parse_response(response, self.identity.model)

    async def close(self) -> None:
        await self._client.close()

    def _check_options(self) -> None:
        from google.genai.types import GenerateContentConfig, ThinkingLevel

        levels = [name.lower() for name in ThinkingLevel.__members__ if "UNSPECIFIED" not in name]
        if (level := self._settings.thinking_level) and level not in levels:
            raise InputError(
                f"google-genai has no thinking_level={level}. Choose from: {', '.join(levels)}."
            )
        refuse_unknown(self._settings, GenerateContentConfig.model_fields.keys() - _RESERVED)
        try:
            GenerateContentConfig.model_validate(self._settings.judge_options)
        except ValidationError as error:
            raise invalid_option(error) from None

    def _config(self, question: Question) -> "types.GenerateContentConfig":
        from google.genai import types

        thinking = None
        if level := self._settings.thinking_level:
            thinking = types.ThinkingConfig(thinking_level=types.ThinkingLevel(level.upper()))
        # Vertex takes the tier in headers.
        flex = self._settings.tier == "flex" and not self._client.vertex
        options = dict(self._settings.judge_options)
        if question.system_prompt:
            options.setdefault("system_instruction", question.system_prompt)
        return types.GenerateContentConfig(
            response_mime_type="application/json" if question.wants_json else None,
            response_json_schema=question.schema,
            thinking_config=thinking,
            service_tier=types.ServiceTier.FLEX if flex else None,
            **options,
        )


def _encode_part(part: str | Clip, sample_rate: int | None) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    audio = encode_for(part, AUDIO_TYPES, sample_rate)
    data = base64.urlsafe_b64encode(audio.data).decode()
    return {"inlineData": {"data": data, "mime_type": audio.mime_type}}


def _parse_response(response: "types.GenerateContentResponse", requested_model: str) -> Answer:
    candidate = response.candidates[0] if response.candidates else None
    parts = (candidate and candidate.content and candidate.content.parts) or []
    blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    reason = blocked or (candidate and candidate.finish_reason)
    cut_short = reason.value if reason and reason.value != "STOP" else None
    counts, continuation = response.usage_metadata, continuation_of(response)
    tier = getattr(counts, "service_tier", None)  # the SDK for Python 3.10 has no such field
    usage = _usage(counts) if counts else Usage()
    return Answer(
        reply="".join(part.text or "" for part in parts if not part.thought),
        model=(response.model_version or requested_model).removeprefix("models/"),
        usage=usage,
        cut_short="CONTINUATION" if continuation else cut_short,
        continuation=continuation,
        full_price=bool(counts and (tier == "standard" or counts.traffic_type == "ON_DEMAND")),
        zero_audio=bool(counts and counts.prompt_tokens_details and not usage.audio_tokens),
    )


def _usage(counts: "types.GenerateContentResponseUsageMetadata") -> Usage:
    details = counts.prompt_tokens_details or []
    audio = sum(detail.token_count or 0 for detail in details if detail.modality == "AUDIO")
    prompt = counts.prompt_token_count or 0
    output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    # Any count may be absent, and the total may include tokens that the other counts omit.
    rest = (counts.total_token_count or 0) - prompt if prompt else 0
    return Usage(max(0, prompt - audio), audio, max(output, rest))
