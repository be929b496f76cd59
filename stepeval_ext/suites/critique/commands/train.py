"""`stepeval train`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from stepeval_ext.cli.output import JsonFlag, finish
from stepeval_ext.cli.settings import CacheDirFlag, settings_from
from stepeval_ext.io.console import printable
from stepeval_ext.io.files import shipped_config, user_path


def train(
    recipe_file: Annotated[
        Path,
        typer.Argument(metavar="RECIPE", help="A YAML file, such as configs/train_judge.yaml."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="These override the file."),
    ] = None,
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a LoRA adapter that critiques audio edits, for judge=transformers.

    Run the same command again to resume from the last checkpoint.
    """
    from stepeval_ext.judges.audio_lm import ADAPTER_FOLDER
    from stepeval_ext.suites.critique.judge_training.training import run
    from stepeval_ext.suites.critique.judge_training.training.config import read_training_config

    config = read_training_config(shipped_config(user_path(recipe_file)), overrides or ())
    log = run.train(config, settings_from(cache_dir=cache_dir).cache_dir)
    adapter = config.output / ADAPTER_FOLDER
    lines = []
    for stage in log.stages:
        skipped = f"; {stage.too_long:,} times an example was too long and left out"
        lines.append(
            f"{stage.name}: validation loss {stage.points[0].validation_loss:.4f} to "
            f"{stage.points[-1].validation_loss:.4f}; {stage.curated_examples:,} curated examples "
            f"and {stage.built_examples:,} built by stepeval{skipped if stage.too_long else ''}"
        )
    settings = ["judge=transformers", f"judge_model={config.model}", f"judge_adapter={adapter}"]
    lines.append(f"To judge with it: --metadata {shlex.join(settings)}")
    document = {"adapter": str(adapter), **log.model_dump(mode="json", exclude={"finished"})}
    finish(document, printable("\n".join(lines)), as_json, incomplete=None)
