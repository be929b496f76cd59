"""The pacing policy and the outage policy, on a fake clock."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepeval_ext.engine.scheduling.rate_limit import MAX_RATE, MIN_RATE, AdaptiveRateLimiter
from stepeval_ext.engine.scheduling.retry import DOWN_AFTER_FAULTS, CircuitBreaker
from tests.standins.quotas import HINTS, FixedWindow, Queue, SlidingWindow, TokenBucket
from tests.support.simulation import simulate

every_hint = pytest.mark.parametrize("hint", HINTS)


@every_hint
@pytest.mark.parametrize("counting", [SlidingWindow, FixedWindow])
@pytest.mark.parametrize(
    ("quota", "window", "seconds", "reply"),
    [
        (20, 2, 70, 1),
        (60, 2, 70, 1),
        (100, 2, 70, 1),
        (20, 10, 120, 1),
        (1000 / 60, 60, 600, 8),
        (2000 / 60, 60, 180, 14),
    ],
)
def test_an_unknown_quota_is_found_and_held(counting, quota, window, seconds, reply, hint):
    traffic = simulate(counting(quota, window), seconds, hint, reply)
    assert len(traffic.admitted) >= 0.9 * quota * seconds
    assert traffic.refused_share < 0.05


@settings(max_examples=40)
@given(
    st.integers(15, 150), st.sampled_from(list(HINTS)), st.floats(0.002, 0.2), st.integers(0, 99)
)
def test_so_is_any_short_quota_however_late_its_refusals(quota, hint, refusal, seed):
    traffic = simulate(SlidingWindow(quota, 2), 90, hint, refusal=refusal, seed=seed)
    assert traffic.per_second() >= 0.9 * quota
    assert traffic.refused_share < 0.05


@every_hint
def test_a_token_bucket_is_used_in_full(hint):
    assert simulate(TokenBucket(50, 2), 70, hint).per_second() > 0.95 * 50


@every_hint
@pytest.mark.parametrize(("before", "after"), [(60, 20), (20, 60), (10, 100)])
def test_a_quota_that_changes_is_followed(before, after, hint):
    traffic = simulate(SlidingWindow(before, 2), 120, hint, change=(30, after))
    assert traffic.per_second(60, 120) >= 0.9 * after
    assert traffic.refused_share < 0.05


@every_hint
def test_a_window_that_an_earlier_run_filled_is_not_taken_for_a_quota_of_nothing(hint):
    quota = SlidingWindow(1000 / 60, 60)
    for _ in range(1000):
        quota.admit(-5)
    assert simulate(quota, 660, hint, reply=8).per_second(60, 660) >= 0.9 * 1000 / 60


@pytest.mark.parametrize("hint", ["exact", "absent"])
@pytest.mark.parametrize(("noise", "least"), [(0.02, 0.9), (0.1, 0.85), (0.2, 0.7)])
@pytest.mark.parametrize(
    ("quota", "window", "seconds", "reply"), [(40, 2, 70, 1), (1000 / 60, 60, 180, 14)]
)
def test_random_refusals_are_made_up_for(quota, window, seconds, reply, noise, least, hint):
    for seed in range(3):
        traffic = simulate(
            SlidingWindow(quota, window), seconds, hint, reply, noise=noise, seed=seed
        )
        assert len(traffic.admitted) >= least * quota * seconds
        assert traffic.refused_share < noise + 0.08


@pytest.mark.parametrize(("slots", "seconds"), [(1, 1), (1, 10), (4, 8), (256, 20)])
def test_a_queueing_server_is_kept_busy_and_no_call_times_out(slots, seconds):
    server = Queue(slots, seconds)
    traffic = simulate(server, 1200, reply=server.reply_at, most=10_000)
    assert len(traffic.waits) >= 0.95 * server.per_second * 1200
    assert traffic.timed_out == 0
    assert max(traffic.waits) < max(200, 110 / server.per_second)


def test_a_fast_server_is_not_sent_minutes_of_audio_to_hold():
    server = Queue(50, 1)
    traffic = simulate(server, 90, reply=server.reply_at, most=10_000)
    assert len(traffic.waits) >= 0.95 * 50 * 90
    assert max(traffic.waits) < 20


def test_replies_that_become_much_slower_are_not_taken_for_a_queue_for_long():
    quota = SlidingWindow(1000 / 60, 60)
    traffic = simulate(quota, 420, reply=lambda now: now + (1 if now < 100 else 20))
    assert traffic.per_second(180, 420) >= 0.9 * 1000 / 60


def test_slow_replies_are_not_taken_for_a_queue():
    traffic = simulate(SlidingWindow(1000 / 60, 60), 420, reply=45, most=10_000)
    assert traffic.per_second(120, 420) >= 0.9 * 1000 / 60


def test_no_call_starts_before_the_delay_that_was_asked_for():
    limiter = AdaptiveRateLimiter()
    limiter.started(0)
    limiter.started(0.1)
    limiter.refused(0.1, 0.15, retry_after=12)
    assert limiter.delay(0.15) == pytest.approx(12)


@given(
    st.lists(
        st.tuples(st.floats(0, 400), st.booleans(), st.none() | st.floats(0, 100)), max_size=60
    )
)
def test_no_order_of_events_stops_it_or_sets_it_loose(events):
    limiter, now, in_flight = AdaptiveRateLimiter(), 0.0, []
    for gap, refuse, hint in events:
        now += gap
        if refuse and in_flight:
            limiter.refused(in_flight.pop(0), now, hint)
        else:
            now += max(0, limiter.delay(now))
            limiter.started(now)
            in_flight.append(now)
        assert MIN_RATE <= limiter.rate <= MAX_RATE
        assert limiter.delay(now) < math.inf


def minutes_until_it_gives_up(breaker):
    now, calls = 0.0, 0
    while not breaker.should_abort_after_fault(now):
        now += max(0.01, breaker.delay(now))
        breaker.started(now)
        calls += 1
    return now / 60, calls


def test_an_outage_is_probed_for_five_minutes_and_a_wrong_address_for_seconds():
    minutes, calls = minutes_until_it_gives_up(CircuitBreaker())
    assert minutes < 0.5
    breaker = CircuitBreaker()
    breaker.answered(parsed=True)
    minutes, calls = minutes_until_it_gives_up(breaker)
    assert 5 < minutes < 5.5
    assert calls < 100


def test_an_outage_ends_the_run_even_when_only_retries_are_left():
    breaker = CircuitBreaker()
    for _ in range(DOWN_AFTER_FAULTS):
        assert not breaker.should_abort_after_fault(0)
    assert breaker.should_abort_after_fault(16, first_of_job=False)


def test_one_answer_ends_an_outage():
    breaker = CircuitBreaker()
    for _ in range(DOWN_AFTER_FAULTS):
        breaker.should_abort_after_fault(0)
    assert breaker.delay(0) > 0
    breaker.answered(parsed=True)
    assert breaker.delay(0) == 0


def test_one_early_refusal_does_not_slow_a_whole_run():
    limiter, now = AdaptiveRateLimiter(), 0.0
    for call in range(1000):
        now += max(limiter.delay(now), 0)
        limiter.started(now)
        if call == 3:
            limiter.refused(now, now + 0.1, retry_after=3)
    assert now < 90
