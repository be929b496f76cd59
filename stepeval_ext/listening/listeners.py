"""The server's state: which trials each listener was given, and what they have answered.

Both are appended to files before the listener is told, so a restart after a kill loses nothing.
"""

import math
import os
import secrets
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

from pydantic import AwareDatetime, TypeAdapter, ValidationError
from pydantic_core import to_json

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import format_list, warn
from stepeval_ext.io.files import read_bytes
from stepeval_ext.listening.key import ANSWERS_FILE, KEY_FILE, SITE_FOLDER, Key
from stepeval_ext.listening.site.build import CHECKS_IN_GROUP, TRIALS_IN_GROUP
from stepeval_ext.listening.site.manifest import read_manifest

LISTENERS_FILE = "listeners.log"
MAX_LISTENERS = 10_000
HOLD = timedelta(minutes=10)
"""How long after a listener's last answer their other trials still count as taken."""
_RANDOM = secrets.SystemRandom()


class RefusedError(Exception):
    """A request that the page would not have made, or that the test has no room for."""


@dataclass(frozen=True)
class Assignment:
    listener: str
    code: str
    time: AwareDatetime
    languages: tuple[str, ...]
    trials: tuple[str, ...]
    """With the attention checks. The page adds the headphone check, and sets the order."""


@dataclass(frozen=True)
class _SavedAnswer:
    listener: str
    trial: str
    answer: str | None
    """None takes back the listener's earlier answer."""
    time: AwareDatetime | None = None


class Listeners:
    def __init__(self, folder: Path, key: Key, completion_code: str | None = None) -> None:
        """Read what was saved in `folder`. Without `completion_code`, each gets their own."""
        self._folder, self._key, self._completion_code = folder, key, completion_code
        self._site = read_manifest(folder / SITE_FOLDER)
        self._checks = {check.id: check for check in key.checks}
        if self._site.screens.keys() != {*self._checks, *(trial.id for trial in key.trials)}:
            raise InputError(
                f"{folder / SITE_FOLDER} and {folder / KEY_FILE} are of two different tests. "
                "Restore the pair that `stepeval listen make` wrote."
            )
        texts = {(task.name, i.id): i.text or i.id for task in key.tasks for i in task.items}
        self._texts = {trial.id: texts[trial.task, trial.item_id] for trial in key.trials}
        self._load()

    def _load(self) -> None:
        self.assignments: dict[str, Assignment] = {}
        self._answers: dict[str, dict[str, str]] = defaultdict(dict)
        self._last_seen: dict[str, datetime] = {}
        # Rows of an earlier test in the same folder are ignored.
        for assignment in _read(self._folder / LISTENERS_FILE, Assignment):
            if self._site.screens.keys() >= set(assignment.trials):
                self._add_assignment(assignment)
        for saved in _read(self._folder / ANSWERS_FILE, _SavedAnswer):
            if saved.trial in self._site.screens:
                self._add_answer(saved)
        self._sizes = self._file_sizes()

    def prepare_for(self, test: str | None) -> None:
        """Refuse the page of another test, and notice files that were cleared, as after a pilot."""
        if test not in (None, self._site.id):
            raise RefusedError("This page is of another test.")
        if self._sizes != self._file_sizes():
            self._load()

    def start(
        self,
        listener: str,
        languages: Collection[str],
        now: datetime,
        *,
        unsent: Collection[str] = (),
        may_change: bool = False,
    ) -> Assignment:
        """Give a new listener the trials that most need answers, and a known one theirs again.

        Args:
            unsent: Trials whose answers the page still has to send. A new share includes them.
            may_change: Whether a known listener gets a new share, if their languages are others.
        """
        earlier = self.assignments.get(listener)
        if earlier and (not may_change or {*languages} == {*earlier.languages}):
            return earlier
        if earlier and self.code(listener):
            return earlier
        if not earlier and len(self.assignments) >= MAX_LISTENERS:
            raise RefusedError(f"The test has reached its limit of {MAX_LISTENERS:,} listeners.")
        known, begun = {"", *languages}, {*unsent, *self._answers[listener]}
        possible = [trial.id for trial in self._key.trials if trial.lang in known]
        if not possible:
            raise RefusedError("The test has no trial in those languages.")
        by_need = sorted(self._by_need(possible, now), key=lambda trial: trial not in begun)
        trials = by_need[: self._key.trials_per_listener]
        trials += self._attention_checks(len(trials), known, begun)
        # An answer in a language that the listener does not know was a guess. Checks still count.
        for trial in self._answers[listener].keys() - {*possible, *self._checks}:
            self._save(_SavedAnswer(listener, trial, None, now))
        code = self._completion_code or secrets.token_hex(4).upper()
        # Sorted, so that a check's place in the list does not give it away.
        self._save(Assignment(listener, code, now, tuple(languages), tuple(sorted(trials))))
        return self.assignments[listener]

    def _attention_checks(self, trials: int, languages: set[str], begun: set[str]) -> list[str]:
        """Take the checks of whole groups, since those of one group have different answers."""
        groups = [
            [each for each in group if each in self._checks]
            for group in _RANDOM.sample(self._site.groups, len(self._site.groups))
            if self._site.screens[group[0]].lang in languages
        ]
        wanted = CHECKS_IN_GROUP * math.ceil(trials / TRIALS_IN_GROUP)
        checks: list[str] = []
        for group in sorted(groups, key=begun.isdisjoint):
            if len(checks) < wanted:
                checks += group
        return checks

    def answer(self, listener: str, trial: str, answer: str, now: datetime) -> bool:
        """Save an answer, unless the listener has given one already. Return whether it is new."""
        if listener not in self.assignments:
            raise RefusedError("This listener has not started.")
        if trial not in self._asked(listener):
            raise RefusedError("This listener was not given that trial.")
        if all(answer != choice.answer for choice in self._site.screens[trial].choices):
            raise RefusedError("That is not one of the trial's choices.")
        if trial in self._answers[listener]:
            return False
        self._save(_SavedAnswer(listener, trial, answer, now))
        return True

    def answered(self, listener: str) -> Mapping[str, str]:
        return self._answers[listener]

    def code(self, listener: str) -> str | None:
        """Return the completion code, once the listener has answered everything."""
        if self._asked(listener) - self._answers[listener].keys():
            return None
        return self._completion_code or self.assignments[listener].code

    def trials_done(self, now: datetime) -> int:
        """Count the trials that have all the answers that they need."""
        answered, _ = self._counts(now)
        return sum(answered[t.id] >= self._key.answers_per_trial for t in self._key.trials)

    def _by_need(self, trials: Sequence[str], now: datetime) -> list[str]:
        answered, held = self._counts(now)
        # In a tie, a held trial comes first: its listener may have just left.
        need = {trial: (answered[trial] + held[trial], answered[trial]) for trial in trials}
        # Then a new text comes first, since one clip of a text can suggest the answer to another.
        repeats, seen = {}, Counter[str]()
        for trial in sorted(_RANDOM.sample(trials, len(trials)), key=need.__getitem__):
            repeats[trial] = seen[self._texts[trial]]
            seen[self._texts[trial]] += 1
        return sorted(repeats, key=lambda trial: (need[trial], repeats[trial]))

    def _asked(self, listener: str) -> set[str]:
        return {*self._site.headphones, *self.assignments[listener].trials}

    def _counts(self, now: datetime) -> tuple[Counter[str], Counter[str]]:
        """Count each trial's answers, and the listeners who are still to answer it.

        Those whom scoring will leave out do not count, so their trials go to others.
        """
        answered: Counter[str] = Counter()
        held: Counter[str] = Counter()
        for listener, assignment in self.assignments.items():
            given = self._answers[listener]
            checks = [self._checks[trial] for trial in given if trial in self._checks]
            if any(given[check.id] not in check.accepted for check in checks):
                continue
            if now - self._last_seen[listener] < HOLD:
                held.update(trial for trial in assignment.trials if trial not in given)
            elif self._checks and all(check.kind != "attention" for check in checks):
                continue
            answered.update(given.keys())
        return answered, held

    def _save(self, row: Assignment | _SavedAnswer) -> None:
        if isinstance(row, Assignment):
            _append(self._folder / LISTENERS_FILE, row)
            self._add_assignment(row)
        else:
            _append(self._folder / ANSWERS_FILE, row)
            self._add_answer(row)
        self._sizes = self._file_sizes()

    def _file_sizes(self) -> list[int]:
        paths = self._folder / LISTENERS_FILE, self._folder / ANSWERS_FILE
        return [path.stat().st_size if path.is_file() else 0 for path in paths]

    def _add_assignment(self, assignment: Assignment) -> None:
        self.assignments[assignment.listener] = assignment
        self._last_seen[assignment.listener] = assignment.time

    def _add_answer(self, saved: _SavedAnswer) -> None:
        if saved.answer is None:
            self._answers[saved.listener].pop(saved.trial, None)
        else:
            self._answers[saved.listener].setdefault(saved.trial, saved.answer)
        if saved.time:
            self._last_seen[saved.listener] = saved.time


_Row = TypeVar("_Row", Assignment, _SavedAnswer)


def _read(path: Path, kind: type[_Row]) -> Iterator[_Row]:
    adapter = TypeAdapter(kind)
    skipped = []
    lines = read_bytes(path).removeprefix(BOM_UTF8).splitlines() if path.is_file() else []
    for number, line in enumerate(lines, start=1):
        try:
            yield adapter.validate_json(line)
        except ValidationError:
            if line.strip():
                skipped.append(str(number))
    # A kill can leave a line incomplete. No listener was told that it was saved.
    if skipped:
        warn(f"Skipping lines of {path} that are not complete rows: {format_list(skipped)}.")


def _append(path: Path, row: Assignment | _SavedAnswer) -> None:
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.write(b"\n")  # ends an incomplete line
        file.write(to_json(row) + b"\n")
        file.flush()
        os.fsync(file.fileno())
