"""Settings for subcommands: their flags, then the environment."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated

from stepeval_ext.cli.output import option
from stepeval_ext.core.settings import Settings, SettingsSource, environment, resolve

CacheDirFlag = Annotated[Path | None, option("cache_dir", "Where the store is.")]
MinCoverageFlag = Annotated[
    float | None, option("min_coverage", "Exit with 1 under this percentage. Default: 98.")
]
RunsMinCoverageFlag = Annotated[
    float | None, option("min_coverage", "Exit with 1 under this percentage. Default: each run's.")
]
_JUDGE_FLAGS = {
    "judge": Annotated[str | None, option("judge", "Default: gemini.")],
    "judge_model": Annotated[str | None, option("judge_model", "The model to ask.")],
    "judge_alias_of": Annotated[str | None, option("judge_alias_of", "The model that answers.")],
    "judge_adapter": Annotated[str | None, option("judge_adapter", "For --judge transformers.")],
    "judge_base_url": Annotated[str | None, option("judge_base_url", "The judge's address.")],
    "judge_options": Annotated[str | None, option("judge_options", "Sampling fields, as JSON.")],
    "tier": Annotated[str | None, option("tier", "standard, or flex: half price, slow.")],
    "thinking_level": Annotated[
        str | None, option("thinking_level", "Such as low, high or xhigh.")
    ],
    "num_workers": Annotated[int | None, option("num_workers", "The most calls at once.")],
    "budget_usd": Annotated[str | None, option("budget_usd", "The most to spend.")],
    "prices": Annotated[Path | None, option("prices", "Your own price table.")],
    "data_dir": Annotated[Path | None, option("data_dir", "A copy of the benchmark.")],
    "cache_dir": CacheDirFlag,
}


def with_judge_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that choose a judge. The subcommand gets them in its `**judge_flags`."""
    *own, _ = signature(command).parameters.values()
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _JUDGE_FLAGS.items()
    ]
    # typer reads a command's flags from its signature.
    vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *added])
    return command


def settings_from(**flags: object) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None}
    return resolve([SettingsSource("the command line", given), environment()])


def checked_min_coverage(given: float | None) -> float | None:
    """Check a --min_coverage that replaces each run's own. The environment does not set it."""
    return None if given is None else settings_from(min_coverage=given).min_coverage
