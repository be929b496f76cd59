"""Write docs/settings-and-commands.md from the settings' docstrings and the commands' help."""

import ast
import inspect
from collections.abc import Iterator
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path
from typing import Any

from typer.main import get_command

from stepeval_ext.cli.main import add_suite_commands, app
from stepeval_ext.core.settings import ENTRY_POINTS, FROM_ENVIRONMENT, Settings, is_setting

PAGE = Path(__file__).parents[1] / "docs" / "settings-and-commands.md"
# Flags that have a setting's name, but another default or meaning in some command.
OWN_MEANING = ("allow_missing", "baseline", "iters", "judge", "min_coverage", "seed")
HEADINGS = {"core": "Every task", "common": "Several benchmarks"}

TEMPLATE = """\
# Settings and commands

`python scripts/write_reference.py` writes this page from the code.

## Settings

Give settings as JSON or, from lm-eval 0.4.13, as `key=value`:

```sh
--metadata '{{"iters": [0, 3], "budget_usd": 50}}'
--metadata step_audio_edit_emotion.iters=0:3 budget_usd=50
```

`TASK.key` sets one task, and `GROUP.key` every task of a group.
The command line wins over the `--config` file, then the environment,
then the task's YAML. A list uses colons, but in YAML write `[1, 3]`. `none` removes a value, such
as a budget. The list shows a default after `=`. A setting marked * is also
read from the environment, as in `STEPEVAL_CACHE_DIR`.

{settings}

## lm-eval's flags

`--limit` takes rows evenly from the languages, speakers and labels.
`--predict_only` makes clips and scores
nothing. `--config configs/NAME.yaml` finds [the ready configs](../configs) from any folder.
`--wandb_args` uploads scores and some clips. `--use_cache` has no effect.

To run text tasks in the same command, add `text_model=hf,text_model_args=pretrained=gpt2` to
`--model_args`. Separate that model's arguments with semicolons.

A `.pth` file adds stepeval's tasks to `lm_eval`, unless `STEPEVAL_AUTOLOAD=0`. Python does not read
that file under `pip install --target` or `PYTHONPATH`. There, use `stepeval run` in place of
`lm_eval`, or call `stepeval_ext.register()` first.

## Commands

The exit status is 0 when done, 1 when incomplete or when a gate fails, and 2 for bad input.
A RUN is a record, its folder, or a [judged file](files.md#judged-files). Flags may be spelt with
`_` or `-`. Every command but `run` takes `--json`, and then prints only
[one JSON document](files.md#json-output). `--help` has more details.
A flag under “Also” is the setting of that name.

{commands}
"""


def settings_models() -> list[type[Settings]]:
    """Return each class that declares settings, the shared ones first."""
    points = distribution("stepeval").entry_points.select(group=ENTRY_POINTS)
    bases = (base for point in points for base in reversed(point.load().__mro__))
    models = dict.fromkeys(base for base in bases if issubclass(base, Settings))
    return sorted(models, key=lambda model: model.__module__.split(".")[-2] not in HEADINGS)


def meanings(model: type[Settings]) -> Iterator[tuple[str, str]]:
    """Yield the name and the docstring of each field that the class itself declares."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    for field, following in pairwise([*definition.body, None]):
        if isinstance(field, ast.AnnAssign):
            name = ast.unparse(field.target)
            if not isinstance(following, ast.Expr):
                raise ValueError(f"Give {model.__name__}.{name} a docstring with its meaning.")
            yield name, " ".join(ast.literal_eval(following.value).split())


def settings_list() -> str:
    lines = []
    for model in settings_models():
        if fields := list(meanings(model)):
            owner = model.__module__.split(".")[-2]
            heading = HEADINGS.get(owner, f"`{owner}`")
            if (line := f"\n{heading}:\n") not in lines:
                lines.append(line)
        for name, meaning in fields:
            mark = "*" if name in FROM_ENVIRONMENT else ""
            default = model.model_fields[name].default
            shown = f"={str(default).lower()}" if isinstance(default, str | int | float) else ""
            lines.append(f"- `{name}{shown}`{mark}: {meaning}")
    return "\n".join(lines).strip()


def commands(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, subcommand in sorted(command.commands.items()):
        yield from commands(subcommand, f"{name} {word}")


def is_shared(option: Any) -> bool:
    """Return whether the list of settings explains the flag."""
    name = option.opts[0].removeprefix("--")
    return is_setting(name) and name not in OWN_MEANING


def argument_name(argument: Any) -> str:
    name = argument.name.upper()
    return argument.metavar or (name if argument.required else f"[{name}]")


def option_line(option: Any) -> str:
    flags = [option.opts[0], *(flag for flag in option.opts if not flag.startswith("--"))]
    line = f"- `{'`, `'.join(flags)}`: {option.help}"
    is_unstated = option.default not in (None, "") and not option.is_flag and "Default:" not in line
    return f"{line} Default: {option.default}." if is_unstated else line


def command_section(name: str, command: Any) -> str:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    options = [each for each in options if "--json" not in each.opts]
    usage = " ".join([name, *map(argument_name, arguments)])
    summary = " ".join(command.help.split("\n\n")[0].split())
    own = [option_line(each) for each in options if not is_shared(each)]
    shared = ", ".join(f"`{each.opts[0]}`" for each in options if is_shared(each))
    parts = [f"### `{usage}`", summary, "\n".join(own), shared and f"Also {shared}."]
    return "\n\n".join(filter(None, parts))


def reference() -> str:
    add_suite_commands()
    sections = (command_section(*each) for each in commands(get_command(app), "stepeval"))
    return TEMPLATE.format(settings=settings_list(), commands="\n\n".join(sections))


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
