"""The values that upstream's own functions give for made-up transcripts, through whole runs."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from stepeval_ext.api.tasks import find_tasks
from stepeval_ext.report.published import published_for
from stepeval_ext.suites.minimax.dataset import LANGUAGES
from tests.support.cloning import VOICE, append, hear_messages, say, write_cv3, write_minimax
from tests.support.commands import evaluate, scores, task_record


@pytest.fixture
def values(test_data, monkeypatch):
    hear_messages(monkeypatch)
    return json.loads((test_data / "cases/benchmarks/values.json").read_bytes())


def assert_errors(results, expected):
    found = {outcome.item_id: outcome.values["wer"] for outcome in task_record(results).outcomes}
    assert found == pytest.approx(expected, abs=1e-4)


def test_seed_tts_hard(values):
    known, task = values["seed_tts_hard_error"], "seed_tts_zh_hard"
    for n, case in enumerate(known["cases"]):
        append(Path("copy/zh/hardcase.lst"), f"u{n}|Hi.|{VOICE}|{case['text']}")
        say(f"clips/hard/u{n}.wav", case["transcript"])
    results = evaluate(task, settings={"data_dir": "copy"})
    assert_errors(results, {f"u{n}": case["error"] for n, case in enumerate(known["cases"])})
    assert scores(results, task)["wer"] == pytest.approx(known["mean"], abs=1e-4)
    assert scores(results, task)["wer_above_50"] == pytest.approx(100 / 3)


def test_cv3(values):
    expected = {}
    for n, case in enumerate(values["cv3_error"]["cases"]):
        write_cv3("copy", f"zero_shot/{case['lang']}", {f"uttid_{n}": case["text"]})
        say(f"clips/{case['lang']}/wavs/uttid_{n}.wav", case["transcript"])
        expected[f"{case['lang']}-uttid_{n}"] = case["error"]
    settings = {"data_dir": "copy", "skip_metrics": "dnsmos_p808"}
    assert_errors(evaluate("cv3_zero_shot", settings=settings), expected)


def test_minimax(values):
    by_lang, expected, units, task = defaultdict(list), {}, {}, "minimax_multilingual"
    for case in values["minimax_error"]["cases"]:
        by_lang[case["lang"]].append(case)
        name = f"{LANGUAGES[case['lang']]}_female_{len(by_lang[case['lang']]):03d}"
        say(f"clips/{name}.wav", case["transcript"])
        expected[name], units[name] = case["error"], case["units"]
    write_minimax("copy", {LANGUAGES[k]: [c["text"] for c in v] for k, v in by_lang.items()})
    results = evaluate(task, settings={"data_dir": "copy"})
    assert_errors(results, expected)
    assert {item.id: int(item.details["units"]) for item in task_record(results).items} == units
    pooled = {
        f"wer_{lang}": 100 * sum(c["edits"] for c in cases) / sum(c["units"] for c in cases)
        for lang, cases in by_lang.items()
    }
    pooled["wer"] = sum(pooled.values()) / len(pooled)
    assert {name: scores(results, task)[name] for name in pooled} == pytest.approx(pooled)


def test_every_published_figure_is_of_a_metric_and_a_language_that_its_task_has():
    for definition, settings in find_tasks(
        "seed_tts,minimax_multilingual,cv3", {"manifest": "sample"}
    ):
        metrics = {metric.name for metric in definition.build(settings, False).scorecard.metrics}
        tables = published_for(definition.name)
        figures = [each for table in tables for row in table.rows for each in row.figures()]
        assert {each.metric for each in figures} <= metrics
        assert {each.lang for each in figures} <= {None, *LANGUAGES}
        assert figures or definition.name == "cv3_cross_lingual"
