"""Keeps a system that downloads its weights on the commit that made its first clip."""

from pathlib import Path
from typing import Any

from stepeval_ext.io.files import write_atomically
from stepeval_ext.io.migrations import has_clips_of_unknown_weights


class WeightsPin:
    """A hub can replace weights under the same name, and a run must not mix the two.

    Args:
        folder: The system's folder in the cache.
        arguments: What each worker constructs the class with. The commit is set here.
        name: The argument that takes the commit. None if the system has none.
    """

    def __init__(self, folder: Path, arguments: dict[str, Any], name: str | None) -> None:
        self.commit = ""
        self._file, self._arguments = folder / "weights", arguments
        self._name = None if has_clips_of_unknown_weights(self._file) else name
        if self._file.exists():
            self._use(self._file.read_text(encoding="utf-8"))

    def record(self, commit: str | None) -> None:
        """Note the commit that a worker has loaded."""
        if self._name and commit and not self.commit:
            write_atomically(self._file, commit.encode())
            self._use(commit)

    def _use(self, commit: str) -> None:
        self.commit = commit
        if self._name:
            self._arguments[self._name] = commit
