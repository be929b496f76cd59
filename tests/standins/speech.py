"""Stand-ins for the speech services, each after its documented routes, limits and errors.

A clip from one says "plain TEXT". `script` is given each well-formed request to speak, and may
return a response to send in place of the clip.
"""

import asyncio
import base64
import io
import itertools
import re
import zlib
from dataclasses import dataclass

import soundfile
from aiohttp import web

from tests.standins import gemini, openai
from tests.standins.server import LoopbackServer
from tests.support.clips import wav_saying

KEY = "stand-in-speech-key-0123456789"


@dataclass
class Spoken:
    text: str
    voice: str | None
    body: dict


def seconds_of(data):
    return soundfile.info(io.BytesIO(data)).duration


class SpeechServer(LoopbackServer):
    def __init__(self):
        self.script = lambda spoken: None
        self.latency = 0
        self.spoken = []
        """Each request that was answered with a clip."""
        self.voices = {}
        """The seconds of each clone's recording, by its id."""
        self.clones = 0
        self.in_flight = 0

    async def speak(self, spoken, respond):
        if (response := self.script(spoken)) is not None:
            return response
        self.in_flight += 1
        await asyncio.sleep(self.latency)
        self.in_flight -= 1
        self.spoken.append(spoken)
        return respond(wav_saying(f"plain {spoken.text}", rate=24000))


class OpenAISpeech(SpeechServer):
    """With vllm-omni's fields. Its WAV has the unknown sizes of a stream."""

    headers = None
    reads = ("ref_audio", "instructions")
    """The fields that change its audio. Like the real servers, it ignores any other."""

    async def handle(self, request):
        if request.path != "/v1/audio/speech":
            return openai.Error(404, "invalid_request_error", "Invalid URL").response()
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return openai.Error(401, "invalid_api_key", "Incorrect API key.").response()
        body = await request.json()
        heard = zlib.crc32(repr([body.get(name) for name in self.reads]).encode())
        if "ref_audio" in body:
            sound = re.fullmatch(r"data:audio/\w+;base64,(.*)", body["ref_audio"])[1]
            body["ref_audio"] = seconds_of(base64.b64decode(sound, validate=True))
        elif body.get("voice") not in ("coral", "alloy"):
            return openai.Error(400, "invalid_request_error", "Invalid 'voice'.").response()
        assert body["response_format"] == "wav"

        def respond(wav):
            wav = wav[:-16] + b"".join(bytes([0, heard >> n & 15]) for n in range(0, 32, 4))
            stream = wav[:4] + b"\xff" * 4 + wav[8:40] + b"\xff" * 4 + wav[44:]
            return web.Response(body=stream, content_type="audio/wav", headers=self.headers)

        return await self.speak(Spoken(body["input"], body.get("voice"), body), respond)


def eleven_error(status, kind):
    return web.json_response({"detail": {"status": kind, "message": kind}}, status=status)


class ElevenLabs(SpeechServer):
    PRESET = "21m00Tcm4TlvDq8ikWAM"
    concurrency = 15
    refusals = 0

    async def handle(self, request):
        if request.headers.get("xi-api-key") != KEY:
            return eleven_error(401, "invalid_api_key")
        if request.path == "/v1/voices/add":
            form = await request.post()
            assert form["name"]
            self.clones += 1
            self.voices[f"voice{self.clones}"] = seconds_of(form["files"].file.read())
            return web.json_response(
                {"voice_id": f"voice{self.clones}", "requires_verification": False}
            )
        voice, body = request.path.removeprefix("/v1/text-to-speech/"), await request.json()
        if voice not in (*self.voices, self.PRESET):
            return eleven_error(400, "voice_not_found")
        if self.in_flight >= self.concurrency:
            self.refusals += 1
            return eleven_error(429, "too_many_concurrent_requests")
        assert request.query["output_format"] == "wav_24000"
        assert 0 <= body["seed"] < 2**32
        return await self.speak(Spoken(body["text"], voice, body), lambda w: web.Response(body=w))


def minimax_reply(code=0, **content):
    return web.json_response({**content, "base_resp": {"status_code": code, "status_msg": "said"}})


class MiniMax(SpeechServer):
    PRESET = "English_Graceful_Lady"
    EMOTIONS = (None, "happy", "sad", "angry", "fearful", "disgusted", "surprised", "neutral")

    def __init__(self):
        super().__init__()
        self._files, self._file_ids, self._used_ids = {}, itertools.count(10**14), set()

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {KEY}":
            return minimax_reply(1004)
        if request.path == "/v1/files/upload":
            form = await request.post()
            assert form["purpose"] == "voice_clone"
            self._files[file_id := next(self._file_ids)] = seconds_of(form["file"].file.read())
            return minimax_reply(file={"file_id": file_id})
        body = await request.json()
        if request.path == "/v1/voice_clone":
            return self._clone(body["voice_id"], self._files[body["file_id"]])
        assert request.path == "/v1/t2a_v2"
        voice = body["voice_setting"]
        if voice["voice_id"] not in (*self.voices, self.PRESET):
            return minimax_reply(2042)
        if voice.get("emotion") not in self.EMOTIONS:
            return minimax_reply(2013)

        def respond(wav):
            samples, rate = soundfile.read(io.BytesIO(wav), dtype="int16")
            soundfile.write(
                file := io.BytesIO(), samples, rate, format=body["audio_setting"]["format"]
            )
            return minimax_reply(data={"audio": file.getvalue().hex()})

        return await self.speak(Spoken(body["text"], voice["voice_id"], body), respond)

    def _clone(self, voice, seconds):
        if not re.fullmatch(r"[A-Za-z][\w-]{6,254}[A-Za-z0-9]", voice):
            return minimax_reply(2013)
        if not 10 <= seconds <= 300:
            return minimax_reply(2037)
        if voice in self._used_ids:
            return minimax_reply(2039)
        self._used_ids.add(voice)
        self.clones += 1
        self.voices[voice] = seconds
        return minimax_reply()


class GeminiSpeech(SpeechServer):
    """The current model gives WAV, and older ones headerless PCM."""

    async def handle(self, request):
        if request.headers.get("x-goog-api-key") != KEY:
            return gemini.BAD_KEY.response()
        route = re.fullmatch(r"/v1\w*/models/(gemini-.*-tts):generateContent", request.path)
        if not route:
            return gemini.Error(404, "NOT_FOUND", "No such model.").response()
        body = gemini.snake_case(await request.json())
        config, (part,) = body["generation_config"], body["contents"][0]["parts"]
        if config["response_modalities"] != ["AUDIO"] or "temperature" in config:
            return gemini.Error(400, "INVALID_ARGUMENT", "Invalid argument.").response()
        voice = config["speech_config"]["voice_config"]["prebuilt_voice_config"]["voice_name"]

        def respond(wav):
            current = route[1] == "gemini-3.8-flash-tts"
            kind, data = (
                ("audio/wav", wav) if current else ("audio/L16;codec=pcm;rate=24000", wav[44:])
            )
            sound = {"inlineData": {"mimeType": kind, "data": base64.b64encode(data).decode()}}
            return web.json_response(
                {"candidates": [{"content": {"parts": [sound]}, "finishReason": "STOP"}]}
            )

        return await self.speak(Spoken(part["text"], voice, part), respond)


SERVICES = {
    "openai": (OpenAISpeech, "OPENAI_API_KEY", "/v1"),
    "elevenlabs": (ElevenLabs, "ELEVENLABS_API_KEY", ""),
    "minimax": (MiniMax, "MINIMAX_API_KEY", ""),
    "gemini_tts": (GeminiSpeech, "GEMINI_API_KEY", ""),
}
