"""The report, opened from disk in Chromium. `page` fails on a console error or outside request."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
from playwright.sync_api import expect

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Failure, Metric, Outcome, Verdict
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.suites.critique.scoring import SIGNAL_FAITH, UNCHANGED
from stepeval_ext.suites.step_audio_edit.scoring import ACCURACY, PARALINGUISTIC_SCORE
from tests.standins.gemini import Gemini
from tests.support import browser
from tests.support.browser import PHONE, scrolls_sideways, watched_page
from tests.support.clips import write_clip
from tests.support.commands import EMOTION, run
from tests.support.records import saved, stepeval, task_from
from tests.support.report_pages import (
    CRASH,
    HEARD,
    OUTAGE,
    choose,
    clip_at,
    embedded_in,
    emotion_task,
    open_report,
    outcome_of,
    play,
    playing,
    shown_ids,
    table_of,
    write_page,
)

chromium, page = browser.chromium, browser.page
MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}<!--"
WER = Metric("wer", higher_is_better=False, low=0, high=None, failure_value=100)


@pytest.fixture
def mine():
    return saved("mine", emotion_task())


def test_the_trial_is_reported_as_one_and_plays(page):
    run("lm_eval", "--tasks", EMOTION, "--limit", 2, "--output_path", "trial")
    assert "8 of 8 clips can be played" in run("stepeval", "report", "trial", "-o", "r.html").stdout
    page.goto(Path("r.html").absolute().as_uri())
    page.locator(".sample.chosen .play").first.click()
    assert 1 < playing(page) < 4
    expect(page.locator(".notice").first).to_contain_text("The scores cannot rank systems")


def test_scores_and_tables_are_recomputed_from_the_outcomes(page):
    task = emotion_task()
    forged = {name: replace(score, value=99) for name, score in task.scores.items()}
    open_report(page, saved("mine", replace(task, scores=forged, coverage=100)))
    # ann: (100 + 50) / 2. bo: (0 + 100) / 2, the crash being wrong and the outage left out.
    expect(page.locator(".overview strong")).to_have_text("62.5")
    expect(page.locator(".overview")).to_contain_text("coverage 87.5%, failure_rate 12.5%")
    expect(page.locator(".overview")).to_contain_text("95% interval")
    expect(page.locator(".notice").last).to_contain_text("Altered")
    expect(page.locator(".spending")).to_contain_text("cost $1.25")
    expect(page.locator(".signatures code")).to_have_text(str(task.signature))
    assert [row[2].split()[0] for row in table_of(page, ".scores")[1:4]] == ["62.5", "75.0", "50.0"]
    assert table_of(page, ".heat") == [
        ["label", "ann", "bo", "all"],
        ["happy", "100", "0", "50"],
        ["sad", "50", "100", "75"],
        ["all", "75", "50", "62"],
    ]
    assert table_of(page, ".confusion") == [
        ["target", "happy", "sad", "neutral", "(failed)"],
        ["happy", "2", "1", "", "1"],
        ["sad", "", "2", "1", "1"],
    ]
    first, last = (dot.bounding_box() for dot in page.locator(".plot circle").all())
    assert first["x"] < last["x"]
    assert first["y"] > last["y"]
    choose(page, "Iteration", "0")
    assert table_of(page, ".confusion") == [["target", "neutral"], ["happy", "4"], ["sad", "4"]]


def test_filters_and_search(page, mine):
    open_report(page, mine)
    assert shown_ids(page) == sorted(HEARD)
    choose(page, "Result", "wrong")
    assert shown_ids(page) == ["happy-bo-0", "sad-ann-1"]
    choose(page, "Result", "failed")
    assert shown_ids(page) == ["happy-bo-1", "sad-bo-1"]
    expect(page.locator(".failed.sample", has_text="outage: HTTP 503")).to_contain_text("Left out")
    expect(page.locator(".failed.sample", has_text="empty audio")).to_contain_text(
        "Counted against"
    )
    choose(page, "Result", "right")
    choose(page, "Label", "sad")
    assert shown_ids(page) == ["sad-ann-0", "sad-bo-0"]
    choose(page, "Language", "Chinese")
    assert shown_ids(page) == ["sad-bo-0"]
    choose(page, "Speaker", "ann")
    expect(page.locator("#count")).to_contain_text("0 of 8 rows")
    page.get_by_text("Clear filters").click()
    page.get_by_label("Search").fill("LATE train")
    assert shown_ids(page) == ["happy-ann-0", "sad-ann-0"]
    page.get_by_label("Search").fill("九点")
    assert shown_ids(page) == ["happy-bo-1", "sad-bo-1"]


def test_a_cell_shows_its_rows_and_the_address_keeps_them(page, mine):
    open_report(page, mine)
    page.get_by_label("Search").fill("no such words")
    page.get_by_role("button", name="happy as sad: 1 row").click()
    assert shown_ids(page) == ["happy-bo-0"]
    expect(page.locator(".row")).to_be_in_viewport()
    expect(page.locator(".chosen .reply")).to_have_text('{"emotion": "sad"}')
    page.get_by_role("button", name="sad as (failed): 1 row").click()
    assert shown_ids(page) == ["sad-bo-1"]
    page.locator(".heat:visible button").first.click()
    assert shown_ids(page) == ["happy-ann-0", "happy-ann-1"]
    page.go_back()
    expect(page.locator(".row")).to_contain_text(["sad-bo-1"])
    page.reload()
    expect(page.locator("#count")).to_contain_text("1 of 8 rows")


def test_embedded_clips_play_with_their_files_gone(page, mine):
    open_report(page, mine)
    shutil.rmtree("clips")
    assert play(page, "iter 1 of sad-ann-0") == pytest.approx(0.8, abs=0.1)
    assert play(page, "the prompt voice of sad-ann-0") == pytest.approx(0.5, abs=0.1)
    page.locator(".row", has_text="sad-bo-0").get_by_text("Play in turn").click()
    expect(page.locator("#playing")).to_have_text("iter 1 of sad-bo-0", timeout=20000)


@pytest.mark.parametrize("audio_bytes", [10**6, None], ids=["embedded", "linked"])
def test_only_the_clip_that_was_judged_is_played(page, audio_bytes):
    record = saved("mine", emotion_task("my clips #1 [%41]?"))
    folder = Path("my clips #1 [%41]?/iter_1")
    write_clip(folder / "sad-ann-0.wav", "another clip of the same size", seconds=0.8)
    (folder / "sad-ann-1.wav").unlink()
    built = open_report(page, record, audio_bytes=audio_bytes, path="out/report.html")
    assert (built.clips["playable"], built.clips["changed"], built.clips["absent"]) == (13, 1, 1)
    for name, reason in (("sad-ann-0", "file changed"), ("sad-ann-1", "no audio file")):
        sample = page.locator(".row", has_text=name).locator(".chosen")
        expect(sample).to_contain_text(reason)
        expect(sample.locator(".play")).to_be_disabled()
    assert play(page, "iter 1 of sad-bo-0") == pytest.approx(0.8, abs=0.1)


def test_a_linked_clip_of_another_length_is_refused(page, mine):
    open_report(page, mine, audio_bytes=None)
    write_clip(Path("clips/iter_1/sad-bo-0.wav"), "made after the page", seconds=3)
    page.get_by_role("button", name="Play iter 1 of sad-bo-0").click()
    expect(page.locator("#playing")).to_contain_text("no longer the clip that was judged")
    assert page.evaluate("document.querySelector('audio').paused")


def test_by_keyboard_alone(page, mine):
    open_report(page, mine)

    def tab_to(selector):
        for _ in range(16):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".confusion button")
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_accessible_name("sad as neutral: 1 row")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    assert shown_ids(page) == ["sad-ann-1"]
    tab_to(".play")
    for key in ("ArrowRight", "ArrowRight", "Space"):
        page.keyboard.press(key)
    assert playing(page) == pytest.approx(0.8, abs=0.1)
    page.evaluate("audio = document.querySelector('audio'); audio.loop = true; audio.play()")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_attribute("aria-pressed", "false")
    page.keyboard.type("/train")
    expect(page.get_by_label("Search")).to_have_value("train")
    assert shown_ids(page) == []


def test_at_phone_width_in_light_and_dark(page, mine):
    page.set_viewport_size(PHONE)
    open_report(page, mine, saved("long" * 40, emotion_task(), folder="other"))
    assert not scrolls_sideways(page)
    page.get_by_role("button", name="happy as sad").click()
    assert play(page, "run B, iter 1 of happy-bo-0")
    expect(page.locator("audio")).to_be_in_viewport(ratio=1)
    assert not scrolls_sideways(page)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    if not browser.IS_FIREFOX:  # Playwright cannot change its colour scheme
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")


def test_two_runs_show_where_they_differ(page, mine):
    changed = {"happy-bo-0": "happy", "sad-ann-1": "sad", "sad-bo-0": "happy", "sad-bo-1": "sad"}
    other = saved("other", emotion_task("others", HEARD | changed))
    open_report(page, mine, other)
    assert [[cell.split()[0] for cell in row] for row in table_of(page, ".side-by-side")] == [
        ["rows", "A", "B", "B"],
        # A difference leaves out sad-bo-1, for which A has no value.
        ["all", "62.5", "75.0", "+0.0"],
        ["English", "75.0", "100.0", "+25.0"],
        ["Chinese", "50.0", "50.0", "-25.0"],
        ["happy", "50.0", "75.0", "+25.0"],
        ["sad", "75.0", "75.0", "-25.0"],
    ]
    expect(page.locator(".notice strong")).to_have_text(["Failures."] * 2)
    page.get_by_role("button", name="B is better on 2 rows").click()
    assert shown_ids(page) == ["happy-bo-0", "sad-ann-1"]
    page.get_by_role("button", name="B is worse on 1 row").click()
    assert shown_ids(page) == ["sad-bo-0"]
    expect(page.locator("#choose-differ option:checked")).to_have_text("B is worse than A")
    expect(page.locator("#legend")).to_contain_text("Outlined: run A and run B, iter 1.")
    expect(page.locator(".chosen .outcome")).to_have_text(["✓ sad, right", "✕ happy, wrong"])
    expect(page.locator(".line > p")).to_have_text(["A mine", "B other"])
    choose(page, "Difference", "The runs differ")
    assert shown_ids(page) == ["happy-bo-0", "sad-ann-1", "sad-bo-0"]
    choose(page, "Result of run B", "wrong")
    assert shown_ids(page) == ["sad-bo-0"]
    assert table_of(page, ".confusion")[1] == ["happy", "3", "", "1"]
    page.get_by_role("button", name="sad as happy").click()
    expect(page.locator(".chip")).to_contain_text("run B judged happy")
    expect(page.locator("#legend")).to_contain_text("Outlined: run B, iter 1.")
    choose(page, "Filter on run", "A: mine")
    expect(page.locator("#count")).to_have_text("0 of 8 rows (run A, iter 1)")
    expect(page.get_by_label("Order by run A")).to_be_in_viewport()


def test_runs_with_caveats_say_so(page, mine):
    signed = {"judge": "openai:omni", "answered_by": ("omni-1", "omni-2")}
    task = emotion_task(signed=signed, min_coverage=98, total_items=2000)
    open_report(page, mine, saved("other", task, stopped="the budget is spent"))
    badges = ["Not comparable", "Same clips", "Failures"]
    badges += ["Stopped", "Partial", "Mixed", "Low coverage", "Failures"]
    expect(page.locator(".overview .badge")).to_have_text(badges)
    notice = page.locator(".notice:visible", has_text="The signatures of A and B do not agree")
    expect(notice).to_contain_text("openai:omni")


def test_markup_is_shown_as_text(page):
    items = [Item(f"{MARKUP}{n}", *[f"{MARKUP}{n}"] * 4, Path(MARKUP), MARKUP) for n in range(2)]
    outcomes = [outcome_of(item, 0, '<b x="', reply=MARKUP) for item in items]
    outcomes += [Outcome(items[0].id, 1, failure=Failure("service", MARKUP, MARKUP))]
    outcomes += [replace(outcomes[1], iteration=1, measurements={MARKUP: MARKUP})]
    task = task_from(items, outcomes, MARKUP, signed={"answered_by": (MARKUP, "b")})
    marked = {"stopped": MARKUP, "system_arguments": {MARKUP: MARKUP}}
    record = saved(MARKUP, task, folder="mine", **marked)
    open_report(page, record, record)
    assert page.title().startswith(MARKUP)
    expect(page.locator("h1 bdi")).to_have_text([f"{MARKUP} #1", f"{MARKUP} #2"])
    page.get_by_role("button", name=f'{MARKUP}1 as <b x=": 1 row').click()
    expect(page.locator(".text")).to_have_text(f"{MARKUP}1")
    expect(page.locator(".chosen .reply")).to_have_text(MARKUP)
    assert page.locator("img, [onerror], b[x]").count() == 0


def test_other_suites_need_no_code(page):
    """Lower is better, no label or speaker, one unnumbered iteration, and long replies."""
    critique = "\n".join(f"Step {n}: the siren is still there." for n in range(200))
    items = [Item(f"row{n}", f"text {n}", "", "", "") for n in range(45)]
    outcomes = [
        Outcome(
            item.id,
            None,
            verdicts={"critique": Verdict(critique, critique, "flash")},
            values={"wer": 3.0 * n, "likeness": 1.0 if n == 7 else 0.5},
            measurements={"transcript": f"heard {n}"},
        )
        for n, item in enumerate(items)
    ]
    likeness = Metric("likeness", higher_is_better=True, low=-1, high=1, failure_value=-1)
    rated = [Outcome(items[n].id, 0, values={"paralinguistic_score": n + 1}) for n in range(3)]
    unjudged = [Outcome(items[0].id, 0, clip_at("a.wav"))]
    tasks = (
        task_from(items, outcomes, "words", [likeness, WER], headline=("wer",)),
        task_from(items[:3], rated, "rated", [PARALINGUISTIC_SCORE]),
        task_from(items[:1], unjudged, "skipped", judged=False),
    )
    open_report(page, saved("mine", *tasks))
    expect(page.locator(".headline strong")).to_have_text(["66.0", "2.00"])
    expect(page.locator(".grid:visible")).to_have_count(0)
    for drawn in (40, 45):
        page.get_by_text("Show more rows").click()
        expect(page.locator(".row")).to_have_count(drawn)
    choose(page, "Order", "Worst first")
    expect(page.locator(".sample").first).to_contain_text("wer 132.0")
    choose(page, "Result", "right")
    assert shown_ids(page) == ["row0"]
    expect(page.locator(".sample")).to_contain_text("transcript heard 0")
    assert page.locator(".reply").bounding_box()["height"] < 100
    page.get_by_text("Whole reply").click()
    assert page.locator(".reply").bounding_box()["height"] > 3000
    choose(page, "Metric", "likeness")
    assert shown_ids(page) == ["row7"]

    choose(page, "Task", "rated")
    for result, row in (("wrong", "row0"), ("in between", "row1"), ("right", "row2")):
        choose(page, "Result", result)
        assert shown_ids(page) == [row]
    page.get_by_role("button", name="skipped").click()
    expect(page.locator(".notice:visible")).to_contain_text("Not judged")
    assert play(page, "iter 0 of row0")


def test_inputs_details_and_a_structured_reply(page):
    voice, question = clip_at("voice.wav", 0.5), clip_at("question.wav", 1.2)
    inputs, details = {"reference": voice, "question": question}, {"context": MARKUP}
    item = Item("turn", "", "", "", "captain", voice.path, details=details, inputs=inputs)
    steps = {"what_differs": "A dog barks.\n" * 9, "scores": {"edit": 0}, MARKUP: [MARKUP]}
    reply = f"```json\n{json.dumps(steps)}\n```"
    verdicts = {"critique": Verdict(json.dumps(steps), reply, "flash")}
    outcome = Outcome(item.id, None, clip_at("a.wav"), None, verdicts, {"wer": 5}, {"said": "Aye."})
    open_report(page, saved("mine", task_from([item], [outcome], "role", [WER])))
    expect(page.locator(".inputs .sample")).to_have_text(["Reference", "Question"])
    assert play(page, "the question of turn") == pytest.approx(1.2, abs=0.1)
    expect(page.locator(".details dt, .details dd")).to_have_text(["context", MARKUP])
    expect(page.locator(".answer dt")).to_have_text(
        ["what differs", "scores · edit", f"{MARKUP} · 1"]
    )
    expect(page.locator(".answer dd")).to_have_text([steps["what_differs"], "0", MARKUP])
    page.get_by_text("Raw reply").click()
    assert page.locator(".reply").inner_text() == reply
    assert page.locator("img, [onerror]").count() == 0
    page.get_by_label("Search").fill("onerror")
    assert shown_ids(page) == ["turn"]
    page.set_viewport_size(PHONE)
    assert not scrolls_sideways(page)


def test_a_clip_that_one_measure_failed_on_keeps_its_other_results(page):
    items = [Item(name, name, "en", "ann", "sad") for name in ("whole", "unmeasured")]
    whole, other = (outcome_of(item, 0, "sad") for item in items)
    outcomes = [
        replace(whole, values={"accuracy": 100, "wer": 0}),
        replace(other, failure=Failure("service", "could not be measured")),
    ]
    open_report(page, saved("mine", task_from(items, outcomes, metrics=[ACCURACY, WER])))
    assert table_of(page, ".confusion") == [["target", "sad"], ["sad", "2"]]
    page.get_by_role("button", name="sad as sad: 2 rows").click()
    expect(page.locator(".sample.right")).to_have_count(2)
    expect(page.locator(".sample", has_text="not be measured")).to_contain_text("Left out of wer.")
    choose(page, "Metric", "wer")
    page.get_by_text("Clear filters").click()
    choose(page, "Result", "failed")
    assert shown_ids(page) == ["unmeasured"]


def test_a_link_opens_on_its_rows_and_back_and_reload_keep_the_view(page):
    items = [Item(f"row{n}", f"text {n}", "en", "ann", ["sad", "happy"][n % 2]) for n in range(60)]
    write_page(saved("mine", task_from(items, [outcome_of(i, 0, "sad") for i in items])))
    count, search = page.locator("#count"), page.get_by_label("Search")
    page.goto(f"{Path('report.html').absolute().as_uri()}#label=sad")
    expect(page.locator(".row").first).to_be_in_viewport()
    page.get_by_text("Listen to the rows").click()
    expect(count).to_contain_text("30 of 60 rows")

    page.get_by_text("Show more rows").click()
    last = page.locator(".row", has_text="row58")
    last.scroll_into_view_if_needed()
    page.reload()
    expect(last).to_be_in_viewport()

    search.press_sequentially("w58")
    page.reload()
    expect(search).to_have_value("w58")
    expect(last).to_be_in_viewport()
    choose(page, "Label", "happy")
    page.go_back()
    expect(count).to_contain_text("1 of 60 rows")
    page.go_back()
    expect(page.locator(".row")).to_have_count(30)

    cell = page.get_by_role("button", name="happy as sad")
    cell.click()
    expect(cell).not_to_be_in_viewport()
    page.go_back()
    expect(cell).to_be_in_viewport()


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    """A report with room for half of its ten-second clips. B is a partial run, and worse at sad."""
    items = [
        Item(f"{label}{n} #&", f"text {n}", "en", ["ann", "bo"][n % 2], label)
        for label in ("happy", "sad")
        for n in range(8)
    ]
    heard = {
        "v1": [*["sad"] * 4, *["fear"] * 3, "happy", *["sad"] * 6, CRASH, OUTAGE],
        "v2": [*["happy"] * 4, *["calm"] * 2, *["sad"] * 4],
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("versions"))
        records = []
        for name, rows in {"v1": items, "v2": items[4:14]}.items():
            outcomes = [
                outcome_of(item, n, word, clip_at(f"{name}/{n}/{item.id}.wav", 10))
                for item, word in zip(rows, heard[name], strict=True)
                for n in range(3)
            ]
            records.append(saved(f"Mine-{name}", task_from(rows, outcomes, total_items=16)))
        size = len(embedded_in(write_page(records[0], audio_bytes=30_000))[0])
        write_page(*records, audio_bytes=38 * size)
    return (folder / "report.html").as_uri()


@pytest.mark.parametrize("size", [{"width": 1280, "height": 800}, PHONE], ids=str)
def test_a_reader_follows_two_versions_to_their_rows(page, two_versions, size):
    page.set_viewport_size(size)
    page.goto(two_versions)
    count = page.locator("#count")

    def expect_rows(*names):
        expect(page.locator(".row")).to_have_count(len(names))
        assert shown_ids(page) == [f"{name} #&" for name in names]

    expect(page.locator(".steps")).to_have_count(0)
    for mistake in ("happy as sad", "happy as fear"):
        page.get_by_role("button", name=mistake).click()
        whole = page.locator(".row .line:first-child:not(:has(.play:disabled))")
        assert whole.count() >= 3
    page.locator(".row .play").first.click()
    assert playing(page) == pytest.approx(10, abs=0.2)
    page.get_by_role("button", name="Close the player").click()
    expect(page.locator("#dock")).to_be_hidden()
    assert page.evaluate("document.querySelector('audio').paused")

    page.locator(".side-by-side:visible tr", has_text="sad").get_by_text("-33.3").click()
    expect_rows("sad0", "sad1")
    choose(page, "Result of run B", "wrong")
    expect(count).to_contain_text("2 of 16 rows (run B, iter 2)")
    near = page.get_by_label("Filter on iteration")
    assert 0 < page.locator(".row").first.bounding_box()["y"] - near.bounding_box()["y"] < 300
    near.select_option("1")
    expect(count).to_contain_text("(run B, iter 1)")

    page.get_by_role("link", name="Link to sad1").click()
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect_rows("sad1")
    expect(page.locator(".row")).to_be_in_viewport()
    expect(page.locator("#legend")).to_contain_text("Outlined: run B, iter 1.")

    page.locator(".heat:visible tr", has_text="happy").get_by_role("button").last.click()
    expect_rows("happy4", "happy5", "happy6", "happy7")
    page.locator(".heat:visible button").last.click()
    expect(count).to_contain_text("10 of 16 rows")

    page.locator(".overview").get_by_text("1 row with a clip left out").click()
    expect_rows("sad7")
    page.locator(".notice").get_by_text("1 row with a clip that failed").click()
    expect_rows("sad6")
    choose(page, "Failure in run A", "Left out: outage")
    expect_rows("sad7")
    page.get_by_text("Clear filters").click()
    page.get_by_label("Search").fill("empty audio")
    expect_rows("sad6")
    assert not scrolls_sideways(page)


def test_an_edit_that_changed_nothing_is_not_shown_as_right(page):
    names = ("copied", "resaved", "edited", "wrong")
    items = [Item(name, name, "en", "ann", "sad") for name in names]
    before = {name: clip_at(f"0/{name}.wav") for name in names}
    soundfile.write("resaved.flac", *soundfile.read(before["resaved"].path))
    resaved = inspect_clip(Path("resaved.flac").absolute())
    after = before | {"resaved": resaved, "edited": clip_at("1/edited.wav")}
    outcomes = [
        outcome_of(item, n, "happy" if item.id == "wrong" else "sad", clips[item.id])
        for item in items
        for n, clips in enumerate((before, after))
    ]
    original = {"original": before["copied"]}
    edits = [Item(name, name, "", "", "add", inputs=original) for name in ("idle", "done")]
    signals = [
        Outcome(i.id, None, clip_at(f"{i.id}.wav"), values={"signal_faith": 1, "unchanged": value})
        for i, value in zip(edits, (100, 0), strict=True)
    ]
    critique = task_from(edits, signals, "critique", [SIGNAL_FAITH, UNCHANGED])
    built = open_report(page, saved("mine", task_from(items, outcomes), critique))
    assert "3 edits changed nothing" in built.warnings[0]
    expect(page.locator(".headline strong")).to_have_text(["75.0", "1.00"])
    assert table_of(page, ".confusion")[1] == ["sad", "3 2 unchanged", "1"]
    for result, rows in (
        ("right", ["edited"]),
        ("wrong", ["wrong"]),
        ("unchanged", ["copied", "resaved", "wrong"]),
    ):
        choose(page, "Result", result)
        assert shown_ids(page) == rows
    expect(page.locator(".chosen.right")).to_have_count(0)
    expect(page.locator(".chosen")).to_contain_text(["No change from iter 0."] * 3)
    choose(page, "Task", "critique")
    expect(page.locator(".sample.unchanged")).to_contain_text("No change from the original.")
    choose(page, "Result", "right")
    assert shown_ids(page) == ["done"]


IS_UNCOVERED = """() => {
  const focused = document.activeElement, box = focused.getBoundingClientRect();
  const [x, y] = [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
  const edges = [[box.left + 2, y], [box.right - 2, y], [x, box.top + 2], [x, box.bottom - 2]];
  return edges.every((point) => focused.contains(document.elementFromPoint(...point)));
}"""


def test_a_phone_hides_nothing(page):
    speakers = [f"a_speaker_with_a_long_name_{n}" for n in range(8)]
    voice = clip_at("voice.wav").path
    items = [
        Item(f"{label}{n}", f"text {n}", "en", name, label, voice, "What the voice says.")
        for label in ("sad", "surprised")
        for n, name in enumerate(speakers)
    ]
    page.set_viewport_size(PHONE)
    open_report(page, saved("mine", task_from(items, [outcome_of(i, 0, "sad") for i in items])))
    hint = page.locator(".card:has(.heat) .more-columns")
    expect(hint).to_have_text(re.compile(r"^\d more columns →$"))
    expect(page.locator(".card:has(.confusion) .more-columns")).to_be_hidden()
    page.keyboard.press("Tab")
    page.locator(".heat button").first.focus()
    for key, words in (("ArrowRight", r"^← \d more columns$"), ("ArrowLeft", r"^\d more")):
        for _ in speakers:
            page.keyboard.press(key)
            assert page.evaluate(IS_UNCOVERED)
        expect(hint).to_have_text(re.compile(words))

    assert page.locator("[title]:not(.grid button)").count() == 0
    cut_off = "s => s.scrollWidth > s.clientWidth || s.scrollHeight > s.clientHeight + 2"
    assert not page.locator(".grid th span").evaluate_all(f"all => all.some({cut_off})")
    expect(page.locator(".score")).to_contain_text("higher is better")
    for cell in (page.locator(".heat button").first, page.locator(".confusion button").last):
        cell.click()
        expect(page.locator(".chosen").first).to_be_in_viewport(ratio=0.9)
        expect(page.locator("#cell-note")).to_have_text(cell.get_attribute("title"))
    page.get_by_text("Its words").first.click()
    expect(page.get_by_text("What the voice says.").first).to_be_visible()

    button = page.locator(".play:enabled").nth(3)
    button.evaluate("b => scrollBy(0, b.getBoundingClientRect().bottom - innerHeight + 20)")
    button.click()
    assert page.evaluate(IS_UNCOVERED)


def test_a_public_page_plays_its_copies(page, mine):
    stepeval("report", mine, "-o", "out/r.html", "--public", "--link-audio", "--name", "Ours")
    shutil.rmtree("clips")
    page.goto(Path("out/r.html").absolute().as_uri())
    assert play(page, "iter 1 of sad-ann-0") == pytest.approx(0.8, abs=0.1)
    expect(page.locator("h1")).to_have_text("Ours")


@pytest.mark.parametrize(
    ("script", "fault"),
    [("console.error('oops')", "console error: oops"), ("null.x", "uncaught")],
)
def test_the_watch_on_a_page_can_fail(chromium, script, fault):
    Path("bad.html").write_text(f"<script>{script}</script>")
    with pytest.raises(AssertionError, match=fault), watched_page(chromium) as watched:
        watched.goto(Path("bad.html").absolute().as_uri())


def test_the_watch_sees_a_request(chromium):
    with Gemini() as server:
        Path("bad.html").write_text(f'<img src="{server.url}/a.png">')
        with pytest.raises(AssertionError, match="outside request"), watched_page(chromium) as seen:
            seen.goto(Path("bad.html").absolute().as_uri())
