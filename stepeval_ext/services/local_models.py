"""Finding, downloading and loading the neural models of measures and judges."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import product
from pathlib import Path
from typing import Any

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import IncompleteError, InputError, StepevalError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.files import user_path
from stepeval_ext.io.hashes import file_sha256
from stepeval_ext.services.proxies import add_socks_version

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
_CONFIG_FILES = ("*.json", "*.txt", "*.model", "*.yaml", "*.jinja", "*.mvn")
# A repository often holds the same weights in several forms. Only the first found is downloaded.
_WEIGHT_FILES = (
    "model*.safetensors",
    "pytorch_model*.bin",
    "model.pt",
    "adapter_model.safetensors",
)
# FunASR would install the packages in requirements.txt.
_IGNORED_FILES = ("*fp32*", "onnx/*", "openvino/*", "requirements.txt")

_chosen_devices: list[str | None] = []


def find_model(setting: str, given: str, cache_dir: Path) -> LocalModel:
    """Identify the model that a setting names. Downloads nothing.

    Args:
        setting: The setting's name, for messages.
        given: A path, or a name on the Hugging Face hub with an optional `@revision`.
        cache_dir: Where the hashes of local models are kept.
    """
    path = user_path(given)
    if path.exists():
        content = _content_digest(path, cache_dir)
        return LocalModel(setting, f"local@{content[:12]}", path.absolute())
    if not _HUB_NAME.fullmatch(given):
        raise InputError(
            f"{setting}={given} is neither a folder nor a name on the Hugging Face hub, such "
            "as openai/whisper-small. Check the path."
        )
    return LocalModel(setting, given)


def model_folder(model: LocalModel, weight_files: Sequence[str] = _WEIGHT_FILES) -> Path:
    """Return the folder of the model's files. Uses the network only if they are not on disk."""
    if model.path:
        return model.path
    from huggingface_hub import snapshot_download

    add_socks_version()
    repository, revision = _on_hub(model)
    reason = "it has no weights in a supported format"
    # One call cannot do this: it would download every form of the weights that it is allowed,
    # and it would ask the hub for the latest revision even when the model is on disk.
    for local, weights in product((True, False), weight_files):
        try:
            folder = snapshot_download(
                repository,
                revision=revision,
                allow_patterns=[*_CONFIG_FILES, weights],
                ignore_patterns=list(_IGNORED_FILES),
                local_files_only=local,
            )
        except (OSError, ValueError, RuntimeError) as error:
            if not local:
                reason = first_line(error)
                break
        else:
            if any(Path(folder).glob(weights)):
                return Path(folder)
    raise IncompleteError(
        f"Could not get {model}: {reason}. Check the name, give a folder, or set HF_ENDPOINT to a "
        "mirror of the hub. For a machine with no network, run `stepeval fetch` on one that has."
    )


def config_file(model: LocalModel, name: str) -> Path:
    """Return one of the model's small files, without downloading its weights."""
    if model.path:
        return model.path / name
    from huggingface_hub import hf_hub_download

    add_socks_version()
    repository, revision = _on_hub(model)
    with suppress(OSError):  # it has not been downloaded yet
        return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
    return Path(hf_hub_download(repository, name, revision=revision))


def modelscope_folder(
    model: LocalModel, repository: str, weights: str, revision: str | None = None
) -> Path:
    """Return the folder of a model on ModelScope. Uses the network only if it is not on disk."""
    from modelscope.hub.snapshot_download import snapshot_download

    with suppress(Exception):  # it has not been downloaded yet
        folder = Path(snapshot_download(repository, revision=revision, local_files_only=True))
        if (folder / weights).is_file():
            return folder
    try:
        with redirect_stdout(sys.stderr):  # it would print into --json output
            folder = Path(snapshot_download(repository, revision=revision))
        (folder / weights).stat()
    except Exception as error:
        raise IncompleteError(
            f"Could not get {model} from ModelScope: {first_line(error)}. Give a folder that holds "
            "it, or for a machine with no network, run `stepeval fetch` on one that has."
        ) from error
    return folder


@contextmanager
def using_device(name: str | None) -> Iterator[None]:
    """Place the models that load in the block, on any thread, on this device."""
    _chosen_devices.append(name)
    try:
        yield
    finally:
        _chosen_devices.remove(name)


def best_device() -> Any:
    import torch

    if not (name := next(reversed(_chosen_devices), None)):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {name} cannot be used: {first_line(error)}. Give another with --device."
        ) from error


@contextmanager
def explain_load_errors(model: LocalModel, expected: str) -> Iterator[None]:
    """Turn an error in loading a model into an InputError, so that no clip is blamed for it.

    `expected` describes what the user should give instead, such as "a Whisper model".
    """
    try:
        yield
    except StepevalError:
        raise
    except Exception as error:
        # PyPI's torchaudio is built for CUDA, and does not load beside another build of torch.
        mixed = isinstance(error, OSError) and "_torchaudio" in str(error)
        remedy = "Install torch and torchaudio from the same index" if mixed else f"Give {expected}"
        raise InputError(
            f"{model} could not be loaded: {type(error).__name__}: {first_line(error)}. {remedy}."
        ) from error


def load_pretrained(
    model_class: Any, model: LocalModel, dtype: object = "float32", **options: Any
) -> Any:
    """Load a transformers model onto the best device. Raises if any weights are missing.

    By itself, transformers keeps the stored precision, and a float16 model fails on float32 audio.
    """
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    network, report = model_class.from_pretrained(
        model_folder(model), output_loading_info=True, dtype=dtype, **options
    )
    # transformers would make missing weights random. Only training uses masked_spec_embed.
    if missing := sorted(key for key in report["missing_keys"] if "masked_spec_embed" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    return network.to(best_device()).eval()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _on_hub(model: LocalModel) -> tuple[str, str | None]:
    """Return the model's repository and revision."""
    repository, _, revision = model.name.removesuffix(f"+{model.precision}").partition("@")
    return repository, revision or None


def _content_digest(path: Path, cache_dir: Path) -> str:
    inside = (file for file in path.rglob("*") if file.is_file())
    files = {
        name: file
        for file in sorted(inside if path.is_dir() else [path])
        if not re.search(r"(^|/)(\.\w|__pycache__)", name := file.relative_to(path).as_posix())
    }
    hashes = {name: file_sha256(file, cache_dir) for name, file in files.items()}
    for name in (name for name, sha256 in hashes.items() if not sha256):
        raise InputError(f"Cannot read {files[name]}. Make it readable.")
    return digest(hashes)
