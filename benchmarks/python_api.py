"""`evaluate` beside `lm_eval.simple_evaluate`, when every clip and verdict is stored.

python -m benchmarks.python_api
"""

import json

from benchmarks.measure import measure, scratch, table
from tests.standins.gemini import Gemini
from tests.support.benchmark import REPOSITORY
from tests.support.commands import BASE_INSTALL, EMOTION
from tests.support.making import MARKER

ROWS = 48
CALLS = {
    "simple_evaluate": (
        "import lm_eval",
        f"lm_eval.simple_evaluate('stepeval', 'system={MARKER}', ['{EMOTION}'], limit={ROWS})",
    ),
    "evaluate": (
        "import stepeval_ext",
        f"stepeval_ext.evaluate('system={MARKER}', '{EMOTION}', limit={ROWS})",
    ),
}
SCRIPT = """
import json, time
seconds = []
for _ in range(2):
    started = time.process_time()
    {}
    {}
    seconds.append(time.process_time() - started)
json.dump(seconds, open("seconds.json", "w"))
"""


def timed(name, folder, server):
    """The CPU seconds of a new process's first call, with its imports, and of its second."""
    script = SCRIPT.format(*CALLS[name])
    variables = {
        "MARKER_LOG": str(folder / "log.jsonl"),
        "PYTHONPATH": f"{BASE_INSTALL}:{REPOSITORY}",
    }
    measure("python", "-c", script, folder=folder, url=server.url, **variables)
    return json.loads((folder / "seconds.json").read_text())


def rows(folder, server):
    timed("evaluate", folder, server)
    paid = len(server.calls)
    seconds = [timed(name, folder, server) for name in CALLS]
    assert len(server.calls) == paid, "a timed call asked the judge"
    for n, title in enumerate(["first in a process, with imports", "second"]):
        theirs, ours = (each[n] for each in seconds)
        yield title, f"{theirs:.2f} s", f"{ours:.2f} s", f"{ours / theirs:.3f}×"


if __name__ == "__main__":
    with scratch() as folder, Gemini() as server:
        table(["call", "`simple_evaluate`", "`evaluate`", "ratio"], rows(folder, server))
