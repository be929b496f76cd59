"""An `lm_eval` command line that names our tasks: before lm-eval runs it, and after."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from lm_eval.loggers.evaluation_tracker import GeneralConfigTracker

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.secrets import public_arguments, redact, refuse_keys
from stepeval_ext.core.settings import SettingsSource
from stepeval_ext.harness import context
from stepeval_ext.harness.context import Command
from stepeval_ext.harness.flags import check_flags, check_launch, settings_from_flags
from stepeval_ext.harness.quiet import quiet_lm_eval
from stepeval_ext.harness.runs import (
    as_mapping,
    folder_name,
    public_metadata,
    record_folder,
    unfinished,
)
from stepeval_ext.harness.selection import Selection
from stepeval_ext.io.console import escape_unencodable_output, fit_terminal, notice, warn_once
from stepeval_ext.report.wandb_log import import_wandb
from stepeval_ext.systems import make_system
from stepeval_ext.systems.arguments import as_typed


def run_command(
    call_original: Callable[[], None], args: Namespace, selection: Selection, typed: Sequence[str]
) -> None:
    escape_unencodable_output()
    gc.freeze()  # or the collector keeps going through the libraries' objects
    try:
        output = (
            None
            if context.dry_run.get()
            else args.output_path or selection.config.get("output_path")
        )
        tasks = args.tasks or selection.config.get("tasks")
        with unfinished(output, "", tasks):
            command, name = _prepare(args, selection, typed)
        verbosity = getattr(args, "verbosity", None) or selection.config.get("verbosity")
        verbose = verbosity or os.environ.get("LMEVAL_LOG_LEVEL", "").upper() in ("INFO", "DEBUG")
        with (
            unfinished(output, name, tasks),
            context.set_context(context.current_command, command),
            _output_folder_named(name),
            quiet_lm_eval() if selection.only_ours and not verbose else nullcontext(),
            warn_once(),
        ):
            _run_with_clear_errors(call_original, command)
    except (StepevalError, KeyboardInterrupt) as error:
        if context.dry_run.get():
            raise
        interrupted = str(error) or "interrupted. Run the same command to go on."
        notice(f"error: {redact(str(error))}" if isinstance(error, Exception) else interrupted)
        sys.exit(getattr(error, "exit_status", 1))
    print(fit_terminal(command.summary, sys.stdout))


def _run_with_clear_errors(call_original: Callable[[], None], command: Command) -> None:
    """Turn the bare exception that lm-eval raises for a wrong argument or file into a message."""
    try:
        call_original()
    except (ValueError, TypeError, KeyError, ImportError, AttributeError, OSError) as error:
        if command.began or isinstance(error, StepevalError):
            raise
        raise InputError(
            f"lm_eval refused the run: {str(error).rstrip('.')}. Check the flags, the task names "
            "and any YAML file of yours. In a --config file, settings go under metadata."
        ) from error


def _prepare(
    args: Namespace, selection: Selection, typed_arguments: Sequence[str]
) -> tuple[Command, str]:
    """Complete `args` in place. Return the command, and the name of its output folder.

    lm-eval would let a flag replace a whole mapping of --config, so the two are merged here.
    """
    if selection.error:
        raise selection.error
    config = selection.config
    if selection.config_path:
        args.config = str(selection.config_path)
    args.model = args.model or config.get("model") or context.MODEL
    if args.model != context.MODEL:
        raise context.wrong_model_error(args.model)

    in_file = as_mapping(config.get("metadata"), f"metadata in {args.config}")
    typed = as_mapping(args.metadata, "--metadata")
    args.metadata = in_file | typed
    refuse_keys(args.metadata, "--metadata")
    args.model_args = as_mapping(config.get("model_args"), f"model_args in {args.config}") | (
        as_typed(as_mapping(args.model_args, "--model_args"), typed_arguments)
    )
    name = folder_name(make_system(args.model_args).name)
    flags = {**config, **{n: value for n, value in vars(args).items() if value is not None}}
    check_flags(flags, "text_model" in args.model_args)
    check_launch(args.model_args)
    if wandb_args := as_mapping(flags.get("wandb_args"), "--wandb_args"):
        import_wandb()

    output = args.output_path or config.get("output_path")
    if not output and any(getattr(args, f, config.get(f)) for f in ("log_samples", "predict_only")):
        raise InputError("--log_samples and --predict_only write files. Add --output_path FOLDER.")
    output = output and record_folder(Path(output), name)
    sources = [
        SettingsSource("--metadata", typed),
        settings_from_flags(flags),
        SettingsSource(str(args.config), in_file),
    ]
    if context.dry_run.get():
        output, args.use_cache = None, None
    command = Command(
        sources,
        args.model_args,
        output or None,
        wandb_args,
        selection.only_ours,
        selection.task_files,
    )
    args.model_args, args.metadata = (
        public_arguments(args.model_args),
        public_metadata(args.metadata),
    )
    return command, name


@contextmanager
def _output_folder_named(name: str) -> Iterator[None]:
    """Name the folder under --output_path. lm-eval would name it after a path, or at random."""
    original = vars(GeneralConfigTracker).get("_get_model_name")
    GeneralConfigTracker._get_model_name = staticmethod(lambda model_args: name)
    try:
        yield
    finally:
        GeneralConfigTracker._get_model_name = original
