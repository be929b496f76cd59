"""Test lists with no header: seed-tts-eval's meta.lst, and other projects' lists with tabs."""

import csv
import re
from pathlib import Path

from stepeval_ext.sdk import InputError, Row, finite_number, is_audio_name, pluralize, warn

# The fields of a line of a meta.lst, by their number.
_USUAL_FIELDS = ("id", "voice_text", "voice_audio", "text")
_LIST_FIELDS = {
    2: ("id", "text"),
    3: ("id", "text", "voice_audio"),
    4: _USUAL_FIELDS,
    5: (*_USUAL_FIELDS, "recording"),
}
_USUAL_LINE = "id|prompt text|prompt audio|text"
_LIBRISPEECH_ID = re.compile(r"(\d+)-(\d+)-\d+")


def read_list(path: Path, text: str) -> list[Row]:
    """Read a list whose fields are separated by `|` or by tabs."""
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = text.rstrip("\x1a \n").replace("\ufeff", "").split("\n")
    with_tabs = sum("\t" in line.strip() for line in lines) > sum("|" in line for line in lines)
    delimiter = "\t" if with_tabs else "|"
    rows = [
        _list_row(path, number, fields, with_tabs)
        for number, line in enumerate(lines, start=1)
        if any(fields := _split_line(line.strip(" " if with_tabs else None), delimiter))
    ]
    if not rows:
        raise InputError(f"{path} has no rows. Give a line for each clip, as {_USUAL_LINE}.")
    # A truncated line can look like a valid line with fewer fields.
    widths = {min(len(row.fields), len(_USUAL_FIELDS)): row for row in reversed(rows)}
    if len(widths) > 1:
        short, long = widths[min(widths)], widths[max(widths)]
        warn(
            f"{path}: line {short.line} has {len(short.fields)} fields and line {long.line} has "
            f"{len(long.fields)}. Both forms are accepted, so check that no line is cut short."
        )
    return rows


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split a line. Quotation marks are kept, unless a spreadsheet added them."""
    fields = line.split(delimiter)
    if line.startswith('"'):
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        fields = fields[0].split(delimiter) if len(fields) == 1 else fields
    else:
        fields = [_unquoted(field.strip()) for field in fields]
    fields = [field.strip() for field in fields]
    # With four fields, an empty last one is a missing text, not a line of three fields.
    while len(fields) not in (1, 2, 4) and not fields[-1]:
        fields.pop()
    return fields


def _unquoted(field: str) -> str:
    """Remove the outer quotation marks if doubled ones inside show that a CSV writer added them."""
    escaped = '""' in field and re.fullmatch(r'"((?:[^"]|"")*)"', field)
    return escaped[1].replace('""', '"') if escaped else field


def _list_row(path: Path, line: int, fields: list[str], with_tabs: bool) -> Row:
    fields = _from_librispeech_pc(fields) or fields
    named = dict(zip(_LIST_FIELDS.get(len(fields), ()), fields, strict=False))
    row = Row(path, line, named)
    if not named:
        raise row.error(
            f"this line has {pluralize(len(fields), 'field')}, and a list has 2 to 5, such as "
            f"{_USUAL_LINE}, separated by | or by tabs. A text cannot hold the separator. A CSV "
            "file needs a header with the columns id and text."
        )
    if len(fields) == 5 and not is_audio_name(fields[-1]):
        raise row.error(
            f"the fifth field, '{fields[-1]}', is not the name of a recording. If it is part of "
            "the text, remove the |."
        )
    if len(fields) == 3:
        named["id"] = named["id"].removesuffix(".wav")
    # A meta.lst's paths start at its folder: the working directory may hold the other language's
    # prompts. ZipVoice's lists have tabs, and their paths start at the working directory.
    if (prompt := named.get("voice_audio")) and not with_tabs:
        written = prompt.replace("\\", "/")
        named["voice_audio"] = written if prompt[0] == "~" else str(path.parent / written)
    return row


def _from_librispeech_pc(fields: list[str]) -> list[str] | None:
    """Convert a line of F5-TTS's list: id, seconds and text, of the prompt and then the target."""
    if len(fields) != 6 or finite_number(fields[1]) is None or finite_number(fields[4]) is None:
        return None
    prompt = _LIBRISPEECH_ID.fullmatch(fields[0])
    return prompt and [fields[3], fields[2], f"{prompt[1]}/{prompt[2]}/{prompt[0]}.flac", fields[5]]
