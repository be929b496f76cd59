"""EmergentTTS-Eval against the values that upstream's own functions give."""

import json

import pytest

from stepeval_ext.measures.transcripts import Transcriber
from stepeval_ext.stats.aggregate import Slice, score_slice
from stepeval_ext.suites.emergent_tts.dataset import position_of_system
from stepeval_ext.suites.emergent_tts.prompts import read_winner
from stepeval_ext.suites.emergent_tts.scoring import normalized
from tests.support.commands import evaluate, failures, scores, task_record
from tests.support.emergent import TASK, reply, rows_of, write_copy, write_system

KEYS = '"reasoning_system_1": "a", "reasoning_system_2": "b", "score_1": 1, "score_2": 2'


@pytest.fixture
def values(test_data):
    return json.loads((test_data / "cases" / "benchmarks" / "values.json").read_bytes())


def test_word_error(values, judge, monkeypatch):
    cases = values["emergent_wer"]["cases"]
    monkeypatch.setattr(Transcriber, "fetch", lambda self: None)
    monkeypatch.setattr(
        Transcriber,
        "compute",
        lambda self, batch: [cases[int(clip.path.stem)]["transcript"] for clip, _ in batch],
    )
    texts = [*(case["text"] for case in cases), "Hmm... (um)"]
    rows = zip(rows_of(len(texts)), texts, strict=True)
    write_copy([row | {"text_to_synthesize": text} for row, text in rows])
    write_system("clips", [5] * len(texts))
    record = task_record(evaluate(TASK, settings={"judge": "skip"}))
    found = {int(each.item_id): each.values.get("wer") for each in record.outcomes}
    assert found.pop(len(cases)) is None  # upstream would divide by zero
    for n, case in enumerate(cases):
        words = len(normalized(case["text"]).split())
        assert (words, found[n] * words / 100) == pytest.approx((case["words"], case["edits"]))
        assert found[n] == pytest.approx(case["error"])
    assert record.scores["wer"].value == pytest.approx(sum(c["error"] for c in cases) / len(cases))


def test_the_order_of_each_row(values):
    expected = values["emergent_win_rate"]
    positions = [position_of_system(n) for n in range(1645)]
    assert positions[:12] == expected["system_position_for_rows_0_to_11"]
    assert positions.count(2) == expected["rows_with_system_second_of_1645"]


def test_win_rate(values, judge):
    cases, expected = (values["emergent_win_rate"][key] for key in ("cases", "expected"))
    # Each case takes a row that has its position. The other rows are not run.
    free, by_row = list(range(12)), {}
    for case in cases:
        free.remove(n := next(n for n in free if position_of_system(n) == case["system_position"]))
        by_row[n] = case
    write_copy(
        rows_of(12, [by_row.get(n, {"category": "Pronunciation"})["category"] for n in range(12)])
    )
    write_system("clips", [5] * 12)
    judge.script = lambda call: reply(by_row[int(call.says.split()[-1])]["winner"])
    settings = {"label": "Emotions:Questions", "skip_metrics": "wer:order_flips"}
    results = evaluate(TASK, settings=settings | {"min_coverage": 80})
    record = task_record(results)
    found = {"eval/judger_parsing_failed_count": failures(results)["unreadable reply"]}
    for metric in (each for each in record.metrics if each.name in ("win_rate", "tie_rate")):
        found[f"eval/{metric.name}"] = scores(results, TASK)[metric.name] / 100
        for label in ("Emotions", "Questions"):
            score = score_slice(Slice("", metric, None, label=label), record.items, record.outcomes)
            found[f"eval/{label}_{metric.name}"] = score.value / 100
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "choice"),
    [
        (reply(0), "tie"),
        (f"Here it is:\n{reply(2)}\nThat is all.", "second"),
        (f'{{{KEYS}, "system_comparison": "it says "hi" well", "winner": 1,}}', "first"),
        (f"<think>{reply(1)}</think>{reply(2)}", "second"),
        (f'{{{KEYS}, "winner": 1}}', None),
        (f'{{{KEYS}, "system_comparison": "It is cut o', None),
        (reply(3), None),
        (reply("1"), None),
        (reply([1]), None),
        ("System 1 wins.", None),
        ("", None),
    ],
)
def test_replies(text, choice):
    assert read_winner(text) == choice
