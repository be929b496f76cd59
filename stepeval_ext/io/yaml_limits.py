"""Limits on a YAML file. Through aliases, a few lines can stand for gigabytes of values."""

from contextlib import suppress
from pathlib import Path

import yaml

from stepeval_ext.core.errors import InputError

MAX_SIZE = 1_000_000
"""The limit for a file's bytes, and for its characters and values with aliases written out."""
MAX_DEPTH = 50


def require_yaml_within_limits(path: Path, content: bytes | str) -> None:
    """Raise an InputError if the YAML is too large or too deeply nested. Builds no values."""
    if len(content) > MAX_SIZE:
        raise InputError(f"{path} is over the limit of {MAX_SIZE:,} bytes. Give a shorter file.")
    with suppress(yaml.YAMLError):  # whoever loads the file reports broken YAML
        _check_events(path, content)


def require_valid_yaml(path: Path, content: bytes) -> None:
    """Raise an InputError that names the place where the YAML is broken. Check the limits first."""
    try:
        yaml.safe_load(content)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(
            f"{path}{place}: not valid YAML ({error.problem}). Indent with spaces, close each "
            "bracket, and put quotes around a value that holds ': '."
        ) from error
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not valid YAML ({reason}). Fix it and save it as UTF-8."
        ) from error


def _check_events(path: Path, content: bytes | str) -> None:
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and the depth of each value
    opened: list[tuple[str | None, int]] = []  # each open collection's anchor, and the size before
    depths, size = [0], 0  # the greatest depth inside the file and each open collection
    for event in yaml.parse(content, yaml.BaseLoader):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            depths.append(0)
            anchors[event.anchor] = 0, MAX_DEPTH  # an alias inside its own value never ends
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = opened.pop()
            depth = depths.pop() + 1
            anchors[anchor] = size - size_before, depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = len(event.value) + 1, 0
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            alias_size, depth = anchors.get(event.anchor, (0, 0))
            size += alias_size
        depths[-1] = max(depths[-1], depth)
        if size > MAX_SIZE or len(opened) + depth > MAX_DEPTH:
            limit = f"{MAX_SIZE:,} characters" if size > MAX_SIZE else f"{MAX_DEPTH} levels"
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{path}, line {line}: with its aliases written out, the YAML is over the limit "
                f"of {limit}. Write the settings as plain values."
            )
