"""Settings for subcommands: their flags, then the environment."""

import json
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from stepeval_ext.cli.output import option
from stepeval_ext.core.errors import InputError
from stepeval_ext.core.secrets import refuse_keys
from stepeval_ext.core.settings import ROW_FILTERS, Settings, SettingsSource, environment, resolve

if TYPE_CHECKING:
    from stepeval_ext.harness.recorded import RecordedTasks

CacheDirFlag = Annotated[Path | None, option("cache_dir", "Where the store is.")]
MinCoverageFlag = Annotated[
    float | None, option("min_coverage", "Exit with 1 under this percentage. Default: 98.")
]
RunsMinCoverageFlag = Annotated[
    float | None, option("min_coverage", "Exit with 1 under this percentage. Default: each run's.")
]
IncludePathFlag = Annotated[
    list[Path] | None, option("include_path", "A folder with task files of your own.")
]
MetadataFlag = Annotated[
    list[str] | None, option("metadata", "Other settings: NAME=VALUE or JSON. May be repeated.")
]
_FIXED_BY_THE_RUN = {*ROW_FILTERS, "iters", "protocol", "baseline", "margin", "min_coverage"}
_JUDGE_FLAGS = {
    "judge": Annotated[str | None, option("judge", "The judge to ask. Default: gemini.")],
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


def recorded_tasks(
    flags: Mapping[str, object],
    metadata: Sequence[str] | None,
    include_path: Sequence[Path] | None,
    same_judge: bool = False,
) -> "RecordedTasks":
    """Return what builds the tasks of records, under a subcommand's flags."""
    from stepeval_ext.harness.recorded import RecordedTasks

    given = {name: value for name, value in flags.items() if value is not None}
    sources = [SettingsSource("the command line", given), _metadata(metadata or [])]
    return RecordedTasks(sources, include_path or (), same_judge)


def _metadata(arguments: Sequence[str]) -> SettingsSource:
    values: dict[str, Any] = {}
    for text in arguments:
        name, equals, value = text.partition("=")
        try:
            values |= (
                json.loads(text) if text.lstrip().startswith("{") or not equals else {name: value}
            )
        except (ValueError, TypeError, RecursionError):
            raise InputError("--metadata takes NAME=VALUE, or a JSON object.") from None
    for key in (key for key in values if key.rpartition(".")[2] in _FIXED_BY_THE_RUN):
        raise InputError(f"Each run keeps its own {key}. Remove it from --metadata.")
    refuse_keys(values, "--metadata")
    return SettingsSource("--metadata", values)
