"""Messages and progress bars. They go to standard error, so standard output has only results."""

import io
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 15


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
    print(f"stepeval: {printable(message)}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    notice(f"warning: {message}")


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    """Show a bar on a terminal. In a log, print an occasional line and the finished bar."""
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task = bar.add_task(title, total=total, note="")
    logged_at = time.monotonic()

    def advance(note: str, completed: int | None = None) -> None:
        nonlocal logged_at
        bar.update(task, advance=1, completed=completed, note=note)
        if not console.is_terminal and time.monotonic() - logged_at > LOG_EVERY_SECONDS:
            logged_at = time.monotonic()
            notice(f"{title} {bar.tasks[0].completed:.0f}/{total} {note}")

    with bar:
        yield advance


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


def floor_percent(percent: float) -> str:
    """Round down, so that a coverage just under its limit is never shown as the limit."""
    return f"{int(percent * 100 + 1e-9) / 100:g}"


def format_dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"
