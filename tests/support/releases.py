"""Running the commands of a release again, and comparing what they give with what it gave.

A release's folder in tests/stored holds:

- inputs.tar.xz: a user's rows, clips, task files and class.
- cache.tar.xz: the cache_dir after every command had run.
- out/: the files that the commands wrote.
- commands.json: each command, the requests that it sent and what it printed.
- names.json: the flags and settings that a user could type.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import tarfile
import zlib
from contextlib import closing, contextmanager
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
# The rest of a results file is lm-eval's own, and describes the machine.
_RESULTS_KEYS = ("results", "groups", "versions", "higher_is_better", "n-samples", "stepeval")
_MESSAGE_KEYS = ("detail", "message", "notes", "warnings")
"""Sentences for people. They must be there, but may be reworded."""
# Lists that may gain entries.
_LIST_ENTRY_NAMES = {"metrics": ["name"], "published": ["task", "system"]}
_PAGE_SIZE_KEY = "bytes"
_INTERVAL_KEYS = ("low", "high")
"""Released intervals were too narrow near the ends of a range. They must still be there."""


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
    """Gemini, OpenAI's chat and OpenAI's speech, with one log of their requests."""

    def __init__(self):
        self.requests = []
        self._gemini, self._chat = gemini.Gemini(self._judge), openai.OpenAI(self._judge)
        self._speech = speech.OpenAISpeech()
        self._chat.key, self._speech.script = speech.KEY, self._speak

    async def handle(self, request):
        servers = {"/v1/audio/speech": self._speech, "/v1/chat/completions": self._chat}
        servers["/v1/models"] = servers["/v1/models/gpt-audio-1.5"] = self._chat
        return await servers.get(request.path, self._gemini).handle(request)

    def _judge(self, call):
        self.requests.append([call.model, call.body, call.kinds, call.prompt, call.says])
        return _reply(call)

    def _speak(self, spoken):
        self.requests.append(spoken.body)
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
            archive.extractall(filter="data")
    for file in shutil.copytree(release / "out", Path("out")).rglob("*.json*"):
        text = file.read_text(encoding="utf-8")
        file.write_text(text.replace("<root>", str(Path.cwd())), encoding="utf-8")


def empty_the_cache(keep_measurements):
    """Measurements by a model are kept, since they are slow and differ between machines."""
    for name in ("clips", "made-1") if keep_measurements else ("",):
        shutil.rmtree(Path("cache", name))
    if keep_measurements:
        with closing(sqlite3.connect("cache/store.sqlite")) as store, store:
            store.execute("DELETE FROM answers")


def run_command(command, server):
    """Gives what it printed under --json, and a hash of each request to a service or the class."""
    if "writes" in command:
        shutil.rmtree(command["writes"], ignore_errors=True)
        Path(command["writes"]).mkdir(parents=True)
    server.requests.clear()
    (log := Path("requests.jsonl")).write_text("")
    with pytest.MonkeyPatch.context() as patch:
        if command.get("extras"):
            patch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].partition(os.pathsep)[2])
        done = run(*command["line"].split(), status=command.get("status", 0))
    return {
        "printed": json.loads(normalised(done.stdout)) if "--json" in command["line"] else None,
        "requests": sorted(digest(each)[:8] for each in server.requests + read_jsonl(log)),
    }


def normalised(text):
    """Without this machine's paths, dates and stepeval's version."""
    for pattern, fixed in {
        re.escape(str(Path.cwd())): "<root>",
        r'"/[^"]*/stepeval_ext/(?:[^"]*/)?': '"<package>/',
        r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(\.\d+)?": "2026-01-01T00-00-00.000000",
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?": "2026-01-01T00:00:00",
        r"prices of \d{4}-\d\d-\d\d": "prices of 2026-01-01",
        r'(\|stepeval:|"stepeval": ?")\d[\w.+]*': r"\g<1>0.1.0",
    }.items():
        text = re.sub(pattern, fixed, text)
    return text


def documents_in(folder):
    """Each JSON and JSONL file, normalised and parsed, by its path within `folder`."""
    documents = {}
    for file in sorted(Path(folder).rglob("*.json*")):
        text = normalised(file.read_text(encoding="utf-8"))
        if file.suffix == ".jsonl":
            document = [json.loads(line) for line in text.splitlines()]
        else:
            document = json.loads(text)
        if file.name.startswith("results_"):
            document = {key: document[key] for key in _RESULTS_KEYS if key in document}
        documents[normalised(file.relative_to(folder).as_posix())] = document
    return documents


def differences(released, now, place="", ignored=()):
    """A line for each released value that is gone or has changed. New keys are allowed."""
    if isinstance(released, dict) and isinstance(now, dict):
        lines = [f"{place}/{key} is gone" for key in released if key not in now]
        for key in (key for key in released if key in now and key not in ignored):
            old, new = released[key], now[key]
            if key in _MESSAGE_KEYS:
                old, new = _without_wording(old), _without_wording(new)
            elif key in _LIST_ENTRY_NAMES and isinstance(old, list):
                new = _released_entries(old, new, _LIST_ENTRY_NAMES[key])
            elif key in _INTERVAL_KEYS and released.keys() & {"value", "difference"}:
                old, new = old is None, new is None
            elif key == _PAGE_SIZE_KEY:
                old, new = old > 0, new > 0
            lines += differences(old, new, f"{place}/{key}", ignored)
        return lines
    if isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        pairs = enumerate(zip(released, now, strict=True))
        return [line for n, pair in pairs for line in differences(*pair, f"{place}/{n}", ignored)]
    expected = pytest.approx(released, abs=1e-6, rel=1e-5) if type(released) is float else released
    return [] if now == expected else [f"{place} was {released!r:.200} and is {now!r:.200}"]


def _released_entries(released, now, keys):
    """The entries of a list that the release had too. `keys` identify an entry."""
    known = [[entry[key] for key in keys] for entry in released]
    return [entry for entry in now if [entry[key] for key in keys] in known]


def _without_wording(value):
    if isinstance(value, list):
        return [_without_wording(each) for each in value]
    return "a message" if value and isinstance(value, str) else value
