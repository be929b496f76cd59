"""An `lm_eval` command line that names our tasks: before lm-eval runs it, and after."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval.utils import sanitize_model_name, simple_parse_args_string

from stepeval_ext.core.errors import InputError, StepevalError
from stepeval_ext.core.secrets import redact, refuse_keys
from stepeval_ext.core.settings import SettingsSource
from stepeval_ext.harness import patches
from stepeval_ext.harness.selection import Selection
from stepeval_ext.io.console import escape_unencodable_output, notice
from stepeval_ext.systems import make_system


@dataclass
class Command:
    """What the command line knows and `evaluate` is not told."""

    sources: list[SettingsSource]
    output: Path | None
    selection: Selection
    began: bool = False
    """Whether lm-eval has accepted the arguments and built the tasks."""
    summary: str = ""
    """Filled in by the run, to be printed after lm-eval's table."""


def run_command(proceed: Callable[[], None], args: Namespace, selection: Selection) -> None:
    escape_unencodable_output()
    try:
        command, name = _prepare(args, selection)
        with patches.holding(patches.current_command, command), patches.output_folder_named(name):
            _explaining_refusals(proceed, command)
    except StepevalError as error:
        if patches.dry_run.get():
            raise
        notice(f"error: {redact(str(error))}")
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        if patches.dry_run.get():
            raise
        notice("interrupted. Run the same command to go on.")
        sys.exit(1)
    print(command.summary)


def _explaining_refusals(proceed: Callable[[], None], command: Command) -> None:
    """lm-eval refuses a wrong argument, config or task file with a bare exception."""
    try:
        proceed()
    except (ValueError, TypeError, KeyError, ImportError, AttributeError, OSError) as error:
        if command.began or isinstance(error, StepevalError):
            raise
        raise InputError(
            f"lm_eval refused the run: {str(error).rstrip('.')}. Check the flags, the task names "
            "and any YAML file of yours. In a --config file, settings go under metadata."
        ) from error


def _prepare(args: Namespace, selection: Selection) -> tuple[Command, str]:
    """Complete the arguments in place. lm-eval lets a flag replace a whole mapping of --config."""
    config = selection.config
    if selection.config_path:
        args.config = str(selection.config_path)
    args.model = args.model or config.get("model") or patches.MODEL
    if args.model != patches.MODEL:
        raise wrong_model(args.model)

    in_file = _mapping(config.get("metadata"), f"metadata in {args.config}")
    typed = _mapping(args.metadata, "--metadata")
    args.metadata = in_file | typed
    refuse_keys(args.metadata, "--metadata")
    args.model_args = _mapping(config.get("model_args"), f"model_args in {args.config}") | (
        _mapping(args.model_args, "--model_args")
    )
    # A name made of dots would lead out of the output folder.
    name = re.sub(r"^\.+$", "_", make_system(args.model_args).name)

    output = args.output_path or config.get("output_path")
    if not output and any(getattr(args, f, config.get(f)) for f in ("log_samples", "predict_only")):
        raise InputError("--log_samples and --predict_only write files. Add --output_path FOLDER.")
    if output:
        output = Path(output)
        output = output.parent if output.suffix == ".json" else output / sanitize_model_name(name)
    sources = [SettingsSource("--metadata", typed), SettingsSource(str(args.config), in_file)]
    if patches.dry_run.get():
        output, args.use_cache = None, None
    return Command(sources, output or None, selection), name


def wrong_model(name: str) -> InputError:
    return InputError(
        f"stepeval's tasks run with the model '{patches.MODEL}', not '{name}'. Use "
        f"--model {patches.MODEL} --model_args system=files,path=YOUR_CLIPS"
    )


def _mapping(value: object, where: str) -> dict[str, Any]:
    if isinstance(value, str):
        value = simple_parse_args_string(value)
    if not isinstance(value, dict | None):
        raise InputError(f"{where} must be a mapping of names to values, as in key: value.")
    return {str(key): entry for key, entry in (value or {}).items()}
