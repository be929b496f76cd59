"""Loading a model through FunASR, which runs Paraformer and emotion2vec."""

import io
import re
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import best_device, model_folder, modelscope_folder

PARAFORMER = "paraformer-zh"
# FunASR's model of that name. funasr/paraformer-zh on the Hugging Face hub is a different one.
_MODELSCOPE_ID = "iic/speech_seaco_paraformer_large_asr_nat-zh-cn-16k-common-vocab8404-pytorch"
_WEIGHTS = "model.pt"
# Published models leave out parts that only training uses: emotion2vec's decoder, or a CTC head.
_MISSING_WEIGHT = re.compile(r"miss key in ckpt: (?!modality_encoders\.AUDIO\.decoder|ctc)([\w.]+)")


def require(model: LocalModel) -> None:
    require_extra("funasr", str(model), "funasr", "modelscope", "torch")


def is_emotion2vec(model: LocalModel) -> bool:
    return (model.path / "config.yaml").is_file() if model.path else "emotion2vec" in model.name


def is_recogniser(model: LocalModel) -> bool:
    """Return whether an `asr_model` must be run through FunASR."""
    if model.path:
        return (model.path / _WEIGHTS).is_file() and (model.path / "config.yaml").is_file()
    return model.name == PARAFORMER or model.name.lower().startswith("funasr/")


def recogniser_folder(model: LocalModel) -> Path:
    """Return the model's folder, and download it if needed.

    FunASR's own download is not used: after a failure it continues with no weights.
    """
    if model.name != PARAFORMER:
        return model_folder(model)
    return modelscope_folder(model, _MODELSCOPE_ID, _WEIGHTS)


def load(folder: Path, **options: str) -> Any:
    """Load the model in `folder`, without using the network.

    Raises a ValueError if it lacks weights, which FunASR would leave random.
    """
    import torch

    if not any(folder.glob("*.pt")):
        raise ValueError("it has no weights, such as model.pt")
    with redirect_stdout(io.StringIO()) as printed:  # it would also print into --json output
        from funasr import AutoModel

        network = AutoModel(
            model=str(folder),
            device=str(best_device()),
            ncpu=torch.get_num_threads(),  # the default would set 4 for the whole process
            ignore_init_mismatch=False,
            trust_remote_code=False,  # or the model's config.yaml would decide
            check_latest=False,
            disable_update=True,
            disable_pbar=True,
            log_level="ERROR",
            **options,
        )
    if not Path(network.kwargs.get("init_param") or "").is_file():
        raise ValueError("it has no weights of the name that its configuration.json gives")
    if missing := _MISSING_WEIGHT.search(printed.getvalue()):
        raise ValueError(f"it has no weights for {missing[1]}")
    return network
