"""Running the commands of a release again, on what that release stored.

A release's folder in tests/stored holds:

- inputs.tar.xz: a user's rows, clips, task files and class.
- cache.tar.xz: the cache_dir after every command had run.
- out/: the files that the commands wrote.
- commands.json: each command, with its status and the folder that it writes.
- names.json: the flags and settings that a user could type.
"""

import hashlib
import json
import os
import re
import shutil
import tarfile
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web

from tests.standins import gemini, openai, speech
from tests.standins.judge import repeat_the_clip
from tests.standins.server import LoopbackServer
from tests.support.benchmark import REPOSITORY, read_jsonl
from tests.support.clips import wav_saying
from tests.support.commands import run

STORED = REPOSITORY / "tests" / "stored"
ADDRESS = "http://127.0.0.1:9"
"""A service's address is in the stored keys, so it is fixed. The stand-ins act as a proxy."""


def digest(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _reply(call):
    """Depends on the request alone. The stored replies came from this, so it must not change."""
    number = zlib.crc32((call.prompt + call.says).encode())
    if "keys: " in call.prompt:
        heard = {"gender": ("female", "male")[number % 2], "genre": "pop", "emotion": "sad"}
        keys = call.prompt.rpartition("keys: ")[2].rstrip(".").split(", ")
        return json.dumps({key: heard.get(key, "none") for key in keys})
    if "role-play" in call.prompt:
        return json.dumps({"reason": "It fits.", "score": number % 3})
    if steps := re.findall(r'^\d\. "(\w+)"', call.prompt, re.MULTILINE):
        texts = ("Add a bell", "Rain falls", "Add a loud horn", "Wind and rain", "No difference")
        return json.dumps({step: texts[(number >> n) % 5] for n, step in enumerate(steps)})
    if "JSON" not in call.prompt:
        return str(1 + number % 3)
    if number % 4 and re.match(r"[a-z]+ ", call.says):
        return repeat_the_clip(call)
    return '{"style": "whisper"}' if "style" in call.prompt else '{"emotion": "sad"}'


class Services(LoopbackServer):
    """Gemini, OpenAI's chat and OpenAI's speech, with logs of their requests."""

    def __init__(self):
        self.questions, self.spoken = [], []
        self._gemini, self._chat = gemini.Gemini(self._judge), openai.OpenAI(self._judge)
        self._speech = speech.OpenAISpeech()
        self._chat.key, self._speech.script = speech.KEY, self._speak

    async def handle(self, request):
        servers = {"/v1/audio/speech": self._speech, "/v1/chat/completions": self._chat}
        servers["/v1/models"] = servers["/v1/models/gpt-audio-1.5"] = self._chat
        return await servers.get(request.path, self._gemini).handle(request)

    def _judge(self, call):
        self.questions.append(call)
        return _reply(call)

    def _speak(self, spoken):
        self.spoken.append(spoken.body)
        # At the editor's own rate, since resampling can differ between machines.
        return web.Response(body=wav_saying(f"plain {spoken.text}"), content_type="audio/wav")


@contextmanager
def services(monkeypatch):
    with Services() as server:
        for name, value in {
            "http_proxy": server.url,
            "GOOGLE_GEMINI_BASE_URL": ADDRESS,
            "OPENAI_BASE_URL": f"{ADDRESS}/v1",
            "GEMINI_API_KEY": gemini.KEY,
            "OPENAI_API_KEY": speech.KEY,
            "STEPEVAL_CACHE_DIR": "cache",
            "STEPEVAL_DATA_DIR": "benchmark",
            "STEPEVAL_PRICES": "prices.yaml",
        }.items():
            monkeypatch.setenv(name, value)
        yield server


def read_json(path):
    return json.loads(path.read_bytes())


def unpack(release):
    """Puts the release's files in the working directory, as its user left them."""
    for name in ("inputs", "cache"):
        with tarfile.open(release / f"{name}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # not in 3.11.2
            archive.extractall()
    for file in shutil.copytree(release / "out", Path("out")).rglob("*.json*"):
        text = file.read_text(encoding="utf-8")
        text = text.replace("<root>", str(Path.cwd())).replace("<repository>", str(REPOSITORY))
        file.write_text(text, encoding="utf-8")


def run_command(command, server):
    """Gives the finished process, and how many clips it asked of a service or of the class."""
    if "writes" in command:
        shutil.rmtree(command["writes"], ignore_errors=True)
        Path(command["writes"]).mkdir(parents=True)
    server.questions.clear()
    server.spoken.clear()
    (log := Path("requests.jsonl")).write_text("")
    with pytest.MonkeyPatch.context() as patch:
        if command.get("extras"):
            patch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].partition(os.pathsep)[2])
        done = run(*command["line"].split(), status=command.get("status", 0))
    return done, len(server.spoken + read_jsonl(log))
