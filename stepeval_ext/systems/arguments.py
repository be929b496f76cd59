"""Reading `--model_args`, whose values lm-eval has already turned into numbers where it could."""

import math
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.core.settings import is_setting
from stepeval_ext.io.files import user_path
from stepeval_ext.systems.definition import Shard

_MAX_DEVICES = 60
_USUAL_NUMBER = re.compile(r"-?(0?\.\d+|[1-9]\d*\.0*|\d(\.\d+)?e([-+]\d\d?|\d)|inf)")


class TypedNumber(str):
    """An argument such as 007 or 1.10, which as a number would not be what was typed."""

    number: float

    def as_kind(self, kind: str | None) -> str | float:
        """Return the text or the number, given what the class expects, if it says."""
        is_number = kind == "number" if kind else _USUAL_NUMBER.fullmatch(self)
        return self.number if is_number else str(self)


def as_typed(parsed: Mapping[str, Any], texts: Iterable[str]) -> dict[str, Any]:
    """Undo the changes that lm-eval made when it `parsed` these texts into numbers."""
    values = dict(parsed)
    for name, text in dict(re.findall(r"(?:^|,)\s*(\w+)=([\w.+-]+)", ",".join(texts))).items():
        value: Any = parsed.get(name)
        if type(value) in (int, float) and (repr(value) != text or not math.isfinite(value)):
            if re.fullmatch(r"-[1-9]\d*", text):
                values[name] = int(text)
            else:
                values[name] = TypedNumber(text)
                values[name].number = value
    return values


class Arguments:
    """The arguments of the system, or of its editor, whose names the user types with a prefix.

    Each `pop_` method removes an argument and checks its value. The rest go to the system's class.
    """

    def __init__(self, values: Mapping[str, Any], prefix: str = "") -> None:
        self.values = dict(values)
        self.prefix = prefix

    def pop_text(self, name: str) -> str | None:
        value = self.values.pop(name, None)
        if not isinstance(value, str | Path | None):
            # YAML turns 1.10 into 1.1, so the text that was typed is gone.
            remedy = "./" if name in ("path", "python", "export_dir") else "a letter"
            raise InputError(
                f"{self.prefix}{name} in --model_args was read as {value!r}, not as text. "
                f"Start it with {remedy}" + "." * (remedy != "./")
            )
        return None if value in (None, "") else str(value)

    def pop_revision(self) -> str | None:
        if type(self.values.get("revision")) is int:
            return str(self.values.pop("revision"))
        return self.pop_text("revision")

    def pop_profile(self) -> str | None:
        # lm-eval has turned the word none into None.
        given = "profile" in self.values
        return self.pop_text("profile") or ("none" if given else None)

    def pop_number(self, name: str) -> float | None:
        value = self.values.pop(name, None)
        value = value.number if isinstance(value, TypedNumber) else value
        if isinstance(value, bool) or not isinstance(value, int | float | None):
            raise InputError(f"{self.prefix}{name} in --model_args is {value!r}. Give a number.")
        return value

    def pop_path(self, name: str) -> Path | None:
        text = self.pop_text(name)
        return user_path(text).absolute() if text else None

    def pop_python(self, on_this_machine: bool) -> str | None:
        """Find the interpreter, given its path or its environment's folder.

        Symbolic links are not resolved, because a virtual environment's python is one.
        """
        given = self.pop_text("python")
        if given is None:
            return None
        path = user_path(given).absolute()
        choices = (path, path / "bin/python", path / "Scripts/python.exe", given)
        found = next(filter(None, map(shutil.which, map(str, choices))), None)
        if found is None and on_this_machine:
            raise InputError(
                f"{self.prefix}python={given} is not a program that can be run. Give the "
                "interpreter of the system's environment, such as .venv/bin/python."
            )
        return found or given

    def pop_devices(self) -> tuple[str, ...]:
        given = self.values.pop("devices", None)
        if given is None:
            return ()
        parts = given if isinstance(given, list | tuple) else str(given).split(":")
        names = [str(part).strip().lower() for part in parts]
        # YAML reads a bare 1:2 as the number 62.
        if not names or not all(
            name == "cpu" or (name.isdecimal() and int(name) < _MAX_DEVICES) for name in names
        ):
            raise InputError(
                f"{self.prefix}devices is {given!r}. Give a GPU's number, or cpu, for each "
                "worker, as in devices=0:1:2:3. In a YAML file, write [0, 1, 2, 3]."
            )
        return tuple(names)

    def pop_shard(self) -> Shard | None:
        given = self.values.pop("shard", None)
        if given is None:
            return None
        match = re.fullmatch(r"(\d+)/([1-9]\d*)", str(given).strip())
        if not match or int(match[1]) > int(match[2]):
            raise InputError(
                f"shard is {given!r}. Give K/N for one of N jobs, such as shard=2/8. "
                "K runs from 0 to N-1, or from 1 to N."
            )
        return Shard(int(match[1]), int(match[2]))

    def refuse_unknown(self, title: str, known: Collection[str]) -> None:
        for name in self.values:
            raise unknown_argument(title, name, known, self.prefix)


def unknown_argument(title: str, name: str, known: Collection[str], prefix: str) -> InputError:
    """Build the error for an argument `name` that the system `title` does not accept."""
    if is_setting(name) and not prefix:
        remedy = "It is a setting: move it to --metadata."
    else:
        remedy = suggest(prefix + name, [prefix + each for each in known])
    return InputError(f"{title} takes no '{prefix}{name}' in --model_args. {remedy}")


def to_json_value(name: str, value: Any) -> Any:
    """Convert an argument to JSON types, since it is sent to workers and hashed in clip keys."""
    if isinstance(value, Mapping):
        return {str(key): to_json_value(name, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(name, each) for each in value]
    if isinstance(value, str | os.PathLike):
        # No shell expands the ~ in ckpt=~/model.pt.
        text = os.fspath(value)
        return str(user_path(text)) if text.startswith("~/") else text
    if isinstance(value, int | float | None):
        return value
    raise InputError(
        f"{name} in --model_args is a {type(value).__name__}, so clips made with it could not be "
        "told apart from others. Give text, a number, a list or a mapping. In YAML, quote it."
    )
