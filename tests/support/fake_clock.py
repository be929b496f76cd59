"""The real scheduler on a fake clock, with a judge that has an account's limits."""

import asyncio
import random
import selectors
from collections import Counter
from contextlib import closing
from datetime import date, datetime, timezone
from types import SimpleNamespace

from stepeval_ext.core.judging import Answer, JudgeIdentity, JudgeRequest, Question, Usage
from stepeval_ext.core.settings import Settings
from stepeval_ext.engine.cache.store import answer_key
from stepeval_ext.engine.cost import CostTracker
from stepeval_ext.engine.hearing import AskedClip
from stepeval_ext.engine.judge_calls import JudgeJob, JudgeScheduler
from stepeval_ext.engine.scheduling.control import RunControl
from stepeval_ext.services.calls import ApiKey
from stepeval_ext.services.errors import ServiceErrors
from stepeval_ext.services.prices import Prices
from tests.standins import gemini
from tests.standins.quotas import HINTS, SlidingWindow, SpendingCap

DAY = 86_400
MIDNIGHT = datetime(2027, 1, 4, 8, tzinfo=timezone.utc)  # in Pacific time
PRICES = Prices.load(None, date(2027, 1, 4))
MODEL = "gemini-3.8-flash"


class FakeClock:
    """Its event loops move the time on in place of waiting."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        clock = SimpleNamespace(
            monotonic=lambda: self.now,
            time=lambda: MIDNIGHT.timestamp() + self.now,
            thread_time=lambda: 0,
        )
        for module in ("engine.scheduling.scheduler", "services.errors"):
            monkeypatch.setattr(f"stepeval_ext.{module}.time", clock)
        monkeypatch.setattr("stepeval_ext.engine.scheduling.scheduler._POLL_SECONDS", 10)
        monkeypatch.setattr("asyncio.run", self._run)

    def _skip(self, timeout):
        self.now += max(timeout or 0, 1e-4)
        return []

    def _run(self, work):
        selector = selectors.SelectSelector()
        selector.select = self._skip
        with closing(asyncio.SelectorEventLoop(selector)) as loop:
            loop.time = lambda: self.now
            return loop.run_until_complete(work)


class MemoryStore(dict):
    """SQLite and its locks would take a third of the time."""

    def answers(self, key):
        return list(self.get(key, ()))

    def add_answer(self, key, judge, answer):
        self.setdefault(key, []).append(answer)

    def output_tokens(self, judge):
        return []

    def try_lock(self, key):
        return True

    unlock = try_lock


class Account:
    """A judge with Tier 1's limits."""

    remote = True
    identity = JudgeIdentity("gemini", MODEL)
    a_day = 10_000

    def __init__(self, clock):
        self.clock, self.store = clock, MemoryStore()
        self.cap, self.minute = SpendingCap(10), SlidingWindow(1000 / 60, 60)
        self.script = lambda question: None
        """Gives an error of its own for a call, or None."""
        self.paid, self.by_day, self.refused, self.usd = Counter(), Counter(), 0, 0.0
        self._chance = random.Random(0)
        self._errors = ServiceErrors("Gemini", ApiKey("a test", ""), MODEL, "judge_model")

    async def answer(self, question):
        if error := self.script(question) or self._refusal(self.clock.now):
            self.refused += 1
            await asyncio.sleep(0.2)
            raise self._errors.classify(error.code, {"error": vars(error)}, {})
        usage = Usage(680, 320, round(self._chance.expovariate(1 / 540)))
        usd = PRICES.by_model[MODEL].dollars(usage)
        self.paid[question.text] += 1
        self.by_day[self.clock.now // DAY] += 1
        self.usd += usd
        self.cap.bill(self.clock.now, usd)
        await asyncio.sleep(self._chance.uniform(8, 20))
        return Answer("sad", MODEL, usage)

    async def close(self):
        pass

    def _refusal(self, now):
        if self.by_day[now // DAY] >= self.a_day:
            return gemini.spent_day(self.a_day)
        if self.cap.is_reached(now):
            return gemini.SPENT_MINUTES
        delay = self.minute.admit(now)
        return None if delay is None else gemini.rate_limit(HINTS["rounded up"](delay))


def questions(count):
    made = []
    for number in range(count):
        question = Question((str(number),))
        request = JudgeRequest("emotion", question, str)
        made.append(
            AskedClip(answer_key(Account.identity, question), question, request, None, None)
        )
    return made


def ask(account, asked, **settings):
    """One run of the questions that have no stored answer. Returns why it stopped, if it did."""
    store, control, settings = account.store, RunControl(), Settings(**settings)
    scheduler = JudgeScheduler(account, settings, PRICES, store, CostTracker(None), control)
    scheduler.submit(
        [JudgeJob(each.key, each.question, each) for each in asked if each.key not in store]
    )
    scheduler.wait()
    return control.stop_reason
