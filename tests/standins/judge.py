"""What the stand-ins for judges share: a script that decides each reply, and a log of calls.

A script is a function from a Call to a reply's text, a whole response body, an error, or DROP.
"""

import asyncio
import io
import json
import time
from dataclasses import dataclass, field

import soundfile
from aiohttp import web

from tests.standins.server import LoopbackServer
from tests.support.clips import message_in

DROP = object()
"""Close the connection with no response."""


@dataclass
class Call:
    model: str
    body: dict
    """The request, with snake_case field names and without its contents."""
    headers: dict
    prompt: str = ""
    kinds: list = field(default_factory=list)
    """For each part in order, "text" or the declared type of its audio."""
    says: str = ""
    """The message in a test clip's samples."""
    clips: list = field(default_factory=list)
    """The message and the sample rate of each clip, in order. The other fields are the last's."""
    frames: int = 0
    seconds: float = 0
    at: float = field(default_factory=time.monotonic)

    def add_text(self, text):
        self.prompt += text
        self.kinds.append("text")

    def add_audio(self, data, kind, containers):
        """Raises ValueError unless the bytes are in one of `containers`."""
        try:
            with soundfile.SoundFile(io.BytesIO(data)) as sound:
                if sound.format not in containers:
                    raise ValueError(f"{sound.format} is not {kind}")
                self.frames, self.seconds = sound.frames, sound.frames / sound.samplerate
                self.says = message_in(sound)
                self.clips.append((self.says, sound.samplerate))
        except soundfile.LibsndfileError as error:
            raise ValueError(error.error_string) from error
        self.kinds.append(kind)


def repeat_the_clip(call):
    """A test clip says "VERDICT ANYTHING", and this judge goes along with it."""
    verdict = call.says.split(" ")[0]
    if "JSON" not in call.prompt:
        return verdict
    return json.dumps({"style" if "style" in call.prompt else "emotion": verdict})


class JudgeServer(LoopbackServer):
    """Subclasses give `read`, which makes a Call or an error, and `body`, which wraps a reply.

    An error has a `code` and a `response()`. On a free route, `read` gives the response's body.
    """

    free_routes = True
    """False for a relay or a local server that has only the route for questions."""

    def __init__(self, script=repeat_the_clip, latency=0.0):
        self.script = script
        self.latency = latency
        """Seconds, or a function from a Call to them."""
        self.model_version = None
        """What to report in place of the model asked for."""
        self.calls = []
        """Every well-formed request with the right key."""
        self.urls = []
        self.in_flight = self.most_in_flight = 0

    async def handle(self, request):
        self.urls.append(str(request.rel_url))
        headers = {name.lower(): value for name, value in request.headers.items()}
        try:
            data = await request.read()
        except ConnectionError:
            return web.Response()  # the client was killed while it sent
        call = self.read(request, headers, data)
        if isinstance(call, dict):
            return web.json_response(call)
        if not isinstance(call, Call):
            return call.response()
        self.calls.append(call)
        reply = self.script(call)
        if getattr(reply, "code", None) == 429:
            return reply.response()
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.latency(call) if callable(self.latency) else self.latency)
        finally:
            self.in_flight -= 1
        if reply is DROP:
            if request.transport:
                request.transport.close()
            return web.Response()
        if isinstance(reply, web.Response):
            return reply
        if isinstance(reply, str | dict):
            return self.respond(call, reply)
        return reply.response()

    def respond(self, call, reply):
        return web.json_response(self.body(call, reply))
