"""The training recipe: a YAML file, and KEY=VALUE arguments that override it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.settings import AcceptsNone, Amount, Location
from stepeval_ext.io.rows import normalize_name, read_text
from stepeval_ext.io.yaml_limits import require_yaml_within_limits
from stepeval_ext.judges.audio_lm import DEFAULT_MODEL

_Positive = Annotated[int, Field(ge=1, description="a whole number, from 1")]
_NonNegative = Annotated[int, Field(ge=0, lt=2**63, description="a whole number, from 0")]
_LayerNames = Annotated[
    tuple[Annotated[str, Field(pattern=r"^\w+$")], ...],
    BeforeValidator(lambda value: value.split(":") if isinstance(value, str) else value),
    Field(min_length=1, description="names of layers, as [q_proj, v_proj] or q_proj:v_proj"),
]


class TrainingConfig(BaseModel):
    """Each description completes the sentence "Give …" in an error message."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    pairs: Location = Field(description="a folder from `stepeval pairs`")
    output: Location = Field(description="a new folder")
    examples: Annotated[Location | None, AcceptsNone] = Field(
        default=None, description="a file of curated critiques, or none"
    )

    # These defaults are the paper's.
    model: str = Field(default=DEFAULT_MODEL, min_length=1, description="a hub name or a folder")
    lora_rank: _Positive = 8
    lora_alpha: _Positive = 32
    lora_dropout: Amount = Field(default=0.05, lt=1, description="a number from 0, under 1")
    learning_rate: Amount = Field(default=1e-4, gt=0, description="a number above 0")
    batch_size: _Positive = 16
    max_tokens: _Positive = 2048

    # These defaults are ours, because the paper's are not known.
    lora_modules: _LayerNames = ("q_proj", "k_proj", "v_proj", "o_proj")
    captioning_epochs: _Positive = 1
    stepwise_epochs: _Positive = 3
    stepwise_pairs: _Positive = 400
    shuffle: Amount = Field(default=0.25, le=1, description="a share from 0 to 1")
    validation_pairs: _Positive = 100
    checkpoint_steps: _Positive = 100
    seed: _NonNegative = 0


def read_training_config(path: Path, overrides: Sequence[str] = ()) -> TrainingConfig:
    given = _read_yaml(path)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"'{override}' is not KEY=VALUE. Write it as in output=runs/my-judge.")
        given[normalize_name(key)] = value, "the command line"
    for key, (value, origin) in given.items():
        if key not in TrainingConfig.model_fields:
            lm_eval = "A config for lm_eval is not a recipe." if "tasks" in given else ""
            remedy = lm_eval or suggest(key, TrainingConfig.model_fields)
            raise InputError(f"{origin}: a training recipe has no '{key}'. {remedy}")
        if value == "":
            remedy = f"Give {TrainingConfig.model_fields[key].description}."
            raise InputError(f"{origin}: '{key}' is empty. {remedy}")
    try:
        return TrainingConfig(**{key: value for key, (value, _) in given.items()})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        remedy = f"Give {TrainingConfig.model_fields[key].description}."
        if key not in given:
            raise InputError(f"{path} has no '{key}'. {remedy}") from None
        raise InputError(f"{given[key][1]}: {key} is {given[key][0]!r}. {remedy}") from None


def _read_yaml(path: Path) -> dict[str, tuple[Any, str]]:
    """Return each key's value and origin. Values stay text: YAML would read 010 as 8."""
    text = read_text(path).replace("\ufeff", "").replace("\xa0", " ").rstrip("\x1a").expandtabs(2)
    require_yaml_within_limits(path, text)
    entries: dict[str, tuple[Any, str]] = {}
    try:
        loader = yaml.BaseLoader(text)
        if not isinstance(root := loader.get_single_node(), yaml.MappingNode):
            raise InputError(f"{path} is not a recipe. Write lines such as `pairs: my-pairs`.")
        for name, value in root.value:
            key = normalize_name(str(name.value))
            origin = f"{path}, line {name.start_mark.line + 1}"
            if key in entries:
                raise InputError(f"{origin}: '{key}' is given twice. Remove one.")
            entries[key] = loader.construct_object(value, deep=True), origin
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return entries
