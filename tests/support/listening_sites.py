"""A listening test built directly from a key, with no runs."""

import json
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.listening.key import (
    Key,
    Prompt,
    RunClips,
    TaskSample,
    Trial,
    new_trial_id,
    write_key,
)
from stepeval_ext.listening.site.build import write_site
from tests.support.clips import write_clip
from tests.support.commands import BIN
from tests.support.records import ACCURACY, task_from
from tests.support.warm import WarmProcess

SYSTEMS = ("ourvoice", "theirvoice")
QUESTION = {"en": "Which emotion do you hear?", "zh": "您听到的是哪种情绪？"}
CHOICES = {
    "label": {"happy": "开心", "sad": "悲伤", "angry": "愤怒"},
    "ab": {"a": "A 更好", "b": "B 更好", "same": "差不多"},
    "mos": {"5": "优", "4": "良", "3": "中", "2": "差", "1": "劣"},
}


def plain_clip(path, message):
    return write_clip(path.with_suffix(".wav"), message, seconds=0.3)


def key_of(folder, kind="label", langs=("en",) * 4, clip=plain_clip, prompt=None, **changes):
    """Two runs of one row for each of `langs`. `clip` writes a file, and `prompt` are fields."""
    items = [
        Item(f"row{n}x", f"Line {n}.", lang, "annika", "happy") for n, lang in enumerate(langs)
    ]
    runs = []
    for system in SYSTEMS:
        paths = [clip(Path(folder, system, item.id), f"{system} {item.id}") for item in items]
        outcomes = tuple(
            Outcome(item.id, 0, inspect_clip(path), values={"accuracy": 100.0})
            for item, path in zip(items, paths, strict=True)
        )
        runs.append(RunClips(signature=task_from(items, outcomes).signature, outcomes=outcomes))
    choices = {name: {"en": name.title(), "zh": zh} for name, zh in CHOICES[kind].items()}
    trials = [
        Trial(
            id=new_trial_id(),
            task="emotion",
            item_id=item.id,
            lang=item.lang,
            runs=heard,
            prompt=Prompt(**{"question": QUESTION, "choices": choices, **(prompt or {})}),
            values={name: 100.0 * (name == item.label) for name in choices},
        )
        for heard in ([(0, 1)] if kind == "ab" else [(0,), (1,)])
        for item in items
    ]
    task = TaskSample(
        name="emotion",
        metric=ACCURACY,
        judge_metric=ACCURACY,
        items=tuple(items),
        runs=tuple(runs),
        drawn={item.id: 1.0 for item in items},
    )
    key = Key(
        created=datetime(2026, 1, 2, tzinfo=timezone.utc),
        kind=kind,
        seed=0,
        systems=SYSTEMS,
        tasks=(task,),
        trials=tuple(trials),
        answers_per_trial=3,
        trials_per_listener=len(trials),
    )
    return replace(key, **changes)


def written(key, folder="test", consent=None, checks=True):
    """Write the site and the key, and return the key with its checks."""
    key = replace(key, checks=write_site(key, Path(folder), consent=consent, checks=checks))
    write_key(key, Path(folder))
    return key


@contextmanager
def serving(folder, *flags, port=0):
    """The real command's process, with its `url`. It is killed at the end, with SIGKILL."""
    command = [BIN / "stepeval", "listen", "serve", folder, "--port", port, "--json", *flags]
    with WarmProcess(list(map(str, command))) as process:
        try:
            while not process.output_so_far()[0].endswith("}\n"):
                assert process.poll() is None, process.output_so_far()
                time.sleep(0.05)
            process.url = json.loads(process.output_so_far()[0])["url"]
            yield process
        finally:
            process.kill()


def request(server, path, body=None, **headers):
    """Sends the path as it is written. Returns the status and the reply."""
    connection = HTTPConnection(urlsplit(server.url).netloc)
    sent = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Content-Type": "application/json"} | headers
    connection.request("GET" if body is None else "POST", path, sent, headers)
    with connection.getresponse() as response:
        reply = response.status, response.read()
    connection.close()
    return reply
