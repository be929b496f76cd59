"""A secret, wherever it enters, reaches no file and no stream that stepeval writes."""

import base64
import gzip
import hashlib
import json
import re
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from stepeval_ext import InputError, evaluate
from stepeval_ext.core.digests import digest
from stepeval_ext.core.secrets import public_arguments, refuse_keys
from stepeval_ext.io.records import read_record
from tests.support.commands import EMOTION, evaluate_system, record_of, results_in, run
from tests.support.making import BARE_PYTHON, MARKER, MARKER_FILE, NO_JUDGE
from tests.support.records import stepeval

VARIABLES = {
    "ACME_API_KEY": "marker-in-a-key-variable",
    "ACME_LICENCE": "marker-in-another-variable",
    "ACME_PASSWORD": "marker7",
    "DB_PASS": "marker8",
    "ACME_SECRET": "marker-in-the-first-line\nmarker-in-the-second-line",
    "GEMINI_API_KEY": "marker-in-the-judges-key",
}
OTHERS = {
    "argument": "marker-in-an-argument",
    "nested": "marker-in-a-nested-argument",
    "option": "marker-in-an-option-of-some-length",
    "short": "marker9",
    "password": "marker-in-an-address",
    "query": "marker-in-a-query",
}
CODE = f"""
import os
from marker import Marker
def everything(*given):
    variables = [os.environ[name] for name in {list(VARIABLES)}]
    password, query = ("marker-in-" + end for end in ("an-address", "a-query"))
    return f"{{given}} {{variables}} postgres://me:{{password}}@db https://a.b/c?token={{query}}"
class System(Marker):
    def __init__(self, licence, more, bad):
        super().__init__()
        self.given, self.bad = (licence, more), bad
        assert licence.startswith("marker")
    def edit(self, request):
        if request.id == self.bad[0]:
            raise RuntimeError(everything(self.given))
        return os.environ["ACME_LICENCE"] if request.id == self.bad[1] else super().edit(request)
class Judge:
    local, calls = True, 0
    def __init__(self, licence):
        self.licence = licence
        assert licence.startswith("marker")
    def answer(self, parts):
        self.calls += 1
        if self.calls == 1:
            raise RuntimeError(everything(self.licence))
        return '{{"emotion": "sad", "by": "' + os.environ["ACME_API_KEY"] + '"}}'
"""


def unpacked(data):
    """The bytes, and whatever they hold in base64 or gzip."""
    yield data
    for block in re.findall(rb"[A-Za-z0-9+/]{80,}={0,2}", data):
        with suppress(ValueError, OSError):
            yield (inner := base64.b64decode(block))
            yield gzip.decompress(inner)


def written_files():
    for path in (p for folder in ("cache", "out", "shared") for p in Path(folder).rglob("*")):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                yield from ((f"{path}/{name}", archive.read(name)) for name in archive.namelist())
        elif path.is_file():
            yield str(path), path.read_bytes()


@pytest.mark.parametrize("python", [None, BARE_PYTHON])
def test_no_marker_reaches_a_file_or_a_stream(rows, monkeypatch, python):
    for name, value in (VARIABLES | {"LMEVAL_LOG_LEVEL": "DEBUG"}).items():
        monkeypatch.setenv(name, value)
    shutil.copy(MARKER_FILE, "marker.py")
    Path("mine.py").write_text(CODE)
    arguments = {
        "system": "mine.py:System",
        "licence": OTHERS["argument"],
        "more": {"inner": [OTHERS["nested"]], "pwd": OTHERS["short"]},
        "bad": [rows[2]["id"], rows[3]["id"]],
        "python": python,
    }
    settings = {"judge": "mine.py:Judge", "judge_options": {"licence": OTHERS["option"]}}
    settings["iters"] = [1]
    config = {"tasks": [EMOTION], "model_args": arguments, "metadata": settings}
    Path("run.yaml").write_text(json.dumps(config))
    printed = [run("lm_eval", "--config", "run.yaml", "--output_path", "out", "--log_samples")]
    record = record_of(results_in("out"))
    assert "postgres://[key]@db" in str([o.failure for o in record.tasks[0].outcomes])
    for command in (
        "report out -o shared/private.html",
        "report out -o shared/public.html --public",
        "leaderboard out -o shared/site --reports",
        "table out",
        "cache export out -o shared/run.zip",
        "cache list --json",
    ):
        printed.append(stepeval(*command.split()))
    # What lm-eval would send to the hub, or to Weights & Biases, for a caller in Python.
    results = evaluate_system(EMOTION, arguments.pop("system"), settings, **arguments)

    texts = [*written_files(), ("results", json.dumps(results, default=str).encode())]
    texts += [(f"stream {n}", (p.stdout + p.stderr).encode()) for n, p in enumerate(printed)]
    assert {"samples", "results", "record", "store.sqlite"} <= {
        Path(name).name.partition("_")[0] for name, _ in texts
    }
    markers = [*"\n".join(VARIABLES.values()).split(), *OTHERS.values()]
    hashes = [h[:12] for m in markers for h in (digest(m), hashlib.sha256(m.encode()).hexdigest())]
    found = {
        (name, secret)
        for name, data in texts
        for part in unpacked(data)
        for secret in (*markers, *hashes)
        if secret.encode() in part
    }
    assert found == set()


@pytest.mark.parametrize(
    "argument",
    [
        {"accessToken": "abc"},
        {"secretKey": "abc"},
        {"db": "postgres://user:abc@host/db"},
        {"url": "wss://host/speak?voice=a&token=abc"},
        {"headers": [{"Authorization": "abc"}]},
    ],
)
def test_what_is_named_as_a_secret_is_refused(rows, argument):
    for arguments, settings in ((argument, {}), ({}, {"judge_options": argument})):
        with pytest.raises(InputError, match="looks like a key") as refusal:
            evaluate({"system": MARKER, **arguments}, EMOTION, **settings)
        assert "abc" not in str(refusal.value)


def test_ordinary_arguments_are_shown():
    Path("run-2026-12-31").mkdir()
    arguments = {
        "pretrained": "Qwen/Qwen3-TTS-12Hz-1.7B",
        "folder": "run-2026-12-31",
        "style": "Speak slowly, and very softly.",
        "sampler": "euler",
        "eosToken": 2,
        "max_new_tokens": 4096,
    }
    refuse_keys(arguments | {"speakerKey": "amy"}, "--model_args")
    assert public_arguments(arguments) == arguments


def test_a_stored_record_no_longer_shows_its_judges_options(rows):
    path = Path(evaluate_system(EMOTION, MARKER, NO_JUDGE, limit=1)["stepeval"]["record"])
    old = "mine:Judge:code=0123456789ab:temperature=0.5:licence=abc"
    path.write_text(path.read_text().replace('"judge":"skip"', f'"judge":"{old}"'))
    shown = read_record(path).tasks[0].signature.judge
    assert re.fullmatch(old.replace("=abc", "=#[0-9a-f]{12}"), shown)
