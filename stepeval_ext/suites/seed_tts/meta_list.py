"""Seed-TTS's `meta.lst`: no header, and two to five fields parted by `|`."""

import csv
import re
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.console import warn
from stepeval_ext.io.rows import Row

_PROMPTED = ("id", "voice_text", "voice_audio", "text")
_FORMS = {
    2: ("id", "text"),
    3: ("id", "text", "voice_audio"),
    4: _PROMPTED,
    5: (*_PROMPTED, "recording"),
}
_FILE_NAME = re.compile(r".*\.(wave?|flac|mp3|ogg|opus|m4a|aiff?|sph)", re.IGNORECASE)
_USUAL_FORM = "id|prompt text|prompt audio|text"


def read_list(path: Path, text: str) -> list[Row]:
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = text.rstrip("\x1a \n").replace("\ufeff", "").split("\n")
    rows = [
        _row(path, number, fields)
        for number, line in enumerate(lines, start=1)
        if any(fields := _fields(line.strip()))
    ]
    if not rows:
        raise InputError(f"{path} has no rows. Give a line for each clip, as {_USUAL_FORM}.")
    # A line that was cut short can read as one of a shorter form.
    widths = {min(len(row.fields), len(_PROMPTED)): row for row in reversed(rows)}
    if len(widths) > 1:
        short, long = widths[min(widths)], widths[max(widths)]
        warn(
            f"{path}: line {short.line} has {len(short.fields)} fields and line {long.line} has "
            f"{len(long.fields)}. Each is read in its own form, so check that none is cut short."
        )
    return rows


def _fields(line: str) -> list[str]:
    """Quotation marks are part of a text, unless a spreadsheet has plainly added them."""
    fields = line.split("|")
    if line.startswith('"'):
        fields = next(csv.reader([line], delimiter="|", skipinitialspace=True))
        fields = fields[0].split("|") if len(fields) == 1 else fields
    else:
        fields = [_unquoted(field.strip()) for field in fields]
    fields = [field.strip() for field in fields]
    # With four, an empty last field is a missing text, and must not turn into the third form.
    while len(fields) not in (1, 2, 4) and not fields[-1]:
        fields.pop()
    return fields


def _unquoted(field: str) -> str:
    """Only doubled marks inside show that the outer ones are a CSV writer's."""
    escaped = '""' in field and re.fullmatch(r'"((?:[^"]|"")*)"', field)
    return escaped[1].replace('""', '"') if escaped else field


def _row(path: Path, line: int, fields: list[str]) -> Row:
    named = dict(zip(_FORMS.get(len(fields), ()), fields, strict=False))
    row = Row(path, line, named)
    if not named:
        raise row.error(
            f"this line has {len(fields)} field{'s' * (len(fields) > 1)}, and a meta.lst has 2 to "
            f"5, such as {_USUAL_FORM}. A text cannot hold a |. A CSV file needs a header with "
            "the columns id and text."
        )
    if len(fields) == 5 and not _FILE_NAME.fullmatch(fields[-1]):
        raise row.error(
            f"the fifth field, '{fields[-1]}', is not the name of a recording. If it is part of "
            "the text, take the | out."
        )
    if len(fields) == 3:
        named["id"] = named["id"].removesuffix(".wav")
    if prompt := named.get("voice_audio"):
        # Never from the working directory, where the other language's prompts may lie.
        written = prompt.replace("\\", "/")
        named["voice_audio"] = written if prompt[0] == "~" else str(path.parent / written)
    return row
