"""An ordinary account's limits: spending in ten minutes, calls in a day, and flex capacity."""

import pytest

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.services.quotas import DailyQuota
from tests.standins.gemini import OVERLOADED, SPENT_MINUTES, spent_day
from tests.standins.judge import repeat_the_clip
from tests.support.commands import EMOTION, evaluate_system, scores
from tests.support.fake_clock import DAY, Account, FakeClock, ask, questions
from tests.support.making import MARKER, logged


@pytest.fixture
def clock(monkeypatch):
    return FakeClock(monkeypatch)


def test_the_whole_benchmark_takes_three_days_on_tier_1(clock, capsys):
    account, asked, stops, seconds = Account(clock), questions(27_200), [], 0
    for day in range(3):
        clock.now = start = day * DAY + 9 * 3600
        stops.append(ask(account, asked))
        seconds += clock.now - start
    assert "resets at midnight Pacific time, 2027-01-05 08:00 UTC" in str(stops[0])
    assert (stops[1].quota.calls, stops[2]) == (10_000, None)
    assert (len(account.paid), set(account.paid.values())) == (27_200, {1})
    assert account.usd >= 0.95 * account.cap.usd * seconds / account.cap.window
    assert account.refused < 0.05 * 27_200
    assert "cap on spending in any ten minutes" in capsys.readouterr().err


@pytest.mark.parametrize(("minutes", "calls_before"), [(6, 100), (10, 0)])
def test_a_cap_that_another_run_has_spent_is_waited_out(clock, capsys, minutes, calls_before):
    account = Account(clock)
    account.script = lambda question: (
        SPENT_MINUTES if len(account.paid) >= calls_before and clock.now < 60 * minutes else None
    )
    assert ask(account, questions(400)) is None
    assert account.refused < 90
    assert clock.now < 60 * minutes + 60
    assert capsys.readouterr().err.count("waiting for the judge's service") == 1


def test_a_refusal_that_outlasts_any_cap_stops_the_run(clock):
    account = Account(clock)
    account.script = lambda question: SPENT_MINUTES
    assert ask(account, questions(20)).cause == "the rate limit does not lift"
    assert 15 * 60 < clock.now < 16 * 60


@pytest.mark.parametrize(("minutes", "answered"), [(50, 5), (70, 4)])
def test_a_flex_call_with_no_capacity_is_tried_for_an_hour(clock, minutes, answered):
    account = Account(clock)
    account.script = lambda q: OVERLOADED if q.text == "0" and clock.now < 60 * minutes else None
    assert ask(account, questions(5), tier="flex") is None
    assert len(account.paid) == answered
    assert account.refused < 100


def test_each_day_says_how_many_are_left_and_the_first_makes_all_clips(rows, gemini, quick_retries):
    def one_day(stated):
        calls = iter(range(6))
        gemini.script = lambda call: (
            spent_day(stated) if next(calls, None) is None else repeat_the_clip(call)
        )
        return evaluate_system(EMOTION, MARKER, {"protocol": "iterative"}, limit=4)

    with pytest.raises(IncompleteError, match=r"Pacific.* 10 calls left: 2 more days at 6 a day"):
        one_day(stated=None)
    assert len(logged("generate", "edit")) == 16
    with pytest.raises(IncompleteError, match="4 calls left: 1 more day at 6 a day"):
        one_day(stated=6)
    assert scores(one_day(stated=6), EMOTION)["coverage"] == 100


def test_googles_day_follows_daylight_saving_time():
    noon = 1_805_025_600  # 2027-03-14 12:00 UTC, on the day that the clocks change
    assert DailyQuota.at_google(noon, None).reset_time().endswith("2027-03-15 07:00 UTC")
