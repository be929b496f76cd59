"""Starting lm-eval's own command from ours."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

from stepeval_ext.core.errors import InputError
from stepeval_ext.harness import autoload, patches

if TYPE_CHECKING:
    from stepeval_ext.engine.estimates import Estimate, Unmade

Ending = TypeVar("Ending", bound=Exception)


def no_task_of_ours(subcommand: str) -> InputError:
    return InputError(
        "Name a stepeval task, with the arguments that you would give lm_eval: "
        f"stepeval {subcommand} --tasks step_audio_edit --model_args system=files,path=YOUR_CLIPS"
    )


@dataclass(eq=False)
class Estimated(Exception):
    """Ends a run at the point where it would make clips or calls."""

    estimate: "Estimate"
    unmade: "Unmade"


@dataclass(eq=False)
class Fetched(Exception):
    """Ends a run once all that it downloads is at hand."""

    names: list[str]


def run_lm_eval(arguments: Sequence[str]) -> None:
    autoload.install()
    from lm_eval.__main__ import cli_evaluate

    sys.argv = ["lm_eval", *arguments]
    cli_evaluate()


def estimate_lm_eval(arguments: Sequence[str]) -> Estimated:
    return _dry_run("estimate", arguments, Estimated)


def fetch_for_lm_eval(arguments: Sequence[str]) -> list[str]:
    # The machine with the network seldom has a GPU. A later --device outranks this one.
    return _dry_run("fetch", ["--device", "cpu", *arguments], Fetched).names


def _dry_run(
    subcommand: Literal["estimate", "fetch"], arguments: Sequence[str], ending: type[Ending]
) -> Ending:
    """lm-eval reads the arguments and picks the rows, so the result is of that very run."""
    os.environ.setdefault("LMEVAL_LOG_LEVEL", "ERROR")
    try:
        with patches.holding(patches.dry_run, subcommand), redirect_stdout(io.StringIO()):
            run_lm_eval(["run", *arguments])
    except ending as ended:
        return ended
    except SystemExit as stop:
        if stop.code:
            raise InputError("lm_eval refused these arguments. See lm_eval run --help.") from None
    raise no_task_of_ours(subcommand)
