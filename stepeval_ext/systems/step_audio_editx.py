"""Step-Audio-EditX, from a checkout of github.com/stepfun-ai/Step-Audio-EditX.

Both kinds of checkout work: on vLLM, since 2026-01-23, and on transformers, before that. It runs
in the checkout's environment, so it imports nothing of stepeval.
"""

from __future__ import annotations

import importlib
import inspect
import os
import random
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_TOKENIZER, _MODEL = "Step-Audio-Tokenizer", "Step-Audio-EditX"


class StepAudioEditX:
    # Its cloning takes no instruction, and its edit takes the voice from the clip being edited.
    generate_protocols = ("iterative", "prompt_fixed", "substituted")
    edit_protocols = ("iterative", "instructed")

    def __init__(
        self,
        checkout: str,
        models: str | None = None,
        model_revision: str | None = None,
        **options: Any,
    ) -> None:
        folder = Path(checkout).absolute()
        if not (folder / "tts.py").is_file():
            raise FileNotFoundError(
                f"{folder} has no tts.py. Set checkout= to a clone of "
                "github.com/stepfun-ai/Step-Audio-EditX"
            )
        # The checkout's scripts set this before any import, and its tts.py does not.
        os.environ.setdefault("VLLM_ATTENTION_BACKEND", "TRITON_ATTN")
        sys.path.insert(0, str(folder))
        tokenizer, tts = map(importlib.import_module, ("tokenizer", "tts"))
        _check_options(tts.StepAudioTTS, options)
        tokenizer_folder, model_folder = _model_folders(models, model_revision)
        self._model = tts.StepAudioTTS(
            model_folder, tokenizer.StepAudioTokenizer(tokenizer_folder), **options
        )
        from_hub = Path(model_folder).parent.name == "snapshots" and not (
            models or options.get("tts_model_id")
        )
        self.loaded_revision = Path(model_folder).name if from_hub else None
        """The commit of the weights on the hub, which is the name of their folder."""
        if "gpu_memory_utilization" in inspect.signature(tts.StepAudioTTS).parameters:
            print(
                "stepeval: on vLLM, Step-Audio-EditX takes no seed for a request. The seed reaches "
                "only its vocoder, so a clip that is made again will differ.",
                file=sys.stderr,
            )

    def generate(self, request: Any) -> Any:
        _seed(request.seed)
        return self._model.clone(request.voice_audio, request.voice_text, request.text)

    def edit(self, request: Any) -> Any:
        _seed(request.seed)
        tagged = request.text if request.kind == "paralinguistic" else None
        return self._model.edit(
            request.audio, request.audio_text, request.kind, request.target, tagged
        )


def fetch(arguments: Mapping[str, Any]) -> None:
    """Download the models, unless the arguments name their folder."""
    _model_folders(arguments.get("models"), arguments.get("model_revision"))


def _check_options(model_class: type, options: Mapping[str, Any]) -> None:
    """Refuse an unknown argument before the models are downloaded."""
    signature = inspect.signature(model_class)
    try:
        signature.bind_partial(None, None, **options)
    except TypeError as error:
        known = ["checkout", "models", "model_revision", *list(signature.parameters)[2:]]
        raise TypeError(
            f"StepAudioTTS {error}. With this checkout, --model_args takes {', '.join(known)}. "
            "Settings go in --metadata"
        ) from None


def _model_folders(models: str | None, revision: str | None) -> list[str]:
    """Return the folders of the tokenizer and of the model."""
    if not isinstance(revision, (str, type(None))):
        raise ValueError(f"model_revision was read as the number {revision}. Give the whole commit")
    if models is None:
        from huggingface_hub import snapshot_download

        return [
            snapshot_download(f"stepfun-ai/{_TOKENIZER}"),
            snapshot_download(f"stepfun-ai/{_MODEL}", revision=revision),
        ]
    if revision:
        raise ValueError("model_revision chooses weights to download. Remove it, or models=")
    # The checkout treats a relative path as the name of a model on a hub.
    folders = [Path(models).absolute() / name for name in (_TOKENIZER, _MODEL)]
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(
                f"{folder} is missing. Set models= to the folder that holds "
                f"{_TOKENIZER} and {_MODEL}, or leave it out to download them"
            )
    return [str(folder) for folder in folders]


def _seed(seed: int) -> None:
    """Seed the global generators, since the model samples and has no seed argument."""
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
