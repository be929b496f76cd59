"""Loading a neural model, for a measure or a judge."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError, StepevalError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.files import user_path, write_atomically


def best_device() -> Any:
    import torch

    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def explain_load_errors(model: LocalModel, kind: str) -> Iterator[None]:
    """A model that cannot be loaded stops the run. It is not the fault of any clip."""
    try:
        yield
    except StepevalError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{model.setting}={model.path or model.name} could not be loaded: "
            f"{type(error).__name__}: {reason}. Give {kind}."
        ) from error


def load_pretrained(kind: Any, model: LocalModel, **options: Any) -> Any:
    """A transformers model, on the best device. It must find all its weights in the files."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    network, found = kind.from_pretrained(model_folder(model), output_loading_info=True, **options)
    # transformers would fill them with random numbers. This one serves training alone.
    if missing := sorted(key for key in found["missing_keys"] if "masked_spec_embed" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return network.to(best_device()).eval()


_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
_SETTINGS_FILES = ("*.json", "*.txt", "*.model", "*.yaml", "*.jinja", "*.mvn")
# A repository often holds the same weights in several forms. One is enough.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin", "model.pt", "adapter_model.safetensors")
_SPARE_COPIES = ("*fp32*", "onnx/*", "openvino/*")
_BLOCK = 1 << 20


def find_model(setting: str, given: str, cache_dir: Path) -> LocalModel:
    path = user_path(given)
    if path.exists():
        return LocalModel(
            setting, f"local@{_content_digest(path, cache_dir)[:12]}", path.absolute()
        )
    if not _HUB_NAME.fullmatch(given):
        raise InputError(
            f"{setting}={given} is neither a folder nor a name on the Hugging Face hub, such "
            "as openai/whisper-small. Check the path."
        )
    return LocalModel(setting, given)


def model_folder(model: LocalModel) -> Path:
    """Where its files are. They are downloaded unless they are at hand."""
    if model.path:
        return model.path
    from huggingface_hub import snapshot_download

    repository, _, revision = model.name.partition("@")

    def snapshot(*patterns: str, local: bool) -> Path:
        return Path(
            snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=list(patterns),
                ignore_patterns=list(_SPARE_COPIES),
                local_files_only=local,
            )
        )

    trouble: object = "it has no weights that can be read here"
    for local in (True, False):
        for weights in _WEIGHTS:
            try:
                folder = snapshot(*_SETTINGS_FILES, weights, local=local)
            except (OSError, ValueError, RuntimeError) as error:
                if not local:
                    trouble = str(error).strip().partition("\n")[0].rstrip(".")
                    break
            else:
                if any(folder.glob(weights)):
                    return folder
    raise IncompleteError(
        f"Could not get {model.setting}={model.name}: {trouble}. Check the name, or give a "
        "folder. For a machine with no network, run `stepeval fetch` on one that has."
    )


def _content_digest(path: Path, cache_dir: Path) -> str:
    """Hashing gigabytes takes seconds, so it is done again only when a size or a time changes."""
    inside = (file for file in path.rglob("*") if file.is_file())
    files = {
        name: file
        for file in sorted(inside if path.is_dir() else [path])
        if not re.search(r"(^|/)(\.\w|__pycache__)", name := file.relative_to(path).as_posix())
    }
    try:
        stamps = [
            [str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns] for f in files.values()
        ]
        note = cache_dir / "model-hashes" / digest(stamps)[:32]
        with suppress(OSError):
            return note.read_text()
        content = digest({name: _file_digest(file) for name, file in files.items()})
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Mend that.") from error
    write_atomically(note, content.encode())
    return content


def _file_digest(path: Path) -> str:
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            sha256.update(block)
    return sha256.hexdigest()
