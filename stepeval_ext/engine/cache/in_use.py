"""Tells `cache prune` which clips a running job needs. Each job holds a lock that names them."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from stepeval_ext.engine.cache.locks import file_lock

ALL = "all"
_PREFIX, _PRUNING = "running-", "pruning"


@contextmanager
def using_clips(cache_dir: Path, identity: str) -> Iterator[None]:
    """Keep the clips of one identity, or `ALL`, from being pruned."""
    name = f"{_PREFIX}{identity[:32]}-{secrets.token_hex(8)}"
    with ExitStack() as stack:
        stack.callback(_remove, cache_dir / "locks" / name)
        with file_lock(cache_dir, _PRUNING, "command"):
            stack.enter_context(file_lock(cache_dir, name, "run"))
        yield


@contextmanager
def running_jobs(cache_dir: Path) -> Iterator[dict[str, float]]:
    """Yield the identities in use, each with when its use began. No job starts meanwhile."""
    with file_lock(cache_dir, _PRUNING, "command"):
        running: dict[str, float] = {}
        for path in (cache_dir / "locks").glob(f"{_PREFIX}*"):
            identity = path.name.split("-")[1]
            try:
                began = path.stat().st_mtime
                with FileLock(path, timeout=0):
                    _remove(path)  # its job was killed
            except FileNotFoundError:
                continue
            except (Timeout, PermissionError):
                running[identity] = min(began, running.get(identity, began))
        yield running


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
