"""Quotas for a day: Gemini's usual ones, and how long a run takes within one."""

import math
from dataclasses import dataclass
from datetime import datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

from stepeval_ext.io.console import pluralize

# The daily figures are reported by third parties, and vary by account.
FREE_CALLS_A_DAY, TIER_1_CALLS_A_DAY, SPEECH_CALLS_A_DAY = 20, 10_000, 100
TIER_1_USD_A_MINUTE = 1.0  # $10 in any ten minutes


def days_for(calls: int, calls_a_day: int) -> int:
    return math.ceil(calls / calls_a_day)


@dataclass(frozen=True)
class DailyQuota:
    """A quota that is spent until the end of Google's day."""

    began: datetime
    resets: datetime
    calls: int | None
    """How many calls it allows, if the service said so."""

    @classmethod
    def at_google(cls, now: float, calls: int | None) -> "DailyQuota":
        zone = ZoneInfo("America/Los_Angeles")
        began = datetime.combine(datetime.fromtimestamp(now, zone).date(), time(), zone)
        return cls(began, began + timedelta(days=1), calls)

    def reset_time(self) -> str:
        utc = self.resets.astimezone(timezone.utc)
        return f"It resets at midnight Pacific time, {utc:%Y-%m-%d %H:%M} UTC"

    def time_needed(self, calls_left: int, answered_today: int) -> str:
        """Say how many more days the calls take."""
        left = f"The run has {pluralize(calls_left, 'call')} left"
        if not (limit := self.calls or answered_today):
            return f"{left}, and the service did not say how many it allows in a day"
        days = pluralize(days_for(calls_left, limit), "more day")
        source = "" if self.calls else ", going by the calls answered today"
        return f"{left}: {days} at {limit:,} a day{source}"
