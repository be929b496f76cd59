"""The general settings, and the rules for which source of a setting wins."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from numbers import Integral
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)
from pydantic.fields import FieldInfo

from stepeval_ext.core.errors import InputError, nearest, suggest
from stepeval_ext.core.plugins import load_plugin, plugin_error
from stepeval_ext.core.secrets import redact

SKIP = "skip"
ENTRY_POINTS = "stepeval.settings"
DEFAULT_MIN_COVERAGE = 98
FROM_ENVIRONMENT = (
    "data_dir",
    "cache_dir",
    "judge",
    "judge_model",
    "judge_alias_of",
    "judge_adapter",
    "judge_base_url",
    "judge_options",
    "prices",
    "budget_usd",
    "memory_gb",
)
ROW_FILTERS = ("lang", "label", "speaker")
"""The settings that choose rows. Each is also a field of `Item`."""
_OTHER_VARIABLES = ("autoload", "data_url")
_TYPO_CUTOFF = 0.8
_YAML_MINUTE = 60
M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound="SuiteSettings")


def parse_iterations(value: object) -> tuple[int, ...]:
    """Parse `3`, `0:3`, `0,3` or a JSON list, keeping the order."""
    if isinstance(value, str):
        text = value.strip()
        value = json.loads(text) if text.startswith("[") else text.replace(",", ":").split(":")
    elif isinstance(value, int) and value >= _YAML_MINUTE:
        raise ValueError("YAML reads a bare 1:3 as the number 63")
    parts = [str(part).strip() for part in (value if isinstance(value, list | tuple) else [value])]
    if not parts or not all(part.isdecimal() for part in parts):
        raise ValueError("not whole numbers")
    return tuple(dict.fromkeys(int(part) for part in parts))


def _parse_none(value: object) -> object:
    # lm-eval passes a typed `none` on as None or as text, by its version and the flag.
    return None if isinstance(value, str) and value.strip().lower() == "none" else value


def _reject_none(value: object) -> object:
    if _parse_none(value) is None:
        raise ValueError("none")
    return value


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("not a number")
    return value


def _number_as_text(value: object) -> object:
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _names(value: object) -> object:
    if isinstance(value := _parse_none(value) or (), str):
        return value.lower().replace(":", " ").replace(",", " ").split()
    return value


def _filter_values(value: object) -> object:
    if _parse_none(value) is None:
        return ()
    if isinstance(value, str):
        # A tag such as [Sigh] also starts with a bracket.
        is_json = re.match(r'\s*\[\s*["\d\]]', value)
        value = json.loads(value) if is_json else re.split("[:,]", value)
    parts = value if isinstance(value, list | tuple | set) else [value]
    # An empty list must not mean all rows, which would all be paid for.
    if not parts or not all(type(part) is int or isinstance(part, str) for part in parts):
        raise ValueError("not names")
    return [str(part) for part in parts]


def _margins(value: object) -> object:
    """Parse `2`, `wer=1:sim=0.02` or a mapping into entries as `gate --max_drop` takes them."""
    if isinstance(value, Mapping):
        return [f"{name}={number}" for name, number in value.items()]
    parts = value if isinstance(value, list | tuple) else re.split("[:,]", str(value))
    return () if _parse_none(value) is None else [str(part) for part in parts]


def _judge_name(value: object) -> object:
    name = SKIP if _parse_none(value) is None else str(value).strip()
    # file.py:Class keeps its case.
    return name if ":" in name or name.endswith(".py") else name.lower()


def _json_object(value: object) -> object:
    value = {} if _parse_none(value) is None else value
    # Through JSON either way, which also refuses NaN and what is not plain data.
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        return json.loads(json.dumps(parsed, allow_nan=False))
    except (TypeError, RecursionError) as error:
        raise ValueError("not JSON") from error


Location = Annotated[
    Path,
    # A `Run` stands for a path too.
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
    # Unlike Path.expanduser, this keeps a name such as ~draft.
    AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute()),  # noqa: PTH111
]
Amount = Annotated[float, BeforeValidator(_reject_bool), Field(ge=0, allow_inf_nan=False)]
AcceptsNone = BeforeValidator(_parse_none)
Lowercase = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)
FilterValues = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_filter_values)
]

ModelName = Annotated[
    str | None,
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else _reject_none(value)),
    Field(min_length=1, description="a model's name on the Hugging Face hub, or its folder"),
]
"""None stands for the task's own default."""


class RunsCode:
    """Put it in the `Annotated` type of a setting that names a program. No record can give that."""


class Settings(BaseModel):
    """The settings of every task. A suite's own are the extra fields: see `SuiteSettings`.

    Each description completes the sentence "Give …" in an error message. The docstring under a
    field is its meaning, which scripts/write_reference.py puts in the manual.
    """

    model_config = ConfigDict(frozen=True, extra="allow", str_strip_whitespace=True)

    data_dir: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="a copy of the benchmark, or a folder that holds such copies"
    )
    """A copy of the benchmark, or a folder of copies under upstream's names. Else it downloads."""
    cache_dir: Annotated[Location, AcceptsNone] = Field(
        default_factory=lambda: platformdirs.user_cache_path("stepeval"), description="a folder"
    )
    """Holds clips, verdicts and downloads. Default: your cache folder."""
    judge: Annotated[str, BeforeValidator(_judge_name)] = Field(
        default="gemini", description="a judge's name"
    )
    """A judge's name, `file.py:Class`, or `skip` to leave out the judged metrics."""
    judge_model: Annotated[str | None, BeforeValidator(_reject_none)] = Field(
        default=None, min_length=1, description="a model's name"
    )
    """The model to ask. Each judge has its own default."""
    judge_alias_of: Annotated[str | None, AcceptsNone] = Field(
        default=None, min_length=1, description="the name of the model that answers, or none"
    )
    """The model that answers, if `judge_model` is a gateway's own name for it."""
    judge_adapter: Annotated[str | None, AcceptsNone] = Field(
        default=None, min_length=1, description="an adapter's folder or hub name, or none"
    )
    """A peft adapter for `judge=transformers`."""
    judge_base_url: Annotated[str | None, AcceptsNone] = Field(
        default=None, pattern="^https?://", description="an address that starts with http"
    )
    """The judge's address."""
    judge_options: Annotated[dict[str, Any], BeforeValidator(_json_object)] = Field(
        default_factory=dict, description='a JSON object, such as {"temperature": 0}'
    )
    """The judge's options as JSON, such as `temperature`."""
    tier: Annotated[Literal["standard", "flex"], Lowercase] = Field(
        default="standard", description="standard or flex"
    )
    """`flex` is half the price, and its replies take minutes."""
    thinking_level: Annotated[
        Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None, Lowercase, AcceptsNone
    ] = Field(default=None, description="minimal, low, medium, high, xhigh or max")
    """`minimal`, `low`, `medium`, `high`, `xhigh`, or `max` on OpenAI's route."""
    num_workers: Annotated[int | None, BeforeValidator(_reject_bool), AcceptsNone] = Field(
        default=None, ge=1, description="1 or more"
    )
    """The most calls at once."""
    memory_gb: Annotated[Amount | None, AcceptsNone] = Field(
        default=None, gt=0, description="a number of gigabytes above 0, or none"
    )
    """The gigabytes that the run may use. Default: what is spare."""
    prices: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="a YAML or JSON file of prices"
    )
    """A file of your own prices."""
    iters: Annotated[tuple[int, ...] | None, BeforeValidator(parse_iterations)] = Field(
        default=None, description="iterations as 0:3 or [0, 3]; in a YAML file, as [0, 3]"
    )
    """The iterations to judge. Default: all."""
    lang: FilterValues = Field(default=(), description="a language's code, or several as en:zh")
    """Run only these languages."""
    label: FilterValues = Field(default=(), description="a label, or several as happy:sad")
    """Run only these labels."""
    speaker: FilterValues = Field(
        default=(), description="a speaker's name, or several separated by colons"
    )
    """Run only these speakers."""
    protocol: Literal["iterative", "prompt_fixed", "instructed", "substituted"] = Field(
        default="iterative", description="iterative, prompt_fixed, instructed or substituted"
    )
    """How clips are made. A system that cannot edit must name it."""
    min_coverage: Amount = Field(
        default=DEFAULT_MIN_COVERAGE, le=100, description="a percentage from 0 to 100"
    )
    """The coverage, in percent, that each iteration needs."""
    budget_usd: Annotated[Amount | None, AcceptsNone] = Field(
        default=None, description="a number of dollars, or none"
    )
    """The most that one run may spend."""
    baseline: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="the path of a run's record or folder, or none"
    )
    """A run to test against, so as to stop early."""
    margin: Annotated[tuple[str, ...], BeforeValidator(_margins)] = Field(
        default=(), description="a number, or one for each metric as wer=1:sim=0.02"
    )
    """The drop that an early stop accepts, as `2` or `wer=1`. Default: each metric's own."""
    allow_missing: bool = Field(default=False, description="true or false")
    """Count absent clips as wrong."""
    only_present: bool = Field(default=False, description="true or false")
    """With `system=files`, run only the rows that have their clips, as a partial run."""
    clip_timeout: Amount = Field(default=600, gt=0, description="a number of seconds above 0")
    """The seconds that your class may take for one clip."""
    seed: Annotated[str | None, AcceptsNone, BeforeValidator(_number_as_text)] = Field(
        default=None, pattern=r"^-?\w{1,20}(,-?\w{1,20})*$", description="a whole number, or none"
    )
    """Changes every request's seed, so the clips are new. Also `--seed`."""
    device: Annotated[str | None, AcceptsNone, Lowercase] = Field(
        default=None, pattern=r"^[a-z]+(:\d+)?$", description="a device, such as cpu or cuda:1"
    )
    """Where measures and local judges run. Also `--device`."""
    batch_size: Annotated[int | None, BeforeValidator(_reject_bool), AcceptsNone] = Field(
        default=None, ge=1, description="1 or more"
    )
    """The most requests in a system's batch. Also `--batch_size`."""
    retry_failed: bool = Field(default=False, description="true or false")
    """Make the clips again that the system failed on."""
    reuse_clips: Annotated[bool | None, AcceptsNone] = Field(
        default=None, description="true or false"
    )
    """`true` uses stored clips unchecked, and `false` makes new ones."""
    ignore_changes: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        default=(), description="names of files, packages or variables, as numpy:config.yaml"
    )
    """Packages, variables or files whose change makes no new clips."""
    skip_metrics: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        default=(), description="metrics' names, as mcd:msep or a list"
    )
    """Metrics to leave out, as `mcd:msep`."""
    add_metrics: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        default=(), description="metrics' names, as dnsmos:utmos or a list"
    )
    """More metrics for any task that makes speech, as `dnsmos:utmos`."""


class SuiteSettings(Settings):
    """The general settings and a suite's own. Register a subclass under `ENTRY_POINTS`.

    A run accepts the settings of every installed suite, so that tasks can share one command line.
    """

    model_config = ConfigDict(extra="ignore")

    @classmethod
    def of(cls: type[S], settings: Settings) -> S:
        """Return a task's settings, with this suite's fields."""
        general = {name: getattr(settings, name) for name in Settings.model_fields}
        return cls.model_validate(settings.model_extra).model_copy(update=general)


@cache
def _suite_models() -> list[type[SuiteSettings]]:
    models = {point: load_plugin(point) for point in entry_points(group=ENTRY_POINTS)}
    for point, model in models.items():
        if not (isinstance(model, type) and issubclass(model, SuiteSettings)):
            raise plugin_error(point, "it must be a subclass of SuiteSettings")
    return list(models.values())


def suite_fields(name: str) -> list[FieldInfo]:
    """Return each installed suite's definition of a setting. A general setting has none."""
    if name in Settings.model_fields:
        return []
    return [each.model_fields[name] for each in _suite_models() if name in each.model_fields]


def _all_names() -> set[str]:
    return {
        *Settings.model_fields,
        *(name for each in _suite_models() for name in each.model_fields),
    }


def is_setting(name: str) -> bool:
    # Most runs have only general settings, and then no suite is imported.
    return name in Settings.model_fields or name in _all_names()


@dataclass(frozen=True)
class SettingsSource:
    """Settings from one place. `name` says where, for messages."""

    name: str
    values: Mapping[str, Any]
    shared: bool = False
    """Whether keys meant for others may be here, so that only a near miss is an error."""


def environment() -> SettingsSource:
    """Return the settings given by STEPEVAL_* variables."""
    given = {
        name.removeprefix("STEPEVAL_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("STEPEVAL_") and value.strip()
    }
    known = (*FROM_ENVIRONMENT, *_OTHER_VARIABLES)
    for name in given.keys() - set(known):
        if meant := nearest(name, known, _TYPO_CUTOFF):
            raise InputError(
                f"Unknown variable STEPEVAL_{name.upper()}. Did you mean STEPEVAL_{meant.upper()}?"
            )
        if is_setting(name):
            raise InputError(
                f"STEPEVAL_{name.upper()} is not read. Unset it, and pass --metadata {name}=VALUE."
            )
    return SettingsSource("the environment", {n: given[n] for n in FROM_ENVIRONMENT if n in given})


def resolve(
    sources: Sequence[SettingsSource],
    task: str = "",
    tasks: Collection[str] = (),
    groups: Mapping[str, Collection[str]] | None = None,
) -> Settings:
    """Return the validated settings of one task.

    Args:
        sources: Earlier ones win. Within one source, `TASK.key` wins, then `GROUP.key`, then `key`.
        task: The task's name. Empty for a subcommand that has no task.
        tasks: The other task names that may come before a dot.
        groups: The tasks of each group, by its name. A smaller group wins over a larger one.
    """
    groups = groups or {}
    its_groups = sorted((g for g in groups if task in groups[g]), key=lambda g: (len(groups[g]), g))
    chosen: dict[str, tuple[Any, str]] = {}
    for source in sources:
        for key, value in _for_task(source, [task, *its_groups], {task, *tasks, *groups}).items():
            chosen.setdefault(key, (value, source.name))
    if chosen.keys() - Settings.model_fields.keys():
        for model in _suite_models():
            _validate(model, chosen)
    return _validate(Settings, chosen)


def _validate(model: type[M], chosen: Mapping[str, tuple[Any, str]]) -> M:
    try:
        return model.model_validate({key: value for key, (value, _) in chosen.items()})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        value, place = chosen[key]
        raise InputError(
            f"The setting {key}={redact(repr(value))}, from {place}, is not valid. "
            f"Give {model.model_fields[key].description or 'another value'}."
        ) from None


def _for_task(
    source: SettingsSource, owners: Sequence[str], known: Collection[str]
) -> dict[str, Any]:
    """Return the settings that are for one of `owners` or for all. An earlier owner wins."""
    by_owner: dict[str, dict[str, Any]] = {owner: {} for owner in ("", *reversed(owners))}
    for written, value in source.values.items():
        owner, _, key = str(written).rpartition(".")
        if not is_setting(key):
            if nearest(key, _all_names(), _TYPO_CUTOFF) or owner in owners or not source.shared:
                raise InputError(
                    f"Unknown setting '{written}' in {source.name}. " + suggest(key, _all_names())
                )
        elif owner in by_owner:
            by_owner[owner][key] = value
        elif owner not in known:
            raise InputError(
                f"In the setting '{written}' in {source.name}, '{owner}' is not a task or a "
                f"group. Write {nearest(owner, known, _TYPO_CUTOFF) or owners[0]}.{key} for one, "
                f"or {key} alone for all."
            )
    return {key: value for values in by_owner.values() for key, value in values.items()}
