"""The hook that notes a system's files, which every thread of the process runs."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from stepeval_ext.systems.worker.observer import Observer


def test_the_judges_thread_can_open_clips_while_a_systems_calls_start_and_end():
    def open_clips():
        for _ in range(100_000):
            sys.audit("open", "clip.wav", "r", os.O_RDONLY)

    observer, interval = Observer([], "system"), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(1) as judge:
            opening = judge.submit(open_clips)
            while not opening.done():
                with observer.watching():
                    pass
    finally:
        sys.setswitchinterval(interval)
    assert opening.exception() is None
    assert not observer.events
