"""Chooses the clips to delete, and works out what a later run would pay for them again.

Only audio is deleted. The small files beside the index stay, since later versions of a system are
found through those of earlier ones.
"""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError, InputError, suggest
from stepeval_ext.engine.cache.in_use import ALL
from stepeval_ext.engine.cache.runs import LoggedRun, keys_path, run_path
from stepeval_ext.engine.cache.store import Store
from stepeval_ext.engine.cache_commands.contents import CacheContents, speech_cost
from stepeval_ext.services.prices import Prices

_DAY = 86400


@dataclass(frozen=True)
class PayAgain:
    """What it would take to repeat the runs that lose clips."""

    clips: int
    speech_usd: float | None
    verdicts: int
    """Asked again only if the new clips differ from the old."""
    verdicts_usd: float | None
    unlogged_clips: int
    """No logged run used these, so their verdicts are not counted."""


@dataclass(frozen=True)
class PrunePlan:
    clips: set[str]
    size: int
    systems: list[str]
    runs: list[LoggedRun]
    pay_again: PayAgain
    in_use: int
    """How many chosen clips stay because a running job needs them."""


def plan_prune(
    contents: CacheContents,
    names: Sequence[str],
    listed: Mapping[datetime, str],
    days: float | None,
    prices: Prices,
    running: Mapping[str, float],
) -> PrunePlan:
    """Choose what to delete. A clip stays if another run uses it, unless its system's id is given.

    Args:
        contents: The cache.
        names: Runs' system names, or the ids of generators and editors. Empty for any.
        listed: Each run's name in `cache list`, by its time. `names` may have these too.
        days: Only what has not been used for this long. None for any age.
        prices: For the verdicts.
        running: The identities that running jobs use, and since when. Their clips stay.
    """
    known = {*(run.system for run, _ in contents.runs), *(each.id for each in contents.systems)}
    known.update(listed.values())
    for name in sorted(set(names) - known):
        remedy = suggest(name, known) if known else "It has no runs or clips."
        raise InputError(f"The cache {contents.cache_dir} has no system '{name}'. {remedy}")
    cutoff = math.inf if days is None else time.time() - days * _DAY

    runs, chosen, kept, recent = [], set[str](), set[str](), set[str]()
    for run, keys in contents.runs:
        used = {*keys.made_clips, *keys.imported_clips}
        if run.logged < cutoff and (not names or {run.system, listed[run.created]} & {*names}):
            runs.append(run)
            chosen |= used
        else:
            (kept if run.logged < cutoff else recent).update(used)
    unlogged = contents.files.keys() - chosen - kept - recent
    chosen -= kept
    for sha256 in unlogged:
        if max(status.st_mtime for status in contents.files[sha256].values()) >= cutoff:
            recent.add(sha256)
        elif not names:
            chosen.add(sha256)
    for system in contents.systems:
        if system.id in names:
            chosen.update(str(entry.sha256) for entry in system.entries)
    clips = (chosen - recent) & contents.files.keys()
    if in_use := clips & _in_use(contents, running):
        clips -= in_use
        used_by = {run.created: {*k.made_clips, *k.imported_clips} for run, k in contents.runs}
        runs = [run for run in runs if in_use.isdisjoint(used_by[run.created])]

    systems = (s for s in contents.systems if any(entry.sha256 in clips for entry in s.entries))
    titles = [f"{system.id} ({system.title})" for system in systems]
    pay_again = _pay_again(contents, clips, prices)
    return PrunePlan(clips, contents.size(clips), titles, runs, pay_again, len(in_use))


def _in_use(contents: CacheContents, running: Mapping[str, float]) -> set[str]:
    if ALL in running:
        return set(contents.files)
    # A new clip is on disk before the index lists it.
    since = min(running.values(), default=math.inf)
    new = (
        h for h, files in contents.files.items() if any(s.st_mtime >= since for s in files.values())
    )
    listed = (e.sha256 for s in contents.systems if s.folder in running for e in s.entries)
    return {*new, *filter(None, listed)}


def prune(contents: CacheContents, plan: PrunePlan) -> None:
    cache_dir = contents.cache_dir
    still_used = {run.keys for run, _ in contents.runs if run not in plan.runs}
    # The log goes last, so that the same command can finish an interrupted one.
    for path in [
        *(path for sha256 in plan.clips for path in contents.files[sha256]),
        *(run_path(cache_dir, run.created) for run in plan.runs),
        *(keys_path(cache_dir, run.keys) for run in plan.runs if run.keys not in still_used),
    ]:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise IncompleteError(
                f"Could not delete {path}: {error.strerror}. Check that you may write there, then "
                "run the same command again."
            ) from error


def _pay_again(contents: CacheContents, clips: set[str], prices: Prices) -> PayAgain:
    lost = {e.key: e for system in contents.systems for e in system.entries if e.sha256 in clips}
    at_risk, safe, logged = set[str](), set[str](), set[str]()
    for keys in {run.keys: keys for run, keys in contents.runs}.values():
        (safe if clips.isdisjoint(keys.made_clips) else at_risk).update(keys.answers)
        logged |= keys.made_clips
    return PayAgain(
        clips=len(lost),
        speech_usd=speech_cost(lost.values()),
        verdicts=len(at_risk - safe),
        verdicts_usd=_cost_of_answers(contents.cache_dir, at_risk - safe, prices),
        unlogged_clips=sum(entry.sha256 not in logged for entry in lost.values()),
    )


def _cost_of_answers(cache_dir: Path, keys: set[str], prices: Prices) -> float | None:
    if not keys:
        return 0
    with closing(Store(cache_dir)) as store:
        answers = [answer for key in keys for answer in store.answers(key)[-1:]]
    price_of = {model: prices.price_for(model) for model in {answer.model for answer in answers}}
    costs = [price.dollars(each.usage) for each in answers if (price := price_of[each.model])]
    return sum(costs) if len(costs) == len(answers) else None
