"""Ends a call on this thread that takes too long, by raising an exception inside it."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class TimeIsUp(BaseException):
    """Not an `Exception`, so that the system's own handlers let it pass."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeIsUp` in the block after that long. Code in C gets it when it returns or waits."""
    thread, running = threading.get_ident(), True
    by_signal = threading.current_thread() is threading.main_thread() and sys.platform != "win32"

    def on_signal(*_: object) -> None:
        if running and expired.is_set():
            raise TimeIsUp

    def interrupt() -> None:
        expired.set()
        if by_signal:  # only a signal ends a sleep, or a wait for a socket or a lock
            signal.pthread_kill(thread, signal.SIGURG)
        elif running:
            exception = ctypes.py_object(TimeIsUp)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)

    expired, timer = (
        threading.Event(),
        threading.Timer(min(seconds, threading.TIMEOUT_MAX), interrupt),
    )
    with ExitStack() as restore:
        if by_signal:
            # Programs use SIGALRM themselves. This one is ignored if it comes late.
            before = signal.signal(signal.SIGURG, on_signal)
            restore.callback(signal.signal, signal.SIGURG, before or signal.SIG_DFL)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            running = False
            timer.cancel()
