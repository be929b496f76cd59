"""The prices of hosted models: the shipped table, overridden by the user's own."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Usage
from stepeval_ext.core.model_names import same_model
from stepeval_ext.core.settings import Amount
from stepeval_ext.io.rows import read_text
from stepeval_ext.io.yaml_limits import require_yaml_within_limits

_SHIPPED_PRICES = Path(__file__).with_name("prices.yaml")


class Price(BaseModel):
    """Dollars for a million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Amount
    output: Amount
    audio: Amount | None = None
    audio_tokens_per_second: Amount = 32
    output_tokens: Amount = 540
    start: date = Field(default=date.min, alias="from")

    def dollars(self, usage: Usage) -> float:
        audio = self.input if self.audio is None else self.audio
        input_cost = usage.text_tokens * self.input + usage.audio_tokens * audio
        return (input_cost + usage.output_tokens * self.output) / 1e6


class SpeechPrice(BaseModel):
    """Dollars for a million characters of text, and for cloning one voice."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    characters: Amount
    clone: Amount = 0


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


class _PriceFile(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    as_of: date | None = None
    models: dict[str, Annotated[list[Price], BeforeValidator(_as_list)]] = {}
    speech: dict[str, SpeechPrice] = {}


@dataclass(frozen=True)
class Prices:
    by_model: dict[str, Price]
    source: str
    """Where the prices come from, for messages."""
    speech: dict[str, SpeechPrice]

    @classmethod
    def load(cls, user_file: Path | None, today: date) -> "Prices":
        """Return the prices that are in effect on `today`."""
        shipped, custom = _shipped(), _read(user_file) if user_file else _PriceFile()
        models = shipped.models | custom.models
        current = {
            name: max(in_effect, key=lambda price: price.start)
            for name, prices in models.items()
            if (in_effect := [price for price in prices if price.start <= today])
        }
        source = f"prices of {shipped.as_of}" + (f" and {user_file}" if user_file else "")
        return cls(current, source, shipped.speech | custom.speech)

    def price_for(self, model: str) -> Price | None:
        similar = (price for name, price in self.by_model.items() if same_model(name, model))
        return self.by_model.get(model) or next(similar, None)


@cache
def _shipped() -> _PriceFile:
    return _read(_SHIPPED_PRICES)


def _read(path: Path) -> _PriceFile:
    example = "models: {NAME: {input: 0.75, output: 3.75}}, with any date as 2027-01-31."
    require_yaml_within_limits(path, text := read_text(path).expandtabs(2))
    try:
        # Load every value as text, so that a quoted number and a bare one are the same.
        return _PriceFile.model_validate(yaml.load(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}. Write it as {example}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}. Write it as {example}") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(part for part in first["loc"] if isinstance(part, str)) or "the file"
        problem = "not a mapping" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{path}: {field}: {problem}. Write it as {example}") from None
