import html
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support import browser
from tests.support.boards import add_run, board, judged, reported, transcribed

chromium, page = browser.chromium, browser.page
MARKUP = '=1+1 <img src="x" onerror="alert(1)"></script> [a](b) *c* | $d$ {{ 7 }}'


def opened(page):
    board()
    page.goto(Path("site/index.html").absolute().as_uri())
    return page.locator("table").first


def names(table):
    return table.locator("tbody th").all_inner_texts()


@pytest.fixture
def marked_up():
    add_run(MARKUP, judged(80, name=MARKUP), folder="a")
    add_run("plain", judged(79, name=MARKUP), folder="b")
    add_run("long" * 40, judged(9, name=MARKUP, signed={"task": MARKUP + "!"}), folder="c")
    reported("results_1.json", MARKUP, {f"{MARKUP}?": {MARKUP: 1}})
    Path("runs/<b>.json").write_text("[")


def test_it_sorts_by_mouse_and_keyboard(page):
    add_run("v10", judged(100), transcribed(100))
    add_run("v9", judged(9), transcribed(20))
    add_run("v2", judged(50))
    reported("results_1.json", "v2", {"common_voice_en": {"bleu": 30}})
    table = opened(page)
    assert names(table) == ["v10", "v2", "v9"]
    table.get_by_role("button", name="words").click()
    assert names(table) == ["v9", "v10", "v2"]
    page.keyboard.press("Enter")
    assert names(table) == ["v10", "v9", "v2"]
    assert table.locator("[aria-sort]").get_attribute("aria-sort") == "descending"
    for heading, order in {
        "system": ["v2", "v9", "v10"],
        "step_audio_edit_emotion": ["v10", "v2", "v9"],
        "reported, not recomputed": ["v2", "v10", "v9"],
    }.items():
        table.get_by_role("button", name=heading).click()
        assert names(table) == order


def test_markup_is_text_on_the_page_which_fits_a_phone(page, marked_up):
    page.set_viewport_size(browser.PHONE)
    assert names(opened(page)) == [MARKUP, "plain"]
    assert page.locator("h2").all_inner_texts() == [
        *("All tasks", MARKUP, f"{MARKUP}, language en", f"{MARKUP}, language zh"),
        *("Not ranked", "Skipped"),
    ]
    assert f"Its signature is of the task {MARKUP}!." in page.locator("main").inner_text()
    assert page.locator("main img, main b, main script").count() == 0
    assert not browser.scrolls_sideways(page)


def test_markup_is_text_in_json_and_markdown(marked_up):
    (ranking,) = board()["rankings"]
    assert (ranking["task"], ranking["systems"][1]["tied_with"]) == (MARKUP, [MARKUP])
    markdown = Path("site/leaderboard.md").read_text(encoding="utf-8")
    shown = MarkdownIt("commonmark").enable("table").render(markdown)
    assert not [tag for tag in ("<img", "<a ", "<em>", "<b>", "</script") if tag in shown]
    text = html.unescape(shown)
    for place in (f"<h2>{MARKUP}</h2>", f"<td>{MARKUP}</td>", f"of the task {MARKUP}!."):
        assert place in text
