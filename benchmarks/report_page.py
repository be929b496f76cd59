"""The report of a full run: time to build, size, and time to open and to filter in Chromium.

    python -m benchmarks.report_page

The baseline is a plain page: one table of every row, with a link for each clip, filtered by hiding
rows. The clips take 13 GB in the temporary folder.
"""

import os
import statistics
import time
from html import escape

from benchmarks.measure import measure, scratch, table
from benchmarks.report_runs import full_runs
from stepeval_ext.io.records import read_record
from tests.support.browser import launched, watched_page

SEARCHES = ["e", "en", "th", "the", "", "我", "zh", "1", "no such words", ""]
# From the event to the end of the next frame, so that layout and paint are counted.
TIMED_CHANGE = """async ([id, value]) => {
  const field = document.getElementById(id), started = performance.now();
  if (field.options) field.selectedIndex = value; else field.value = value;
  field.dispatchEvent(new Event(field.options ? "change" : "input"));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - started;
}"""
PLAIN_FILTER = """<script>
document.getElementById("choose-search").oninput = ({target}) => {
  for (const row of document.querySelectorAll("tr"))
    row.hidden = !row.textContent.toLowerCase().includes(target.value);
};</script>"""


def write_plain_page(record, path):
    parts = ['<meta charset="utf-8"><input id="choose-search"><table>']
    for task in read_record(record).tasks:
        cells = {item.id: f"<td>{escape(item.id)}<td>{escape(item.text)}" for item in task.items}
        for outcome in task.outcomes:
            replies = escape(" ".join(verdict.reply for verdict in outcome.verdicts.values()))
            link = f'<a href="{outcome.clip.path.as_uri()}">play</a>'
            cells[outcome.item_id] += f"<td>{link} {replies}"
        parts += [f'<tr class="row">{row}' for row in cells.values()]
    path.write_text("".join([*parts, "</table>", PLAIN_FILTER]), encoding="utf-8")


def in_browser(browser, path, plain):
    """Seconds to open, and milliseconds for each filter. The report shows its largest task."""
    changes = [("choose-search", words) for words in SEARCHES]
    if not plain:
        changes += [(f"choose-{key}", n) for key in ("label", "speaker", "result") for n in (1, 0)]
    with watched_page(browser) as page:
        page.set_default_timeout(600_000)
        started = time.perf_counter()
        page.goto(f"{path.as_uri()}#task=step_audio_edit_paralinguistic")
        page.locator(".row").first.wait_for()
        opened = time.perf_counter() - started
        page.locator("#choose-search").focus()
        if not plain:
            notes.append(" ".join(page.locator("#audio-note").inner_text().split()))
        return opened, [page.evaluate(TIMED_CHANGE, change) for change in changes]


def rows(folder, browser):
    first, second = full_runs(folder)
    path, baseline = folder / "page.html", None
    for name, arguments in (
        ("plain page, linked", None),
        ("`report`", [first]),
        ("`report --link-audio`", [first, "--link-audio"]),
        ("`report`, two runs", [first, second]),
    ):
        started, used = time.perf_counter(), sum(os.times()[:4])
        if arguments:
            measure("stepeval", "report", *arguments, "-o", path, folder=folder)
        else:
            write_plain_page(first, path)
        seconds, cpu = time.perf_counter() - started, sum(os.times()[:4]) - used
        opened, filters = in_browser(browser, path, plain=not arguments)
        typical = statistics.median(filters)
        baseline = baseline or typical
        yield (
            name,
            f"{seconds:.1f} s ({cpu:.1f} s of CPU)",
            f"{path.stat().st_size / 1e6:.1f} MB",
            f"{opened:.1f} s",
            f"{typical:,.0f} ms ({typical / baseline:.3f}×)",
            f"{max(filters):,.0f} ms",
        )


if __name__ == "__main__":
    notes = []
    with scratch() as folder, launched() as browser:
        headings = ("page", "build", "size", "open", "median filter", "slowest filter")
        table(headings, rows(folder, browser))
    print("", *notes, sep="\n")
