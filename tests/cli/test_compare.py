import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from stepeval_ext.core.items import Item
from stepeval_ext.stats.paired import holm_adjust
from tests.support.commands import run, the_error
from tests.support.records import EMOTION, WER, grid, saved, stepeval, task_of

ITEMS = grid()


def verdicts(seed, share=0.6, count=None):
    return (100 * (np.random.default_rng(seed).random(count or len(ITEMS)) < share)).tolist()


A, B, C = verdicts(0, 0.4), verdicts(1, 0.8), verdicts(2)


def compare(*tasks, flags=("--json",), status=0):
    runs = [saved(name, task) for name, task in zip("abc", tasks, strict=False)]
    return stepeval("compare", *runs, *flags, status=status)


def by_metric(done):
    return {each["metric"]: each for each in done.json["differences"]}


def test_json_has_b_less_a_with_the_headline_first():
    a, b = (saved(n, task_of(ITEMS, {0: C, 3: v})) for n, v in (("a", A), ("b", B)))
    document = json.loads(run("stepeval", "compare", a.parent, b, "--json").stdout)
    assert list(document) == ["differences", "scores", "runs", "warnings"]
    first, *rest = document["differences"]
    assert list(first)[:8] == ["task", "metric", "a", "b", "difference", "low", "high", "p"]
    assert list(first.values())[:4] == [EMOTION, "accuracy", "a", "b"]
    assert first["difference"] == pytest.approx(np.mean(B) - np.mean(A))
    assert 0 < first["low"] < first["difference"] < first["high"]
    assert (first["headline"], first["iteration"], first["rows"]) == (True, 3, 80)
    assert not any(each["headline"] for each in rest)
    ends = ["iter0", "iter3", "en", "zh", "label_happy", "label_sad"]
    assert [each["metric"] for each in rest] == [f"accuracy_{end}" for end in ends]
    assert (rest[0]["difference"], rest[0]["p"]) == (0, 1)
    sad = np.array([item.label == "sad" for item in ITEMS])
    assert rest[-1]["difference"] == pytest.approx(np.subtract(B, A)[sad].mean())


def test_the_test_is_on_texts_and_not_on_rows():
    items = grid(texts=30, speakers=4, labels=["sad"], langs=["en"])
    a, b = verdicts(0, count=120), verdicts(1, count=120)
    found = by_metric(compare(task_of(items, a), task_of(items, b)))["accuracy"]
    by_text = stats.ttest_1samp(np.subtract(b, a).reshape(30, 4).mean(axis=1), 0)
    assert found["p"] == pytest.approx(by_text.pvalue)
    assert (found["low"], found["high"]) == pytest.approx(tuple(by_text.confidence_interval()))


def test_only_rows_with_a_value_in_both_count_and_speakers_weigh_the_same():
    items = [Item(str(n), str(n), "en", speaker, "sad") for n, speaker in enumerate("xxxxyy")]
    a, b = task_of(items, [0, 0, 0, 100, 0, None]), task_of(items, [0, 0, 0, None, 100, 0])
    done = compare(a, b, status=1)
    found = by_metric(done)["accuracy"]
    assert (found["difference"], found["rows"]) == (50, 4)
    assert "a on step_audio_edit_emotion: low coverage. It has a coverage of 83.33%" in done.stderr


def test_runs_that_end_apart_are_tested_on_their_final_scores_and_shared_rows():
    tasks = task_of(ITEMS, {0: A, 1: A, 3: B}), task_of(ITEMS[:40], {0: A[:40], 1: C[:40]})
    found = by_metric(done := compare(*tasks))
    assert (found["accuracy"]["iteration"], found["accuracy"]["rows"]) == (None, 40)
    assert found["accuracy"]["difference"] == pytest.approx(np.mean(C[:40]) - np.mean(B[:40]))
    english = np.array([item.lang == "en" for item in ITEMS[:40]])
    assert found["accuracy_en"]["difference"] == np.subtract(C, B)[:40][english].mean()
    assert found["accuracy_iter0"]["difference"] == 0
    assert "accuracy_iter3" not in found
    assert [each["last_iteration"] for each in done.json["runs"]] == [3, 1]
    assert "| a at iteration 3 | b at iteration 1 |" in compare(*tasks, flags=()).stdout
    assert "80 rows, of which the runs share 40" in done.stderr


def test_p_values_are_corrected_for_three_systems():
    a, b, c = (task_of(ITEMS, values) for values in (A, B, C))
    alone = [by_metric(compare(*pair))["accuracy"] for pair in [(a, b), (a, c), (b, c)]]
    together = compare(a, b, c).json["differences"][:3]
    assert [each["a"] + each["b"] for each in together] == ["ab", "ac", "bc"]
    assert [each["p"] for each in together] == holm_adjust([each["p"] for each in alone])
    assert together[0]["p"] > alone[0]["p"]
    assert together[0]["detectable"] > alone[0]["detectable"]
    assert "| all         | c − b " in compare(a, b, c, flags=()).stdout


def test_stored_scores_are_not_read():
    honest = task_of(ITEMS, A)
    forged = replace(honest, scores=task_of(ITEMS, B).scores)
    assert compare(honest, forged, flags=()).stdout == compare(honest, honest, flags=()).stdout


def test_runs_compare_on_the_metrics_and_tasks_that_they_share():
    def measured(errors):
        return task_of(ITEMS, A, more={WER: [errors] * 80}, metric_options={"asr": "tiny"})

    found = compare(measured(5), task_of(ITEMS, A), measured(130)).json["differences"]
    assert [(d["a"], d["b"], d["difference"]) for d in found if d["metric"] == "wer"] == [
        ("a", "c", 125)
    ]
    a = saved("a", measured(5), task_of(ITEMS, A, name="other"))
    done = stepeval("compare", a, saved("b", task_of(ITEMS, A)))
    assert "wer is left out, since only a has it" in done.stderr
    assert "other is left out, since only a has it" in done.stderr


def test_items_with_no_label_language_or_iteration():
    items = [Item(str(n), "", "", "", "") for n in range(20)]
    a, b = (task_of(items, {None: v[:20]}, name="tts", metric=WER) for v in (A, B))
    assert list(by_metric(compare(a, b))) == ["wer"]
    assert "tts: wer ± standard error (lower is better)" in compare(a, b, flags=()).stdout


def test_a_single_text_gives_a_difference_and_no_interval():
    a, b = task_of(ITEMS[:2], [0, 0]), task_of(ITEMS[:2], [100, 100])
    found = by_metric(compare(a, b))["accuracy"]
    assert [found[key] for key in ("difference", "low", "high", "p")] == [100, None, None, 1]
    assert " none | 1.000 |" in compare(a, b, flags=()).stdout


def test_systems_with_one_name_are_told_apart():
    old, new = (saved("gen", task_of(ITEMS, A), folder=f"runs/{v}/gen") for v in ("old", "new"))
    for runs, names in [
        ((old, new), ["gen (old)", "gen (new)"]),
        ((old, old), ["gen #1", "gen #2"]),
    ]:
        found = stepeval("compare", *runs, "--json").json["differences"][0]
        assert [found["a"], found["b"]] == names


def test_trial_and_mixed_runs_say_so_in_what_gets_shared():
    task = task_of(ITEMS, A, trial=True, answered_by=("x", "y"))
    text = compare(task, task, flags=("--format", "markdown")).stdout
    assert "## step_audio_edit_emotion (TRIAL)" in text
    assert "Warning: a on step_audio_edit_emotion: mixed" in text
    assert "(TRIAL)" in compare(task, task, flags=("--format", "csv")).stdout


def test_published_rows_carry_their_judge_and_are_never_tested():
    a, b = task_of(ITEMS, A), task_of(ITEMS, B)
    document = compare(a, b, flags=("--json", "--paper")).json
    assert document["differences"] == compare(a, b).json["differences"]
    assert list(document["published"][3].values())[1:] == [
        *("accuracy_iter3", "Step-Audio-EditX", "gemini-2.5-pro", 71.0),
        *("cloned", "2025-11-28", "unknown", "arXiv:2511.03601", None),
    ]
    latex = compare(a, b, flags=("--paper", "--format", "latex")).stdout
    marks = "preset & unknown & unknown & arXiv:2511.03601"
    assert rf"Doubao & gemini-2.5-pro & {marks} & 60.6 & 71.8 & 73.2 & 74.5 \\" in latex


def test_csv_has_the_same_figures_as_json():
    a, b = task_of(ITEMS, B), task_of(ITEMS, A)
    rows = list(csv.DictReader(io.StringIO(compare(a, b, flags=("--format", "csv")).stdout)))
    assert [(row["kind"], row["system"], row["against"]) for row in rows[:3]] == [
        *(("score", "a", ""), ("score", "b", ""), ("difference", "b", "a"))
    ]
    found = by_metric(compare(a, b))["accuracy"]
    assert [float(row["value"]) for row in rows[:3]] == [
        np.mean(B),
        np.mean(A),
        found["difference"],
    ]
    assert [float(rows[2][key]) for key in ("low", "p")] == [found["low"], found["p"]]


@pytest.mark.parametrize(
    ("style", "shown"),
    [
        ("terminal", r"=<b>*a_\|\x1b[2J %"),
        ("markdown", r"\=&lt;b&gt;\*a\_\|\\x1b\[2J %"),
        ("csv", r"'=<b>*a_|\x1b[2J %"),
        ("latex", r"=\textless{}b\textgreater{}{*}a\_\textbar{}\textbackslash{}x1b{[}2J \%"),
    ],
)
def test_markup_in_a_name_or_a_label_is_shown_as_text(style, shown):
    name = "=<b>*a_|\x1b[2J\n%"
    task = task_of(grid(labels=[name, "sad"]), A, name=name, judge=name)
    runs = saved(name, task, folder="a"), saved("b", task)
    done = stepeval("compare", *runs, "--format", style)
    assert shown in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    lines = [line for line in done.stdout.splitlines() if not line.startswith("% ")]
    assert style in ("terminal", "csv") or "<b>" not in "".join(lines)


@pytest.mark.parametrize(
    ("other", "flags", "message"),
    [
        (task_of(ITEMS, B, judge="acoustic:1"), (), "differ in judge (gemini:gemini-3.8-flash "),
        (task_of(ITEMS, B, name="style"), (), "shares no task with another run"),
        (task_of(grid(labels="xy"), B), (), "have no row in common. Rows match"),
        (task_of(ITEMS, [None] * 80), (), "No row succeeded at iteration 3"),
        (None, (), "Give two runs or more"),
        (task_of(ITEMS, B), ("--format", "csv"), "not both"),
    ],
)
def test_what_does_not_compare_is_refused(other, flags, message):
    tasks = [task_of(ITEMS, A), *([other] if other else [])]
    done = compare(*tasks, flags=("--json", *flags), status=2)
    assert message in the_error(done)
    assert message in done.json["error"]
