"""The flags of lm-eval that a run of our tasks refuses, or takes as settings."""

import os
from collections.abc import Mapping
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.settings import SettingsSource

_INSTRUCT = "To tell a speech model the target, add --metadata protocol=instructed"
FOR_TEXT_MODELS = {
    "gen_kwargs": "Give your system's options in --model_args, and the judge's in judge_options",
    "num_fewshot": "Remove it: each row has its own voice prompt",
    "system_instruction": _INSTRUCT,
    "apply_chat_template": _INSTRUCT,
    "fewshot_as_multiturn": "Remove it: each row has its own voice prompt",
}
REFUSED = {"check_integrity": "It runs lm-eval's own tests. To try a run, use --limit 4"}
_DEFAULT_SEEDS = {"random_seed": 0, "numpy_random_seed": 1234, "torch_random_seed": 1234}


def check_flags(flags: Mapping[str, Any], has_text_model: bool) -> None:
    for name, remedy in (REFUSED if has_text_model else REFUSED | FOR_TEXT_MODELS).items():
        if flags.get(name):
            only = "does not apply to our tasks" if name in REFUSED else "is only for a text_model"
            raise InputError(f"--{name} {only}. {remedy}.")


def check_launch(model_args: Mapping[str, Any]) -> None:
    processes = os.environ.get("WORLD_SIZE", "")
    if processes.isdecimal() and int(processes) > 1 and "shard" not in model_args:
        raise InputError(
            f"WORLD_SIZE is {processes}, so each of those processes would run every row. Run "
            "lm_eval once, without accelerate or torchrun. For several GPUs, add devices=0:1:2:3 "
            "to --model_args, and for several machines, shard=K/N."
        )


def settings_from_flags(flags: Mapping[str, Any]) -> SettingsSource:
    """Take the flags of a command, or the arguments of `simple_evaluate`."""
    given = flags.get("seed")
    if given is None:
        seeds = [flags.get(name, default) for name, default in _DEFAULT_SEEDS.items()]
    else:
        seeds = list(given if isinstance(given, list | tuple) else [given])[: len(_DEFAULT_SEEDS)]
    is_default = seeds == list(_DEFAULT_SEEDS.values()) or set(seeds) == {None}
    size = flags.get("batch_size")
    values = {
        "seed": None
        if is_default
        else ",".join(map(str, seeds[: 1 if len(set(seeds)) == 1 else 3])),
        "device": flags.get("device"),
        "batch_size": flags.get("max_batch_size") if str(size or "auto")[:4] == "auto" else size,
    }
    return SettingsSource("lm_eval's flags", {n: v for n, v in values.items() if v is not None})
