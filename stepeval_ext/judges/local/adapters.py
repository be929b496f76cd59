"""A peft adapter on top of a model."""

from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.measures import LocalModel
from stepeval_ext.io.console import warn
from stepeval_ext.io.rows import read_object
from stepeval_ext.services.local_models import explain_load_errors, model_folder

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
FOLDER = "adapter"
"""Where `stepeval train` puts it, inside its output."""


def check(adapter: LocalModel, model: LocalModel) -> None:
    folder = model_folder(adapter)
    # Without its weights at hand, peft would take the path for a name on the hub.
    weights = any((folder / name).is_file() for name in (WEIGHTS, "adapter_model.bin"))
    if not (weights and (folder / CONFIG).is_file()):
        inner = folder / FOLDER
        raise InputError(
            f"{adapter.setting}={adapter.path or adapter.name} is not an adapter. Give "
            f"{inner if inner.is_dir() else f'the folder that holds {CONFIG} and {WEIGHTS}'}."
        )
    base = read_object(folder / CONFIG).get("base_model_name_or_path")
    if base and base not in (model.name, str(model.path)):
        warn(
            f"the adapter was trained on {base}, and {model.setting} is {model.name}. Unless one "
            "is a copy of the other, its answers mean little."
        )


def applied(adapter: LocalModel, network: Any) -> Any:
    from peft import PeftModel

    with explain_load_errors(adapter, "an adapter that was trained on judge_model"):
        # Unless strict, peft leaves out weights that fit nowhere, and the bare model answers.
        adapted = PeftModel.from_pretrained(
            network, model_folder(adapter), strict_adapter_check="error"
        )
    return adapted.eval()
