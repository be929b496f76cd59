import json
import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile

from stepeval_ext.report.runs import read_run
from tests.support.benchmark import benchmark_rows, read_jsonl, write_jsonl
from tests.support.boards import apart, board
from tests.support.commands import evaluate, the_error
from tests.support.records import saved, stepeval, task_of
from tests.support.tasks import build_task

BARE = ("speaker", "task", "task_sub", "audio_path", "gemini_res")


def row(path="iter_0/a.wav", heard="sad", **more):
    fields = {"speaker": "s", "task": "emotion", "task_sub": "sad", "audio_path": path}
    return fields | {"gemini_res": heard} | more


def compared(a, b, status=0):
    files = [
        write_jsonl(Path(f"{name}.jsonl"), run) if isinstance(run, list) else run
        for name, run in (("a", a), ("b", b))
    ]
    return stepeval("compare", *files, "--json", status=status)


def first(done):
    found = done.json["differences"][0]
    return found["rows"], found["difference"]


@pytest.mark.parametrize("subset", ["emotion", "style", "paralinguistic"])
def test_upstreams_files_score_as_they_do_alone_and_pair_in_any_order(test_data, subset):
    path = test_data / "cases" / "upstream" / f"{subset}_gemini.jsonl"
    (task,) = read_run(path).record.tasks
    alone = stepeval("score", path, "--json").json
    assert {name: (s.value, s.stderr) for name, s in task.scores.items()} == (
        {name: (alone[name], alone[f"{name}_stderr"]) for name in task.scores}
    )
    rows = read_jsonl(path)
    assert len(task.items) * len({o.iteration for o in task.outcomes}) == len(rows)
    random.Random(0).shuffle(rows)
    done = compared(path, rows)
    assert {(d["difference"], d["p"]) for d in done.json["differences"]} == {(0, 1)}
    assert first(done)[0] == len(task.items)
    assert "the judge is unknown on both sides" in done.stderr


def test_style_rows_with_no_usable_id_all_meet_their_rows_in_a_record(benchmark):
    items = build_task("style").item_set.items
    signed = {"name": "step_audio_edit_style", "judge": "unknown", "answered_by": ("unknown",)}
    record = saved("ours", task_of(items, [100 * (len(i.text) % 2) for i in items], **signed))
    rows = [
        each
        | {
            "id": f"{each['task_sub']}-{each['speaker']}-idx",
            "audio_path": f"iter_3/{n}.wav",
            "gemini_res": each["task_sub"] if len(each["gen_text"]) % 2 else "normal",
        }
        for n, each in enumerate(benchmark_rows("style", benchmark))
    ]
    done = compared(record, rows[::-1])
    assert first(done) == (2800, 0)
    assert done.json["differences"][0]["high"] < 1


def test_a_dropped_row_does_not_shift_the_rows_after_it():
    def rows(texts):
        return [
            row(f"iter_0/{n}.wav", "sad" if text in "ac" else "fear", id="x-idx", gen_text=text)
            for n, text in enumerate(texts)
        ]

    assert first(compared(rows("abcd"), rows("bcd"))) == (3, 0)


def test_an_id_holds_through_changed_punctuation_but_not_changed_words():
    def rows(*texts):
        return [row(f"{n}.wav", id=n, gen_text=text) for n, text in enumerate(texts)]

    assert first(compared(rows("It's", "one"), rows("It’s", "two"))) == (1, 0)


def test_a_repeated_text_stays_two_rows():
    rows = [row(f"iter_{i}/{n}.wav", id="x-idx", gen_text="same") for i in (0, 1) for n in (0, 1)]
    assert first(compared(rows, rows)) == (2, 0)


def test_bare_rows_match_by_speaker_label_and_the_clips_name():
    def rows(path):
        return [
            row(path.format(s, n), "sad" if n else "fear", speaker=s) for s in "xy" for n in (0, 1)
        ]

    done = compared(rows("a/{}/iter_1/{}.wav"), rows("b\\{}\\{}_iter_1.flac")[::-1])
    assert first(done) == (4, 0)
    assert "cannot be clustered" in done.stderr


def test_bare_rows_take_their_texts_from_the_other_run(test_data):
    full = read_jsonl(test_data / "cases" / "upstream" / "emotion_gemini.jsonl")
    wrong = [each | {"gemini_res": "fear"} for each in full]
    bare = [{name: each[name] for name in BARE} for each in full]
    named = [each | {"id": None} for each in wrong]
    got, expected = (compared(*runs).json["differences"] for runs in [(bare, named), (full, wrong)])
    assert got == [pytest.approx(each) for each in expected]


def test_a_file_from_stepeval_judge_equals_the_record_of_the_same_clips(emotion_rows, gemini):
    results = evaluate("step_audio_edit_emotion")
    manifest = [
        each | {"audio_path": f"clips/iter_{n}/{each['id']}.wav"}
        for each in emotion_rows
        for n in (0, 1)
    ]
    stepeval("judge", write_jsonl(Path("rows.jsonl"), manifest))
    done = compared(results["stepeval"]["record"], "rows_gemini.jsonl")
    assert first(done) == (8, 0)
    assert "prompt cannot be checked" in done.stderr
    Path("copy.jsonl").write_bytes(Path("rows_gemini.jsonl").read_bytes())
    (warning,) = compared("rows_gemini.jsonl", "copy.jsonl").stderr.splitlines()
    assert "have the same clips in 8 of 8 rows" in warning
    ours, recorded = (
        {(o.item_id, o.iteration, o.clip.path, o.clip.sha256) for o in run.record.tasks[0].outcomes}
        for run in map(read_run, ["rows_gemini.jsonl", results["stepeval"]["record"]])
    )
    assert ours == recorded


OURS = {"judge": "gemini:g", "answered_by": "g", "prompt_sha256": "1"}


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ([row()], "judge (gemini:g against unknown)"),
        ([row(**OURS | {"prompt_sha256": "2"})], "prompt (1 against 2)"),
        ([row(**OURS), row("iter_0/b.wav", **OURS | {"judge": "gemini:g:x=1"})], "answered (g "),
        ([row(**OURS), row("2/iter_0/a.wav", **OURS)], "Give the rows 'id' or 'gen_text'"),
        ([row("iter_0/b.wav", **OURS)], "no row in common"),
        ([{"results": {}, "n-shot": {}}], "one of lm-eval's own files"),
    ],
)
def test_files_that_do_not_compare_are_refused(other, message):
    assert message in the_error(compared([row(**OURS)], other, status=2))


def test_a_record_is_known_under_any_name_and_a_doctored_one_is_refused(benchmark):
    fields = json.loads(
        saved("a", task_of(build_task("emotion").item_set.items[:2], [0, 100])).read_text()
    )
    assert read_run(write_jsonl(Path("base.jsonl"), [fields])).record.system == "a"
    fields["tasks"][0]["outcomes"] *= 2
    assert "a row twice" in the_error(compared([fields], [fields], status=2))


@pytest.mark.parametrize(
    ("iterations", "texts", "lost"),
    [((0, 1), 2, {("y", 1, 0)}), ((0,), 4, {("y", 0, 0)}), ((0,), 12, {("x", 0, 0), ("y", 0, 0)})],
    ids=["at one iteration", "from an even sample", "from most groups"],
)
@pytest.mark.usefixtures("benchmark", "gemini")
def test_a_file_that_lost_rows_is_incomplete_for_every_command(iterations, texts, lost):
    def write(path, left_out):
        rows = [
            row(f"iter_{i}/{s}{n}.wav", speaker=s, gen_text=f"{s} {n}")
            for s, i, n in product("xyz", iterations, range(texts))
            if (s, i, n) not in left_out
        ]
        for each in rows:
            (clip := Path("runs", each["audio_path"])).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(clip, np.sin(np.arange(8000) / 9) / 2, 16000)
        return write_jsonl(Path(path), rows)

    whole, holes = write("runs/whole.jsonl", ()), write("runs/holes.jsonl", lost)
    for command in [("score",), ("table",), ("compare", whole), ("gate", "--baseline", whole)]:
        done = stepeval(*command, holes, status=1)
        assert "seems to have lost rows" in done.stdout + the_error(done)
    assert "lost rows" in the_error(stepeval("rejudge", holes, "-o", "new", status=2))
    stepeval("score", whole)
    stepeval("score", holes, "--min_coverage", 80)
    stepeval("compare", whole, holes, "--min_coverage", 80)
    assert apart(board()) == [("holes", "low coverage")]
