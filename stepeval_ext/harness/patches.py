"""Every change that stepeval makes to lm-eval, which has no way yet to take outside tasks.

Each wrapper calls straight through unless one of our tasks is in the run. This file is imported
by every lm-eval run, so whatever is heavy is imported where it is needed.
"""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from stepeval_ext.io.files import shipped_folder

if TYPE_CHECKING:
    from stepeval_ext.harness.command import Command

T = TypeVar("T")
MODEL = "stepeval"

current_command: "ContextVar[Command | None]" = ContextVar("command", default=None)
"""The `lm_eval` command line in progress, if it names one of our tasks."""
dry_run: ContextVar[Literal["estimate", "fetch"] | None] = ContextVar("dry_run", default=None)
"""The subcommand that wants the run read and checked, but no clip made and no call."""
call_metadata: "ContextVar[Mapping[str, Any] | None]" = ContextVar("metadata", default=None)
"""The `metadata` of `simple_evaluate`, which lm-eval drops if it is also given a task manager."""
loading_manager: ContextVar[Any] = ContextVar("manager", default=None)
"""The TaskManager that is building a task, whose metadata lm-eval merges into the YAML's."""


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def adapt(module: ModuleType) -> None:
    try:
        _ADAPTERS[module.__name__](module)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        _give_way(f"{module.__name__}: {error}")


_gave_way = False


def _give_way(reason: str) -> None:
    global _gave_way
    if not _gave_way:
        _gave_way = True
        logging.getLogger("stepeval").warning(
            "stepeval does not fit this version of lm-eval (%s), so its tasks may not run. Other "
            "tasks are not affected. Upgrade stepeval, or install lm-eval 0.4.13.",
            reason,
        )


def _wrap(owner: Any, name: str, needs: tuple[str, ...], wrapper: Callable[..., Any]) -> None:
    """Route calls through `wrapper(proceed, given)`.

    `given` holds the arguments by name, and `proceed(**changes)` makes the original call.
    """
    original = getattr(owner, name)
    signature = inspect.signature(original)
    if moved := [parameter for parameter in needs if parameter not in signature.parameters]:
        raise TypeError(f"{name} has no parameter {moved[0]}")

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments

        def proceed(**changes: Any) -> Any:
            return original(**(given | changes)) if changes else original(*args, **kwargs)

        return wrapper(proceed, given)

    setattr(owner, name, wrapped)


def _adapt_tasks(module: ModuleType) -> None:
    def init(proceed: Callable[..., None], given: Mapping[str, Any]) -> None:
        if not given.get("include_defaults", True):
            return proceed()
        theirs = given.get("include_path")
        paths = list(theirs) if isinstance(theirs, list | tuple) else [theirs] if theirs else []
        ours = shipped_folder("tasks")
        if not any(ours.is_relative_to(Path(path).resolve()) for path in paths):
            paths.insert(0, ours)
        # Indexing lm-eval's own thousands of tasks takes most of a short run.
        command = current_command.get()
        proceed(include_path=paths, include_defaults=not (command and command.selection.only_ours))
        given["self"].include_path = theirs
        return None

    def load_spec(proceed: Callable[..., Any], given: Mapping[str, Any]) -> Any:
        with holding(loading_manager, given["self"]):
            return proceed()

    _wrap(module.TaskManager, "_load_spec", ("self",), load_spec)
    _wrap(module.TaskManager, "__init__", ("include_path", "include_defaults"), init)


def _adapt_models(module: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    # Only now: lm-eval registers its own models only if the registry is empty.
    if MODEL not in model_registry:
        model_registry.register(MODEL, target="stepeval_ext.harness.model:StepevalModel")


def _adapt_evaluator(module: ModuleType) -> None:
    def evaluate(proceed: Callable[..., Any], given: Mapping[str, Any]) -> Any:
        tasks = list(_leaves(given["task_dict"]))
        if not any(getattr(task, "STEPEVAL", False) for task in tasks):
            return proceed()
        from stepeval_ext.harness.evaluation import evaluate_with_our_tasks

        return evaluate_with_our_tasks(proceed, given, tasks)

    def simple_evaluate(proceed: Callable[..., Any], given: Mapping[str, Any]) -> Any:
        with holding(call_metadata, given.get("metadata")):
            return proceed()

    _wrap(module, "evaluate", ("lm", "task_dict"), evaluate)
    _wrap(module, "simple_evaluate", ("metadata",), simple_evaluate)


def _leaves(tasks: Mapping[Any, Any]) -> Iterator[Any]:
    """The tasks of what `TaskManager.load` returns, or of the older nested form."""
    for value in tasks.get("tasks", tasks).values():
        yield from _leaves(value) if isinstance(value, Mapping) else [value]


def _adapt_cli(module: ModuleType) -> None:
    def execute(proceed: Callable[..., None], given: Mapping[str, Any]) -> None:
        from stepeval_ext.harness.selection import select

        selection = select(given["args"])
        if selection is None:
            if subcommand := dry_run.get():
                from stepeval_ext.harness.launch import no_task_of_ours

                raise no_task_of_ours(subcommand)
            return proceed()
        from stepeval_ext.harness.command import run_command

        return run_command(proceed, given["args"], selection)

    _wrap(module.HarnessCLI, "execute", ("args",), execute)


@contextmanager
def output_folder_named(name: str) -> Iterator[None]:
    """lm-eval would name the folder under --output_path after a path, or at random."""
    from lm_eval.loggers.evaluation_tracker import GeneralConfigTracker as Tracker

    original = vars(Tracker).get("_get_model_name")
    Tracker._get_model_name = staticmethod(lambda model_args: name)
    try:
        yield
    finally:
        Tracker._get_model_name = original


_ADAPTERS = {
    "lm_eval.tasks": _adapt_tasks,
    "lm_eval.models": _adapt_models,
    "lm_eval.evaluator": _adapt_evaluator,
    "lm_eval._cli": _adapt_cli,
}
