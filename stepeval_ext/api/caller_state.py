"""Puts back the process-wide state that a system, a judge or a model's library may change."""

import logging
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


@contextmanager
def keep_caller_state() -> Iterator[None]:
    """Restore the random generators and the logging set-up when the block ends."""
    with ExitStack() as restore:
        # On another thread, going back would make the main thread draw the same numbers twice.
        if threading.current_thread() is threading.main_thread():
            _save_random_state(restore)
        _save_logging(restore)
        yield


def _save_random_state(restore: ExitStack) -> None:
    restore.callback(random.setstate, random.getstate())
    restore.callback(np.random.set_state, np.random.get_state())
    if torch := sys.modules.get("torch"):
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            restore.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())


def _save_logging(restore: ExitStack) -> None:
    root = logging.getLogger()
    for logger in (root, *root.manager.loggerDict.copy().values()):
        if isinstance(logger, logging.Logger):
            restore.callback(_set_level, logger, logger.level)
    restore.callback(setattr, root, "handlers", list(root.handlers))
    # stepeval silences transformers when it loads a model.
    before = sys.modules.get("transformers.utils.logging")
    level = before.get_verbosity() if before else logging.WARNING
    restore.callback(_restore_transformers, level, not before or before.is_progress_bar_enabled())


def _set_level(logger: logging.Logger, level: int) -> None:
    if logger.level != level:  # setLevel visits every logger
        logger.setLevel(level)


def _restore_transformers(level: int, has_bars: bool) -> None:
    if module := sys.modules.get("transformers.utils.logging"):
        module.set_verbosity(level)
        if has_bars and not module.is_progress_bar_enabled():
            module.enable_progress_bar()
