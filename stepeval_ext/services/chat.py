"""Chat completions with audio, in the forms that OpenAI-compatible servers accept."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepeval_ext.core.judging import Action, CallError
from stepeval_ext.services import calls
from stepeval_ext.services.errors import reports_error
from stepeval_ext.services.openai import OpenAIClient

REASONING_FIELDS = ("reasoning", "reasoning_content")


@dataclass(frozen=True)
class ChatAudio:
    base64: str
    format: str


@dataclass(frozen=True)
class RequestForm:
    """How a request is written. It does not change the answer, so it is not in the key."""

    stream: bool = False
    audio_prefix: str = ""


# DashScope's documentation gives a data URI with no type. Other servers want the type.
DASHSCOPE_FORM = RequestForm(stream=True, audio_prefix="data:;base64,")
ALL_FORMS = tuple(
    RequestForm(stream, prefix)
    for prefix in ("", DASHSCOPE_FORM.audio_prefix, "data:audio/{format};base64,")
    for stream in (False, True)
)


class Chat:
    """Asks one server. Until it has accepted a request, a refused one is tried in each form."""

    def __init__(self, client: OpenAIClient, forms: Sequence[RequestForm]) -> None:
        self._client, self._forms = client, forms

    async def complete(
        self, system_prompt: str, parts: Sequence[str | ChatAudio], fields: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Return the response as one object, even if it was streamed. Raises `CallError`."""
        reasons: list[str] = []
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        for form in self._forms:
            messages = [*system, {"role": "user", "content": _content(parts, form)}]
            try:
                response = await self._send({**fields, "messages": messages}, form)
            except CallError as error:
                if error.action is not Action.FAIL_CLIP:
                    raise
                reasons.append(error.detail)
            else:
                self._forms = [form]
                return response
        raise CallError(Action.FAIL_CLIP, "request refused", "; ".join(dict.fromkeys(reasons)))

    async def _send(self, body: dict[str, Any], form: RequestForm) -> Mapping[str, Any]:
        import httpx2

        if form.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        with self._client.translate_errors():
            sdk = self._client.sdk()
            data = (await sdk.post("/chat/completions", cast_to=httpx2.Response, body=body)).content
        try:
            # Some servers stream whatever the request says.
            events = [line[5:].strip() for line in data.splitlines() if line.startswith(b"data:")]
            documents = [json.loads(each) for each in events or [data] if each != b"[DONE]"]
            for document in documents:
                if reports_error(document, expected=("choices", "usage")):
                    raise self._client.errors.classify(200, document, {})
            return _join_chunks(documents, b"[DONE]" in events) if events else dict(documents[0])
        except (ValueError, TypeError, LookupError, AttributeError):
            raise calls.invalid_response(self._client.endpoint, data) from None


def _content(parts: Sequence[str | ChatAudio], form: RequestForm) -> list[dict[str, Any]]:
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {
            "type": "input_audio",
            "input_audio": {
                "data": form.audio_prefix.format(format=part.format) + part.base64,
                "format": part.format,
            },
        }
        for part in parts
    ]


def _join_chunks(chunks: Sequence[Mapping[str, Any]], done: bool) -> dict[str, Any]:
    """Build the response that a stream's chunks make up. The usage comes last, with no choices."""
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or []]
    reasons = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
    if not (reasons or done):
        raise ValueError("the stream broke off")
    message = {
        field: "".join((choice.get("delta") or {}).get(field) or "" for choice in choices)
        for field in ("content", "refusal", *REASONING_FIELDS)
    }
    fields = {name: value for chunk in chunks for name, value in chunk.items() if value}
    return fields | {"choices": [{"message": message, "finish_reason": (reasons or [None])[-1]}]}
