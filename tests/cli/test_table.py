import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from lm_eval.loggers import EvaluationTracker

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.outcomes import Score
from stepeval_ext.report.paper_table.render import table_text
from stepeval_ext.report.runs import choose_tasks, read_run
from stepeval_ext.report.tables import score_cell
from stepeval_ext.suites.step_audio_edit.scoring import PARALINGUISTIC_SCORE
from tests.support.benchmark import write_jsonl
from tests.support.boards import ITEMS, judged, transcribed
from tests.support.commands import evaluate
from tests.support.records import EMOTION, MODEL, WER, saved, stepeval, task_of
from tests.support.report_pages import CRASH, OUTAGE

STYLE, TAGS = "step_audio_edit_style", "step_audio_edit_paralinguistic"
TITLE = "Step-Audio-Edit (emotion)"
BY_LANGUAGE = sorted(ITEMS, key=lambda item: item.lang)


def table(*arguments, status=0):
    return stepeval("table", *arguments, "--json", status=status).json


def cells(document, key="value"):
    rows = document["systems"]
    return {row["system"]: [cell and cell[key] for cell in row["cells"]] for row in rows}


def columns(document):
    return [(each["lang"], each["iteration"]) for each in document["columns"]]


def three_tasks(system, right):
    def values(iterations, low, high):
        return {i: [high if n < right + 6 * i else low for n in range(100)] for i in iterations}

    labelled = (task_of(ITEMS, values(range(4), 0, 100), name) for name in (EMOTION, STYLE))
    return saved(
        system, *labelled, task_of(ITEMS, values((0, 1), 1, 3), TAGS, PARALINGUISTIC_SCORE)
    )


def test_the_best_is_bold_and_ties_follow_compare():
    rights, signed = {"c": 60, "a": 68, "b": 64}, {"answered_by": (MODEL,)}
    runs = [saved(name, judged(n, signed=signed)) for name, n in rights.items()]
    document = table(*runs, "--iters", "last")
    assert cells(document) == {"c": [60], "a": [68], "b": [64]}
    assert cells(document, "mark") == {"c": [None], "a": ["best"], "b": ["tied"]}
    compared = stepeval("compare", *runs, "--json").json["differences"]
    assert {x["a"] + x["b"] for x in compared if x["headline"] and x["p"] <= 0.05} == {"ca"}
    text = stepeval("table", *runs, "--iters", "last").stdout
    assert re.search(r"\| a +\| +\*\*68\.0\*\* \[5\d\.\d, 7\d\.\d\] \|", text)
    for part in (
        "64.0†",
        "Emotion, Accuracy ↑, Iter 3",
        "Judge: gemini-3.8-flash.",
        f"Rows: {TITLE} 100.",
    ):
        assert part in text
    assert table_text([read_run(run) for run in runs], iters=["last"]) + "\n" == text


def test_lower_can_be_better_and_equal_scores_are_both_best():
    runs = [saved(name, transcribed(n)) for name, n in {"a": 30, "b": 3, "c": 3}.items()]
    assert cells(table(*runs, "--iters", "all"), "mark") == {
        "a": [None],
        "b": ["best"],
        "c": ["best"],
    }


def test_one_run_has_its_own_scores_by_iteration_and_language():
    task = judged(70, BY_LANGUAGE, iterations=(0, 3), failed={(0, 3): OUTAGE})
    document = table(saved("a", task))
    assert columns(document) == [(None, 0), (None, 3), ("en", 3), ("zh", 3)]
    stored = [task.scores[f"accuracy_{name}"] for name in ("iter0", "iter3", "en", "zh")]
    for key in ("value", "low", "high"):
        assert cells(document, key)["a"] == pytest.approx([getattr(s, key) for s in stored])
    assert cells(document, "mark") == {"a": [None] * 4}


def test_options_choose_and_order_the_columns():
    run = three_tasks("a", 40)
    document = table(run, "--tasks", "style,emotion", "--langs", "zh:all", "--iters", "3,0")
    assert columns(document) == [("zh", 3), ("zh", 0), (None, 3), (None, 0)] * 2
    assert [each["task"] for each in document["columns"][::4]] == [STYLE, EMOTION]
    assert f"{TAGS} is left out" in table(run, "--iters", "3")["warnings"][0]
    assert "[" not in stepeval("table", run, "--no-intervals").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--tasks", "emotoin"), EMOTION),
        (("--metrics", "wer"), "Choose from: accuracy."),
        (("--langs", "fr"), "Choose from: all, en, zh."),
        (("--iters", "-1"), "Choose from: 3, all, last."),
        (("--name", "x", "--name", "y"), "a name for each"),
        (("--format", "tex"), "latex"),
    ],
)
def test_a_wrong_choice_gets_the_right_ones(flags, message):
    assert message in stepeval("table", saved("a", judged(50)), *flags, status=2).stderr


def test_runs_of_another_judge_are_refused():
    runs = saved("a", judged(50)), saved("b", judged(50, signed={"judge": "openai:other"}))
    assert "differ in judge" in table(*runs, status=2)["error"]


def test_a_run_of_one_language_is_only_in_that_languages_column():
    signed = {"data": judged(0).signature.data, "row_filter": {"lang": ("en",)}}
    english = saved("english", judged(45, BY_LANGUAGE[:50], signed=signed, total_items=100))
    document = table(saved("whole", judged(60, BY_LANGUAGE)), english)
    assert cells(document) == {"whole": [60, 100, 20], "english": [None, 90, None]}
    alone = table(english, "--paper")
    assert (columns(alone), alone["published"]) == ([("en", 3)], [])
    tts = saved("tts", judged(45, BY_LANGUAGE[:50], iterations=(0,), signed=signed))
    assert columns(table(tts, "--paper")) == [("en", 0)]


def test_runs_with_different_rows_are_scored_on_those_that_they_share():
    signed = {"data": judged(0).signature.data}
    few = saved("few", judged(10, ITEMS[:20], signed=signed, total_items=100))
    document = table(saved("whole", judged(20)), few, "--langs", "all")
    assert cells(document) == {"whole": [100], "few": [50]}
    assert f"Rows: {TITLE} 20 of 100." in document["caption"]


def test_the_caption_has_the_failures_and_a_gap_gives_status_1():
    failed = {(0, 3): CRASH} | {(n, 3): OUTAGE for n in range(1, 6)}
    runs = saved("a", judged(50)), saved("b", judged(50, failed=failed))
    caption = table(*runs, status=1)["caption"]
    for part in (
        f"against it: b on {TITLE} 1%.",
        f"Coverage: b on {TITLE} 95%.",
        "min_coverage=98",
    ):
        assert part in caption
    assert "min_coverage" not in table(*runs, "--min_coverage", 90)["caption"]
    assert table(saved("t", judged(5, signed={"trial": True})))["caption"].startswith("TRIAL")


def test_a_system_that_never_succeeded_has_no_score():
    crashed = saved("crashed", judged(0, failed={(n, 3): CRASH for n in range(100)}))
    document = table(saved("a", judged(50)), crashed, status=1)
    assert cells(document)["crashed"] == [None] * 3
    assert f"crashed on {TITLE}: No row succeeded" in document["caption"]


def test_runs_of_one_system_on_different_tasks_share_a_row():
    def run(folder, task, step):
        return saved("Mine", task, folder=folder, system_arguments={"step": step})

    runs = run("a", judged(10), 1), run("b", judged(20), 2), run("c", transcribed(4), 2)
    expected = {"Mine (step=1)": [10, None], "Mine (step=2)": [20, 4.5]}
    assert cells(table(*runs, "--langs", "all")) == expected
    named = table(*runs, "--langs", "all", "--name", "Old", "--name", "New", "--name", "Old")
    assert cells(named) == {"Old": [10, 4.5], "New": [20, None]}
    assert "Two runs" in table(*runs[:2], "--name", "x", "--name", "x", status=2)["error"]


def test_published_rows_stand_apart_with_their_judge():
    flags = three_tasks("a", 10), "--paper", "--iters", "last"
    document = table(*flags)
    published = {each["system"]: each for each in document["published"]}
    assert [cell["value"] for cell in published["Doubao"]["cells"]] == [74.5, 63.6, 2.91]
    # Its style figure left out some verdicts, so it does not stand beside `accuracy`.
    assert published["Fish Audio Drama 3"]["cells"][1] is None
    assert cells(document, "mark") == {"a": [None] * 3}
    for style in ("markdown", "latex", "csv"):
        text = stepeval("table", *flags, "--format", style).stdout
        assert "Published in arXiv:2511.03601, judged by gemini-2.5-pro, preset voices" in text


def test_csv_has_a_row_for_each_system_and_names_stay_text():
    runs = saved("=a*", judged(70), folder="a"), saved("b", judged(20))
    first, second = csv.DictReader(io.StringIO(stepeval("table", *runs, "--format", "csv").stdout))
    key = f"{EMOTION} accuracy iter3"
    assert (first["system"], first[key], first[f"{key} mark"]) == ("'=a*", "70.0", "best")
    assert float(second[f"{key} low"]) < 20 < float(second[f"{key} high"])
    assert second[f"{EMOTION} signature"].startswith(f"task:{EMOTION}|")
    assert r"| \=a\* " in stepeval("table", *runs).stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_a_two_column_page():
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True, check=False).returncode:
        pytest.skip("needs the LaTeX package booktabs")
    names = {"Baseline": 30, "[Ours]_v2 & 50% #1 {x}^~\\": 52, "Ours -- large": 55}
    runs = [three_tasks(f"run{right}", right) for right in names.values()]
    flags = [*runs, "--format", "latex", *(part for name in names for part in ("--name", name))]
    choices = (), ("--paper", "--iters", "all"), ("--iters", "last")
    floats = [stepeval("table", *flags, *each).stdout for each in choices]
    assert [text.count(r"\begin{table") for text in floats] == [4, 1, 1]
    # Report each tabular's natural width, since scaling makes any table fit.
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\setlength{\textwidth}{178mm}\setlength{\textheight}{229mm}"
        r"\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{WIDTH \the\wd0 \the\linewidth}\usebox0}"
        "\n\\begin{document}Text.\n" + "\n".join(floats) + "\\end{document}\n",
        encoding="ascii",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    widths = re.findall(r"WIDTH ([\d.]+)pt([\d.]+)pt", log)
    assert len(widths) == 6
    assert all(float(line) / float(width) > 0.8 for width, line in widths)
    assert "Float too large" not in log


def test_a_table_with_no_score_is_refused():
    task = judged(50)
    unjudged = replace(
        task, judged=False, outcomes=tuple(replace(o, values={}) for o in task.outcomes)
    )
    assert "would be empty" in table(saved("a", unjudged), status=2)["error"]


def test_last_is_each_systems_own_last_iteration_and_so_is_a_published_one():
    tts = saved("tts", judged(20, iterations=(0,), signed={"protocol": "instructed"}))
    editor = task_of(ITEMS, {0: [100] * 6 + [0] * 94, 3: [100] * 38 + [0] * 62})
    editor = saved("editor", replace(editor, signature=judged(0).signature))
    document = table(tts, editor, "--iters", "last")
    assert cells(document) == {"tts": [20], "editor": [38]}
    assert cells(document, "mark") == {"tts": [None], "editor": ["best"]}
    assert f"own last iteration. On {TITLE}: tts 0 and editor 3." in document["caption"]
    assert cells(table(tts, editor))["editor"][:3] == [6, 38, 38]
    assert "Accuracy ↑, All, Final" in stepeval("table", tts, editor).stdout
    (first, *_) = table(tts, "--iters", "last", "--paper")["published"]
    assert (first["system"], first["cells"][0]["value"]) == ("Step-Audio-EditX", 71.0)


def test_the_caption_is_true_of_each_task():
    voiced = [replace(item, voice_audio=Path("voice.wav")) for item in ITEMS]

    def run(name, voices, protocol):
        emotion = judged(50, voiced, signed={"voices": voices, "protocol": protocol})
        return saved(name, emotion, transcribed(3, signed={"voices": "preset", "protocol": "none"}))

    cloning = run("cloning", "cloned", "instructed")
    assert "Preset" not in table(cloning)["caption"]
    caption = table(cloning, run("hosted", "preset", "iterative"))["caption"]
    assert "Protocol instructed: cloning on Step-Audio-Edit." in caption
    assert "Preset voices: hosted on Step-Audio-Edit." in caption


def headers(text):
    """The headings of each Markdown table, after the first column's."""
    lines = re.findall(r"^\| System +\|(.*)\|$", text, re.MULTILINE)
    return [[each.strip().rpartition("), ")[2] for each in line.split("|")] for line in lines]


def test_it_opens_on_the_final_scores_and_a_sheet_keeps_every_column():
    runs = three_tasks("a", 10), three_tasks("b", 40)
    text = stepeval("table", *runs, "--paper").stdout
    overview, *by_task = headers(text)
    assert overview == [
        "Emotion, Accuracy ↑, Iter 3",
        "Style, Accuracy ↑, Iter 3",
        "Paralinguistic, Score ↑, Iter 1",
    ]
    assert re.search(r"\| a +\| +28\.0 .*\| +28\.0 .*\| +1\.32 ", text.split("Brackets")[0])
    assert "Doubao" not in text.split("Brackets")[0]
    assert "Doubao" in text
    assert [len(each) for each in by_task] == [6, 6, 4]
    assert len(table(*runs)["columns"]) == 16


def test_headings_and_captions_have_nothing_to_edit_out():
    judge = "gemini:gemini-3.8-flash:safety_settings=#123456789012:temperature=0"
    signed = {"protocol": "instructed", "judge": judge, "answered_by": (MODEL,)}
    tts = judged(20, iterations=(0,), signed=signed)
    english = task_of(BY_LANGUAGE[:50], {None: [2] * 50}, "seed_tts_en", WER)
    run = saved("tts", tts, english)
    text = stepeval("table", run, "--paper", "--format", "latex").stdout
    printed = "".join(line for line in text.splitlines() if not line.startswith("%"))
    assert "Judge: gemini-3.8-flash (temperature 0)" in printed
    assert not re.search("Iter|safety|123456", printed)
    chosen = stepeval("table", run, "--tasks", "seed_tts", "--langs", "en").stdout
    assert headers(chosen) == [["English, WER ↓"]]
    relayed = saved("relayed", judged(20, signed={"answered_by": ("gemini-4-neon",)}))
    assert "Judge: gemini-3.8-flash (answered by gemini-4-neon)." in table(relayed)["caption"]


def test_paper_adds_the_metrics_that_were_published_or_says_why_there_are_none():
    kinds = {replace(PARALINGUISTIC_SCORE, name="aps"): [1] * 50}
    metric = replace(PARALINGUISTIC_SCORE, name="consistency")
    tasks = [
        task_of(BY_LANGUAGE[:50], {None: [2] * 50}, name, metric, more=kinds)
        for name in ("instruct_tts_eval_en", "audiorole", "cv3_hard", "mine")
    ]
    document = table(saved("a", *tasks), "--paper")
    (row,) = (each for each in document["published"] if each["system"] == "VoxCPM2")
    assert [cell["value"] for cell in row["cells"] if cell] == [79.6, 84.2]
    assert row["judge"] == "gemini-2.5-pro"
    reasons = "your own rows", "only for wer", "no published scores for mine"
    assert all(map(str.__contains__, document["warnings"][-3:], reasons))


def test_a_benchmarks_table_has_its_published_language_and_digits():
    similarity = replace(WER, name="voice_similarity", higher_is_better=True, high=1)
    tasks = (
        task_of(BY_LANGUAGE[:50], {None: [0.7126] * 50}, name, similarity)
        for name in ("seed_tts_en", "ming_edit_pitch")
    )
    text = stepeval("table", saved("a", *tasks), "--paper").stdout
    _, seed, ming = re.split(r"^(?:Seed-TTS|Ming-Edit) \(\w+\), other data$", text, flags=re.M)
    assert headers(seed + ming) == [["Voice similarity ↑"], ["English, Voice similarity ↑"]]
    assert re.findall(r"\| +(0\.\d+) ", seed)[:2] == ["0.713", "0.734"]
    assert re.findall(r"\| +(0\.\d+) ", ming) == ["0.713", "0.24"]


def test_lm_evals_own_tasks_stand_beside_ours(emotion_rows, gemini):
    Path("own").mkdir()
    write_jsonl(Path("own/rows.jsonl"), [{"answer": word} for word in ("lol", "no", "no", "no")])
    task = {"task": "my_quiz", "dataset_path": "json", "test_split": "train"}
    task |= {"dataset_kwargs": {"data_files": "own/rows.jsonl", "cache_dir": "datasets"}}
    task |= {"output_type": "generate_until", "doc_to_text": "Say it.", "doc_to_target": "answer"}
    Path("own/quiz.yaml").write_text(json.dumps(task))
    model = {"text_model": "dummy"}
    for name, limit in {"a": None, "b": None, "few": 2}.items():
        results = evaluate(
            f"{EMOTION},my_quiz", "clips", model | {"name": name}, "own", limit=limit
        )
        tracker = EvaluationTracker(output_path=f"{name}.json")
        tracker.general_config_tracker.log_experiment_args("", {}, None, None, False)
        tracker.save_results_aggregated(results, None)
        shutil.copy(results["stepeval"]["record"], ".")
    a, b, few = sorted(Path().glob("record_*.json"))
    document = table(a, b)
    last = document["columns"][-1]
    assert (last["task"], last["metric"], last["source"]) == ("my_quiz", "exact_match", "lm-eval")
    assert [cells(document)[name][-1] for name in "ab"] == [0.25, 0.25]
    stepeval("cache", "export", a, b, "-o", "paper.zip")
    imported = stepeval("cache", "import", "paper.zip", "--cache_dir", "reader", "--json").json
    assert table(*(each["folder"] for each in imported["runs"])) == document
    assert not any("dummy" in file.read_text() for file in Path("reader").rglob("results_*"))
    text = stepeval("table", a, b).stdout
    assert ("0.250 ± 0.250" in text.split("Brackets")[0], text.count("0.250 ±")) == (True, 2)
    assert "my_quiz exact_match" in stepeval("table", a, "--format", "csv").stdout
    assert "my_quiz (partial)" in stepeval("table", few, "--tasks", "quiz").stdout
    assert "my_quiz is left out" in table(a, few)["warnings"][-1]


def test_an_error_bar_is_not_shown_where_the_interval_is_far_wider():
    assert score_cell(Score(0.49, 0.01, 0.47, 0.51, 900), WER) == "0.49 ± 0.01"
    assert score_cell(Score(0.49, 0.01, -0.06, 0.68, 8), WER) == "0.49 (-0.06 to 0.68)"


def test_tasks_are_named_whole_by_group_or_by_last_word():
    known = [EMOTION, STYLE, "cv3_hard", "cv3_emotion"]
    assert choose_tasks(["Style", "cv3", "cv3_hard"], known, "") == known[1:]
    crossed = [f"{EMOTION}_crossed", f"{STYLE}_crossed"]
    assert choose_tasks(["step_audio_edit_crossed"], known + crossed, "") == crossed
    with pytest.raises(InputError, match=f"Choose from: {EMOTION}, cv3_emotion"):
        choose_tasks(["emotion"], known, "")
    runs = three_tasks("a", 10), three_tasks("b", 40)
    for command in (["table", *runs], ["compare", *runs], ["gate", runs[1], "--baseline", runs[0]]):
        text = stepeval(*command, "--tasks", "style", "--tasks", "emotion", "--json").stdout
        assert [task in text for task in (EMOTION, STYLE, TAGS)] == [True, True, False]
