"""The settings `lang`, `label` and `speaker`."""

from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import SettingsSource, resolve
from stepeval_ext.engine.preflight import check_tasks
from tests.support.benchmark import benchmark_rows, write_clips
from tests.support.commands import (
    EMOTION,
    evaluate,
    evaluate_system,
    on_files,
    record_of,
    results_in,
    run,
    scores,
    task_record,
)
from tests.support.making import MARKER, NO_JUDGE
from tests.support.records import stepeval
from tests.support.tasks import build_task


def test_a_filtered_run_shares_verdicts_and_rows_with_a_whole_one_but_not_its_rank(small, gemini):
    rows = benchmark_rows("emotion", small)
    write_clips(
        Path("all"), rows, [0], lambda row, _: {"en": row["task_sub"]}.get(row["lang"], "x")
    )
    write_clips(Path("english"), [row for row in rows if row["lang"] == "en"], [0])
    for name, flags in (("all", ()), ("english", ("--metadata", '{"lang": "en"}'))):
        run("lm_eval", *on_files(EMOTION, name), *flags, "--output_path", f"runs/{name}")
    whole, english = results_in("runs/all"), results_in("runs/english")
    assert (scores(whole, EMOTION)["accuracy"], scores(english, EMOTION)["accuracy"]) == (50, 100)
    assert len(gemini.calls) == 8
    assert english["n-samples"][EMOTION] == {"original": 8, "effective": 4}
    assert "|lang:en|rows:" in english["stepeval"]["signatures"][EMOTION]
    assert "lang:" not in whole["stepeval"]["signatures"][EMOTION]
    assert task_record(english).signature.data == task_record(whole).signature.data

    compared = stepeval("compare", "runs/all", "runs/english", "--json").json["differences"][0]
    assert (compared["rows"], compared["difference"]) == (4, 0)
    board = stepeval("leaderboard", "runs", "-o", "site", "--json").json
    in_english = board["language_rankings"][0]["systems"]
    assert (board["unranked"], [each["system"] for each in in_english]) == ([], ["all", "english"])


def test_the_judge_is_offered_every_label(emotion_rows, gemini):
    whole = task_record(evaluate(EMOTION))
    results = evaluate(EMOTION, settings={"label": emotion_rows[0]["task_sub"].upper()})
    assert task_record(results).signature.prompt == whole.signature.prompt
    assert task_record(results).signature.row_filter == {"label": (emotion_rows[0]["task_sub"],)}
    assert (record_of(results).spending.answers, record_of(results).spending.reused) == (0, 8)


def test_limit_counts_within_the_filter_and_no_other_clip_is_made(rows):
    results = evaluate_system(EMOTION, MARKER, NO_JUDGE | {"lang": "zh", "iters": 0}, limit=3)
    assert [item.lang for item in task_record(results).items] == ["zh"] * 3
    assert record_of(results).spending.clips_made == 3


def test_a_model_argument_with_a_filters_name_is_not_a_filter(small):
    Path("voice.py").write_text(
        "class Voice:\n"
        "    def __init__(self, lang): pass\n"
        "    def generate(self, request): return [0.1, -0.1] * 4000, 16000\n"
    )
    results = evaluate_system(EMOTION, "voice.py:Voice", NO_JUDGE | {"iters": 0}, lang="en")
    assert len(task_record(results).items) == 8


@pytest.mark.parametrize(
    ("given", "parsed"),
    [
        ("happy:sad", ("happy", "sad")),
        ("happy, sad", ("happy", "sad")),
        ('["a:b", 19]', ("a:b", "19")),
        ("[Sigh]:[Uhm]", ("[Sigh]", "[Uhm]")),
        ("Mary Ann", ("Mary Ann",)),
        (19, ("19",)),
        ("none", ()),
        (["none"], ("none",)),
    ],
)
def test_the_ways_to_write_a_filter(given, parsed):
    assert resolve([SettingsSource("test", {"label": given})]).label == parsed


@pytest.mark.parametrize("given", ["", " ", [], "[]", "en:", False, 1.5, [["en"]], '["en"'])
def test_an_empty_or_malformed_filter_never_means_all_rows(given):
    with pytest.raises(InputError, match="several as en:zh"):
        resolve([SettingsSource("test", {"lang": given})])


def test_filters_combine_and_a_tag_needs_no_brackets(benchmark):
    task = build_task("paralinguistic", data_dir=benchmark, label="sigh:[UHM]", lang="en")
    assert {(row.lang, row.label) for row in task.rows} == {("en", "[Sigh]"), ("en", "[Uhm]")}
    speaker = task.rows[0].speaker
    one = replace(task, settings=task.settings.model_copy(update={"speaker": (speaker,)}))
    assert list(one.rows) == [row for row in task.rows if row.speaker == speaker]
    assert len(one.rows) == 100


def test_a_filter_that_chooses_nothing_is_refused(small):
    def check(*subsets, **filters):
        check_tasks([build_task(subset, data_dir=small, **filters) for subset in subsets])

    emotion, style = (benchmark_rows(subset, small)[0] for subset in ("emotion", "style"))
    with pytest.raises(InputError, match=r"lang=eng matches no row .* Choose from: en, zh"):
        check("emotion", lang="zh:eng")
    with pytest.raises(InputError, match=r"No row of .*style has label=.* write TASK\.label="):
        check("emotion", "style", label=emotion["task_sub"])
    other = {"en": "zh", "zh": "en"}[emotion["lang"]]
    with pytest.raises(InputError, match=f"has lang={other} and speaker={emotion['speaker']}"):
        check("emotion", lang=other, speaker=emotion["speaker"])
    check("emotion", "style", label=[emotion["task_sub"], style["task_sub"]])
