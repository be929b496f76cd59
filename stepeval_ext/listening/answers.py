"""Reading the answers to a listening test, and screening its listeners by the checks."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import format_list, pluralize
from stepeval_ext.io.files import read_bytes, user_path
from stepeval_ext.io.rows import Row, finite_number, name_key
from stepeval_ext.listening.key import (
    ANSWERS_FILE,
    ANSWERS_FOLDER,
    KEY_FILE,
    Key,
    ListenerCheck,
    Prompt,
    Trial,
)
from stepeval_ext.listening.layouts import answer_rows

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null")
_CHECK_NAMES = {"headphones": "headphone check", "attention": "attention check"}


@dataclass(frozen=True)
class ListenerAnswer:
    listener: str
    trial: str
    """The id of one of the key's `trials`."""
    answer: str
    """A key of that trial's `values`."""


@dataclass(frozen=True)
class Answers:
    kept: tuple[ListenerAnswer, ...]
    """At most one for each listener and trial. It is empty if every listener was left out."""
    left_out: Mapping[str, str]
    """The reason, by listener."""
    warnings: tuple[str, ...]
    unchecked: Mapping[str, Sequence[str]]
    """By the kind of check, the kept listeners whose files had none of it."""


def read_answers(folder: Path, key: Key, files: Sequence[Path]) -> Answers:
    """Read a test's answers, and keep those of the listeners who passed the checks.

    Args:
        folder: The test's folder. The server's file and the folder `answers` in it are read.
        key: The test's key.
        files: More answers: files that `answer_rows` reads, or folders of them.
    """
    saved = user_path(folder) / ANSWERS_FILE
    collected = _Collector(key, saved)
    if saved.is_file():
        collected.add(_saved_rows(saved, collected.warnings))
    sent = user_path(folder) / ANSWERS_FOLDER
    own = _files_in(sent) if sent.is_dir() else []
    paths = {each.resolve(): each for each in (saved, *own, *_answer_files(files))}
    for path in list(paths.values())[1:]:
        collected.add(answer_rows(path, key))
    beside = (each for each in _files_in(saved.parent) if "answers" in each.name.casefold())
    if unread := [each.name for each in beside if each.resolve() not in paths]:
        collected.warnings.append(
            f"Not reading {format_list(unread)} in {folder}. Move any answers into {sent}."
        )
    if not collected.answers:
        raise InputError(
            f"There are no answers to the test in {folder}. Collect them with `stepeval listen "
            f"serve`, or put files with the columns listener, trial and answer in {sent}."
        )
    return collected.screen()


def _answer_files(given: Sequence[Path]) -> Iterator[Path]:
    for path in map(user_path, given):
        if not path.is_dir():
            yield path
            continue
        if not (inside := _files_in(path)):
            raise InputError(
                f"{path} holds no file of answers. Put the listeners' files in it "
                f"({', '.join(_SUFFIXES)}), or name them."
            )
        yield from inside


def _files_in(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in _SUFFIXES
        and file.name != KEY_FILE
        and not file.name.startswith((".", "~$"))  # the second are Excel's lock files
    ]


def _saved_rows(path: Path, warnings: list[str]) -> Iterator[Row]:
    """Read the server's file line by line, since a kill can leave a line incomplete."""
    for number, line in enumerate(read_bytes(path).splitlines(), start=1):
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        if isinstance(fields, dict):
            yield Row(path, number, fields)
        elif line.strip():
            warnings.append(f"{path}, line {number} is not a complete answer, and was skipped.")


def _normalized(answer: str) -> str:
    """Return what answers are matched by: "4.0" is "4", and "Act coy" is "act_coy"."""
    text = unicodedata.normalize("NFKC", answer).casefold().strip()
    number = finite_number(text.replace(",", "."))
    return re.sub(r"[\s_\-\u2013:.()\[\]]+", "", text) if number is None else repr(number)


def _spellings(prompt: Prompt) -> dict[str, str]:
    """Map each way to write a choice, such as "4", "Good" or "4 - Good", to the choice."""
    shown = {
        _normalized(text): choice
        for choice, wording in prompt.choices.items()
        for words in wording.values()
        for text in (words, f"{choice} {words}")
    }
    return shown | {_normalized(choice): choice for choice in prompt.choices}


class _Collector:
    def __init__(self, key: Key, saved: Path) -> None:
        self._saved = saved
        self._trials = {trial.id.casefold(): trial for trial in key.trials}
        self._checks = {check.id.casefold(): check for check in key.checks}
        self._spellings = {trial.id: _spellings(trial.prompt) for trial in key.trials}
        # An attention check offers the choices of a real trial.
        self._any_spelling = {
            written: choice for each in self._spellings.values() for written, choice in each.items()
        }
        # The server gives every check, but another tool may have had none of some kind.
        self._kinds_in: dict[Path, set[str]] = defaultdict(set)
        self._kinds_in[saved] = {check.kind for check in key.checks}
        self._names: dict[str, str] = {}
        self.answers: dict[str, dict[str, tuple[str, Row]]] = defaultdict(dict)
        """By listener, then by the id of the trial or check."""
        self.warnings: list[str] = []

    def add(self, rows: Iterable[Row]) -> None:
        blank = []
        for row in rows:
            asked = self._asked(row)
            answer = self._answer(row, asked)
            if isinstance(asked, ListenerCheck):
                self._kinds_in[row.file].add(asked.kind)
            if answer is None and row.file == self._saved:
                # The listener has since said that they do not know the trial's language.
                self.answers[self._listener(row)].pop(asked.id, None)
            elif answer is None:
                blank.append(row)
            else:
                self._store(self._listener(row), asked.id, answer, row)
        if blank:
            self.warnings.append(
                f"{blank[0].file} has {pluralize(len(blank), 'row')} with no answer, from line "
                f"{blank[0].line} on. They count as not answered."
            )

    def _listener(self, row: Row) -> str:
        """Return one spelling of a typed name, so that "Ann" cannot escape the checks of "ann"."""
        name = row.require("listener")
        first = self._names.setdefault(name_key(name).rstrip(". "), name)
        # The server gave each of its ids trials and checks of its own.
        return name if row.file == self._saved or name in self.answers else first

    def _asked(self, row: Row) -> Trial | ListenerCheck:
        written = row.require("trial")
        asked = self._trials.get(written.casefold()) or self._checks.get(written.casefold())
        if asked is None:
            raise row.error(
                f"this test has no trial '{written[:80]}'. Use the ids in its site/trials.csv. If "
                "these are the answers to another test, give that test's folder."
            )
        return asked

    def _answer(self, row: Row, asked: Trial | ListenerCheck) -> str | None:
        written = row.text("answer") or ""
        normalized = _normalized(written)
        if isinstance(asked, Trial) and normalized in self._spellings[asked.id]:
            return self._spellings[asked.id][normalized]
        if normalized in _BLANKS:
            return None
        if isinstance(asked, ListenerCheck):
            return _normalized(self._any_spelling.get(normalized, written))
        raise row.error(
            f"'{written[:80]}' is not an answer to trial {asked.id}. Write one of "
            f"{', '.join(asked.values)}, or leave it empty."
        )

    def _store(self, listener: str, asked: str, answer: str, row: Row) -> None:
        first, earlier = self.answers[listener].setdefault(asked, (answer, row))
        if first == answer:
            return
        problem = f"listener '{listener}' gave another answer to trial {asked}"
        if row.file != self._saved:
            raise row.error(
                f"{problem} in {earlier.file}, line {earlier.line}. Remove one of the two rows, "
                "or give two people different names."
            )
        self.warnings.append(f"{row.file}, line {row.line}: {problem} before. The first counts.")

    def screen(self) -> Answers:
        kept: list[ListenerAnswer] = []
        left_out: dict[str, str] = {}
        unchecked: dict[str, list[str]] = {kind: [] for kind in _CHECK_NAMES}
        for listener, given in sorted(self.answers.items()):
            real = [
                ListenerAnswer(listener, t, given[t][0])
                for t in sorted(given)
                if t in self._spellings
            ]
            offered = {kind for _, row in given.values() for kind in self._kinds_in[row.file]}
            if reason := self._reason(listener, offered, real):
                left_out[listener] = reason
                continue
            kept += real
            for kind in self._kinds_in[self._saved] - offered:
                unchecked[kind].append(listener)
        warnings = [
            f"{pluralize(len(names), 'listener')} had no {_CHECK_NAMES[kind]} in their files, and "
            f"could not be screened by one: {format_list(names)}."
            for kind, names in unchecked.items()
            if names
        ]
        return Answers(tuple(kept), left_out, (*self.warnings, *warnings), unchecked)

    def _reason(
        self, listener: str, offered: set[str], real: Sequence[ListenerAnswer]
    ) -> str | None:
        """Say why a listener is left out, given the kinds of check that their tool had."""
        given = self.answers[listener]
        passed: dict[str, list[bool]] = {kind: [] for kind in _CHECK_NAMES if kind in offered}
        for check in self._checks.values():
            if check.id in given:
                passed[check.kind].append(given[check.id][0] in map(_normalized, check.accepted))
        failed = [
            f"{results.count(False)} of {pluralize(len(results), _CHECK_NAMES[kind])}"
            for kind, results in passed.items()
            if not all(results)
        ]
        if failed:
            return f"failed {' and '.join(failed)}"
        if not real:
            return "stopped before the first trial"
        if missed := [_CHECK_NAMES[kind] for kind, results in passed.items() if not results]:
            return f"answered no {' and no '.join(missed)}"
        if self._always_chose_the_same(listener, real):
            return "gave the same answer to every trial and attention check"
        return None

    def _always_chose_the_same(self, listener: str, real: Sequence[ListenerAnswer]) -> bool:
        """Such a listener passes by luck if they stop, or their tool does, after one check."""
        given = self.answers[listener]
        checks = [c.id for c in self._checks.values() if c.kind == "attention" and c.id in given]
        to_checks = {given[check][0] for check in checks}
        places = {[*self._trials[a.trial.casefold()].prompt.choices].index(a.answer) for a in real}
        to_trials = {_normalized(each.answer) for each in real}
        return len(places) == len(to_checks) == 1 and to_checks <= to_trials
