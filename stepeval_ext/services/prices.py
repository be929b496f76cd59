"""What models cost: the shipped table, and the user's own over it."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from stepeval_ext.core.errors import InputError
from stepeval_ext.core.judging import Usage
from stepeval_ext.core.settings import Amount
from stepeval_ext.io.rows import read_text

SHIPPED = Path(__file__).with_name("prices.yaml")
_VERSION_SUFFIX = re.compile(r"(-preview|-exp)?(-\d{2,})*$")


def same_model(asked: str, answered: str) -> bool:
    """A service may add a date or a revision to the name that it was given."""
    return answered == asked or _VERSION_SUFFIX.sub("", answered, count=1) == asked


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
        heard = usage.text_tokens * self.input + usage.audio_tokens * audio
        return (heard + usage.output_tokens * self.output) / 1e6


class SpeechPrice(BaseModel):
    """Dollars for a million characters of text, and for cloning one voice."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    characters: Amount
    clone: Amount = 0


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    as_of: date | None = None
    models: dict[str, Annotated[list[Price], BeforeValidator(_as_list)]] = {}
    speech: dict[str, SpeechPrice] = {}


@dataclass(frozen=True)
class Prices:
    by_model: dict[str, Price]
    source: str
    """Where they come from, for messages."""
    speech: dict[str, SpeechPrice]

    @classmethod
    def load(cls, own: Path | None, today: date) -> "Prices":
        shipped, theirs = _read(SHIPPED), _read(own) if own else _File()
        models = shipped.models | theirs.models
        current = {
            name: max(begun, key=lambda price: price.start)
            for name, prices in models.items()
            if (begun := [price for price in prices if price.start <= today])
        }
        source = f"prices of {shipped.as_of}" + (f" and {own}" if own else "")
        return cls(current, source, shipped.speech | theirs.speech)

    def of(self, model: str) -> Price | None:
        similar = (price for name, price in self.by_model.items() if same_model(name, model))
        return self.by_model.get(model) or next(similar, None)


def _read(path: Path) -> _File:
    example = "models: {NAME: {input: 0.75, output: 3.75}}, with any date as 2027-01-31."
    try:
        # As text throughout, so that a quoted number and a bare one are the same.
        return _File.model_validate(yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}. Write it as {example}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}. Write it as {example}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(part for part in first["loc"] if isinstance(part, str)) or "the file"
        problem = "not a mapping" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{path}: {place}: {problem}. Write it as {example}") from None
