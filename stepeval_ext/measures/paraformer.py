"""Recognisers that run through FunASR, such as the one that Seed-TTS uses for Chinese."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stepeval_ext.core.errors import IncompleteError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.audio import Samples
from stepeval_ext.measures import funasr_models
from stepeval_ext.measures.neural import RATE
from stepeval_ext.services.local_models import model_folder

PARAFORMER = "paraformer-zh"
# What FunASR means by that name. The Hugging Face hub's funasr/paraformer-zh is another model.
_ON_MODELSCOPE = "iic/speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"
_WEIGHTS = "model.pt"


def is_funasr(model: LocalModel) -> bool:
    if model.path:
        return (model.path / _WEIGHTS).is_file() and (model.path / "config.yaml").is_file()
    return model.name == PARAFORMER or model.name.lower().startswith("funasr/")


def folder_of(model: LocalModel) -> Path:
    """FunASR could download it, but it prints a failure and goes on, even with no weights."""
    if model.name != PARAFORMER:
        return model_folder(model)
    from modelscope.hub.snapshot_download import snapshot_download

    with suppress(Exception):  # it is not at hand
        folder = Path(snapshot_download(_ON_MODELSCOPE, local_files_only=True))
        if (folder / _WEIGHTS).is_file():
            return folder
    try:
        folder = Path(snapshot_download(_ON_MODELSCOPE))
        (folder / _WEIGHTS).stat()
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise IncompleteError(
            f"Could not get {model.setting}={PARAFORMER} from ModelScope: {reason}. Give a folder "
            "that holds it, or for a machine with no network, run `stepeval fetch` on one that has."
        ) from error
    return folder


class Paraformer:
    """Clip by clip, as Seed-TTS runs it."""

    def __init__(self, model: LocalModel) -> None:
        self._recogniser = funasr_models.load(folder_of(model))

    def __call__(self, sounds: Sequence[Samples], langs: Sequence[str]) -> list[str]:
        # Where it hears no word, it gives no result.
        found = (self._recogniser.generate(input=sound, fs=RATE) for sound in sounds)
        return [" ".join(result["text"] for result in results) for results in found]
