"""`judge=file.py:Class`. Entry points are in engine/generation/test_own_class.py."""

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
