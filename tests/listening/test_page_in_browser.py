"""Scripted listeners take a test in a browser: through `serve`, and from a folder on disk."""

import json
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import soundfile
from playwright.sync_api import expect

from stepeval_ext.core.languages import LANGUAGE_NAMES
from stepeval_ext.listening.answers import read_answers
from stepeval_ext.listening.site.manifest import read_manifest
from tests.support import browser
from tests.support.browser import PHONE, scrolls_sideways
from tests.support.clips import write_clip
from tests.support.listening_sites import key_of, request, serving, written

chromium = browser.chromium
TEST = Path("test")
DESKTOP = {"width": 1280, "height": 800}
MARKUP = "</script><img src=x onerror=alert(1)>\n&amp;{{7*7}}"
# The audio really plays, 16 times as fast. The page tries again without its usual wait.
FAST = """
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
  window.ended = new Promise((done) => (this.onended = () => done()));
  this.preservesPitch = false;
  this.playbackRate = 16;
  return play.call(this);
};
const later = setTimeout;
window.setTimeout = (call, ms) => later(call, ms === 2000 ? 200 : ms);
"""


def ten_seconds(path, message):
    return write_clip(path.with_suffix(".wav"), message, seconds=10)


class Listener:
    """Uses only the keyboard, and knows a trial by the file that it hears first."""

    def __init__(self, page, key, url):
        self.page, self.checks = page, {check.id: check for check in key.checks}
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
        """Plays the first recording that was not heard, and returns its file."""
        path = self.page.wait_for_function(
            "() => { const p = players.find(p => !p.heard); return p?.status === 'play' && p.path }"
        ).json_value()
        self.page.keyboard.press("p")
        self.page.evaluate("ended")
        return path

    def answer(self, count=1, attentive=True):
        """Says `sad`, or prefers the recording that is shown as A."""
        for _ in range(count):
            first = self.play()
            ((trial, screen),) = [(t, s) for t, s in self.screens.items() if first in s.audio]
            numbers = {choice.answer: choice.number for choice in screen.choices}
            number = numbers.get("sad", 1)
            if (check := self.checks.get(trial)) and (attentive or check.kind == "headphones"):
                number = numbers[check.accepted[0]]
                if first != screen.audio[0]:
                    number = 3 - number
            if len(screen.audio) == 2:
                self.play()
            self.page.keyboard.press(str(number))
            self.page.keyboard.press("Enter")
            self.heard.append((trial, first))

    def download(self):
        return browser.download(self.page.get_by_role("button", name="Download my answers"))

    def wait_until_sent(self):
        self.page.wait_for_function("() => !session.sending")


@pytest.fixture(scope="module")
def _tab(chromium):
    with chromium.new_context() as context:
        context.add_init_script(FAST)
        yield context.new_page()


@pytest.fixture
def page(_tab):
    """One tab for all, since a new one is slow. The page keeps tests and listeners apart itself."""
    _tab.set_viewport_size(PHONE)
    yield _tab
    assert not scrolls_sideways(_tab)
    assert not _tab.page_errors()


def saved():
    return [json.loads(line) for line in (TEST / "answers.jsonl").read_bytes().splitlines()]


def port_of(server):
    return urlsplit(server.url).port


def test_a_listener_who_always_taps_a_is_left_out_and_one_who_attends_is_not(page):
    key = written(key_of("runs", "ab", ["en"], ten_seconds))
    with serving(TEST, "--completion-code", "C0DE") as server:
        ann = Listener(page, key, f"{server.url}?PROLIFIC_PID=ann&STUDY_ID=1")
        ann.start("en")
        ann.answer(4)
        page.reload()
        expect(page.locator("#position")).to_have_text("5 / 6")
        ann.answer()
        assert "C0DE" not in page.content() + page.evaluate("JSON.stringify(localStorage)")
        ann.answer()
        expect(page.locator("#code")).to_have_text("C0DE")

        careless = Listener(page, key, server.url + "?PROLIFIC_PID={{%PROLIFIC_PID%}}")
        careless.start("en")
        careless.answer(3)
        early = careless.download()
        careless.answer(3, attentive=False)
        expect(page.locator("#code")).to_have_text("C0DE")

    assert [row["trial"] for row in saved()] == [t for x in (ann, careless) for t, _ in x.heard]
    answers, unnamed = read_answers(TEST, key, [early]), saved()[-1]["listener"]
    assert "PROLIFIC" not in unnamed
    assert answers.left_out == {unnamed: "failed 1 of 2 attention checks"}
    assert [each.listener for each in answers.kept] == ["ann"]
    # A file from before the attention checks shows that the test has them.
    assert {row["trial"] for row in map(json.loads, early.read_text().splitlines())} == {
        trial for trial, _ in careless.heard
    }


def test_in_an_outage_the_fetched_clips_play_and_then_the_listener_is_told_to_wait(page):
    key = written(
        key_of("runs", langs=[""] * 2, clip=ten_seconds, trials_per_listener=3), checks=False
    )
    asked, problem, player = [], page.locator("#problem"), page.locator("#trial .player")

    def hold_the_third(route):
        asked.append(route)
        if len(asked) != 3:
            route.continue_()

    page.route("**/audio/*", hold_the_third)
    with serving(TEST) as server:
        li = Listener(page, key, f"{server.url}?listener=li")
        li.start()
        page.wait_for_function("() => recordings.fetched.size === 2")

    li.answer()  # the server was killed
    expect(problem).to_contain_text("no connection, but you can go on")
    li.answer()
    player.click()
    expect(player).to_have_text("RecordingLoading…")
    expect(player).to_have_css("border-top-style", "dashed")
    expect(problem).to_contain_text("Please wait")
    asked[2].abort()
    page.unroute("**/audio/*")
    expect(player).to_contain_text("No connection")
    expect(problem).to_contain_text("Please wait")
    expect(problem).to_be_in_viewport()
    file = li.download()
    assert len(read_answers(TEST, key, [file]).kept) == 2

    with serving(TEST, port=port_of(server)):
        expect(problem).to_be_hidden()
        li.answer()
        expect(page.locator("#code")).to_be_visible()
        expect(page.locator("#download")).to_be_hidden()
    assert [row["trial"] for row in saved()] == [trial for trial, _ in li.heard]
    assert len(read_answers(TEST, key, [file]).kept) == 3


def test_a_listener_who_returns_from_another_device_is_not_asked_again(page):
    key = written(key_of("runs", langs=[""] * 3, clip=ten_seconds), checks=False)
    with serving(TEST) as server:
        ann = Listener(page, key, f"{server.url}?listener=ann")
        ann.start()
        position = page.locator("#position")
        expect(position).to_have_text("1 / 6")

        def answer_elsewhere(count):
            ann.wait_until_sent()
            for trial in page.evaluate("session.remaining.map(step => step.trial)")[:count]:
                row = {"listener": "ann", "trial": trial, "answer": "happy"}
                assert request(server, "/api/answer", row)[0] == 200

        answer_elsewhere(1)
        page.reload()
        expect(position).to_have_text("2 / 6")
        answer_elsewhere(1)
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(position).to_have_text("3 / 6")
        answer_elsewhere(3)
        ann.answer()
        expect(position).to_have_text("6 / 6")
        expect(page.locator("#news")).to_contain_text("the one given here was not saved")
        ann.answer()
        expect(page.locator("#code")).to_be_visible()
    assert [row["answer"] for row in saved()] == ["happy"] * 5 + ["sad"]


def test_a_second_device_goes_on_in_the_first_ones_languages_and_loses_no_answer(page):
    key = written(key_of("runs", langs=["en", "zh"], clip=ten_seconds), checks=False)
    with serving(TEST) as server:
        first = Listener(page, key, f"{server.url}?listener=ann")
        first.start("en", "zh")
        first.answer(3)
        first.wait_until_sent()
        page.evaluate("localStorage.clear()")
        second = Listener(page, key, f"{server.url}?listener=ann")
        second.start("en")
        expect(page.locator("#position")).to_have_text("4 / 4")
        second.answer()
        expect(page.locator("#code")).to_be_visible()
    assert len(read_answers(TEST, key, []).kept) == 4


LEVELS = """() => Promise.all(players.map(async ({ path }) => {
  const file = await (await fetch(path)).arrayBuffer();
  const sound = await new OfflineAudioContext(1, 1, 16000).decodeAudioData(file);
  const samples = sound.getChannelData(0);
  return 10 * Math.log10(samples.reduce((sum, x) => sum + x * x, 0) / samples.length);
}))"""


@pytest.mark.parametrize("kind", ["ab", "mos"])
def test_a_louder_system_reaches_the_listener_no_louder(page, kind):
    def clip(path, message):
        samples, rate = soundfile.read(path := ten_seconds(path, message))
        soundfile.write(path, samples * (4 if "ourvoice" in message else 0.2), rate)
        return path

    key = written(key_of("runs", kind, [""], clip, {"same_loudness": True}), checks=False)
    levels = []
    with serving(TEST) as server:
        ann = Listener(page, key, server.url)
        ann.start()
        page.locator("#trial").wait_for()
        for _ in key.trials:
            levels += page.evaluate(LEVELS)
            ann.answer()
    ours, theirs = levels
    assert ours == pytest.approx(theirs, abs=0.1)


def test_after_a_pilots_files_are_cleared_no_new_answer_is_lost_and_no_old_one_returns(page):
    def clear():
        for name in ("answers.jsonl", "listeners.log"):
            (TEST / name).unlink()

    key = written(
        key_of("runs", langs=[""] * 6, clip=ten_seconds, trials_per_listener=2), checks=False
    )
    with serving(TEST) as server:
        pilot = Listener(page, key, f"{server.url}?listener=pilot")
        pilot.start()
        pilot.answer()
        pilot.wait_until_sent()
        page.wait_for_function("() => !recordings.fetching")
    pilot.answer()
    expect(page.locator("#outcome")).to_contain_text("Saving your answers")
    expect(page.locator("#problem")).to_contain_text("download them below")
    clear()
    with serving(TEST, port=port_of(server)):
        expect(page.locator("#news")).to_contain_text("cleared its earlier answers")
        pilot.answer()
        expect(page.locator("#code")).to_be_visible()
        assert [row["trial"] for row in saved()] == [trial for trial, _ in pilot.heard[1:]]

        clear()  # while the server runs
        page.reload()
        expect(page.locator("#position")).to_have_text("1 / 2")
        page.wait_for_function("() => !recordings.fetching")

    written(key, "newer", checks=False)
    with serving("newer", port=port_of(server)):
        pilot.answer(2)
        expect(page.locator("#problem")).to_contain_text("no longer takes answers")
        expect(page.locator("#outcome")).to_contain_text("download your answers")
    assert len(read_answers(TEST, key, [pilot.download()]).kept) == 2


def direction(page, selector):
    return page.locator(selector).first.evaluate("each => getComputedStyle(each).direction")


@pytest.mark.parametrize(("served", "size"), [(True, PHONE), (False, DESKTOP)])
def test_a_listener_chooses_among_24_languages_and_can_choose_again(page, served, size):
    langs = list(LANGUAGE_NAMES)[:24]
    prompt = {
        "text": "قل هذا بحزن، من فضلك.",
        "question": {"en": "Is it sad?", "zh": "悲伤吗？", "ar": "هل هو حزين؟"},
        "choices": {
            "sad": {"en": "Yes", "zh": "是", "ar": "نعم"},
            "happy": {"en": "No", "zh": "否"},
        },
    }
    key = written(key_of("runs", "label", langs, ten_seconds, prompt), checks=False)
    page.set_viewport_size(size)
    with serving(TEST) if served else nullcontext() as server:
        nour = Listener(page, key, server.url) if served else from_disk(page, key)
        expect(page.locator("#languages label")).to_have_count(24)
        expect(page.locator("#languages label").first).to_have_text("Arabicالعربية")
        assert not scrolls_sideways(page)
        nour.start("fi")
        nour.answer()
        page.get_by_text("Change the languages").click()
        page.uncheck("input[value=fi]")
        page.check("input[value=ar]")
        page.get_by_role("button", name="Go on").click()
        expect(page.locator("#text")).to_have_attribute("lang", "ar")
        expect(page.locator("#position")).to_have_text("1 / 2")
        assert [direction(page, each) for each in ("#text", "#question")] == ["rtl", "ltr"]

        page.select_option("#translate", "zh")
        expect(page.locator("#next")).to_have_text("下一步")
        page.select_option("#translate", "ar")
        expect(page.locator("#question")).to_have_attribute("lang", "ar")
        expect(page.locator("#choices span")).to_have_text(["نعم", "No"])
        expect(page.locator("#next")).to_have_text("Next")
        assert {direction(page, each) for each in ("#question", "#choices label")} == {"rtl"}
        assert not scrolls_sideways(page)
        nour.answer(2)
        nour.wait_until_sent()
    kept = read_answers(TEST, key, [] if served else [nour.download()]).kept
    assert {each.trial for each in kept} == {t.id for t in key.trials if t.lang == "ar"}


def from_disk(page, key, query=""):
    return Listener(page, key, (TEST / "site/index.html").absolute().as_uri() + query)


def test_from_disk_each_listener_gets_a_file_of_their_own_with_the_tests_own_sides(page):
    key = key_of("runs", "ab", [""], ten_seconds, {"text": MARKUP})
    key = written(key, consent=MARKUP, checks=False)
    files, shown_first = [], {}
    for name in ("张三", "李四", "李明"):
        listener = from_disk(page, key, f"?listener={name}")
        assert page.locator("#consent").text_content() == MARKUP
        expect(page.locator("#start")).to_be_disabled()
        listener.start()
        assert page.locator("#text").text_content() == MARKUP
        listener.answer()
        files.append(listener.download())
        assert re.fullmatch(rf"answers-{name}-\w+-1\.jsonl", files[-1].name)
        ((trial, first),) = listener.heard
        shown_first[name] = "ab"[listener.screens[trial].audio.index(first)]
    assert set(shown_first.values()) == {"a", "b"}
    assert {a.listener: a.answer for a in read_answers(TEST, key, files).kept} == shown_first


def test_no_answer_is_taken_until_every_recording_has_played_whole(page):
    listener = from_disk(page, written(key_of("runs", "ab", ["en"], ten_seconds), checks=False))
    listener.start()
    expect(page.locator("#problem")).to_contain_text("needs one of the languages")
    page.check("input[value=en]")
    away = (TEST / "site/audio").rename("away")
    page.click("#start")
    page.keyboard.press("p")
    expect(page.get_by_text("Could not play")).to_have_count(1)
    away.rename(TEST / "site/audio")
    page.keyboard.press("p")
    page.evaluate("ended")
    page.evaluate("players[1].audio.src = players[1].path")
    page.wait_for_function("() => players[1].audio.readyState === 4")
    page.evaluate("players[1].audio.currentTime = 9")  # as a lock screen can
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
        trials += page.evaluate(f"takeGroups(TEST.groups, {part}).flat()")
    attention = [check.id for check in key.checks if check.kind == "attention"]
    assert Counter(trials) == Counter([*attention, *(trial.id for trial in key.trials)])
