"""Logging to Weights & Biases, with the real package, offline."""

import json
import struct
from pathlib import Path

import pytest
import soundfile

from stepeval_ext import InputError, evaluate
from tests.support.commands import EMOTION, PARALINGUISTIC, STYLE, results_in, run
from tests.support.making import MARKER


@pytest.fixture(autouse=True)
def offline(rows, gemini, monkeypatch):
    variables = {"MODE": "offline", "ERROR_REPORTING": "false", "SILENT": "true", "CONSOLE": "off"}
    variables |= {
        "X_DISABLE_STATS": "true",
        "X_DISABLE_META": "true",
        "X_DISABLE_MACHINE_INFO": "1",
    }
    variables |= {f"{name}DIR": str(Path.cwd()) for name in ("", "DATA_", "CACHE_", "CONFIG_")}
    for name, value in variables.items():
        monkeypatch.setenv(f"WANDB_{name}", value)


def history():
    """What the offline run would upload: each logged value, by its name."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at = next(Path("wandb").glob("offline-*/*.wandb")).read_bytes(), 7
    values, record = {}, b""
    # LevelDB's log format: blocks of 32 KiB, and a header of 7 bytes before each piece of a record.
    while at < len(data):
        at += left if (left := -at % 2**15) < 7 else 0
        size, kind = struct.unpack_from("<HB", data, at + 4)
        record, at = record + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or the last piece
            for item in Record.FromString(record).history.item:
                values[item.key or ".".join(item.nested_key)] = json.loads(item.value_json)
            record = b""
    return values


def staged_audio():
    files = (path for path in Path("artifacts").rglob("*") if path.is_file())
    return [soundfile.info(path) for path in files if path.read_bytes()[:4] == b"RIFF"]


def test_a_group_is_logged_with_its_signatures_intervals_and_clips():
    run(
        "lm_eval", "--tasks", "step_audio_edit", "--model_args", f"system={MARKER}", "--limit", 4,
        "--metadata", '{"iters": [1], "step_audio_edit_paralinguistic.judge": "acoustic"}',
        "--wandb_args", "project=test,step=300", "--log_samples", "--output_path", "out",
    )  # fmt: skip
    logged, ours = history(), results_in("out")["stepeval"]
    for task in (EMOTION, STYLE, PARALINGUISTIC):
        assert logged[f"{task}/signature"] == ours["signatures"][task]
        assert logged[f"{task}/clips.nrows"] == 4
    interval = [logged[f"{EMOTION}/accuracy_{end}"] for end in ("low", "high")]
    assert interval == ours["intervals"][EMOTION]["accuracy"]
    assert (logged[f"{EMOTION}/accuracy"], logged["_step"]) == (100, 300)
    assert len(staged_audio()) >= 12


def test_a_run_is_logged_at_a_training_step_that_has_passed():
    import wandb

    scored = evaluate(MARKER, EMOTION, iters=[1])
    with pytest.raises(InputError, match=r"wandb\.init"):
        scored.log_to_wandb()
    with wandb.init() as training:
        training.log({"loss": 1}, step=310, commit=True)
        scored.log_to_wandb(step=200, rows=0)
        assert training.step == 312  # or the next call would replace that row
        scored.log_to_wandb(step=300, rows=2)
    wandb.teardown()
    logged = history()
    assert (logged[f"{EMOTION}/accuracy"], logged["stepeval_step"]) == (100, 300)
    assert len(staged_audio()) == 2
