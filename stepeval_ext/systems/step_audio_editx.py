"""Step-Audio-EditX, from a checkout of github.com/stepfun-ai/Step-Audio-EditX at aacb90a.

It runs in that checkout's environment, so it imports nothing of stepeval.
"""

from __future__ import annotations

import importlib
import random
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_MODELS = ("Step-Audio-Tokenizer", "Step-Audio-EditX")


class StepAudioEditX:
    # Its cloning takes no instruction, and its edit takes the voice from the clip being edited.
    generate_protocols = ("iterative", "prompt_fixed", "substituted")
    edit_protocols = ("iterative", "instructed")

    def __init__(self, checkout: str, models: str | None = None) -> None:
        folder = Path(checkout).absolute()
        if not (folder / "tts.py").is_file():
            raise FileNotFoundError(
                f"{folder} has no tts.py. Set checkout= to a clone of "
                "github.com/stepfun-ai/Step-Audio-EditX"
            )
        sys.path.insert(0, str(folder))
        tokenizer, tts = map(importlib.import_module, ("tokenizer", "tts"))
        tokenizer_folder, model_folder = _model_folders(models)
        self._model = tts.StepAudioTTS(model_folder, tokenizer.StepAudioTokenizer(tokenizer_folder))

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
    _model_folders(arguments.get("models"))


def _model_folders(models: str | None) -> list[str]:
    if models is None:
        from huggingface_hub import snapshot_download

        return [snapshot_download(f"stepfun-ai/{name}") for name in _MODELS]
    # The checkout treats a relative path as the name of a model on a hub.
    folders = [Path(models).absolute() / name for name in _MODELS]
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(
                f"{folder} is missing. Set models= to the folder that holds "
                f"{' and '.join(_MODELS)}, or leave it out to download them"
            )
    return [str(folder) for folder in folders]


def _seed(seed: int) -> None:
    """Seed the global generators, since the model samples and has no seed argument."""
    random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
