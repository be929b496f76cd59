"""`report --public`, with a marker planted in each private part of a run."""

import base64
import gzip
import re
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Failure, Outcome
from stepeval_ext.core.record import Decision
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.report.page.public import public_run
from tests.support.benchmark import write_jsonl
from tests.support.records import run_of, saved, stepeval, task_from
from tests.support.report_pages import CRASH, clip_at, emotion_task, outcome_of


def private_runs():
    """Two records of one system, and a judged JSONL. Every marker starts with SECRET."""
    tagged = Path("SECRETfolder/SECRETfile.wav").absolute()
    samples, rate = soundfile.read(clip_at(tagged).path)
    with soundfile.SoundFile(tagged, "w", rate, 1) as file:
        file.comment = "SECRETtag"
        file.write(samples)
    voice, details = clip_at("SECRETvoice/ann.wav").path, {"source": "/data/SECRETdetail/a.wav"}
    ids = ("/data/SECRETid/a", "b", "c", "d", "e")
    items = [Item(name, "Hello.", "en", "ann", "sad", voice, details=details) for name in ids]
    raised = Failure("system", "the system raised", "KeyError: SECRETexception")
    outcomes = [
        outcome_of(items[0], 0, "sad", inspect_clip(tagged), reply="Read ~/SECRETreply/a: sad"),
        Outcome("b", 0, failure=raised, values={"accuracy": 0}),
        Outcome("c", 0, failure=Failure("service", "no voice SECRETcause", "SECRETservice")),
        outcome_of(items[3], 0, CRASH),
        outcome_of(items[4], 0, "happy", clip_at("SECRETfolder/e.wav")),
    ]
    decision = Decision(metric="accuracy", baseline="/m/SECRETbaseline", margin=5, planned_rows=5)
    runs = []
    for step, model in enumerate(("/m/my SECRETmodel.gguf", r"C:\SECRETmodel\b.gguf")):
        signed = {"judge": f"openai:{model}", "answered_by": (model,)}
        task = task_from(items, outcomes, signed=signed, decisions=(decision,))
        private = {
            "system_arguments": {"SECRETname": "SECRETvalue", "SECRETstep": step},
            "stopped": "system=SECRETstop is down: SECRETreason",
        }
        runs.append(saved("/m/SECRETsystem", task, folder=f"SECRETrun{step}", **private))
    row = {"speaker": "ann", "task": "emotion", "task_sub": "sad"}
    rows = [
        row | {"id": "a", "audio_path": "SECRETfolder/e.wav", "gemini_res": "sad"},
        row | {"id": "b", "audio_path": "SECRETfolder/b.wav", "error": "SECRETerror: SECRETtext"},
    ]
    Path("SECRETjudged").mkdir()
    return [*runs, write_jsonl(Path("SECRETjudged/theirs.jsonl"), rows)]


def markers_written(runs, out, *flags):
    printed = stepeval("report", *runs, "-o", f"{out}/r.html", "--json", *flags)
    html = Path(out, "r.html").read_bytes()
    rows, *clips = map(base64.b64decode, re.findall(rb'"text/plain" id="[\w-]+">([^<]*)<', html))
    files = [f.name.encode() + f.read_bytes() for f in Path(out).rglob("*") if f.is_file()]
    texts = (printed.stdout + printed.stderr).encode()
    everything = b" ".join([texts, gzip.decompress(rows), *clips, *files])
    assert printed.json["clips"]["playable"] == 5
    return set(re.findall(rb"SECRET[a-z]*", everything)), printed.json["warnings"], everything


@pytest.mark.parametrize("flags", [[], ["--link-audio"]], ids=["embedded", "linked"])
def test_no_marker_is_written(flags):
    runs = private_runs()
    assert len(markers_written(runs, "private", *flags)[0]) >= 17
    found, warnings, everything = markers_written(runs, "public", "--public", *flags)
    assert found == set()
    assert str(Path.cwd()).encode() not in everything
    # What a reader needs to trust the scores stays.
    assert re.search("not comparable.*judge .openai:path@", " ".join(warnings))
    assert "stopped. The run ended" in warnings[0]
    assert b"the system raised" in everything
    assert b"empty audio" in everything


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        *((each, each) for each in ("openai/whisper-small.en", "he/she/it, 1/2/3", "他/她/它")),
        *((each, each) for each in ("</b> /ʃ/", r'{"a": "b:\n"}', "qwen3_tts/1+dsp/2")),
        ("见/home/me/a", "见path@"),
        ("openai:models/a.gguf", "openai:path@"),
        ("at http://host:80/v1", "at path@"),
        (r'{"file": "\\host\share\a", "b": 1}', '{"file": "path@", "b": 1}'),
    ],
)
def test_only_paths_are_taken_out_of_a_text(text, kept):
    item = Item("a", "", "en", "ann", "sad")
    run = run_of("mine", task_from([replace(item, text=text)], [outcome_of(item, 0, "sad")]))
    assert re.sub("@[0-9a-f]{12}", "@", public_run(run).record.tasks[0].items[0].text) == kept


def test_only_the_clips_that_some_page_links_stay_in_the_folder():
    def publish(*runs, page="r.html", flags=("--link-audio",)):
        stepeval("report", *runs, "--public", *flags, "-o", f"site/{page}")
        return {path.name for path in Path("site/report_audio").iterdir()}

    kept, withdrawn = (saved(name, emotion_task(f"clips/{name}")) for name in ("kept", "withdrawn"))
    own = publish(kept)
    assert publish(kept, withdrawn) > own
    assert publish(kept) == own
    assert publish(withdrawn, page="other.html") > own
    assert publish(withdrawn, page="other.html", flags=()) == own
