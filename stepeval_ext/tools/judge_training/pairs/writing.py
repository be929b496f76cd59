"""Writing pairs into a folder, over nothing that is there."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.audio import ClipChangedError
from stepeval_ext.io.console import progress
from stepeval_ext.io.files import require_writable, write_atomically
from stepeval_ext.tools.judge_training.pairs.mixing import mixed
from stepeval_ext.tools.judge_training.pairs.plan import Pair


def manifest_in(folder: Path, split: str) -> Path:
    return folder / f"{split}.jsonl"


def write_pairs(splits: Mapping[str, Sequence[Pair]], folder: Path) -> None:
    """The manifests come last, so a folder that has them is whole. A killed run goes on."""
    require_writable(folder, "Choose another folder with -o.")
    manifests = {manifest_in(folder, split): _lines(pairs) for split, pairs in splits.items()}
    for path, data in manifests.items():
        _is_there(path, data)
    every = [pair for pairs in splits.values() for pair in pairs]
    with progress("Mixing", len(every)) as advance:
        for pair in every:
            try:
                clips = mixed(pair)
            except ClipChangedError as error:
                raise InputError(f"A recording changed meanwhile: {error}. Run again.") from error
            _write_new({folder / name: data for name, data in zip(pair.files, clips, strict=True)})
            advance("")
    _write_new(manifests)


def _lines(pairs: Sequence[Pair]) -> bytes:
    lines = "".join(json.dumps(pair.row(), ensure_ascii=False) + "\n" for pair in pairs)
    return lines.encode(errors="backslashreplace")


def _write_new(files: Mapping[Path, bytes]) -> None:
    for path in [path for path, data in files.items() if not _is_there(path, data)]:
        write_atomically(path, files[path])


def _is_there(path: Path, data: bytes) -> bool:
    try:
        if not path.exists() and not path.is_symlink():
            return False
        same = path.read_bytes() == data
    except OSError:
        same = False
    if not same:
        raise InputError(
            f"{path} exists, and is not what these recordings, this count and this seed give. It "
            "was left as it is. Choose another folder with -o."
        )
    return True
