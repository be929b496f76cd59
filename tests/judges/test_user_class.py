"""`judge=file.py:Class`. Entry points are in engine/generation/test_own_class.py."""

import importlib
import os
import sys
import textwrap
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from tests.support.commands import (
    EMOTION,
    evaluate,
    on_files,
    record_of,
    results_in,
    run,
    scores,
    task_record,
)

pytestmark = pytest.mark.usefixtures("emotion_rows")

EAR = """
    import soundfile
    from tests.support.clips import message_in

    class Ear:
        local = True

        def answer(self, parts, choices):
            prompt, clip = parts
            with soundfile.SoundFile(clip) as sound:
                heard = message_in(sound).split()[0]
            assert "emotion" in prompt and {heard, "natural"} <= set(choices)
            return heard
    """


def write(name, source):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(source))


def judged(judge, **settings):
    return evaluate(EMOTION, settings={"judge": judge, "iters": 0} | settings)


def verdicts(results):
    return {outcome.verdicts["verdict"].value for outcome in task_record(results).outcomes}


def test_a_class_gets_the_choices_through_lm_eval_and_a_moved_copy_is_the_same_judge():
    write("My Judges/Ear.py", EAR.replace("from tests.support.clips", "from clip_reader"))
    write("My Judges/clip_reader.py", (Path(__file__).parents[1] / "support/clips.py").read_text())
    run("lm_eval", *on_files(EMOTION), "--metadata", "judge=My Judges/Ear.py:Ear", "-o", "out")
    results = results_in("out")
    assert scores(results, EMOTION)["accuracy"] == 100
    assert task_record(results).signature.judge.startswith("Ear.py:Ear:code=")
    Path("My Judges").rename("moved")
    assert record_of(judged("moved/Ear.py:Ear")).spending.answers == 0


def test_an_edit_to_a_file_that_it_imports_makes_a_new_judge():
    source = """
        from judge_parts.labels import LABEL

        class Fixed:
            local = True

            def answer(self, parts):
                return LABEL
        """
    write("fixed.py", source)
    for label in ("sad", "happy"):
        write("judge_parts/labels.py", f"LABEL = '{label}'")
        assert verdicts(judged("fixed.py:Fixed")) == {label}


def test_the_model_and_the_options_reach_the_constructor_and_the_key():
    source = """
        from pathlib import Path

        class Reader:
            local = True

            def __init__(self, model="default.txt", line=0):
                self.label = Path(model).read_text().split()[line]

            async def answer(self, parts):
                return self.label
        """
    write("reading_judge.py", source)
    write("default.txt", "sad happy")
    assert verdicts(judged("reading_judge:Reader")) == {"sad"}
    results = judged("reading_judge:Reader", judge_options='{"line": 1}')
    assert verdicts(results) == {"happy"}
    assert task_record(results).signature.judge.endswith(":line=1")
    for label in ("angry", "fear"):
        write("weights.txt", label)
        assert verdicts(judged("reading_judge:Reader", judge_model="weights.txt")) == {label}


def test_a_retrained_checkpoint_in_the_options_is_asked_again():
    source = """
        from pathlib import Path

        class Trained:
            local = True

            def __init__(self, checkpoint):
                self.label = Path(checkpoint, "weights").read_text().strip()

            def answer(self, parts):
                return self.label
        """
    write("trained.py", source)
    for label, calls in (("sad ", 8), ("fear", 8), ("sad ", 0)):
        write("checkpoint/weights", label)
        os.utime("checkpoint/weights", (0, 0))  # the same size and time, as after `cp -p`
        results = judged("trained.py:Trained", judge_options={"checkpoint": "checkpoint"})
        assert verdicts(results) == {label.strip()}
        assert record_of(results).spending.answers == calls


def test_a_file_that_changes_before_the_judge_is_loaded_stops_the_run():
    source = """
        class Logging:
            local = True

            def __init__(self, log):
                with open(log, "a") as file:
                    file.write("loaded")

            def answer(self, parts):
                return "sad"
        """
    write("logging_judge.py", source)
    write("judge.log", "")
    settings = {"judge": "logging_judge.py:Logging", "judge_options": {"log": "judge.log"}}
    with pytest.raises(InputError, match=r"judge\.log changed.*ignore_changes"):
        judged(**settings)
    runs = [judged(**settings, ignore_changes="judge.log") for _ in range(2)]
    assert [record_of(each).spending.answers for each in runs] == [8, 0]


@pytest.mark.parametrize(("judge", "package"), [("ear", "ear_a"), ("ear_b:Ear", "ear_b")])
def test_an_upgraded_package_is_asked_again(judge, package, monkeypatch):
    source = """
        from pathlib import Path

        LABEL = Path(__file__).with_name("weights").read_text()

        class Ear:
            local = True

            def answer(self, parts):
                return LABEL
        """
    Path("site-packages").mkdir()
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    info = f"site-packages/{package}.dist-info"
    write(f"site-packages/{package}/__init__.py", source)
    write(f"{info}/entry_points.txt", f"[stepeval.judges]\near = {package}:Ear")
    for version, label, calls in (("1.0", "sad", 8), ("1.1", "fear", 8), ("1.1", "fear", 0)):
        write(f"{info}/METADATA", f"Name: {package}\nVersion: {version}\n")
        write(f"site-packages/{package}/weights", label)
        results = judged(judge)
        assert (verdicts(results), record_of(results).spending.answers) == ({label}, calls)


def test_a_module_in_memory_is_used_only_if_it_is_the_file_as_it_is_now(monkeypatch):
    source = """
        import notebook_labels

        class Fixed:
            local = True

            def answer(self, parts):
                return notebook_labels.LABEL
        """
    for folder, label in (("one", "angry"), ("two", "fear")):
        write(f"{folder}/fixed.py", source)
        write(f"{folder}/notebook_labels.py", f"LABEL = '{label}'")
    monkeypatch.syspath_prepend("one")
    importlib.import_module("notebook_labels")
    write("one/notebook_labels.py", "LABEL = 'happy'")
    assert verdicts(judged("one/fixed.py:Fixed")) == {"happy"}
    assert verdicts(judged("two/fixed.py:Fixed")) == {"fear"}
    del sys.modules["notebook_labels"]


@pytest.mark.parametrize(
    ("judge", "source", "message"),
    [
        ("absent.py:Ear", "", "absent.py does not exist"),
        ("mine.py", "", "give file.py:Class"),
        ("gemini:gemini-4-neon", "", "goes in judge_model"),
        ("no_such_package:Ear", "", "No module named"),
        ("mine.py:Eat", "class Ear: ...", "no class 'Eat'"),
        ("mine.py:Ear", "class Ear: ...", r"no method answer\(parts\)"),
        ("mine.py:Ear", "\n1 / 0", r"ZeroDivisionError.*mine\.py, line 2"),
        ("mine.py:Ear", "class Ear:\n  def answer(self, parts): return 3", "returned a int"),
    ],
)
def test_a_mistake_is_named(judge, source, message):
    write("mine.py", source)
    with pytest.raises(InputError, match=message):
        judged(judge)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0}, "judge=acoustic does not take"),
        ("temperature", "Give a JSON object"),
        ([0], "Give a JSON object"),
        ('{"temperature": NaN}', "Give a JSON object"),
    ],
)
def test_options_that_would_have_no_effect_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        judged("acoustic", judge_options=options)
