"""A stand-in for the Gemini API and Vertex: generateContent, countTokens and models.get.

It takes either casing of a field and either base64 alphabet, and refuses audio whose declared type
is not one that the service lists, or is not what the bytes are.
"""

import base64
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins.judge import Call, JudgeServer

KEY = "AIzaSy-stand-in-key-0123456789abcdefghijk"
ACCESS_TOKEN = "stand-in-access-token"
MODELS = {"gemini-3.8-flash", "gemini-2.5-pro", "gemini-4-neon"}
CONTAINERS = {
    "audio/wav": {"WAV", "WAVEX"},
    "audio/mp3": {"MP3"},
    "audio/aiff": {"AIFF"},
    "audio/ogg": {"OGG"},
    "audio/flac": {"FLAC"},
}
AUDIO_TOKENS_A_SECOND = 32
_ROUTE = re.compile(
    r"/v1(beta1?)?/(?P<project>projects/[^/]+/locations/[^/]+/)?(?P<vertex>publishers/google/)?"
    r"models/(?P<model>[^:/]+)(:(?P<method>generateContent|countTokens))?"
)
_RPC = "type.googleapis.com/google.rpc."


@dataclass
class Error:
    code: int
    status: str
    message: str
    details: list = field(default_factory=list)

    def response(self):
        return web.json_response({"error": vars(self)}, status=self.code)


def rate_limit(delay=None, quota_id="GenerateRequestsPerMinutePerProjectPerModel", value=None):
    violation = {"quotaId": quota_id, "quotaDimensions": {"location": "global"}}
    violation |= {"quotaValue": str(value)} if value else {}
    details = [{"@type": f"{_RPC}QuotaFailure", "violations": [violation]}]
    if delay is not None:
        details.append({"@type": f"{_RPC}RetryInfo", "retryDelay": f"{delay}s"})
    return Error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", details)


def spent_day(calls=None):
    return rate_limit(1, "GenerateRequestsPerDayPerProjectPerModel", calls)


def unfinished(part, token):
    """A reply that the same request continues, if it is sent again with the token."""
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "CONTINUATION"}
    return {"candidates": [candidate | {"continuationToken": base64.b64encode(token).decode()}]}


SPENT_DAY = spent_day()
SPENT_MINUTES = Error(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota).")
SPENT_CREDIT = Error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")
OVERLOADED = Error(503, "UNAVAILABLE", "The model is overloaded.")
BLOCKED = {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
BAD_KEY = Error(
    400,
    "INVALID_ARGUMENT",
    "API key not valid. Please pass a valid API key.",
    [{"@type": f"{_RPC}ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}],
)


class Gemini(JudgeServer):
    thinking_tokens = 100
    prefix = "/"
    """What a path must start with, for a relay that serves one version."""

    def read(self, request, headers, data):
        route = request.path.startswith(self.prefix) and _ROUTE.fullmatch(request.path)
        key = headers.get("x-goog-api-key") or request.query.get("key")
        if route and route["project"]:
            if headers.get("authorization") != f"Bearer {ACCESS_TOKEN}":
                return Error(401, "UNAUTHENTICATED", "Invalid authentication credentials.")
        elif not key:
            return Error(403, "PERMISSION_DENIED", "Method doesn't allow unregistered callers.")
        elif key != KEY:
            return BAD_KEY
        offered = {("POST", "generateContent")}
        if route and self.free_routes:
            offered |= {("POST", "countTokens")} | (set() if route["vertex"] else {("GET", None)})
        if not (
            route and (request.method, route["method"]) in offered and route["model"] in MODELS
        ):
            return Error(404, "NOT_FOUND", f"{request.path} is not found for this API version.")
        if not route["method"]:
            return {"name": f"models/{route['model']}", "outputTokenLimit": 65536}
        if route["method"] == "countTokens":
            return {"totalTokens": len(data) // 4}
        call = Call(route["model"], snake_case(json.loads(data)), headers)
        for part in (part for content in call.body.pop("contents") for part in content["parts"]):
            if "text" in part:
                call.add_text(part["text"])
                continue
            kind = part["inline_data"]["mime_type"]
            try:
                audio = base64.urlsafe_b64decode(part["inline_data"]["data"])
                call.add_audio(audio, kind, CONTAINERS.get(kind, ()))
            except ValueError as error:
                return Error(400, "INVALID_ARGUMENT", f"Invalid argument: {error}")
        return call if call.kinds else Error(400, "INVALID_ARGUMENT", "parts must not be empty.")

    def body(self, call, reply):
        text_tokens, audio_tokens = len(call.prompt) // 4, int(call.seconds * AUDIO_TOKENS_A_SECOND)
        thinking = getattr(call, "thinking_tokens", self.thinking_tokens)
        if isinstance(reply, str):
            content = {"role": "model", "parts": [{"text": reply}]}
            reply = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        return {
            "modelVersion": self.model_version or call.model,
            "responseId": f"response-{len(self.calls)}",
            "usageMetadata": {
                "promptTokenCount": text_tokens + audio_tokens,
                "candidatesTokenCount": 6,
                "thoughtsTokenCount": thinking,
                "totalTokenCount": text_tokens + audio_tokens + 6 + thinking,
                "serviceTier": call.body.get("service_tier"),
                "promptTokensDetails": [
                    {"modality": "TEXT", "tokenCount": text_tokens},
                    {"modality": "AUDIO", "tokenCount": audio_tokens},
                ],
            },
            **reply,
        }


def snake_case(value):
    if isinstance(value, list):
        return [snake_case(entry) for entry in value]
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", k).lower(): snake_case(v) for k, v in value.items()}
    return value
