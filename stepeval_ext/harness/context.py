"""What our code must know during a run, but lm-eval does not pass on.

Every lm-eval run imports this module, so it imports nothing heavy.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from stepeval_ext.core.errors import InputError

if TYPE_CHECKING:
    from stepeval_ext.core.record import RunRecord
    from stepeval_ext.core.settings import SettingsSource

T = TypeVar("T")
DryRun = Literal["estimate", "fetch"]
MODEL = "stepeval"


@dataclass
class Command:
    """An `lm_eval` command line that names at least one of our tasks."""

    sources: "list[SettingsSource]"
    model_args: Mapping[str, Any]
    """lm-eval, which prints and uploads its arguments, gets only their public form."""
    output: Path | None
    wandb_args: Mapping[str, Any]
    only_our_tasks: bool
    task_files: Mapping[str, Path]
    """By task name. lm-eval forgets where a YAML given in --tasks was."""
    began: bool = False
    """Whether lm-eval has accepted the arguments and built the tasks."""
    record: "RunRecord | None" = None
    summary: str = ""
    """Filled in by the run, and printed after lm-eval's table."""


@dataclass(eq=False)
class DryRunFinished(Exception):
    """Carries the result of `estimate` or `fetch` out through lm-eval."""

    result: Any


current_command: ContextVar[Command | None] = ContextVar("command", default=None)
dry_run: ContextVar[DryRun | None] = ContextVar("dry_run", default=None)
"""The subcommand that wants the run read and checked, with no clip made and no call."""
call_arguments: ContextVar[Mapping[str, Any] | None] = ContextVar("arguments", default=None)
"""Those of `simple_evaluate`. lm-eval drops `metadata` if it is also given a task manager."""
typed_model_args: list[str] = []
"""The words after --model_args, from when lm-eval parses them until the command begins."""
loading_manager: ContextVar[Any] = ContextVar("manager", default=None)
"""The TaskManager that is building a task. lm-eval merges its metadata into the YAML's."""


@contextmanager
def set_context(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def no_task_error(subcommand: DryRun) -> InputError:
    return InputError(
        "Name a stepeval task, with the arguments that you would give lm_eval: "
        f"stepeval {subcommand} --tasks step_audio_edit --model_args system=files,path=YOUR_CLIPS"
    )


def wrong_model_error(name: str) -> InputError:
    return InputError(
        f"stepeval's tasks run with the model '{MODEL}', not '{name}'. Use "
        f"--model {MODEL} --model_args system=files,path=YOUR_CLIPS. For other tasks in the same "
        f"run, add text_model={name},text_model_args=pretrained=NAME to those arguments."
    )
