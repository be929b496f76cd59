"""A stand-in for OpenAI's chat completions and model routes, after their documented format."""

import base64
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.standins.judge import Call, JudgeServer

KEY = "sk-stand-in-key-0123456789"
CONTAINERS = {"wav": {"WAV"}, "mp3": {"MP3"}}


@dataclass
class Error:
    code: int
    kind: str
    message: str
    headers: dict = field(default_factory=dict)

    def response(self):
        error = {"message": self.message, "type": self.kind, "param": None, "code": self.kind}
        return web.json_response({"error": error}, status=self.code, headers=self.headers)


def event_stream(*events):
    text = "".join(f"data: {event}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


class OpenAI(JudgeServer):
    key = KEY
    """None for a server that wants no key."""
    unknown_models = ()
    listed = ({"id": "gpt-audio-1.5"}, {"id": "gpt-audio-mini"})
    """The entries of /v1/models. None for a server that has no such route."""
    audio_prefix = ""
    """What the base64 of a clip must start with."""
    streams = None
    """With `only`, it refuses a request that asks for no stream. With `always`, it sends one."""

    def read(self, request, headers, data):
        if request.path == "/v1/models" and self.listed is not None:
            return {"object": "list", "data": self.listed}
        looks_up = request.method == "GET" and request.path.startswith("/v1/models/")
        if request.path != "/v1/chat/completions" and not (looks_up and self.free_routes):
            return Error(404, "invalid_request_error", f"Invalid URL ({request.path})")
        given = headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return Error(401, "invalid_api_key", f"Incorrect API key: {given[:8]}***{given[-4:]}.")
        body = {"model": request.path.removeprefix("/v1/models/")} if looks_up else json.loads(data)
        if body["model"] in self.unknown_models:
            return Error(404, "model_not_found", f"The model '{body['model']}' does not exist")
        if looks_up:
            return {"id": body["model"], "object": "model", "created": 0, "owned_by": "system"}
        if not body["messages"]:
            return Error(400, "empty_array", "Invalid 'messages': empty array.")
        if "response_format" in body:
            return Error(400, "invalid_request_error", "This model has no 'response_format'.")
        if self.streams == "only" and not body.get("stream"):
            return Error(400, "invalid_parameter_error", "This model only support stream mode.")
        call = Call(body.pop("model"), body, headers)
        if body["messages"][0]["role"] == "system":
            body["system"] = body["messages"].pop(0)["content"]
        for part in (part for message in body.pop("messages") for part in message["content"]):
            if part["type"] == "text":
                call.add_text(part["text"])
                continue
            kind, text = part["input_audio"]["format"], part["input_audio"]["data"]
            if not text.startswith(self.audio_prefix):
                return Error(400, "invalid_parameter_error", "The provided URL is not valid.")
            try:
                audio = base64.b64decode(text.removeprefix(self.audio_prefix), validate=True)
                call.add_audio(audio, kind, CONTAINERS.get(kind, ()))
            except ValueError as error:
                return Error(400, "invalid_request_error", f"Invalid audio: {error}")
        return call

    def respond(self, call, reply):
        if not (call.body.get("stream") or self.streams == "always"):
            return super().respond(call, reply)
        body = self.body(call, reply) | {"object": "chat.completion.chunk"}
        (choice,), usage = body.pop("choices"), body.pop("usage")
        deltas = [{"delta": {"content": letter}} for letter in choice["message"]["content"]]
        deltas.append({"delta": {}, "finish_reason": choice["finish_reason"]})
        chunks = [body | {"choices": [{"index": 0, **delta}], "usage": None} for delta in deltas]
        if call.body.get("stream_options", {}).get("include_usage"):
            chunks.append(body | {"choices": [], "usage": usage})
        return event_stream(*map(json.dumps, chunks), "[DONE]")

    def body(self, call, reply):
        if isinstance(reply, str):
            reply = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        return {
            "id": f"chatcmpl-{len(self.calls)}",
            "object": "chat.completion",
            "created": 0,
            "model": self.model_version or f"{call.model}-2026-02-23",
            "service_tier": call.body.get("service_tier", "default"),
            "choices": [{"index": 0, **reply}],
            "usage": {"completion_tokens": 10, **self.count(call)},
        }

    def count(self, call):
        return {"prompt_tokens": 300, "prompt_tokens_details": {"audio_tokens": 100}}
