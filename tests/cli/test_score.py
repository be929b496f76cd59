import csv
import json
from pathlib import Path

import openpyxl
import pytest

from tests.support.benchmark import benchmark_rows, write_jsonl
from tests.support.commands import run, the_error


def judged(speaker="s", label="sad", heard="sad", path="iter_0/a.wav", **more):
    row = {"speaker": speaker, "task": "emotion", "task_sub": label, "audio_path": path}
    return row | ({"gemini_res": heard} if heard else {}) | more


def rated(rating, path):
    row = {"speaker": "s", "task": "paralingustic", "task_sub": "[Sigh]", "audio_path": path}
    return row | {"gemini_score": rating}


def score(rows, *arguments, status=0):
    write_jsonl(Path("judged.jsonl"), rows)
    done = run("stepeval", "score", "judged.jsonl", "--json", *arguments, status=status)
    return json.loads(done.stdout), done


def sheet(path, index=0):
    return [list(row) for row in openpyxl.load_workbook(path).worksheets[index].values]


@pytest.mark.parametrize("subset", ["emotion", "style", "paralinguistic"])
def test_the_workbook_has_every_cell_that_upstreams_scorers_write(test_data, subset):
    cases = test_data / "cases" / "upstream"
    iters = () if subset == "paralinguistic" else ("--iters", "0,1,2,3")
    source = "--gemini_res_jsonl", cases / f"{subset}_gemini.jsonl"
    done = run("stepeval", "score", *source, *iters, "--output_excel", "out.xlsx", "--json")
    with (cases / f"{subset}_expected.csv").open(encoding="utf-8") as file:
        headings, *rows = csv.reader(file)
    assert sheet("out.xlsx") == [headings, *([row[0], *map(float, row[1:])] for row in rows)]

    metric, column = ("accuracy", -1) if iters else ("paralinguistic_score", 1)
    got = json.loads(done.stdout)
    assert got[metric] == pytest.approx(sum(float(row[column]) for row in rows) / 8, abs=1e-4)
    assert got[metric] == pytest.approx((got[f"{metric}_zh"] + got[f"{metric}_en"]) / 2)
    assert got[f"{metric}_stderr"] > 0
    for n in range(4) if iters else ():
        theirs = sum(float(row[n - 4]) for row in rows) / 8
        assert got[f"upstream_accuracy_iter{n}"] == pytest.approx(theirs, abs=1e-4)
    assert got["coverage"] == 100


def test_json_is_one_flat_object_keyed_by_metric_names():
    rows = [
        judged(path=f"iter_{n}/{text}.wav", gen_text=text, lang="en")
        for n in (0, 3)
        for text in "ab"
    ]
    names = ["accuracy", "accuracy_iter0", "accuracy_iter3", "accuracy_en"]
    names += [f"upstream_{name}" for name in names]
    expected = dict.fromkeys(names, 100) | {f"{name}_stderr": 0 for name in names}
    got, done = score(rows)
    expected |= {f"{name}_low": pytest.approx(100 * 0.025**0.5) for name in names}
    expected |= {f"{name}_high": 100 for name in names}
    assert got == expected | {"coverage": 100, "failure_rate": 0}
    (signature,) = done.stderr.splitlines()
    assert "signature: task:step_audio_edit_emotion|version:unknown|" in signature
    assert "|n:2|" in signature
    assert signature.removeprefix("stepeval: ") in run("stepeval", "score", "judged.jsonl").stdout


def test_rows_that_upstream_dropped_are_warned_of_with_the_score_if_they_were_wrong(benchmark):
    rows = [
        row | {"audio_path": f"iter_{n}/{row['id']}.wav", "gemini_res": row["task_sub"]}
        for row in benchmark_rows("style", benchmark)
        for n in (0, 1)
        if (row["position"] + n) % 2 and (row["speaker"] != "101" or row["position"] > 1)
    ]
    got, done = score(rows, status=1)
    assert got["accuracy"] == 100
    assert "uneven" in done.stderr
    assert "With the missing rows wrong: accuracy 49.75," in done.stderr


def test_rows_with_no_verdict_lower_the_coverage_and_fail_the_command():
    rows = [judged(), judged(heard=None, path="iter_0/b.wav", error="server error: 503")]
    got, done = score(rows, status=1)
    assert (got["accuracy"], got["coverage"]) == (100, 50)
    assert "1 clip left out, server error" in done.stderr
    assert "a coverage of 50%" in the_error(done)
    assert score(rows, "--min_coverage", 50)[0] == got


def test_a_rating_out_of_range_is_left_out_not_averaged():
    rows = [rated(rating, f"{n}.wav") for n, rating in enumerate(["3", 2, "1分", "5", "2.5"])]
    got, _ = score(rows, status=1)
    assert (got["paralinguistic_score"], got["coverage"]) == (2, 60)


def test_ratings_of_two_iterations_are_not_pooled():
    got, _ = score(
        [rated("1", "iter_0/a.wav"), rated("3", "iter_1/a.wav")], "--output_excel", "o.xlsx"
    )
    assert (got["paralinguistic_score_iter0"], got["paralinguistic_score"]) == (1, 3)
    assert [sheet("o.xlsx", index)[1][1] for index in range(3)] == [3, 1, 3]


def test_iter_1_is_not_found_inside_iter_10():
    rows = [judged(path="iter_1/a.wav"), judged(heard="fear", path="iter_10/a.wav")]
    got, _ = score(rows)
    assert (got["accuracy_iter1"], got["accuracy_iter10"], got["accuracy"]) == (100, 0, 0)
    assert score(rows, "--iters", "1")[0]["accuracy"] == 100


def test_without_texts_it_says_that_it_cannot_cluster():
    got, done = score([judged(), judged(heard="fear", path="iter_0/b.wav")])
    assert got["accuracy_stderr"] == 50
    assert "cannot be clustered" in done.stderr


def test_speakers_and_labels_stay_text_in_the_workbook():
    rows = [
        judged(167),
        judged("167", path="iter_0/b.wav", heard="fear"),
        judged("=1+1"),
        judged("007"),
    ]
    score(rows, "--output_excel", "out.xlsx")
    assert sheet("out.xlsx")[1:] == [["007", 100, 100], ["167", 50, 50], ["=1+1", 100, 100]]
    assert openpyxl.load_workbook("out.xlsx").active["A4"].data_type == "s"


def test_a_terminal_without_unicode_still_gets_the_table(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write_jsonl(Path("judged.jsonl"), [judged(label="悲伤")])
    assert "100.0" in run("stepeval", "score", "judged.jsonl").stdout


def test_several_clips_for_one_row_are_not_averaged_in_silence():
    got, done = score(
        [judged(id="a", path="a_v1.wav"), judged(id="a", path="a_v2.wav", heard="fear")]
    )
    assert got["accuracy"] == 50
    assert "line 2: this is the same row and iteration as line 1" in done.stderr


def test_verdicts_of_two_judges_are_called_mixed():
    rows = [judged(), judged(path="iter_0/b.wav", judge="gemini:gemini-3.8-flash")]
    assert "mixed" in score(rows)[1].stderr


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([judged(), judged()], (), "line 2: this row repeats line 1"),
        ([judged(), judged(path="b.wav")], (), "line 2: this row has no iteration"),
        ([judged(), judged(task="style")], (), "line 2: this row's task is style"),
        ([judged(id="a", path=f"step{n}/a.wav") for n in (0, 1)], (), "Tell iterations apart"),
        ([judged(speaker=None)], (), "line 1: the row has no 'speaker'"),
        ([judged(heard=None)], (), "Run `stepeval judge` on it first"),
        ([judged()], ("--iters", "2"), "only iterations 0"),
        ([judged()], ("--iters", "last"), "Give iterations as"),
        ([judged()], ("--itres", "0"), "No such option"),
    ],
)
def test_a_mistake_gives_one_message_and_one_json_document(rows, arguments, message):
    got, done = score(rows, *arguments, status=2)
    assert message in the_error(done)
    assert message in got["error"]


def test_clips_with_one_name_on_one_line_are_still_different_rows():
    rows = [judged("a", path="a/0.wav"), judged("a", "happy", path="b/0.wav")]
    rows.append(judged("a", path="c/1.wav"))
    Path("array.json").write_text(json.dumps(rows))
    from_array = json.loads(run("stepeval", "score", "array.json", "--json").stdout)
    assert from_array["accuracy"] == score(rows)[0]["accuracy"] == 50
