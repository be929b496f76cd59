"""A benchmark's own files: pinned ones from GitHub, and data sets from the Hugging Face hub."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pooch

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.console import progress, warn
from stepeval_ext.io.rows import read_text
from stepeval_ext.services.local_models import first_line
from stepeval_ext.services.proxies import add_socks_version

_RETRIES = 2
_THREADS = 4


def users_copy(settings: Settings, *names: str) -> Path | None:
    """Return `data_dir`, or its folder of one of these names if it holds several benchmarks."""
    for name in names:
        if settings.data_dir and (settings.data_dir / name).is_dir():
            return settings.data_dir / name
    return settings.data_dir


@dataclass(frozen=True)
class PinnedRepository:
    """Files of a GitHub repository at one commit. They are downloaded, or read from `data_dir`.

    Args:
        name: For messages, and for its folder in the cache.
        repository: As OWNER/NAME.
        commit: The full hash.
        sha256: Files' hashes, by their paths in the repository. Any other is pinned by the commit.
    """

    name: str
    repository: str
    commit: str
    sha256: Mapping[str, str]

    def root(self, settings: Settings) -> Path:
        """Return the folder that holds the files, or will after their download."""
        downloaded = settings.cache_dir / "data" / f"{self.name}-{self.commit[:12]}"
        return users_copy(settings, self.repository.rpartition("/")[2]) or downloaded

    def file(self, name: str, settings: Settings, also: Sequence[str] = ()) -> Path:
        """Return the path of one of the text files, and download it if necessary.

        Args:
            name: Its path in the repository.
            settings: With `data_dir`, the file must be there, and nothing is downloaded.
            also: Other files to download with it.
        """
        path = self.root(settings) / name
        if settings.data_dir is None:
            self.download([name, *also], self.root(settings))
        elif not path.is_file():
            raise InputError(
                f"data_dir {settings.data_dir} has no {name}. Point it at the top folder of a copy "
                f"of github.com/{self.repository}, or leave it unset to download that. For one "
                "task or group alone, write TASK.data_dir=FOLDER or TASK.data_dir=none."
            )
        else:
            self.warn_if_changed(path, name)
        return path

    def file_or_download(self, name: str, settings: Settings) -> Path:
        """As `file`, but download it if `data_dir` lacks it, as a copy of a data set may."""
        has_it = (self.root(settings) / name).is_file()
        return self.file(
            name, settings if has_it else settings.model_copy(update={"data_dir": None})
        )

    def warn_if_changed(self, path: Path, name: str) -> None:
        # Compared as text, since git on Windows changes the line endings of an unedited copy.
        if name in self.sha256 and digest_bytes(read_text(path).encode()) != self.sha256[name]:
            warn(
                f"{path} differs from the benchmark's {name} at commit {self.commit[:7]}. "
                "Scores made with it may not compare with published ones."
            )

    def download(self, names: Sequence[str], folder: Path) -> None:
        """Download the files that `folder` lacks. One appears there only if its hash matches."""
        hashes = {name: self.sha256.get(name) for name in names}
        missing = [name for name in hashes if not _is_there(folder / name, hashes[name])]
        if not missing:
            return
        github = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}"
        url = os.environ.get("STEPEVAL_DATA_URL") or github
        add_socks_version()
        files = pooch.Pooch(folder, f"{url.rstrip('/')}/", hashes, retry_if_failed=_RETRIES)
        pooch.get_logger().setLevel("WARNING")  # it would log the URL with its credentials

        def fetch(name: str) -> None:
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                files.fetch(name)
            except (OSError, ValueError) as error:
                raise IncompleteError(
                    f"Could not download {name} from {public_url(url)}: {_reason(error)}. "
                    f"Run the command again, or clone github.com/{self.repository} and set "
                    "data_dir (or STEPEVAL_DATA_DIR) to that folder."
                ) from error

        with (
            progress(f"Downloading {self.name}", len(missing)) as advance,
            ThreadPoolExecutor(_THREADS) as pool,
        ):
            # One file goes first, so that a server that does not answer is asked only for that.
            for part in missing[:1], missing[1:]:
                for _ in pool.map(fetch, part):
                    advance("files")


def _is_there(path: Path, sha256: str | None) -> bool:
    return path.is_file() and (sha256 is None or pooch.file_hash(path) == sha256)


def hub_dataset(
    name: str, patterns: Sequence[str], setting: str = "manifest", needs_all: bool = False
) -> Path:
    """Return the folder of a data set on the Hugging Face hub. It is downloaded only once.

    Args:
        name: As OWNER/NAME, or OWNER/NAME@COMMIT.
        patterns: The files to download, such as `data/test-*.parquet`. One must match.
        setting: The one in which the user can give a copy instead.
        needs_all: Whether every pattern must match. A download that was cut off then goes on.
    """
    from huggingface_hub import snapshot_download

    add_socks_version()
    repository, _, revision = name.partition("@")
    reason = ""
    # The copy on disk comes first, so that the rows do not change between two runs.
    for local in (True, False):
        try:
            folder = snapshot_download(
                repository,
                repo_type="dataset",
                revision=revision or None,
                allow_patterns=list(patterns),
                local_files_only=local,
            )
        except (OSError, ValueError, RuntimeError) as error:
            reason = reason if local else first_line(error)
        else:
            absent = [pattern for pattern in patterns if not any(Path(folder).glob(pattern))]
            if not absent or (len(absent) < len(patterns) and not needs_all):
                return Path(folder)
            reason = f"it has no {' or '.join(absent[:2])}"
    raise IncompleteError(
        f"Could not get the data set {name}: {reason}. Give a copy of it in the setting {setting}, "
        "or set HF_ENDPOINT to a mirror of the hub."
    )


def _reason(error: OSError | ValueError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"the server answered {response.status_code}"
    if isinstance(error, OSError):
        return error.strerror or f"the connection failed or was cut off ({type(error).__name__})"
    return "the file does not match the pinned checksum"
