"""A cloning benchmark of 24 languages, with its published scores, in every output."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pytest

from stepeval_ext.core.outcomes import Metric, Outcome
from stepeval_ext.io.console import MAX_COLUMNS
from stepeval_ext.report import published
from stepeval_ext.report.summary import run_summary
from tests.support import browser
from tests.support.boards import add_run, board
from tests.support.records import WER, grid, record_of, stepeval, whole_task

chromium, page = browser.chromium, browser.page
LANGS = "ar cs de el en es fi fr hi id it ja ko nl pl pt ro ru th tr uk vi yue zh".split()
SIMILARITY = Metric("voice_similarity", higher_is_better=True, low=0, high=1, failure_value=0)
ARABIC = "مرحبا بكم في هذا الاختبار!"
ROW = {
    "system": "Paper",
    "source": "a README",
    "scores": {"wer": {"all": 2.5, "ja": 3.52}, "voice_similarity": {"ja": 0.78}},
}


def cloned(errors):
    items = [
        replace(item, text=f"{ARABIC} {item.text[-1]}.") if item.lang == "ar" else item
        for item in grid(texts=4, labels=[""], langs=LANGS)
    ]
    outcomes = [
        Outcome(
            item.id,
            None,
            values={
                "wer": errors + LANGS.index(item.lang) + n % 5,
                SIMILARITY.name: 0.7 + n % 7 / 50,
            },
            measurements={"transcript": item.text},
        )
        for n, item in enumerate(items)
    ]
    headline = WER.name, SIMILARITY.name
    return whole_task(items, outcomes, "cloning", [WER, SIMILARITY], headline=headline)


@pytest.fixture
def runs(monkeypatch):
    Path("suite").mkdir()
    tables = [{"task": "cloning", "recogniser": "whisper", "rows": [ROW]}]
    Path("suite/published.json").write_text(json.dumps(tables))
    monkeypatch.setattr(published, "task_folders", lambda: [Path("suite")])
    return [add_run("clear", cloned(1)), add_run("noisy", cloned(20))]


def widest(text):
    return max(line.count(" | ") + line.count(" & ") + 1 for line in text.splitlines())


@pytest.mark.parametrize("style", ["markdown", "latex"])
@pytest.mark.parametrize("flags", [(), ("--langs", ",".join(LANGS))])
def test_a_table_has_a_row_for_each_language(runs, style, flags):
    text = stepeval("table", *runs, "--paper", "--format", style, *flags).stdout
    assert widest(text) == 7
    (japanese,) = [line for line in text.splitlines() if "Japanese" in line]
    assert ("3.52" in japanese, "0.78" in japanese) == (True, True)
    assert ("2.50" in text) == (not flags)
    assert "8 in each of 24 languages" in text
    assert "Published in a README, transcribed by whisper" in text


def test_a_sheet_has_a_row_for_each_system_and_language(runs):
    text = stepeval("table", *runs, "--paper", "--format", "csv").stdout
    rows = {(x["system"], x["lang"]): x["cloning wer"] for x in csv.DictReader(io.StringIO(text))}
    assert len(rows) == 2 * 25 + 2
    assert float(rows["noisy", "yue"]) == pytest.approx(cloned(20).scores["wer_yue"].value)
    assert (rows["Paper", ""], rows["Paper", "ja"]) == ("2.5", "3.52")


def test_compare_lists_published_scores_by_language(runs):
    figures = stepeval("compare", *runs, "--paper", "--json").json["published"]
    assert [(each["metric"], each["value"], each["recogniser"]) for each in figures] == [
        ("wer", 2.5, "whisper"),
        ("wer_ja", 3.52, "whisper"),
        ("voice_similarity_ja", 0.78, "whisper"),
    ]
    assert "| Paper, language ja | whisper " in stepeval("compare", *runs, "--paper").stdout


def test_a_published_row_needs_its_source(runs):
    row = {"system": "Paper", "scores": {"wer": 1}}
    Path("suite/published.json").write_text(json.dumps([{"task": "cloning", "rows": [row]}]))
    error = stepeval("table", *runs, "--paper", status=2).stderr
    assert "published.json: 0.rows.0.source" in error


def test_the_summary_fits_a_terminal():
    lines = run_summary(record_of("mine", cloned(1)), Path("record.json")).splitlines()
    assert sum(line.startswith("| yue") for line in lines) == 2
    assert max(len(line) for line in lines if line.startswith("|")) <= MAX_COLUMNS


def test_the_leaderboard_offers_every_language(runs):
    assert len(board()["language_rankings"]) == 48
    assert Path("site/index.html").read_text(encoding="utf-8").count("Cantonese") == 2


def test_the_report_names_the_languages_and_arabic_runs_right_to_left(runs, page):
    stepeval("report", *runs, "-o", "report.html")
    page.goto(Path("report.html").absolute().as_uri())
    page.get_by_label("Language").select_option(label="Arabic")
    words = page.locator(".row").first.locator("[lang=ar]")
    assert words.evaluate_all("all => all.map(e => getComputedStyle(e).direction)") == ["rtl"] * 3
    assert page.locator(".scores th:visible", has_text="Cantonese").count() == 1
    hidden = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
    assert page.locator(".scroll:visible").evaluate_all(hidden) == 0
