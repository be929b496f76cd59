"""The `stepeval` model: to lm-eval, the system under test."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys
from stepeval_ext.harness.context import current_command
from stepeval_ext.systems import make_system
from stepeval_ext.systems.arguments import as_typed

Respond = Callable[[Sequence[Instance]], list[str]]


class StepevalModel(LM):  # type: ignore[misc]
    """Other tasks' requests go to the `text_model`, which is loaded only if there are any."""

    MULTIMODAL = True

    def __init__(self, flags: Mapping[str, Any] | None = None, /, **arguments: Any) -> None:
        super().__init__()
        if command := current_command.get():
            arguments |= command.model_args
        self._text_model_spec = TextModelSpec(arguments, flags)
        self._text_model: Any = None
        arguments.pop("trust_remote_code", None)  # added by lm-eval's flag of that name
        self.arguments = arguments
        self.system = make_system(arguments)
        self._ours: tuple[Collection[str], Respond] = ((), lambda requests: [])

    # lm-eval would add its own batch_size and device, and then no run would be a trial.
    @classmethod
    def create_from_arg_obj(
        cls, arg_dict: dict[str, Any], additional_config: Mapping[str, Any] | None = None
    ) -> "StepevalModel":
        return cls(additional_config, **arg_dict)

    @classmethod
    def create_from_arg_string(
        cls, arg_string: str, additional_config: Mapping[str, Any] | None = None
    ) -> "StepevalModel":
        return cls(
            additional_config, **as_typed(simple_parse_args_string(arg_string), [arg_string])
        )

    @contextmanager
    def responding(self, tasks: Collection[str], respond: Respond) -> Iterator[None]:
        """Send the requests of `tasks` to `respond`, for the length of one evaluation."""
        before, self._ours = self._ours, (tasks, respond)
        try:
            yield
        finally:
            self._ours = before

    def text_model(self, task: str = "") -> Any:
        if self._text_model is None:
            self._text_model = self._text_model_spec.load(task)
        return self._text_model

    def generate_until(self, requests: list[Instance]) -> list[str]:
        names, respond = self._ours
        ours = [request for request in requests if request.task_name in names]
        theirs = [request for request in requests if request.task_name not in names]
        clips = iter(respond(ours) if ours else ())
        texts = iter(self._ask_text_model("generate_until", theirs) if theirs else ())
        return [next(clips if request.task_name in names else texts) for request in requests]

    def loglikelihood(self, requests: list[Instance]) -> list[Any]:
        return self._ask_text_model("loglikelihood", requests)

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[Any]:
        return self._ask_text_model("loglikelihood_rolling", requests)

    # lm-eval asks for these three under --apply_chat_template.
    def apply_chat_template(self, *arguments: Any, **options: Any) -> Any:
        return self.text_model().apply_chat_template(*arguments, **options)

    def chat_template(self, chat_template: bool | str = False) -> Any:
        named = "text_model" in self.arguments
        return self.text_model().chat_template(chat_template) if named else ""

    @property
    def tokenizer_name(self) -> Any:
        return self.text_model().tokenizer_name if "text_model" in self.arguments else ""

    def _ask_text_model(self, method: str, requests: list[Instance]) -> list[Any]:
        return list(getattr(self.text_model(str(requests[0].task_name)), method)(requests))


class TextModelSpec:
    """`text_model`: an ordinary lm-eval model, for the other tasks of a run."""

    def __init__(self, arguments: Mapping[str, Any], flags: Mapping[str, Any] | None) -> None:
        """`flags` are lm-eval's own, such as --batch_size and --device."""
        self._name = arguments.get("text_model")
        self._arguments = _text_model_arguments(arguments.get("text_model_args"))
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


def _text_model_arguments(given: object) -> dict[str, Any]:
    if isinstance(given, str):
        try:
            # lm-eval has split --model_args at its commas, so semicolons stand for them.
            pairs, is_json = given.replace(";", ","), given.lstrip().startswith("{")
            given = json.loads(given) if is_json else simple_parse_args_string(pairs)
        except ValueError:
            given = False
    if not isinstance(given, Mapping | None):
        raise InputError(
            "text_model_args must be a mapping, or pairs as in 'pretrained=NAME;dtype=float32'."
        )
    refuse_keys(given or {}, "text_model_args")
    return dict(given or {})
