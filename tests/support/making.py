"""Running the marking system, and reading what it did."""

import sys
from pathlib import Path

import soundfile

from tests.support.benchmark import read_jsonl
from tests.support.clips import message_in
from tests.support.commands import record_of

MARKER_FILE = Path(__file__).with_name("marker.py")
MARKER, SPEAKER = f"{MARKER_FILE}:Marker", f"{MARKER_FILE}:Speaker"
BARE_PYTHON = sys._base_executable
"""Outside the virtual environment, so without stepeval."""
NO_JUDGE = {"judge": "skip", "protocol": "iterative"}
CHECKED = 3
"""How many clips a run makes again before it reuses stored ones."""


def logged(*calls):
    """What the system has done since this was last asked with no `calls`, which takes them all."""
    log = Path("marker.log")
    entries = read_jsonl(log) if log.exists() else []
    if not calls:
        log.unlink(missing_ok=True)
    return [entry for entry in entries if not calls or entry["call"] in calls]


def said(results):
    """What each clip of a run says, or why there is none, by id and iteration."""

    def words(outcome):
        if not outcome.clip:
            return outcome.failure.cause
        with soundfile.SoundFile(outcome.clip.path) as sound:
            return message_in(sound)

    tasks = record_of(results).tasks
    return {(o.item_id, o.iteration): words(o) for task in tasks for o in task.outcomes}


def marked(rows, iterations=range(4)):
    """What the clips say if each iteration was given the one before."""
    return {
        (row["id"], n): f"{row['task_sub'] if n else 'plain'} {row['id']}{'+1+2+3'[: 2 * n]}"
        for row in rows
        for n in iterations
    }
