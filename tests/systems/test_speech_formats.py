"""A server with OpenAI's speech route that gives no WAV."""

import asyncio
import io

import numpy as np
import pytest
import soundfile
from aiohttp import web

from stepeval_ext.core.items import Item, plain_request
from stepeval_ext.core.judging import CallError
from stepeval_ext.systems import make_system
from tests.standins.openai import Error
from tests.standins.server import LoopbackServer

# Its first byte is "{", as that of an error in JSON is.
PCM = np.full(16000, 0x107B, "<i2").tobytes()


class OneFormat(LoopbackServer):
    def __init__(self, name, body, kind):
        self.name, self.body, self.kind, self.asked = name, body, kind, []

    async def handle(self, request):
        self.asked.append((await request.json())["response_format"])
        if self.name not in (None, self.asked[-1]):
            return Error(400, "invalid_request_error", "Unsupported response_format.").response()
        return web.Response(body=self.body, headers={"Content-Type": self.kind})


def seconds_of_two_clips(server, **arguments):
    given = {"system": "openai", "base_url": f"{server.url}/v1", "model": "m", "voice": "a"}
    service = make_system(given | arguments).source.generator.service

    async def speak():
        request = plain_request(Item("a", "Hello.", "en", "", ""))
        try:
            return [await service.speak(request, "a") for _ in range(2)]
        finally:
            await service.close()

    return [soundfile.info(io.BytesIO(each)).duration for each in asyncio.run(speak())]


@pytest.mark.parametrize(
    ("name", "kind", "seconds", "asked"),
    [
        ("pcm", "audio/pcm;rate=16000;channels=1", 1, ["wav", "flac", "pcm", "pcm"]),
        (None, "audio/L16; rate=16000; channels=2", 0.5, ["wav", "wav"]),
    ],
)
def test_raw_samples_have_the_rate_that_the_server_states(name, kind, seconds, asked):
    with OneFormat(name, PCM, kind) as server:
        assert seconds_of_two_clips(server) == [seconds] * 2
    assert server.asked == asked


def test_a_rate_that_is_not_stated_is_asked_for():
    with OneFormat("pcm", PCM, "application/octet-stream") as server:
        with pytest.raises(CallError, match="sample_rate="):
            seconds_of_two_clips(server)
        assert seconds_of_two_clips(server, sample_rate=8000) == [2, 2]
