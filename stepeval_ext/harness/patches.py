"""Every change that stepeval makes to lm-eval, which has no way yet to take outside tasks.

Each wrapper calls straight through unless one of our tasks is in the run. This file is imported
by every lm-eval run, so whatever is heavy is imported where it is needed.
"""

import functools
import inspect
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from stepeval_ext.harness.context import (
    MODEL,
    call_arguments,
    current_command,
    dry_run,
    loading_manager,
    no_task_error,
    set_context,
    typed_model_args,
)

_OUR_PAIR = re.compile(r"(^|[,.])(system|judge_options)=")
_warned = False


def patch(module: ModuleType) -> None:
    """Patch one of the lm-eval modules in `autoload.WATCHED`."""
    try:
        _PATCHES[module.__name__](module)
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        _warn_unsupported(f"{module.__name__}: {error}")


def _warn_unsupported(reason: str) -> None:
    global _warned
    if not _warned:
        _warned = True
        logging.getLogger("stepeval").warning(
            "stepeval does not fit this version of lm-eval (%s), so its tasks may not run. Other "
            "tasks are not affected. Upgrade stepeval, or install lm-eval 0.4.13.",
            reason,
        )


def _wrap(owner: Any, name: str, required: tuple[str, ...], wrapper: Callable[..., Any]) -> None:
    """Route calls through `wrapper(call_original, arguments)`.

    `arguments` holds the arguments by name, and `call_original(**changes)` makes the original call.
    """
    original = getattr(owner, name)
    signature = inspect.signature(original)
    if moved := [parameter for parameter in required if parameter not in signature.parameters]:
        raise TypeError(f"{name} has no parameter {moved[0]}")

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments

        def call_original(**changes: Any) -> Any:
            return original(**(arguments | changes)) if changes else original(*args, **kwargs)

        return wrapper(call_original, arguments)

    setattr(owner, name, wrapped)


def _patch_tasks(module: ModuleType) -> None:
    def init(call_original: Callable[..., None], arguments: Mapping[str, Any]) -> None:
        if not arguments.get("include_defaults", True):
            return call_original()
        from stepeval_ext.io.task_folders import task_folders

        theirs = arguments.get("include_path")
        paths = list(theirs) if isinstance(theirs, list | tuple) else [theirs] if theirs else []
        given = [Path(path).resolve() for path in paths]
        paths[:0] = [ours for ours in task_folders() if not any(map(ours.is_relative_to, given))]
        # Indexing lm-eval's own thousands of tasks takes most of a short run.
        command = current_command.get()
        call_original(include_path=paths, include_defaults=not (command and command.only_our_tasks))
        arguments["self"].include_path = theirs
        return None

    def load_spec(call_original: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        with set_context(loading_manager, arguments["self"]):
            return call_original()

    _wrap(module.TaskManager, "_load_spec", ("self",), load_spec)
    _wrap(module.TaskManager, "__init__", ("include_path", "include_defaults"), init)


def _patch_models(module: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    # Not earlier: lm-eval registers its own models only if the registry is empty.
    if MODEL not in model_registry:
        model_registry.register(MODEL, target="stepeval_ext.harness.model:StepevalModel")


def _patch_evaluator(module: ModuleType) -> None:
    def evaluate(call_original: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        tasks = list(_leaf_tasks(arguments["task_dict"]))
        if not any(getattr(task, "STEPEVAL", False) for task in tasks):
            return call_original()
        from stepeval_ext.harness.evaluate import evaluate_with_our_tasks

        return evaluate_with_our_tasks(call_original, arguments, tasks)

    def simple_evaluate(call_original: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        with set_context(call_arguments, arguments):
            results = call_original()
        if results and "stepeval" in results and not current_command.get():
            from stepeval_ext.harness.evaluate import hide_arguments

            hide_arguments(results)
        return results

    _wrap(module, "evaluate", ("lm", "task_dict"), evaluate)
    _wrap(module, "simple_evaluate", ("metadata",), simple_evaluate)


def _leaf_tasks(tasks: Mapping[Any, Any]) -> Iterator[Any]:
    """Yield the tasks of what `TaskManager.load` returns, or of the older nested form."""
    for value in tasks.get("tasks", tasks).values():
        yield from _leaf_tasks(value) if isinstance(value, Mapping) else [value]


def _patch_cli(module: ModuleType) -> None:
    def execute(call_original: Callable[..., None], arguments: Mapping[str, Any]) -> None:
        from stepeval_ext.harness.selection import select

        selection, typed = select(arguments["args"]), typed_model_args.copy()
        typed_model_args.clear()
        if selection is None:
            if subcommand := dry_run.get():
                raise no_task_error(subcommand)
            return call_original()
        from stepeval_ext.harness.command import run_command

        return run_command(call_original, arguments["args"], selection, typed)

    def parse(call_original: Callable[..., None], arguments: Mapping[str, Any]) -> None:
        words = list(arguments["values"] or ())
        if arguments["self"].dest == "model_args":
            typed_model_args.extend(words)
        # lm-eval takes a first word with a brace anywhere in it for JSON.
        if words and not words[0].lstrip().startswith("{") and _OUR_PAIR.search(",".join(words)):
            words.insert(0, "")
        call_original(values=words)

    _wrap(module.HarnessCLI, "execute", ("args",), execute)
    _wrap(module.utils.MergeDictAction, "__call__", ("self", "values"), parse)


_PATCHES = {
    "lm_eval.tasks": _patch_tasks,
    "lm_eval.models": _patch_models,
    "lm_eval.evaluator": _patch_evaluator,
    "lm_eval._cli": _patch_cli,
}
