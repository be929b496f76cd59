"""Loading a model through FunASR, which runs Paraformer and emotion2vec."""

from pathlib import Path
from typing import Any

from stepeval_ext.core.measures import LocalModel
from stepeval_ext.services.extras import require_extra
from stepeval_ext.services.local_models import best_device


def require(model: LocalModel) -> None:
    for module in ("funasr", "modelscope", "torch"):
        require_extra("funasr", module, f"{model.setting}={model.path or model.name}")


def load(folder: Path, **options: str) -> Any:
    """From the folder alone, with no use of the network."""
    import torch
    from funasr import AutoModel

    # FunASR would print a line, and go on with random weights.
    if not any(folder.glob("*.pt")):
        raise ValueError("it has no weights, such as model.pt")
    return AutoModel(
        model=str(folder),
        device=str(best_device()),
        ncpu=torch.get_num_threads(),  # it would set 4 for the whole process
        check_latest=False,
        disable_update=True,
        disable_pbar=True,
        log_level="ERROR",
        **options,
    )
