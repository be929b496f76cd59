"""`stepeval fetch`."""

import typer

from stepeval_ext.cli.output import JsonFlag, finish
from stepeval_ext.harness.launch import dry_run_lm_eval
from stepeval_ext.io.console import printable


def fetch(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Download the data and the models that a run needs, for machines with no network.

    Give the arguments that you would give lm_eval, such as --tasks, --model_args, --metadata and
    --config. With no --tasks, it fetches for step_audio_edit. It needs no key and no GPU.
    """
    arguments = context.args
    if not any(each.split("=")[0] in ("--tasks", "-t", "--config", "-C") for each in arguments):
        arguments = ["--tasks", "step_audio_edit", *arguments]
    # The machine with the network rarely has a GPU. A --device from the user overrides this one.
    fetched = dry_run_lm_eval("fetch", ["--device", "cpu", *arguments])
    lines = [f"ready: {name}" for name in fetched]
    lines.append(
        "On a machine with no network, use the same cache_dir and HF_HOME, and set "
        "HF_HUB_OFFLINE=1."
    )
    finish({"fetched": fetched}, printable("\n".join(lines)), as_json, incomplete=None)
