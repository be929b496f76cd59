"""Judging through llama.cpp's real server. Its model is random, so a grammar limits the replies."""

from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.standins.server import free_port
from tests.support import llama
from tests.support.commands import EMOTION, evaluate, evaluate_system, record_of, task_record
from tests.support.making import MARKER

pytestmark = pytest.mark.usefixtures("emotion_rows", "quick_retries")
OPTIONS = {"temperature": 0, "max_tokens": 16, "grammar": 'root ::= "angry" | "fear" | "sad"'}


def settings(port):
    url = f"http://127.0.0.1:{port}/v1"
    return {"judge": "openai", "judge_base_url": url, "judge_options": OPTIONS, "iters": 0}


def test_each_model_on_one_port_is_asked_once_and_signed_by_its_name(capsys):
    port, projector = free_port(), llama.write_projector("projector.gguf")
    for name in ("first.gguf", "second.gguf"):
        with llama.serving(port, llama.write_model(Path(name)), projector):
            results = evaluate(EMOTION, settings=settings(port), limit=3)
        task, spending = task_record(results), record_of(results).spending
        assert task.signature.judge.startswith(f"openai:{name}:grammar=")
        assert (task.signature.answered_by, task.coverage) == ((name,), 100)
        assert (spending.answers, spending.usd) == (3, None)
    stored = evaluate(EMOTION, settings=settings(port), limit=3)
    assert task_record(stored).signature == task.signature
    assert record_of(stored).spending.answers == 0
    assert "Assuming second.gguf" in capsys.readouterr().err


def test_a_model_that_takes_no_audio_stops_the_run(rows):
    port = free_port()
    with (
        llama.serving(port, llama.write_model("text.gguf")),
        pytest.raises(InputError, match=r"takes no audio.*--mmproj"),
    ):
        evaluate_system(EMOTION, MARKER, settings(port), limit=1)
