"""Hashes of files such as checkpoints. A large file is read again only when it has changed."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from stepeval_ext.core.digests import digest
from stepeval_ext.io.files import write_atomically

_LARGE_BYTES = 1 << 20


def file_sha256(path: Path, cache_dir: Path) -> str:
    """Return a file's hash, or an empty text if it is not a file that can be read."""
    try:
        if not path.is_file():
            return ""
        status = path.stat()
        if status.st_size < _LARGE_BYTES:
            return _read_and_hash(path)
        # `cp -p` can keep the size and the modification time, but not the change time.
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        stored = cache_dir / "hashes" / digest(str(path.resolve()))[:32]
        with suppress(OSError):
            stored_stamp, _, sha256 = stored.read_text(encoding="latin-1").rpartition(" ")
            if stored_stamp == stamp:
                return sha256
        sha256 = _read_and_hash(path)
    except OSError:
        return ""
    write_atomically(stored, f"{stamp} {sha256}".encode())
    return sha256


def _read_and_hash(path: Path) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(partial(file.read, _LARGE_BYTES), b""):
            sha256.update(block)
    return sha256.hexdigest()
