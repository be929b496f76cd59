"""Messages and progress bars. They go to standard error, so standard output has only results."""

import io
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache, partial
from typing import Protocol, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

LOG_EVERY_SECONDS = 15
MAX_COLUMNS = 100
_only_warnings = ContextVar("only_warnings", default=False)
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)


class Advance(Protocol):
    def __call__(self, note: str, completed: int | None = None) -> None:
        """Count one more step, or set the count to `completed`. Show `note` beside it."""


def printable(text: str) -> str:
    """Escape the control characters in text from users or services."""
    return "".join(c if c.isprintable() or c in "\n\u3000" else ascii(c)[1:-1] for c in text)


def escape_unencodable_output() -> None:
    """Keep a finished run from failing because the output's encoding lacks a character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def notice(message: str) -> None:
    if not _only_warnings.get():
        _print_message(message)


def warn(message: str) -> None:
    warned = _warned.get()
    if warned is None or message not in warned:
        _print_message(f"warning: {message}")
    if warned is not None:
        warned.add(message)


@contextmanager
def warn_once() -> Iterator[None]:
    """Leave out repeated warnings, such as one that each task of a run gives."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


def fit_terminal(text: str, stream: TextIO) -> str:
    """Wrap the lines for a terminal, except those of tables. A log keeps them whole, for grep."""
    if not stream.isatty():
        return text
    width = min(shutil.get_terminal_size().columns, MAX_COLUMNS)
    lines = []
    for line in text.split("\n"):
        # A line may break after a space, or after a part of a signature. The first word stays
        # with the second, which may be a long path.
        first, *words = [line] if line.startswith("|") else re.split(r"(?<=[ |])(?=[^ ])", line)
        lines.append("".join([first, *words[:1]]))
        for word in words[1:]:
            if cell_len(lines[-1] + word.rstrip()) > width:
                lines[-1:] = [lines[-1].rstrip(), "    "]
            lines[-1] += word
    return "\n".join(lines)


def _print_message(message: str) -> None:
    print(fit_terminal(f"stepeval: {printable(message)}", sys.stderr), file=sys.stderr, flush=True)


@contextmanager
def only_warnings() -> Iterator[None]:
    """Leave out notices and progress bars, for a function that is called in a loop."""
    token = _only_warnings.set(True)
    try:
        yield
    finally:
        _only_warnings.reset(token)


def _bar_console() -> Console:
    # Jupyter asks for colours as a terminal does, but cannot redraw lines. It gets a log.
    is_terminal = False if Console().is_jupyter else None
    quiet = _only_warnings.get()
    return Console(stderr=True, force_jupyter=False, force_terminal=is_terminal, quiet=quiet)


class _Display:
    """The bars of the stages that run at once, and one time to finish: the slowest stage's."""

    def __init__(self) -> None:
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[left]}", markup=False),
            TextColumn("{task.fields[note]}", markup=False),
            console=_bar_console(),
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._logged_at = time.monotonic()

    def update(self, stage: TaskID, note: str, completed: int | None) -> None:
        self.bars.start()
        self.bars.update(stage, advance=1, completed=completed, note=note)
        stages = self.bars.tasks
        seconds = max(each.time_remaining or 0 for each in stages)
        left = f"{timedelta(seconds=seconds)} left" if seconds else ""
        self.bars.update(stages[0].id, left=left)
        due = time.monotonic() - self._logged_at > LOG_EVERY_SECONDS
        if due and not self.bars.console.is_terminal:
            self._logged_at = time.monotonic()
            counts = [f"{each.description} {each.completed:.0f}/{each.total}" for each in stages]
            notice(", ".join(filter(None, [*counts, left, note])))

    def stop(self) -> None:
        # A stage that outlasts the others goes on in a display of its own.
        if any(stage.finished for stage in self.bars.tasks):
            for stage in self.bars.tasks:
                self.bars.update(stage.id, visible=stage.finished)
        self.bars.stop()


_displays: list[_Display] = []


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    """Show a bar, from the first step on. Inside another `progress`, it joins that one's display.

    In a log, print an occasional line and the finished bars.
    """
    display = _displays[-1] if _displays else _Display()
    stage = cache(partial(display.bars.add_task, title, total=total, note="", left=""))
    _displays.append(display)
    try:
        yield lambda note, completed=None: display.update(stage(), note, completed)
    finally:
        _displays.pop()
        if not _displays and display.bars.tasks:
            display.stop()


def format_list(names: Sequence[str], shown: int = 3) -> str:
    """Return the first few names, and a count of the rest."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return pluralize(int(seconds // length), unit)
    return pluralize(max(int(seconds), 0), "second")


def format_size(size: int) -> str:
    for unit, length in (("GB", 10**9), ("MB", 10**6)):
        if size >= length:
            return f"{size / length:,.1f} {unit}"
    return f"{-(-size // 1000)} kB"


def floor_percent(percent: float) -> str:
    """Round down, so that a coverage just under its limit is never shown as the limit."""
    return f"{int(percent * 100 + 1e-9) / 100:g}"


def format_dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"
