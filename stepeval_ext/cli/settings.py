"""Settings for subcommands: their flags, then the environment."""

from pathlib import Path
from typing import Annotated

from stepeval_ext.cli.output import option
from stepeval_ext.core.settings import Settings, SettingsSource, environment, resolve

# The flags of every subcommand that asks a judge.
JudgeFlag = Annotated[str | None, option("judge", "Default: gemini.")]
JudgeModelFlag = Annotated[str | None, option("judge_model", "The model to ask.")]
JudgeAdapterFlag = Annotated[str | None, option("judge_adapter", "For --judge transformers.")]
JudgeBaseUrlFlag = Annotated[str | None, option("judge_base_url", "The judge's address.")]
TierFlag = Annotated[str | None, option("tier", "standard, or flex: half price, slow.")]
ThinkingLevelFlag = Annotated[str | None, option("thinking_level", "low, medium or high.")]
NumWorkersFlag = Annotated[int | None, option("num_workers", "The most calls at once.")]
BudgetFlag = Annotated[str | None, option("budget_usd", "The most to spend.")]
PricesFlag = Annotated[Path | None, option("prices", "Your own price table.")]
DataDirFlag = Annotated[Path | None, option("data_dir", "A copy of the benchmark.")]
CacheDirFlag = Annotated[Path | None, option("cache_dir", "Where the store is.")]


def settings_from(**flags: object) -> Settings:
    given = {name: value for name, value in flags.items() if value is not None}
    return resolve([SettingsSource("the command line", given), environment()])
