"""Gemini as the judge, through google-genai, on the Gemini API or on Vertex."""

from dataclasses import replace
from typing import TYPE_CHECKING

from stepeval_ext.core.judging import Answer, JudgeIdentity, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.audio import encode_for
from stepeval_ext.io.console import warn
from stepeval_ext.judges import remote
from stepeval_ext.services.calls import Caller
from stepeval_ext.services.gemini_access import Access
from stepeval_ext.services.gemini_errors import gemini_errors

# The SDK takes a second to import, which a run from stored answers can do without.
if TYPE_CHECKING:
    from google.genai import Client, types

DEFAULT_MODEL = "gemini-3.8-flash"
AUDIO_TYPES = ("audio/wav", "audio/mp3", "audio/aiff", "audio/ogg", "audio/flac")
RETIRED = {"gemini-2.5-pro": "2026-12-01"}


class GeminiJudge:
    remote = True

    def __init__(self, settings: Settings, api_key: str | None) -> None:
        self._settings = settings
        self._access = Access.find(settings.judge_base_url, api_key)
        self._client: Client | None = None
        model = (settings.judge_model or DEFAULT_MODEL).removeprefix("models/")
        self._caller = Caller("Gemini", self._access.key, model, "judge_model")
        self.identity = JudgeIdentity(
            "gemini", model, self._access.endpoint, remote.options(settings)
        )

    def view(self, question: Question) -> Question:
        return replace(question, choices=())

    def check(self) -> None:
        self._access.check("The Gemini judge", "judge_base_url")
        if date := RETIRED.get(self.identity.model):
            warn(
                f"{self.identity.model} was retired on {date}. The service may refuse it or have "
                "another model answer, perhaps without saying so. For the current judge, set "
                f"judge_model={DEFAULT_MODEL}."
            )
        self._connect()

    async def answer(self, question: Question) -> Answer:
        from google.genai import types

        client, model = self._connect(), self.identity.model
        contents = types.Content(role="user", parts=await remote.off_the_loop(_parts, question))
        config = self._config(question)
        with gemini_errors(self._caller, self.identity.endpoint):
            response = await client.aio.models.generate_content(
                model=model, contents=contents, config=config
            )
        return _answer(response, model)

    async def close(self) -> None:
        if self._client:
            await self._client.aio.aclose()
            self._client = None

    def _connect(self) -> "Client":
        self._client = self._client or self._access.connect(
            remote.timeout_seconds(self._settings), flex=self._settings.tier == "flex"
        )
        return self._client

    def _config(self, question: Question) -> "types.GenerateContentConfig":
        from google.genai import types

        level = self._settings.thinking_level
        # Vertex takes the tier in headers.
        flex = self._settings.tier == "flex" and not self._access.vertex
        return types.GenerateContentConfig(
            response_mime_type="application/json" if question.wants_json else None,
            response_json_schema=question.schema,
            thinking_config=(
                types.ThinkingConfig(thinking_level=types.ThinkingLevel(level.upper()))
                if level
                else None
            ),
            service_tier=types.ServiceTier.FLEX if flex else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )


def _parts(question: Question) -> "list[types.Part]":
    from google.genai import types

    parts = []
    for part in question.parts:
        if isinstance(part, str):
            parts.append(types.Part.from_text(text=part))
        else:
            audio = encode_for(part, AUDIO_TYPES)
            parts.append(types.Part.from_bytes(data=audio.data, mime_type=audio.mime_type))
    return parts


def _answer(response: "types.GenerateContentResponse", asked_model: str) -> Answer:
    candidate = response.candidates[0] if response.candidates else None
    parts = (candidate and candidate.content and candidate.content.parts) or []
    blocked = response.prompt_feedback and response.prompt_feedback.block_reason
    reason = blocked or (candidate and candidate.finish_reason)
    counts = response.usage_metadata
    tier = getattr(counts, "service_tier", None)  # the SDK for Python 3.10 has no such field
    return Answer(
        reply="".join(part.text or "" for part in parts if not part.thought),
        model=(response.model_version or asked_model).removeprefix("models/"),
        usage=_usage(counts) if counts else Usage(),
        cut_short=reason.value if reason and reason.value != "STOP" else None,
        full_price=bool(counts and (tier == "standard" or counts.traffic_type == "ON_DEMAND")),
    )


def _usage(counts: "types.GenerateContentResponseUsageMetadata") -> Usage:
    details = counts.prompt_tokens_details or []
    audio = sum(detail.token_count or 0 for detail in details if detail.modality == "AUDIO")
    prompt = counts.prompt_token_count or 0
    output = (counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0)
    # Any count may be absent, and the total may show what the others leave out.
    rest = (counts.total_token_count or 0) - prompt if prompt else 0
    return Usage(max(0, prompt - audio), audio, max(output, rest))
