"""Scripted listeners take a test in Chromium: through `serve`, and from a folder on disk."""

import json
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stepeval_ext.listening.answers import read_answers
from stepeval_ext.listening.site.manifest import read_manifest
from tests.support import browser
from tests.support.browser import PHONE, scrolls_sideways
from tests.support.listening_sites import key_of, serving, written
from tests.support.records import stepeval

chromium = browser.chromium
TEST = Path("test")
MARKUP = "</script><img src=x onerror=alert(1)>\n&amp;{{7*7}}"
# The audio really plays, 16 times as fast. `ended` gives the last one's address.
FAST = """
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
  window.ended = new Promise((done) => (this.onended = () => done(this.src)));
  this.preservesPitch = false;
  this.playbackRate = 16;
  return play.call(this);
};
"""


class Listener:
    """Uses only the keyboard, and knows a trial by the file that it hears first."""

    def __init__(self, page, key, url, attentive=True):
        self.page, self.attentive = page, attentive
        self.checks = {check.id: check for check in key.checks}
        self.screens = read_manifest(TEST / "site").screens
        self.heard = []
        page.goto(url)

    def start(self, *languages):
        for language in languages:
            self.page.locator(f"#languages [value={language}]").press("Space")
        self.page.locator("#agree").press("Space")
        self.page.locator("#start").press("Enter")
        if self.checks:
            self.page.locator("#setup").wait_for()
            self.play()
            self.page.keyboard.press("Enter")

    def play(self):
        self.page.keyboard.press("p")
        return self.page.evaluate("ended")

    def answer(self, count):
        """Says `sad`, or prefers the recording that is shown as A."""
        for _ in range(count):
            first = self.play()
            ((trial, screen),) = [
                (t, s) for t, s in self.screens.items() if first.endswith(s.audio)
            ]
            numbers = {choice.answer: choice.number for choice in screen.choices}
            if len(screen.audio) == 2:
                self.play()
            answer = "a" if "a" in numbers else "sad"
            if check := self.checks.get(trial):
                answer = next(a for a in numbers if (a in check.accepted) == self.attentive)
            self.page.keyboard.press(str(numbers[answer]))
            self.page.keyboard.press("Enter")
            self.heard.append((trial, first))


@pytest.fixture(scope="module")
def _tab(chromium):
    with chromium.new_context(viewport=PHONE) as context:
        context.add_init_script(FAST)
        yield context.new_page()


@pytest.fixture
def page(_tab):
    """One tab for all, since a new one is slow. The page keeps tests and listeners apart itself."""
    yield _tab
    assert not _tab.page_errors()


def saved():
    return [json.loads(line) for line in (TEST / "answers.jsonl").read_bytes().splitlines()]


def test_three_listeners_finish_through_the_server_and_one_is_screened_out(page):
    key = written(key_of("runs", langs=["en", "en", "zh"], trials_per_listener=2))
    with serving(TEST, "--completion-code", "C0DE") as server:
        ann = Listener(page, key, f"{server.url}?PROLIFIC_PID=ann&STUDY_ID=1")
        ann.start("en")
        ann.answer(4)
        page.reload()
        expect(page.locator("#position")).to_have_text("5 / 6")
        ann.answer(1)
        assert "C0DE" not in page.content() + page.evaluate("JSON.stringify(localStorage)")
        ann.answer(1)
        expect(page.locator("#code")).to_have_text("C0DE")

        careless = Listener(page, key, f"{server.url}?workerId=A2X", attentive=False)
        careless.start("en")
        careless.answer(6)
        expect(page.locator("#code")).to_have_text("C0DE")

        li = Listener(page, key, server.url + "?PROLIFIC_PID={{%PROLIFIC_PID%}}")
        page.get_by_text("中文").click()
        expect(page.locator("#start")).to_have_text("开始")
        li.start("zh")
        li.answer(5)
        assert not scrolls_sideways(page)
        page.wait_for_function("() => session.state.steps[4].sent")
        page.wait_for_function("() => players[0].audio.readyState === 4")

    assert len(saved()) == 17  # the server was killed
    li.answer(1)
    expect(page.locator("#problem")).to_contain_text("尚未传到服务器")
    expect(page.locator("#code")).to_be_hidden()
    expect(page.locator("#download")).to_be_visible()
    with serving(TEST, "--completion-code", "C0DE", port=urlsplit(server.url).port):
        page.reload()
        expect(page.locator("#code")).to_have_text("C0DE")

    assert [row["trial"] for row in saved()] == [t for x in (ann, careless, li) for t, _ in x.heard]
    # Incomplete, since two trials were heard only by the listener who is left out.
    scored = stepeval("listen", "score", TEST, "--json", status=1).json
    assert [each["listener"] for each in scored["left_out"]] == ["A2X"]
    assert (scored["tasks"][0]["answered"], scored["tasks"][0]["listeners"]) == (4, 2)
    answers = read_answers(TEST, key, [])
    langs, unnamed = {trial.id: trial.lang for trial in key.trials}, saved()[-1]["listener"]
    assert "PROLIFIC" not in unnamed
    assert Counter((a.listener, langs[a.trial], a.answer) for a in answers.kept) == {
        ("ann", "en", "sad"): 2,
        (unnamed, "zh", "sad"): 2,
    }


def from_disk(page, key, query=""):
    return Listener(page, key, (TEST / "site/index.html").absolute().as_uri() + query)


def test_from_disk_it_ends_with_a_file_whose_sides_are_the_tests_own(page):
    key = key_of("runs", "ab", [""] * 4, prompt={"text": MARKUP})
    key = written(key, consent=MARKUP, checks=False)
    listener = from_disk(page, key, "?listener=%3Cb%3E%3Dx")
    page.evaluate("() => { let n = 0; Math.random = () => [0.2, 0.7, 0.4, 0.9][n++ % 4]; }")
    assert page.locator("#consent").text_content() == MARKUP
    expect(page.locator("#start")).to_be_disabled()
    listener.start()
    assert page.locator("#text").text_content() == MARKUP
    listener.answer(4)
    with page.expect_download() as download:
        page.get_by_text("Download my answers").click()
    download.value.save_as(path := Path(download.value.suggested_filename))

    shown_first = {
        trial: "a" if first.endswith(listener.screens[trial].audio[0]) else "b"
        for trial, first in listener.heard
    }
    assert sorted(shown_first.values()) == ["a", "a", "b", "b"]
    assert list(shown_first) != sorted(shown_first)
    kept = read_answers(TEST, key, [path]).kept
    assert {(a.listener, a.trial): a.answer for a in kept} == {
        ("<b>=x", trial): side for trial, side in shown_first.items()
    }


def test_no_answer_is_taken_until_every_recording_has_played_whole(page):
    listener = from_disk(page, written(key_of("runs", "ab", ["en"]), checks=False))
    listener.start()
    expect(page.locator("#problem")).to_contain_text("needs one of the languages")
    page.check("[value=en]")
    away = (TEST / "site/audio").rename("away")
    page.click("#start")
    expect(page.get_by_text("Could not play")).to_have_count(2)
    away.rename(TEST / "site/audio")
    listener.play()
    page.evaluate("players[1].audio.load()")
    page.wait_for_function("() => players[1].audio.readyState === 4")
    page.evaluate("players[1].audio.currentTime = 0.29")  # as a lock screen can
    listener.play()
    page.keyboard.press("1")
    page.keyboard.press("Enter")
    expect(page.locator("#choices input").first).to_be_disabled()
    expect(page.locator("#next")).to_be_disabled()
    listener.play()
    expect(page.locator("#choices input").first).to_be_enabled()


def test_numbered_addresses_share_out_the_trials_with_no_server(page):
    key = written(key_of("runs", langs=[""] * 6, trials_per_listener=4))
    from_disk(page, key, "?part=1").start()
    trials = page.evaluate("session.state.steps.slice(3).map(step => step.trial)")
    for part in (2, 3):
        trials += page.evaluate(f"takeGroups(TEST.groups, {part})")
    attention = [check.id for check in key.checks if check.kind == "attention"]
    assert Counter(trials) == Counter([*attention, *(trial.id for trial in key.trials)])
