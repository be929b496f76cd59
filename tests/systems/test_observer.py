"""The hook that notes a system's files, which every thread of the process runs."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from stepeval_ext.systems.worker.observer import Observer
from tests.support.commands import EMOTION, run
from tests.support.making import MARKER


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


def test_only_a_class_that_stepeval_imports_needs_the_hook(rows):
    code = f"""
import os, sys
from stepeval_ext import evaluate
hooks, environment = [], type(os.environ)
sys.addaudithook(lambda event, _: event == "sys.addaudithook" and hooks.append(event))
class Mine:
    def generate(self, request):
        return [0.5, -0.5] * 400, 16000
for system in (Mine(), {{}}, "system={MARKER}"):  # the second is the trial
    evaluate(system, "{EMOTION}", limit=1, judge="skip", protocol="iterative", iters=[0])
    print(len(hooks), type(os.environ) is environment)
"""
    assert run("python", "-c", code).stdout.splitlines() == ["0 True", "0 True", "1 True"]
