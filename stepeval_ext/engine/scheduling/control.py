"""Stopping a run's calls: for a reason that a service gave, or for Ctrl-C or SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import notice
from stepeval_ext.services.quotas import DailyQuota

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class StopReason:
    cause: str
    detail: str
    bad_input: bool = False
    """Whether the user must change a key, a model or a setting."""
    always_fails: bool = False
    """Whether the run fails even if its coverage is high enough."""
    quota: DailyQuota | None = None
    """The daily quota that is spent, if that is the cause."""
    time_needed: str = ""
    """How many more days the run needs within that quota, once the calls left are counted."""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail.rstrip('.')}. {self.time_needed}".removesuffix(". ")


INTERRUPTED = StopReason("interrupted", "Ctrl-C or SIGTERM", always_fails=True)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as one Ctrl-C, unless the program handles that signal itself."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    pid, received = os.getpid(), False

    def handle(*_: object) -> None:
        nonlocal received
        if os.getpid() != pid:  # a child that a user's system forked must still end
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        # `timeout` sends it twice, and a second Ctrl-C would drop the calls in flight.
        if not received:
            received = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class RunControl:
    """After a stop no call starts. Calls in flight still finish, because they are paid for."""

    def __init__(self) -> None:
        self.stop_reason: StopReason | None = None
        self.abandoned = False
        """Whether the user has pressed Ctrl-C twice, which drops the calls in flight."""

    def stop(self, reason: StopReason) -> None:
        """Keep the first reason, unless the run could pass with it and cannot with this one."""
        first = self.stop_reason
        if not first or (reason.bad_input and not (first.bad_input or first.always_fails)):
            self.stop_reason = reason

    def interrupt(self) -> None:
        """Handle one Ctrl-C."""
        if self.stop_reason is INTERRUPTED:
            self.abandoned = True
        else:
            self.stop_reason = INTERRUPTED
            notice("waiting for the calls in flight. Ctrl-C again drops them.")

    def wait_for(self, calls: Future[None], on_poll: Callable[[], None]) -> None:
        """Wait for calls that run on another thread, and handle Ctrl-C meanwhile."""
        while not calls.done():
            try:
                wait([calls], timeout=_POLL_SECONDS)
                on_poll()
            except KeyboardInterrupt:
                self.interrupt()
        on_poll()
        calls.result()

    def raise_for_bad_input(self) -> None:
        if self.stop_reason and self.stop_reason.bad_input:
            raise InputError(f"{self.stop_reason}. All valid verdicts are kept.")
