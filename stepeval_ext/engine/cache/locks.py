"""Locks that keep runs with one `cache_dir` from doing the same work twice.

The operating system holds them, so they are released when a process dies.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.io.console import notice

if sys.platform != "win32":
    import fcntl

# Any other is treated as a network file system, which is slower but always safe.
_LOCAL_FILE_SYSTEMS = frozenset(
    "apfs bcachefs btrfs exfat ext2 ext3 ext4 f2fs hfs ntfs ntfs3 overlay refs rootfs tmpfs "
    "ufs xfs zfs".split()
)


def is_local(folder: Path) -> bool:
    """Return False for a network disk, where SQLite's shared memory and locks are unsafe."""
    folder = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    # If two mounts are at one place, the later one hides the earlier.
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    if mount is None or "remote" in mount.opts.split(","):
        return False
    return mount.fstype.lower() in _LOCAL_FILE_SYSTEMS


@contextmanager
def file_lock(cache_dir: Path, name: str, holder: str) -> Iterator[None]:
    """Hold the lock `name`. If it is taken, say that this run waits for another `holder`."""
    lock = FileLock(cache_dir / "locks" / name, thread_local=False)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            notice(f"waiting for another {holder} to finish with {cache_dir}")
            lock.acquire()
    except OSError as error:
        raise IncompleteError(
            f"Cannot lock {lock.lock_file}: {error.strerror}. Check that its disk has space and "
            "that you may write there, then run the same command again."
        ) from error
    try:
        yield
    finally:
        lock.release()


class KeyLocks:
    """A lock for each question that is being asked: one byte of an empty file. Not on Windows."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")

    def close(self) -> None:
        self._file.close()

    def try_lock(self, key: str) -> bool:
        """Return False if another process holds the lock."""
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _offset(key))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self, key: str) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _offset(key))


def _offset(key: str) -> int:
    return int(key[:15], 16)
