"""Notes what a run has used from the cache, so that `stepeval cache` can export and prune it."""

from collections.abc import Sequence
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.engine.cache.runs import LoggedRun, RunKeys, log_run
from stepeval_ext.engine.plans import CacheUse
from stepeval_ext.io.console import warn


def log_use_of_cache(
    cache_dir: Path, run: LoggedRun, keys: RunKeys, stored: Sequence[CacheUse], has_record: bool
) -> None:
    """Log the run. One that ended before its record is logged only if it has clips.

    Args:
        cache_dir: Holds the log.
        run: Its time, name and cost.
        keys: The answers and measurements that it used.
        stored: The clips that it used.
        has_record: Whether it got as far as a record.
    """
    systems = [used for each in stored if (used := each.used_keys()).clips]
    if not (has_record or systems):
        return
    try:
        log_run(cache_dir, run, keys.model_copy(update={"systems": systems}))
    except IncompleteError as error:
        warn(f"`stepeval cache` will not know this run. {error}")
