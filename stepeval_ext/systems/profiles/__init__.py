"""Model profiles: finding one by its name, its file or its model's name, and reading it."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import yaml
from pydantic import ValidationError

from stepeval_ext.core.digests import digest
from stepeval_ext.core.errors import InputError, suggest
from stepeval_ext.io.files import user_path
from stepeval_ext.io.rows import read_text
from stepeval_ext.io.yaml_limits import require_yaml_within_limits
from stepeval_ext.systems.profiles.profile import Instruction, Profile

_MAX_CHARACTERS = 100_000
_QUOTES = 'Put text with brackets or a colon in quotes, as in Sigh: "[sigh]".'


@cache
def shipped_profiles() -> dict[str, Profile]:
    files = sorted(Path(__file__).with_name("models").glob("*.yaml"))
    profiles = {file.stem: _read(file) for file in files}
    return {name: each.titled(f"{name}/{each.version}") for name, each in profiles.items()}


def find_profile(choice: str, folder: Path) -> Profile:
    """Return a shipped profile by its name, or read a YAML file. A path is relative to `folder`."""
    if choice.lower().endswith((".yaml", ".yml")):
        file = folder / user_path(choice)
        profile = _read(file)
        # With a hash, since a user's file can change while its version stays.
        content = digest(profile.model_dump(mode="json", exclude_defaults=True))[:8]
        return profile.titled(re.sub(r"[|\s]", "_", f"{file.stem}/{profile.version}@{content}"))
    by_letters = {_letters(name): profile for name, profile in shipped_profiles().items()}
    if _letters(choice) not in by_letters:
        raise InputError(
            f"There is no profile '{choice}'. {suggest(choice, shipped_profiles())} For one of "
            "your own, give the path of its .yaml file."
        )
    return by_letters[_letters(choice)]


def profile_of_model(model: str, service: str | None) -> Profile | None:
    """Return the shipped profile of a service's model or, given no service, of an open model."""
    matches = {
        name: profile
        for name, profile in shipped_profiles().items()
        if profile.service == service
        and profile.models
        and re.search(profile.models, _letters(model))
    }
    if len(matches) > 1:
        raise InputError(
            f"model={model} fits the profiles {' and '.join(matches)}. Choose one with profile= "
            "in --model_args, or give profile=none."
        )
    return next(iter(matches.values()), None)


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _read(file: Path) -> Profile:
    text = read_text(file).expandtabs(2)
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{file} has over {_MAX_CHARACTERS:,} characters. Is it a profile?")
    require_yaml_within_limits(file, text)
    try:
        return Profile.model_validate(yaml.safe_load(text) or {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{file}, line {line}: {error.problem}. {_QUOTES}") from None
    except ValidationError as error:
        raise _invalid(file, text, error) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{file} cannot be read as YAML: {error}. {_QUOTES}") from None


def _invalid(file: Path, text: str, error: ValidationError) -> InputError:
    # A misspelt key is also a missing one, and the misspelling is the better hint.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    keys, line = _locate(yaml.compose(text, yaml.SafeLoader), first["loc"])
    if first["type"] == "extra_forbidden":
        known = (Instruction if len(keys) > 1 else Profile).model_fields
        problem = f"no such key. {suggest(str(first['loc'][-1]), known)}"
    elif first["type"] == "missing":
        problem = f"it has no {first['loc'][-1]}. A profile needs version and clones."
    elif first["type"] == "model_type":
        problem = "not a mapping. Write one key: value on each line."
    else:
        problem = f"{first['msg'].removeprefix('Value error, ')}."
        problem += f" {_QUOTES}" if first["type"] == "string_type" else ""
    return InputError(f"{file}, line {line}: {'.'.join(keys) or 'the file'}: {problem}")


def _locate(node: yaml.Node | None, place: Sequence[str | int]) -> tuple[list[str], int]:
    """Return those keys of an error's place that the file has, and the line of the last."""
    keys, line = [], 1
    for name in place:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value == name:
                keys.append(key.value)
                node, line = value, key.start_mark.line + 1
    return keys, line
