"""Letting one run at a time do a piece of work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.io.console import notice


@contextmanager
def file_lock(cache_dir: Path, name: str, other: str) -> Iterator[None]:
    """The operating system holds the lock, so it dies with its process."""
    lock = FileLock(cache_dir / "locks" / name)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            notice(f"waiting for another {other} to finish with {cache_dir}")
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


if sys.platform != "win32":
    import fcntl


class KeyLocks:
    """A claim is a lock on one byte of an empty file, so it dies with its process.

    Windows has no such claims. There, two different runs may both ask what is in flight in one.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab")

    def close(self) -> None:
        self._file.close()

    def take(self, key: str) -> bool:
        """False if another process holds it."""
        if sys.platform != "win32":
            try:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _place(key))
            except (BlockingIOError, PermissionError):
                return False
        return True

    def release(self, key: str) -> None:
        if sys.platform != "win32":
            fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _place(key))


def _place(key: str) -> int:
    return int(key[:15], 16)


# Anything else is taken for a network file system, which is slower but always safe.
_LOCAL = frozenset(
    "apfs bcachefs btrfs exfat ext2 ext3 ext4 f2fs hfs ntfs ntfs3 overlay refs rootfs tmpfs "
    "ufs xfs zfs".split()
)


def is_local(folder: Path) -> bool:
    folder = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    # Of two mounts at one place, the later one is on top.
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    return bool(mount and mount.fstype.lower() in _LOCAL and "remote" not in mount.opts.split(","))
