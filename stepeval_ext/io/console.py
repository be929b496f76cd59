"""Notices and progress. They go to standard error, which leaves standard output to results."""

import io
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 15

Advance = Callable[[str], None]
"""Count one more step as done, and show the given note beside the count."""


def printable(text: str) -> str:
    """Text from users or services, with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() or c in "\n\u3000" else ascii(c)[1:-1] for c in text)


def escape_unencodable_output() -> None:
    """A finished run must not end in an error because the output's encoding lacks a character."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def notice(message: str) -> None:
    print(f"stepeval: {printable(message)}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    notice(f"warning: {message}")


@contextmanager
def progress(title: str, total: int) -> Iterator[Advance]:
    """A bar on a terminal. In a log, a line now and then and the finished bar."""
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

    def advance(note: str) -> None:
        nonlocal logged_at
        bar.update(task, advance=1, note=note)
        if not console.is_terminal and time.monotonic() - logged_at > LOG_EVERY_SECONDS:
            logged_at = time.monotonic()
            notice(f"{title} {bar.tasks[0].completed:.0f}/{total} {note}")

    with bar:
        yield advance


def format_list(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and a count of the rest."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def floor_percent(percent: float) -> str:
    """Rounded down, so that a coverage just under its limit never reads as the limit."""
    return f"{int(percent * 100 + 1e-9) / 100:g}"


def format_dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}"
