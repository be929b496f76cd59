"""A user's class, from --model_args to a table."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.core.errors import InputError
from tests.support.benchmark import REPOSITORY
from tests.support.commands import (
    EMOTION,
    evaluate_system,
    failures,
    results_in,
    run,
    scores,
    task_record,
    the_error,
)
from tests.support.making import (
    BARE_PYTHON,
    CHECKED,
    MARKER,
    NO_JUDGE,
    SPEAKER,
    logged,
    marked,
    said,
)


def system_returning(expression, name="mine.py"):
    Path(name).write_text(
        "import array, io, pathlib\nimport numpy as np\nimport soundfile\n"
        "TONE = np.sin(np.arange(1600) / 5) / 2\n"
        "def encoded(kind):\n"
        "    soundfile.write(buffer := io.BytesIO(), TONE, 16000, format=kind)\n"
        "    return buffer.getvalue()\n"
        f"class Mine:\n    def generate(self, request):\n        return {expression}\n"
    )
    return f"{name}:Mine"


@pytest.mark.parametrize("where", ["", f",python={BARE_PYTHON}"], ids=["in process", "python="])
def test_each_iteration_gets_the_one_before_and_a_second_run_makes_nothing(
    rows, gemini, where, monkeypatch
):
    monkeypatch.setenv("MARKER_NOISE", "1" if where else "")
    command = "--tasks", EMOTION, "--model_args", f"system={MARKER}{where}", "--output_path", "out"
    done = run("lm_eval", *command, errors="replace")
    results = results_in("out/Marker")
    assert said(results) == marked(rows)
    assert [scores(results, EMOTION)[f"accuracy_iter{n}"] for n in range(4)] == [0, 100, 100, 100]
    assert "voices:cloned" in done.stdout
    assert "loss" in done.stderr
    assert "loss" not in done.stdout
    (load,) = logged("load")
    assert (load["python"] == BARE_PYTHON) == bool(where)
    assert len(logged()) == 1 + 32

    gemini.calls.clear()
    run("lm_eval", *command)
    assert (len(logged()), gemini.calls) == (1 + CHECKED, [])
    assert scores(results_in("out"), EMOTION) == scores(results, EMOTION)


def test_the_example_in_the_docs_runs(rows):
    page = (REPOSITORY / "docs" / "systems.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(# my_system.py\n.*?)```", page, re.S)[1]
    assert len([line for line in example.splitlines() if line.strip()]) <= 10
    Path("my_system.py").write_text(example)
    arguments = re.search(r"--model_args (system=my_system.py\S+)", page)[1]
    done = run(
        "lm_eval", "--tasks", EMOTION, "--limit", 2, "--model_args", arguments,
        "--metadata", '{"judge": "acoustic"}', "--output_path", "out",
    )  # fmt: skip
    assert "|accuracy_iter3" in done.stdout
    outcomes = task_record(results_in("out")).outcomes
    assert len({outcome.clip.sha256 for outcome in outcomes}) == 8


@pytest.mark.parametrize(
    "expression",
    [
        "TONE, 16000",
        "TONE.astype('float32')[None, None], np.int64(16000)",
        "np.stack([TONE, TONE]), 16000.0",
        "np.stack([TONE, TONE]).T, 16000",
        "(TONE * 2**15).astype('>i2'), 16000",
        "(TONE * 2**31).astype('int32'), 16000",
        "[TONE.tolist(), 16000]",
        "[[int(x * 2**15) for x in TONE]], 16000",
        "array.array('d', TONE), 16000",
        "[TONE], 16000",
        "16000, (TONE * 2**15).astype('int16')",
        "({'tts_speech': piece[None]} for piece in np.split(TONE, 4)), 16000",
        "encoded('FLAC')",
        "io.BytesIO(encoded('WAV'))",
        "pathlib.Path('made').write_bytes(encoded('AIFF')) and 'made'",
    ],
)
def test_every_form_of_return_gives_the_same_sound(rows, expression):
    results = evaluate_system(EMOTION, system_returning(expression), NO_JUDGE, limit=1)
    samples, rate = soundfile.read(task_record(results).outcomes[0].clip.path, always_2d=True)
    assert rate == 16000
    assert samples[:, 0] == pytest.approx(np.sin(np.arange(1600) / 5) / 2, abs=1e-4)


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("None", "None"),
        ("TONE", "a value of type ndarray"),
        ("[TONE, TONE], 16000", "a value of type list of 2 as its samples"),
        ("TONE, 16", "a sample rate of 16"),
        ("np.zeros((80, 300)), 16000", "samples of the shape (80, 300)"),
        ("'nowhere.wav'", "'nowhere.wav', which is not a readable"),
    ],
)
def test_a_wrong_return_value_stops_the_run_and_shows_the_right_ones(rows, expression, named):
    with pytest.raises(InputError) as error:
        evaluate_system(EMOTION, system_returning(expression), NO_JUDGE)
    assert f"generate returned {named}" in str(error.value)
    assert re.search(r"\(samples, sample_rate\).* path .* bytes", str(error.value))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("TONE[:0], 16000", "empty audio"),
        ("b''", "empty audio"),
        ("TONE * np.nan, 16000", "non-finite audio"),
        ("b'not audio at all'", "undecodable audio"),
        ("TONE * 0 + 0.5, 16000", "silent audio"),
        ("exit(3)", "the system raised"),
    ],
)
def test_corrupt_audio_is_wrong_and_covered(rows, expression, cause):
    system = system_returning(f"({expression}) if request.lang == 'zh' else (TONE, 16000)")
    results = evaluate_system(EMOTION, system, NO_JUDGE | {"judge": "acoustic"})
    assert failures(results) == {cause: 4}
    assert scores(results, EMOTION)["coverage"] == 100


@pytest.mark.parametrize(
    ("system", "arguments", "message"),
    [
        ("nowhere.py:Mine", {}, "does not exist"),
        ("no.such.module:Mine", {}, "No module named 'no'.* Install it"),
        ("mine.py", {}, "give file.py:Class"),
        ("pipr", {}, "Did you mean 'piper'"),
        (f"{MARKER}x", {}, "has no attribute 'Markerx'"),
        (MARKER, {"secnds": 1}, "Did you mean 'seconds'"),
        (MARKER, {"iters": 1}, "move it to --metadata"),
        (MARKER, {"revision": 1.1}, r"revision .* read as 1\.1"),
        (MARKER, {"python": "no/python"}, "not a program"),
        (MARKER, {"devices": 62}, r"In a YAML file, write \[0, 1"),
        (MARKER, {"shard": "5/4"}, "Give K/N"),
        (MARKER, {"editor_seconds": 1}, "but no editor"),
        (MARKER, {"editor": MARKER, "editor_secnds": 1}, "Did you mean 'editor_seconds'"),
        (MARKER, {"editor": SPEAKER}, "has no method edit"),
        (MARKER, {"editor": "elevenlabs"}, "cannot edit"),
        (MARKER, {"editor": "step_audio_editx"}, "missing a required argument: 'checkout'"),
        (MARKER, {"checkpoint": object()}, "Give text, a number"),
        (MARKER, {"text_model_args": "a=1"}, "but no text_model"),
        ("dsp", {}, "give it as editor="),
    ],
)
def test_a_mistake_is_named_before_anything_is_made(rows, system, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_system(EMOTION, system, NO_JUDGE, **arguments)
    assert logged() == []


def test_a_missing_key_is_found_before_the_model_is_loaded(rows):
    done = run("lm_eval", "--tasks", EMOTION, "--model_args", f"system={MARKER}", status=2)
    assert "GEMINI_API_KEY" in the_error(done)
    assert logged() == []


@pytest.mark.parametrize("python", [None, BARE_PYTHON])
def test_a_constructor_that_raises_is_reported_with_its_line(rows, python):
    Path("mine.py").write_text(
        "class Mine:\n  def __init__(self):\n    1 / 0\n  def generate(self, request): ...\n"
    )
    with pytest.raises(InputError, match=r"could not be loaded: ZeroDivision.*mine.py, line 3"):
        evaluate_system(EMOTION, "mine.py:Mine", NO_JUDGE, python=python)


def test_another_package_adds_a_system_and_a_judge_through_entry_points(rows, monkeypatch):
    Path("site/acme-1.0.dist-info").mkdir(parents=True)
    Path("site/acme-1.0.dist-info/METADATA").write_text("Name: acme\nVersion: 1.0\n")
    Path("site/acme-1.0.dist-info/entry_points.txt").write_text(
        "[stepeval.systems]\nacme = acme_speech:Voice\n[stepeval.judges]\nacme = acme_speech:Ear\n"
    )
    source = """
        from tests.support.marker import Marker as Voice, said_in

        class Ear:
            model, revision, local = "ear-1", "b", True

            def __init__(self, model):
                assert model == "ear-1"

            def answer(self, parts):
                prompt, clip = parts
                assert "emotion" in prompt
                return said_in(str(clip)).split()[0]
        """
    Path("site/acme_speech.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend("site")
    results = evaluate_system(EMOTION, "acme", {"judge": "acme", "iters": [1], "budget_usd": 0})
    assert said(results) == marked(rows, [1])
    assert scores(results, EMOTION)["accuracy"] == 100
    signed = task_record(results).signature.judge
    assert signed.startswith("acme:ear-1:code=")
    assert signed.endswith(":package_version=1.0:revision=b")
