"""A small run whose every number can be worked out by hand, and its report."""

import re
from pathlib import Path

from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Failure, Outcome, Verdict
from stepeval_ext.io.audio import inspect_clip
from stepeval_ext.report.page.build import build_page
from stepeval_ext.report.runs import read_run
from tests.support.clips import write_clip
from tests.support.records import task_from

OUTAGE = Failure("service", "outage", "HTTP 503")
CRASH = Failure("system", "empty audio")
# What the judge hears at iteration 1, by the row's id. At iteration 0 it hears "neutral".
HEARD = {
    "happy-ann-0": "happy",
    "happy-ann-1": "happy",
    "happy-bo-0": "sad",
    "happy-bo-1": CRASH,
    "sad-ann-0": "sad",
    "sad-ann-1": "neutral",
    "sad-bo-0": "sad",
    "sad-bo-1": OUTAGE,
}
TEXTS = {"ann": ["The Train is late.", "We leave at nine."], "bo": ["火车晚点了。", "九点出发。"]}


def clip_at(path, seconds=0.3):
    return inspect_clip(write_clip(Path(path).absolute(), str(path), seconds=seconds))


def outcome_of(item, iteration, heard, clip=None, reply=None):
    if heard == CRASH:
        return Outcome(item.id, iteration, None, heard, values={"accuracy": 0})
    if heard == OUTAGE:
        return Outcome(item.id, iteration, clip, heard)
    verdict = Verdict(heard, reply or f'{{"emotion": "{heard}"}}', "flash")
    values = {"accuracy": 100 * (heard == item.label)}
    return Outcome(item.id, iteration, clip, None, {"verdict": verdict}, values)


def emotion_task(folder="clips", heard=HEARD, **changes):
    """Iteration 0's clips last 0.3 s, iteration 1's 0.8 s, and the prompt voices 0.5 s."""
    items, outcomes = [], []
    for name, last in heard.items():
        label, speaker, n = name.split("-")
        voice = clip_at(f"voices/{speaker}.wav", 0.5).path
        lang = "en" if speaker == "ann" else "zh"
        item = Item(name, TEXTS[speaker][int(n)], lang, speaker, label, voice)
        items.append(item)
        for iteration, verdict in enumerate(["neutral", last]):
            clip = clip_at(f"{folder}/iter_{iteration}/{name}.wav", 0.3 + iteration / 2)
            outcomes.append(outcome_of(item, iteration, verdict, clip))
    return task_from(items, outcomes, **{"min_coverage": 80, **changes})


def write_page(*records, audio_bytes=10**6, path="report.html"):
    path = Path(path).absolute()
    built = build_page([read_run(record) for record in records], path.parent, audio_bytes)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(built.html)
    return built


def embedded_in(built):
    return re.findall(rb'id="clip-\d+">([^<]*)<', built.html)


def open_report(page, *records, path="report.html", **options):
    built = write_page(*records, path=path, **options)
    page.goto(Path(path).absolute().as_uri())
    page.locator(".row").first.wait_for()
    return built


def choose(page, menu, words):
    page.get_by_role("combobox", name=menu, exact=True).select_option(label=words)


def shown_ids(page):
    return sorted(each.split(" · ")[-1] for each in page.locator(".row header p").all_inner_texts())


def play(page, name):
    """The clip's length, once the browser has decoded it and is some way in."""
    page.get_by_role("button", name=f"Play {name}", exact=True).click()
    return playing(page)


def playing(page):
    return page.evaluate(
        """() => new Promise((done, fail) => {
          const audio = document.querySelector("audio");
          setInterval(() => audio.currentTime > 0 && done(audio.duration), 20);
          setTimeout(() => fail(new Error("nothing plays")), 20000);
        })"""
    )


def table_of(page, selector):
    rows = page.locator(f"{selector}:visible tr").all()
    return [
        [" ".join(cell.split()) for cell in row.locator("th, td").all_inner_texts()] for row in rows
    ]
