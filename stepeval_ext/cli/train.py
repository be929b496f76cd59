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
    changes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="These outrank the file."),
    ] = None,
    cache_dir: CacheDirFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a LoRA adapter that critiques audio edits, for judge=transformers.

    Run the same command again to go on from the last checkpoint.
    """
    from stepeval_ext.judges.local.adapters import FOLDER
    from stepeval_ext.tools.judge_training.training import run
    from stepeval_ext.tools.judge_training.training.recipe import read_recipe

    recipe = read_recipe(shipped_config(user_path(recipe_file)), changes or ())
    journal = run.train(recipe, settings_from(cache_dir=cache_dir).cache_dir)
    adapter = recipe.output / FOLDER
    lines = [
        f"{log.name}: validation loss {log.points[0].validation_loss:.4f} to "
        f"{log.points[-1].validation_loss:.4f}; {log.curated_examples:,} curated examples and "
        f"{log.built_examples:,} built by stepeval"
        + f"; {log.too_long:,} times one was too long and left out"
        * bool(log.too_long)
        for log in journal.stages
    ]
    settings = ["judge=transformers", f"judge_model={recipe.model}", f"judge_adapter={adapter}"]
    lines.append(f"To judge with it: --metadata {shlex.join(settings)}")
    document = {"adapter": str(adapter), **journal.model_dump(mode="json", exclude={"finished"})}
    finish(document, printable("\n".join(lines)), as_json, incomplete=None)
