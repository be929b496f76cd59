"""The limits on calls in flight: memory, the user's setting and a server's queue."""

import time
from collections import Counter
from pathlib import Path

import pytest

from stepeval_ext.engine.scheduling import concurrency, memory
from stepeval_ext.engine.scheduling.concurrency import ConcurrencyLimit, Limit, LimitMonitor
from tests.standins.quotas import Queue
from tests.support.commands import EMOTION, evaluate, scores

pytestmark = pytest.mark.usefixtures("quick_retries")
MB = 1_000_000


@pytest.mark.parametrize(
    ("own_groups", "files", "spare"),
    [
        ("0::/", {"memory.max": 90 * MB, "memory.stat": f"anon {10 * MB}\nfile {70 * MB}"}, 80),
        (
            "0::/job/step",
            {"job/step/memory.max": "max", "job/memory.max": 50 * MB, "job/memory.stat": "anon 0"},
            50,
        ),
        (
            "5:cpu:/\n4:memory:/docker/not-mounted-here\n0::/",
            {"memory/memory.limit_in_bytes": 60 * MB, "memory/memory.stat": f"total_rss {MB}"},
            59,
        ),
    ],
    ids=["a container", "a Slurm job", "cgroup v1"],
)
def test_a_control_groups_limit_counts_but_not_its_cached_files(
    own_groups, files, spare, monkeypatch
):
    for name, text in {"own": own_groups, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", Path())
    assert memory.spare_bytes(None) == spare * MB
    assert memory.spare_bytes(1000) > 900_000 * MB


def test_calls_get_more_memory_only_on_request_and_never_more_than_is_spare():
    limit, held = ConcurrencyLimit(None, flex=False, spare_bytes=10_000 * MB), []
    while not held or limit.allow_more_memory():
        while not limit.reached(0):
            limit.add(100 * MB, 0)
        held.append(limit.calls)
    assert (held, limit.reached(0)) == ([6, 12, 20], Limit.MEMORY)


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "since_quota", "named"),
    [
        (50, 0, 100, Limit.MEMORY),
        (50, 0, 20, None),
        (20, 0, 100, None),
        (50, 45, 100, Limit.PROCESSOR),
    ],
)
def test_a_limit_is_named_if_it_held_for_most_of_a_minute_and_the_quota_did_not(
    seconds, cpu_seconds, since_quota, named
):
    monitor = LimitMonitor()
    monitor.waited(Limit.MEMORY, seconds, cpu_seconds)
    assert monitor.review(since_quota) is None
    monitor.waited(None, 60 - seconds, 0)
    assert monitor.review(since_quota) is named


@pytest.mark.parametrize(
    ("setting", "value", "calls"), [("memory_gb", 0.01, 1), ("num_workers", 2, 2)]
)
def test_a_run_that_a_setting_slows_says_so_once_and_finishes(
    emotion_rows, gemini, setting, value, calls, monkeypatch, capsys
):
    monkeypatch.setattr(concurrency, "_PERIOD", 0.5)
    gemini.latency = 0.1 * calls
    assert scores(evaluate(EMOTION, settings={setting: value}), EMOTION)["coverage"] == 100
    assert gemini.most_in_flight == calls
    (advice,) = [line for line in capsys.readouterr().err.splitlines() if "go faster" in line]
    assert setting in advice


def test_a_call_waits_its_turn_in_a_queue_but_not_for_a_reply_that_never_comes(
    emotion_rows, gemini, monkeypatch
):
    monkeypatch.setattr(concurrency, "REPLY_TIMEOUT", 2)
    server = Queue(slots=1, seconds=0.25)
    gemini.latency = lambda call: (
        3600 if len(gemini.calls) == 1 else server.reply_at(call.at) - time.monotonic()
    )
    assert scores(evaluate(EMOTION), EMOTION)["coverage"] == 100
    asked = Counter(call.says for call in gemini.calls)
    assert [says for says in asked if asked[says] > 1] == [gemini.calls[0].says]
