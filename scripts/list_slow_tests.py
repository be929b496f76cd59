"""List the tests that `make check` leaves out, from their times in the last `make test`."""

from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

REPOSITORY = Path(__file__).resolve().parents[1]
QUICK_SHARE = 0.1
"""Of the whole suite's time. The quickest tests are kept until they have used it."""

seconds: Counter[str] = Counter()
for case in ElementTree.parse(REPOSITORY / ".pytest_cache/times.xml").iter("testcase"):
    file = case.attrib["classname"].removeprefix("tests.").replace(".", "/")
    seconds[f"{file}.py::{case.attrib['name'].partition('[')[0]}"] += float(case.attrib["time"])

slow, left = [], seconds.total()
for name, time in seconds.most_common():
    if left > QUICK_SHARE * seconds.total():
        slow.append(f"{name}\n")
        left -= time
(REPOSITORY / "tests/slow.txt").write_text("".join(sorted(slow)), encoding="utf-8")
print(f"`make check` leaves out {len(slow)} of {len(seconds)} test functions.")
