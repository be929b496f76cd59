"""The crossed tasks, in which each text is asked for in every label."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

import stepeval_ext
from stepeval_ext.core.errors import InputError
from stepeval_ext.io.records import read_record
from stepeval_ext.report.task_info import read_task_info
from stepeval_ext.stats.aggregate import score_rows
from tests.support import listening_runs
from tests.support.benchmark import REPOSITORY, write_jsonl
from tests.support.boards import board, main_ranks
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, evaluate, evaluate_system, run, scores, task_record
from tests.support.making import CHECKED, MARKER, logged
from tests.support.records import stepeval
from tests.support.simulated_crossed import Case, crossed_coverage
from tests.support.tasks import build_task

CROSSED = f"{EMOTION}_crossed"
METRICS = "accuracy", "accuracy_with_words", "accuracy_against_words", "heard_as_words"
WHOSE_FAULT = "may be the system's fault or the judge's"


def rows_of(subset):
    return build_task(subset).item_set.items


def clips(folder, items, heard):
    for item in items:
        write_clip(Path(folder, "iter_1", f"{item.id}.wav"), f"{heard(item)} {item.id}")
    return folder


def by_words(item):
    return item.text_label


def by_target(item):
    return item.label


@pytest.mark.parametrize(("subset", "labels"), [("emotion", 5), ("style", 7)])
def test_the_real_rows_are_balanced_and_keep_apart_from_the_benchmarks(
    real_benchmark, subset, labels
):
    original, task = {item.id: item for item in rows_of(subset)}, build_task(f"{subset}_crossed")
    items = task.item_set.items
    assert len({item.id for item in items}) == len(items) == len(original)
    assert read_task_info()[task.name].is_own_data(task.item_set.content_digest, len(items))
    assert set(Counter(item.speaker for item in items).values()) == {len(items) // 8}
    assert len({item.text for item in items}) == len(items) // labels
    label_of, words = {item.text: item.label for item in original.values()}, Counter()
    for start in range(0, len(items), labels):
        rows = items[start : start + labels]
        assert len({(row.text, row.voice_audio, row.voice_text) for row in rows}) == 1
        assert len({row.label for row in rows}) == labels
        assert {row.text_label for row in rows} == {label_of[rows[0].text]}
        words[rows[0].text_label] += 1
        assert max(words.values()) - min(words[row.label] for row in rows) <= 1
    for item in items:
        assert item.id.rpartition("-")[0] == f"{item.label}-{item.speaker}"
        assert original.get(item.id) == (item if item.label == item.text_label else None)
        assert item.what_is_asked == f"label: {item.label}"


@pytest.mark.parametrize("subset", ["emotion", "style"])
@pytest.mark.parametrize("texts", [2, 3, 11, 400])
def test_any_judge_that_hears_nothing_scores_exactly_chance(benchmark, subset, texts):
    task = build_task(f"{subset}_crossed")
    accuracy, labels = task.scorecard.metrics[0], sorted({row.label for row in task.rows})
    items = task.rows[: texts * len(labels)]
    chance = pytest.approx(100 / len(labels))
    assert accuracy.chance == chance
    for guess in (by_words, lambda _: labels[0], lambda item: labels[len(item.text) % 3]):
        values = [100.0 * (guess(item) == item.label) for item in items]
        assert score_rows(accuracy, items, values).value == chance
    against = [item for item in items if item.label != item.text_label]
    values = [100.0 * (item.label == labels[0]) for item in against]
    assert score_rows(task.scorecard.metrics[2], against, values).value == chance


@pytest.mark.parametrize(
    ("heard", "expected"), [(by_words, [20, 100, 0, 100]), (by_target, [100, 100, 100, 0])]
)
def test_only_the_crossed_task_tells_the_words_from_the_voice(benchmark, gemini, heard, expected):
    clips("clips", [*rows_of("emotion")[:20], *rows_of("emotion_crossed")[:20]], heard)
    results = evaluate(f"{EMOTION},{CROSSED}", limit=20)
    assert scores(results, EMOTION)["accuracy"] == 100
    assert [scores(results, CROSSED)[name] for name in METRICS] == expected
    assert "upstream_accuracy" not in scores(results, CROSSED)
    assert len(gemini.calls) == 20 + 16


def test_the_benchmarks_clips_are_never_taken_for_other_rows(benchmark, gemini):
    clips("clips", rows_of("emotion")[:80], by_target)
    with pytest.raises(InputError, match="8 of 10 clips are missing"):
        evaluate(CROSSED, limit=10)


@pytest.mark.parametrize("protocol", ["iterative", "prompt_fixed", "instructed"])
def test_a_row_of_the_benchmark_is_made_and_judged_once(benchmark, gemini, monkeypatch, protocol):
    monkeypatch.setenv("MARKER_LOG", str(Path("marker.log").absolute()))
    settings = {"protocol": protocol, "iters": 1}
    evaluate_system(EMOTION, MARKER, settings, limit=2)
    logged()
    results = evaluate_system(CROSSED, MARKER, settings, limit=10)
    assert [scores(results, CROSSED)[name] for name in METRICS] == [100, 100, 100, 0]
    new = {item.id for item in task_record(results).items if item.label != item.text_label}
    assert len(gemini.calls) == 2 + len(new) == 10
    made = Counter(entry["id"] in new for entry in logged("generate", "edit"))
    assert made[True] == 2 * len(new)
    assert made[False] <= CHECKED


def test_a_texts_rows_in_all_labels_are_one_cluster(benchmark):
    task = build_task("emotion_crossed")
    accuracy, items = task.scorecard.metrics[0], task.rows[:200]
    values = [100.0 * (n // 5 % 3 == 0) for n in range(200)]
    own = [n for n, item in enumerate(items) if item.label == item.text_label]
    one_for_each_text = score_rows(accuracy, [items[n] for n in own], [values[n] for n in own])
    assert score_rows(accuracy, items, values).stderr == pytest.approx(one_for_each_text.stderr)


@pytest.mark.parametrize(
    ("subset", "limit", "case"),
    [
        ("emotion", 100, Case(skill=1, text=4)),
        ("style", 100, Case(skill=0.5, unheard=0.5)),
        ("emotion", 500, Case(skill=3, unheard=0.93)),  # a few texts far above chance
    ],
)
def test_both_intervals_hold_the_truth(benchmark, subset, limit, case):
    assert min(crossed_coverage(rows_of(f"{subset}_crossed"), limit, case, runs=400)) >= 0.94


def test_the_early_stop_takes_whole_texts(benchmark, gemini):
    items = rows_of("emotion_crossed")[:110]  # its first look would have 22 rows
    old, new = clips("old", items, by_target), clips("new", items, by_words)
    stepeval_ext.evaluate(f"system=files,path={old}", CROSSED, 110, "runs/old")
    results = evaluate(CROSSED, new, limit=110, settings={"baseline": "runs/old"})
    task = task_record(results)
    assert [each.result for each in task.decisions] == ["worse"]
    assert len(task.items) < 110
    assert len(task.items) % 5 == 0
    assert task.scores["accuracy"].value == 20
    gate = stepeval("gate", results["stepeval"]["record"], "--baseline", "runs/old", status=1)
    assert "It is worse: 100.00 to 20.00" in gate.stdout


def test_the_trial_gives_chance_and_the_other_scores_last():
    done = run(
        "lm_eval", "--tasks", "step_audio_edit_crossed", "--limit", 7, "--metadata", "iters=1"
    )
    lines = done.stdout.partition(f"{CROSSED} (TRIAL): 7 of 25 rows")[2].splitlines()
    assert [line.split()[0] for line in lines[1:5]] == list(METRICS)
    assert "(chance 20.0)" in lines[1]
    assert "(chance 14.3)" in lines[6]
    assert " ".join(lines).count(WHOSE_FAULT) == 1


def test_every_command_reads_a_crossed_run(small, gemini):
    items = rows_of("emotion_crossed")
    for name, heard in {"flat": by_words, "good": by_target}.items():
        path = clips(name, items, heard)
        last = stepeval_ext.evaluate(f"system=files,path={path}", CROSSED, None, f"runs/{name}")
    both = "runs/flat", "runs/good"
    assert "(chance 50.0)" in last._repr_html_()
    assert "listening test" in last._repr_html_()

    table = stepeval("table", *both, "--paper", "--json").json
    whole = [(c["metric"], c["chance"]) for c in table["columns"] if not c["lang"]]
    assert whole == list(zip(METRICS, [50, None, 50, None], strict=True))
    assert [cell["value"] for cell in table["systems"][0]["cells"][-3:]] == [100, 0, 100]
    assert table["published"] == []
    assert WHOSE_FAULT in table["caption"]
    text = stepeval("table", *both).stdout
    assert "Accuracy ↑ (chance 50.0)" in text
    assert "Step-Audio-Edit" not in text
    row, _ = csv.DictReader(stepeval("table", *both, "--format", "csv").stdout.splitlines())
    assert float(row[f"{CROSSED} accuracy chance"]) == 50

    stepeval("report", *both, "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    overview = page.partition('class="overview"')[2].partition("</section>")[0]
    assert overview.count("accuracy (chance 50.0)") == overview.count("heard_as_words") == 2
    assert overview.count("audit the judge on acted speech") == 1

    assert "accuracy_against_words" in stepeval("compare", *both).stdout
    stepeval("rejudge", "runs/flat", "--judge", "acoustic", "--output", "again")
    assert "accuracy_against_words" in stepeval("table", "again", "--format", "csv").stdout

    prompts = small / "script" / "gemini_prompt.json"
    audit = stepeval("audit", "runs/flat", "--checks", "itself", "--prompt_file", prompts)
    assert "accuracy: 50.0 on 8 clips" in audit.stdout
    assert audit.stdout.count(CROSSED) == audit.stdout.count("emotion") == 2

    key, _ = listening_runs.make("runs/flat", "--metric", "accuracy_against_words")
    target = {item.id: item.label for item in items}
    listening_runs.answer(key, **dict.fromkeys("abc", lambda trial: target[trial.item_id]))
    assert len(key.trials) == 4
    (found,) = stepeval("listen", "score", "test", "--json").json["scores"]
    assert (found["judge"]["value"], found["listeners"]["value"]) == (0, 100)


def test_a_failed_clip_counts_only_on_its_own_side(small, gemini):
    items = rows_of("emotion_crossed")
    clips("clips", items, by_target)
    lost = next(item for item in items if item.label != item.text_label)
    Path("clips/iter_1", f"{lost.id}.wav").write_bytes(b"")
    done = stepeval_ext.evaluate("system=files,path=clips", CROSSED, None, "runs/one")
    (task,) = read_record(done.path).tasks
    assert [task.scores[name].value for name in METRICS] == [87.5, 100, 75, 0]
    Path("info.json").write_text(json.dumps({CROSSED: {"rows": 8, "data": task.signature.data}}))
    assert main_ranks(board("--task_info", "info.json")) == [["clips"]]


def test_an_export_is_scored_as_the_crossed_task_and_never_as_the_benchmark(rows, gemini):
    made = evaluate_system(CROSSED, MARKER, {"iters": 1}, export_dir="out")
    manifest = f"out/{CROSSED}.jsonl"
    assert scores(evaluate(CROSSED, manifest), CROSSED) == scores(made, CROSSED)
    for command in (["judge", manifest, "emotion"], ["score", manifest]):
        assert f"lm_eval --tasks {CROSSED} " in stepeval(*command, status=2).stderr


@pytest.mark.parametrize(
    ("labels", "message"),
    [(["sad", "happy"], "has the labels happy and sad"), (["sad", "sad"], "have one label")],
)
def test_own_rows_that_cannot_be_crossed_are_refused(small, labels, message):
    write_jsonl(Path("mine/rows.jsonl"), [{"gen_text": "Hi.", "task_sub": x} for x in labels])
    yaml = (REPOSITORY / "tasks" / "step_audio_edit" / f"{CROSSED}.yaml").read_text()
    own = yaml.replace(CROSSED, "mine").replace("# rows: my_rows", "rows: rows")
    Path("mine/mine.yaml").write_text(own)
    with pytest.raises(InputError, match=message):
        evaluate("mine", ".", include="mine")
