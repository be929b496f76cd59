"""Where the benchmark's own files come from: the pinned download, or `data_dir`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import pooch

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import IncompleteError, InputError
from stepeval_ext.core.secrets import public_url
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.console import progress, warn
from stepeval_ext.io.rows import read_text
from stepeval_ext.services.proxies import add_socks_version

REPOSITORY = "stepfun-ai/Step-Audio-Edit-Benchmark"
COMMIT = "d731051a327d57b3de20b0ce606d4e9395f57db9"
SHA256: dict[str, str] = json.loads(Path(__file__).with_name("checksums.json").read_bytes())
PROMPT_FILE = "script/gemini_prompt.json"
JUDGE_SCRIPT = "script/gemini_infer.py"
LONG_VOICES = [name for name in SHA256 if name.startswith("prompt_audios/long_")]
VOICES = [n for n in SHA256 if n.startswith("prompt_audios/") and n not in LONG_VOICES]
_NAME = "step-audio-edit"
_RETRIES = 2


def root(settings: Settings) -> Path:
    """Return the folder that holds the benchmark's files, or will after their download."""
    return settings.data_dir or settings.cache_dir / "data" / f"{_NAME}-{COMMIT[:12]}"


def benchmark_file(name: str, settings: Settings, also: Sequence[str] = ()) -> Path:
    """Return the path of one of the benchmark's text files, and download it if necessary.

    Args:
        name: Its path in the benchmark's repository.
        settings: With `data_dir`, the file must be there, and nothing is downloaded.
        also: Other files to download with it.
    """
    path = root(settings) / name
    if settings.data_dir is None:
        download([name, *also], root(settings))
    elif not path.is_file():
        raise InputError(
            f"data_dir {settings.data_dir} has no {name}. Point it at the top folder of a copy "
            f"of github.com/{REPOSITORY}, or leave it unset to download that."
        )
    else:
        warn_if_changed(path, name)
    return path


def warn_if_changed(path: Path, name: str) -> None:
    # Compared as text, since git on Windows changes the line endings of an unedited copy.
    if digest_bytes(read_text(path).encode()) != SHA256[name]:
        warn(
            f"{path} differs from the benchmark's {name} at commit {COMMIT[:7]}. "
            "Scores made with it may not compare with published ones."
        )


def download(names: Sequence[str], folder: Path) -> None:
    """Download the files that `folder` lacks. A file appears there only if its checksum matches."""
    hashes = {name: pooch.file_hash(folder / name) for name in names if (folder / name).is_file()}
    missing = [name for name in names if hashes.get(name) != SHA256[name]]
    if not missing:
        return
    github = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}"
    url = os.environ.get("STEPEVAL_DATA_URL") or github
    add_socks_version()
    files = pooch.Pooch(folder, f"{url.rstrip('/')}/", SHA256, retry_if_failed=_RETRIES)
    pooch.get_logger().setLevel("WARNING")  # it would log the URL with its credentials
    with progress(f"Downloading {_NAME}", len(missing)) as advance:
        for name in missing:
            try:
                files.fetch(name)
            except (OSError, ValueError) as error:
                raise IncompleteError(
                    f"Could not download {name} from {public_url(url)}: {_reason(error)}. "
                    f"Run the command again, or clone github.com/{REPOSITORY} and set "
                    "data_dir (or STEPEVAL_DATA_DIR) to that folder."
                ) from error
            advance("files")


def _reason(error: OSError | ValueError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"the server answered {response.status_code}"
    if isinstance(error, OSError):
        return error.strerror or f"the connection failed or was cut off ({type(error).__name__})"
    return "the file does not match the pinned checksum"
