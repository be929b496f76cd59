"""How many rows of a filter can be played on a report of the default size.

    python -m benchmarks.report_audio

The clips take 8 GB in the temporary folder.
"""

import json
import random
from collections import Counter

from benchmarks.measure import measure, scratch, table
from benchmarks.report_runs import clip_writer
from stepeval_ext.core.items import Item
from stepeval_ext.core.outcomes import Outcome, Verdict
from stepeval_ext.io.records import read_record
from tests.support.benchmark import benchmark_rows
from tests.support.browser import launched, watched_page
from tests.support.records import EMOTION, saved, task_from

# For each target: how often it is heard at iteration 3, and what is most often heard instead.
HEARD = {
    "angry": (0.85, "surprised"),
    "fear": (0.45, "sad"),
    "happy": (0.8, "surprised"),
    "sad": (0.85, "fear"),
    "surprised": (0.65, "happy"),
}


def two_revisions(folder):
    """The records of two revisions of one system. The second draws a third of its verdicts anew."""
    write, rows = clip_writer(folder / "clips"), benchmark_rows("emotion")
    voices = {name: write().path for name in sorted({row["speaker"] for row in rows})}
    items = [
        Item(r["id"], r["gen_text"], r["lang"], r["speaker"], r["task_sub"], voices[r["speaker"]])
        for r in rows
    ]

    def outcome(item, iteration, revision):
        redrawn = revision == "v2" and random.Random(item.id).random() < 1 / 3
        chance = random.Random(f"{item.id} {iteration} {redrawn}")
        share, instead = HEARD[item.label]
        others = [label for label in HEARD if label != item.label]
        heard = instead if chance.random() < 0.65 else chance.choice(others)
        if chance.random() < share - 0.1 * (3 - iteration) + 0.05 * redrawn:
            heard = item.label
        verdicts = {"verdict": Verdict(heard, json.dumps({"emotion": heard}), "flash")}
        values = {"accuracy": 100 * (heard == item.label)}
        return Outcome(item.id, iteration, write(), None, verdicts, values)

    return [
        saved(
            "Mine",
            task_from(items, [outcome(i, n, revision) for i in items for n in range(4)], EMOTION),
            folder=folder / revision,
            system_arguments={"system": "my.py:Mine", "revision": revision},
        )
        for revision in ("v1", "v2")
    ]


def main_mistakes(record):
    (task,) = read_record(record).tasks
    labels = {item.id: item.label for item in task.items}
    wrong = (o for o in task.outcomes if o.iteration == 3 and not o.values["accuracy"])
    pairs = Counter((labels[o.item_id], o.verdicts["verdict"].value) for o in wrong)
    return ["label={}&question=verdict&heard={}".format(*pair) for pair, _ in pairs.most_common(5)]


def rows(folder, browser):
    first, second = two_revisions(folder)
    mistakes, path = main_mistakes(first), folder / "page.html"
    for name, records, filters in (
        ("one run", [first], mistakes),
        ("two runs", [first, second], [*mistakes, "differ=any"]),
    ):
        measure("stepeval", "report", *records, "-o", path, folder=folder)
        for wanted in filters:
            with watched_page(browser) as page:
                page.goto(f"{path.as_uri()}#{wanted}")
                page.locator(".row").first.wait_for()
                note = " ".join(page.locator("#audio-note").inner_text().split())
                yield name, wanted, page.locator("#count").inner_text(), note


if __name__ == "__main__":
    with scratch() as folder, launched() as browser:
        table(("page", "filter", "count", "note"), rows(folder, browser))
