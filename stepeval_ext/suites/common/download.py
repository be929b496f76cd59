"""Pinned, checksummed downloads of a benchmark's files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.io.console import progress

MIRROR_VARIABLE = "STEPEVAL_DATA_URL"
_RETRIES = 2


@dataclass(frozen=True)
class PinnedFiles:
    """The files of one commit of a GitHub repository, with the SHA-256 of each."""

    name: str
    repository: str
    commit: str
    sha256: Mapping[str, str]

    def folder(self, cache_dir: Path) -> Path:
        return cache_dir / "data" / f"{self.name}-{self.commit[:12]}"

    def fetch(self, names: Sequence[str], cache_dir: Path) -> None:
        """Download the named files into `folder`. A file appears there only after its check."""
        folder = self.folder(cache_dir)
        missing = [name for name in names if not self._is_intact(folder, name)]
        if not missing:
            return
        url = os.environ.get(MIRROR_VARIABLE) or (
            f"https://raw.githubusercontent.com/{self.repository}/{self.commit}"
        )
        files = pooch.Pooch(
            folder, f"{url.rstrip('/')}/", dict(self.sha256), retry_if_failed=_RETRIES
        )
        pooch.get_logger().setLevel("WARNING")  # it would log the URL with its credentials
        with progress(f"Downloading {self.name}", len(missing)) as advance:
            for name in missing:
                try:
                    files.fetch(name)
                except (OSError, ValueError) as error:
                    raise IncompleteError(
                        f"Could not download {name} from {public_url(url)}: {_reason(error)}. "
                        f"Run the command again, or clone github.com/{self.repository} and set "
                        "data_dir (or STEPEVAL_DATA_DIR) to that folder."
                    ) from error
                advance("files")

    def _is_intact(self, folder: Path, name: str) -> bool:
        path = folder / name
        return path.is_file() and pooch.file_hash(path) == self.sha256[name]


def _reason(error: OSError | ValueError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"the server answered {response.status_code}"
    if isinstance(error, OSError):
        return error.strerror or f"the connection failed or was cut off ({type(error).__name__})"
    return "the file does not match the pinned checksum"
