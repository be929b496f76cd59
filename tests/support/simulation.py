"""The pacing policy against a quota or a queue, on a fake clock."""

import heapq
import math
import random
from dataclasses import dataclass, field

from stepeval_ext.engine.scheduling.concurrency import REPLY_TIMEOUT, ServerQueue
from stepeval_ext.engine.scheduling.rate_limit import AdaptiveRateLimiter
from tests.standins.quotas import HINTS


@dataclass
class Traffic:
    admitted: list = field(default_factory=list)
    refused: list = field(default_factory=list)
    waits: list = field(default_factory=list)
    """The seconds until each reply."""
    timed_out: int = 0

    def per_second(self, start=0, end=float("inf")):
        times = [time for time in self.admitted if start <= time < end]
        return len(times) / (min(end, self.admitted[-1]) - max(start, self.admitted[0]))

    @property
    def refused_share(self):
        return len(self.refused) / (len(self.refused) + len(self.admitted))


def simulate(
    quota, seconds, hint="exact", reply=1.0, refusal=0.05, most=1000, noise=0.0, change=None, seed=0
):
    """Endless work for `seconds`. `noise` is a share of calls refused whatever the load.

    `reply` is the mean seconds of a reply, or a function from a call's start to its end. `change`
    is a time and the quota from then on. `noise` may be a function of the time.
    """
    chance, limiter, traffic = random.Random(seed), AdaptiveRateLimiter(), Traffic()
    queue, now, in_flight = ServerQueue(REPLY_TIMEOUT), 0.0, []
    while now < seconds:
        if change and now >= change[0]:
            quota.per_second = change[1]
        full = len(in_flight) >= min(most, queue.max_calls(now))
        start = math.inf if full else now + max(0, limiter.delay(now)) + chance.uniform(0, 0.001)
        if in_flight and in_flight[0][0] <= start:
            now, started, refused, told, ahead = heapq.heappop(in_flight)
            if refused:
                limiter.refused(started, now, told)
            else:
                traffic.timed_out += now - started > REPLY_TIMEOUT and now > queue.deadline(started)
                traffic.waits.append(now - started)
                queue.answered(started, now, ahead)
            continue
        now = start
        limiter.started(now)
        queue.started(now, ahead := len(in_flight))
        unlucky = chance.random() < (noise(now) if callable(noise) else noise)
        delay = None if unlucky else quota.admit(now)
        if unlucky or delay is not None:
            traffic.refused.append(now)
            told = None if unlucky else HINTS[hint](delay)
            end = now + refusal * chance.uniform(0.8, 1.2)
            heapq.heappush(in_flight, (end, now, True, told, ahead))
        else:
            traffic.admitted.append(now)
            end = reply(now) if callable(reply) else now + reply * chance.uniform(0.57, 1.43)
            heapq.heappush(in_flight, (end, now, False, None, ahead))
    return traffic


THINKING = {
    "a quarter think for 8,000": lambda chance: 8000 if chance.random() < 0.25 else 300,
    "one in fifty does": lambda chance: 8000 if chance.random() < 0.02 else 300,
    "log-normal": lambda chance: min(8000, round(chance.lognormvariate(6.5, 1.2))),
}
"""Long-tailed numbers of thinking tokens."""
