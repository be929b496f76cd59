"""`upstream_accuracy`, through a run, `judge`, `score`, `compare` and `gate`."""

import csv
import io
import json
from pathlib import Path

import pytest

from stepeval_ext.suites.step_audio_edit.upstream import benchmark_subset, keeps_reply
from tests.support.benchmark import benchmark_rows, read_jsonl, write_jsonl
from tests.support.clips import write_clip
from tests.support.commands import STYLE, evaluate, scores
from tests.support.records import stepeval

# Each target with what the judge hears. The script keeps 1 right of 2 for child, 0 of 1 for
# act_coy and 1 of 1 for older. With every verdict, they are 1 of 4, 1 of 2 and 2 of 2.
HEARD = [
    *(("child", label) for label in ("child", "older", "normal", "sweet")),
    *(("act_coy", label) for label in ("act_cute", "None")),
    *(("older", label) for label in ("older", "Older")),
]
ACCURACY, UPSTREAM = (25 + 50 + 100) / 3, (50 + 0 + 100) / 3


@pytest.fixture
def rows(small):
    """Replace the style subset with the rows of HEARD, and make their clips."""
    first = benchmark_rows("style", small)[0]
    rows = []
    for n, (target, heard) in enumerate(HEARD):
        path = write_clip(Path(f"clips/iter_0/r{n}.wav"), f"{heard} {n}")
        fields = {"id": f"r{n}", "gen_text": f"Text {n}.", "task_sub": target}
        rows.append(first | fields | {"audio_path": str(path)})
    write_jsonl(small / "data" / "style.jsonl", rows)
    return rows


def both(got):
    return pytest.approx((got["accuracy"], got["upstream_accuracy"]))


def test_a_run_and_a_judged_file_drop_the_same_replies(rows, gemini):
    results = evaluate(STYLE)
    got = scores(results, STYLE)
    assert both(got) == (ACCURACY, UPSTREAM)
    assert (got["coverage"], len(gemini.calls)) == (100, len(rows))

    write_jsonl(Path("rows.jsonl"), rows)
    for _ in range(2):  # the second reads its verdicts from the first one's file
        stepeval("judge", "rows.jsonl")
        assert both(stepeval("score", "rows_gemini.jsonl", "--json").json) == (ACCURACY, UPSTREAM)
    assert "upstream_accuracy" in stepeval("score", "rows_gemini.jsonl").stdout


def test_a_judged_file_without_replies_gets_no_score_until_it_is_judged_again(rows, gemini):
    write_jsonl(Path("rows.jsonl"), rows)
    stepeval("judge", "rows.jsonl")
    older = [row | {"judge_reply": None} for row in read_jsonl(Path("rows_gemini.jsonl"))]
    write_jsonl(Path("rows_gemini.jsonl"), older)
    stepeval("judge", "rows.jsonl")
    done = stepeval("score", "rows_gemini.jsonl", "--json")
    assert "upstream_accuracy" not in done.json
    assert "with a new --output" in done.stderr

    stepeval("judge", "rows.jsonl", "--output", "new.jsonl")
    assert both(stepeval("score", "new.jsonl", "--json").json) == (ACCURACY, UPSTREAM)
    assert len(gemini.calls) == len(rows)


def test_a_clip_that_the_system_failed_on_is_wrong(rows, gemini):
    Path(rows[7]["audio_path"]).write_bytes(b"")
    assert scores(evaluate(STYLE), STYLE)["upstream_accuracy"] == pytest.approx(100 / 3)


def test_skipping_accuracy_pays_for_nothing(rows, gemini):
    assert "upstream_accuracy" not in scores(
        evaluate(STYLE, settings={"skip_metrics": "accuracy"}), STYLE
    )
    assert not gemini.calls


def test_it_stands_beside_published_rows_and_is_never_tested_or_gated(rows, gemini):
    record = evaluate(STYLE)["stepeval"]["record"]
    compare = "compare", record, record, "--paper"
    document = stepeval(*compare, "--json").json
    assert not [each for each in document["differences"] if "upstream" in each["metric"]]
    dropped = [row for row in document["published"] if row["denominator"] == "listed labels"]
    assert dropped == [row for row in document["published"] if "upstream" in row["metric"]]
    assert [row["value"] for row in dropped] == [76.5, 79.4, 80.5, 81.8]

    last = list(csv.DictReader(io.StringIO(stepeval(*compare, "--format", "csv").stdout)))[-1]
    assert (last["voices"], last["denominator"]) == ("cloned", "listed labels")
    text = stepeval(*compare, "--format", "markdown").stdout.replace("\\", "")
    assert " 50.0 ± " in text.partition("upstream_accuracy ± standard error")[2]

    again = evaluate(STYLE)["stepeval"]["record"]
    checks = stepeval("gate", again, "--baseline", record, "--floor", 0, "--json").json["checks"]
    assert "upstream_accuracy" not in {check["metric"] for check in checks}
    stepeval("gate", record, "--floor", "upstream_accuracy=10", status=2)


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ('```json\n{"style": "whisper"}\n```', True),
        ('{"label": "None"}', True),
        ('{"reason": "soft", "style": "child"}', True),
        ("child", True),
        ('{"style": "whisper (ASMR)"}', False),
        ('{"style": ["child"]}', False),
        ('It is {"style": "child"}', False),
        ("{}", False),
    ],
)
def test_a_reply_is_kept_only_with_the_exact_label(reply, kept):
    assert keeps_reply("style", reply) is kept


@pytest.mark.parametrize("subset", ["emotion", "style"])
def test_the_labels_are_those_of_the_benchmarks_prompt_file(test_data, subset):
    path = test_data / "data/step-audio-edit-benchmark/script/gemini_prompt.json"
    labels = json.loads(path.read_bytes())[subset]["labels"]
    assert benchmark_subset(labels) == subset
    assert benchmark_subset([*labels, "calm"]) is None
