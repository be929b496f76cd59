"""Where the benchmark's own files come from: the pinned download, or `data_dir`."""

import json
from collections.abc import Sequence
from pathlib import Path

from stepeval_ext.core.digests import digest_bytes
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import Settings
from stepeval_ext.io.console import warn
from stepeval_ext.io.rows import read_text
from stepeval_ext.suites.common.download import PinnedFiles

PINNED = PinnedFiles(**json.loads(Path(__file__).with_name("pinned.json").read_bytes()))
PROMPT_FILE = "script/gemini_prompt.json"
JUDGE_SCRIPT = "script/gemini_infer.py"
LONG_VOICES = [name for name in PINNED.sha256 if name.startswith("prompt_audios/long_")]
VOICES = [n for n in PINNED.sha256 if n.startswith("prompt_audios/") and n not in LONG_VOICES]


def root(settings: Settings) -> Path:
    """Return the folder that holds the benchmark's files, or will after their download."""
    return settings.data_dir or PINNED.folder(settings.cache_dir)


def benchmark_file(name: str, settings: Settings, also: Sequence[str] = ()) -> Path:
    """Return the path of one of the benchmark's text files, and download it if necessary.

    Args:
        name: Its path in the benchmark's repository.
        settings: With `data_dir`, the file must be there, and nothing is downloaded.
        also: Other files to download with it.
    """
    path = root(settings) / name
    if settings.data_dir is None:
        PINNED.fetch([name, *also], settings.cache_dir)
    elif not path.is_file():
        raise InputError(
            f"data_dir {settings.data_dir} has no {name}. Point it at the top folder of a copy "
            f"of github.com/{PINNED.repository}, or leave it unset to download that."
        )
    else:
        warn_if_changed(path, name)
    return path


def warn_if_changed(path: Path, name: str) -> None:
    # Compared as text, since git on Windows changes the line endings of an unedited copy.
    if digest_bytes(read_text(path).encode()) != PINNED.sha256[name]:
        warn(
            f"{path} differs from the benchmark's {name} at commit {PINNED.commit[:7]}. "
            "Scores made with it may not compare with published ones."
        )
