"""The pacing policy against a quota, on a fake clock."""

import heapq
import random
from dataclasses import dataclass, field

from stepeval_ext.engine.scheduling.rate_limit import AdaptiveRateLimiter
from tests.standins.quotas import HINTS


@dataclass
class Traffic:
    admitted: list = field(default_factory=list)
    refused: list = field(default_factory=list)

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

    `change` is a time and the quota from then on.
    """
    chance, limiter, traffic = random.Random(seed), AdaptiveRateLimiter(), Traffic()
    now, in_flight = 0.0, []
    while now < seconds:
        if change and now >= change[0]:
            quota.per_second = change[1]
        start = now + max(0, limiter.delay(now)) + chance.uniform(0, 0.001)
        if in_flight and (len(in_flight) >= most or in_flight[0][0] <= start):
            now, started, refused, told = heapq.heappop(in_flight)
            if refused:
                limiter.refused(started, now, told)
            continue
        now = start
        limiter.started(now)
        unlucky = chance.random() < noise
        delay = None if unlucky else quota.admit(now)
        if unlucky or delay is not None:
            traffic.refused.append(now)
            told = None if unlucky else HINTS[hint](delay)
            heapq.heappush(in_flight, (now + refusal * chance.uniform(0.8, 1.2), now, True, told))
        else:
            traffic.admitted.append(now)
            heapq.heappush(in_flight, (now + reply * chance.uniform(0.8, 1.2), now, False, None))
    return traffic
