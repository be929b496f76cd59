"""`text_model`: an ordinary lm-eval model, for the other tasks of a run."""

import json
from collections.abc import Mapping
from typing import Any

from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys


class TextModelSpec:
    def __init__(self, arguments: Mapping[str, Any], flags: Mapping[str, Any] | None) -> None:
        """`flags` are lm-eval's own, such as --batch_size and --device."""
        self._name = arguments.get("text_model")
        self._arguments = _arguments(arguments.get("text_model_args"))
        self._flags = {key: v for key, v in (flags or {}).items() if key not in self._arguments}
        if arguments.get("trust_remote_code"):
            self._arguments.setdefault("trust_remote_code", True)
        if "text_model_args" in arguments and not self._name:
            raise InputError(
                "--model_args has text_model_args but no text_model. Add text_model=hf."
            )

    def load(self, task: str) -> Any:
        if not self._name:
            raise InputError(
                f"The stepeval model makes audio, and cannot answer the task '{task}'. Name a "
                "model for it in --model_args, as in text_model=hf,text_model_args=pretrained=NAME."
            )
        try:
            model = get_model(str(self._name)).create_from_arg_obj(self._arguments, self._flags)
        except (ImportError, LookupError, ValueError, TypeError, OSError, AssertionError) as error:
            raise InputError(
                f"text_model={self._name} could not be loaded: {str(error).rstrip('.')}. Check "
                "text_model_args, and that the model's own extra of lm-eval is installed."
            ) from error
        if model.world_size > 1:
            raise InputError(
                "text_model was started on several processes, and each would make and judge every "
                "clip. Run lm_eval without accelerate or torchrun."
            )
        return model


def _arguments(given: object) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            # lm-eval has split --model_args at its commas, so semicolons stand for them.
            json_like = given.lstrip().startswith("{")
            given = (
                json.loads(given)
                if json_like
                else simple_parse_args_string(given.replace(";", ","))
            )
        except ValueError:
            given = False
    if not isinstance(given, Mapping | None):
        raise InputError(
            "text_model_args must be a mapping, or pairs as in 'pretrained=NAME;dtype=float32'."
        )
    refuse_keys(given or {}, "text_model_args")
    return dict(given or {})
