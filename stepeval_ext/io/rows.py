"""The one reader of users' JSON and JSONL files, as editors and operating systems save them."""

import codecs
import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError, nearest

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Joined files carry a byte-order mark in the middle, and DOS tools end a file with Ctrl-Z.
_GAP = re.compile(r"[\s\ufeff\x1a]*")
_SEPARATOR = re.compile(r"[\s\ufeff\x1a]*,?[\s\ufeff\x1a]*")


@dataclass(frozen=True)
class Row:
    """One object of a file. Field names match in any letter case."""

    file: Path
    line: int
    fields: Mapping[str, Any]

    @cached_property
    def _by_plain_name(self) -> dict[str, Any]:
        return {plain_name(name): value for name, value in self.fields.items()}

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {problem}")

    def verbatim(self, name: str) -> str | None:
        """A field as text, untrimmed. Numbers are text too: speaker 167 is "167"."""
        value = self._by_plain_name.get(name)
        if isinstance(value, list | dict | bool):
            raise self.error(f"'{name}' is {json.dumps(value)[:40]}. Give it as text, in quotes.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        # NaN, unequal to itself, is how pandas writes an empty cell.
        return None if value is None or value != value or not str(value).strip() else str(value)

    def text(self, name: str) -> str | None:
        value = self.verbatim(name)
        return value and value.strip()

    def require(self, name: str) -> str:
        value = self.text(name)
        if value is None:
            similar = nearest(name, self._by_plain_name.keys() - {name}, cutoff=0.8)
            remedy = f"Rename '{similar}' to '{name}'." if similar else "Add it."
            raise self.error(f"the row has no '{name}'. {remedy}")
        return value


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """A field's or a task's name, however it was typed."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().rstrip(".").lower())


def require_in_all_or_none(rows: Sequence[Row], *names: str) -> None:
    """Rows that lack a field which the others have would drop out of its groups unseen."""
    for name in names:
        if any(row.text(name) for row in rows):
            for row in rows:
                row.require(name)


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not {(encoding or 'utf-8').upper()} text. "
            "Save the file as UTF-8."
        ) from error
    return re.sub(r"\r*\n|\r", "\n", text.lstrip("\ufeff"))


def read_object(path: Path) -> Mapping[str, Any]:
    """A JSON file that holds one object."""
    first, *rest = read_json_rows(path)
    if rest:
        raise rest[0].error("a second JSON object starts here. The file must hold just one.")
    return first.fields


def read_json_rows(path: Path) -> list[Row]:
    """The objects of a JSONL file or of a JSON array, each with its line."""
    rows = list(_json_rows(path, read_text(path)))
    if not rows:
        raise InputError(f"{path} has no rows. Give one JSON object on each line.")
    return rows


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    decoder = json.JSONDecoder(object_pairs_hook=_unambiguous)
    position = _skip(_GAP, text, 0)
    in_array = text.startswith("[", position)
    position = _skip(_GAP, text, position + in_array)
    line, counted_to = 1, 0
    while position < len(text):
        line += text.count("\n", counted_to, position)
        counted_to = position
        if in_array and text[position] == "]" and _skip(_GAP, text, position + 1) == len(text):
            return
        try:
            value, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(_broken(path, line, text, position, error)) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: {error}. Mend that row.") from error
        if not isinstance(value, dict):
            raise InputError(
                f"{path}, line {line}: expected a JSON object, such as "
                '{"audio_path": "a.wav"}. Mend or remove that line.'
            )
        yield Row(path, line, value)
        position = _skip(_SEPARATOR, text, end)
    if in_array:
        raise InputError(
            f"{path}, line {line}: the JSON array has no closing ']'. "
            "The file may be cut short: save it again."
        )


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _broken(path: Path, line: int, text: str, start: int, error: json.JSONDecodeError) -> str:
    # A cut-off line is noticed only on the next one. An indented object has many lines.
    indented = text[start:].partition("\n")[0].strip() == "{"
    where = error.lineno if indented else line
    column = f", column {error.colno}" if error.lineno == where else ""
    reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    remedy = (
        "Write each backslash as \\\\, or use / in paths."
        if "escape" in reason
        else "Mend that line: each row is one JSON object, with names and text in double quotes."
    )
    return f"{path}, line {where}{column}: not valid JSON ({reason}). {remedy}"


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for name, value in pairs:
        earlier = seen.setdefault(plain_name(name), value)
        if earlier is not value and earlier != value:
            raise ValueError(f"'{name}' is given twice, with different values")
    return dict(pairs)


_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_QUOTED = re.compile(r'"([^"]*)"')
_JSON = re.compile(r"\s*(\{|\[\s*[{\]])")
# How exporters keep a spreadsheet from turning 03 into 3.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

Record = tuple[int, list[str]]
"""The cells of a row, and the line that it starts on."""


def read_rows(path: Path, required_columns: Collection[str] = ()) -> list[Row]:
    """The rows of a JSONL or CSV file, whichever it holds.

    `required_columns` are field names, of which the file must have one. They tell a CSV file's header
    from the titles above it.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8, and give that.")
    text = read_text(path)
    if not required_columns or _JSON.match(text) or path.suffix.lower() in (".json", ".jsonl"):
        return read_json_rows(path)
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = io.StringIO(text.rstrip("\x1a").replace("\ufeff", "")).readlines()
    start, delimiter = _find_header(path, lines, required_columns)
    rows = list(_rows(path, _records(path, lines, start, delimiter)))
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row for each clip.")
    return rows


def _find_header(
    path: Path, lines: Sequence[str], required_columns: Collection[str]
) -> tuple[int, str]:
    """The line that names the columns, and the delimiter that parts it into the most of them."""
    found: list[tuple[int, int, str]] = []
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        bare = _QUOTED.sub(lambda cell: re.sub(f"[{_DELIMITERS}]", " ", cell[1]), line)
        for delimiter in _DELIMITERS:
            cells = bare.rstrip(f"{delimiter} \n").split(delimiter)
            if any(plain_name(cell) in required_columns for cell in cells):
                found.append((len(cells), -number, delimiter))
    if not found:
        raise InputError(
            f"{path} has no column named {' or '.join(required_columns)}. Name the columns in its first "
            "row, and part them with commas, semicolons or tabs."
        )
    # A title such as "File: labels.csv" can fill two cells, but the header is wider.
    _, negated, delimiter = max(found, key=lambda candidate: candidate[:2])
    return -negated, delimiter


def _records(path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[Record]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [m[1] if (m := _TEXT_FORMULA.fullmatch(c)) else c for c in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: not valid CSV ({error}). Put a cell that holds a quotation "
            'mark inside quotes, and write the mark twice: "He said ""no""."'
        ) from error


def _rows(path: Path, records: Iterator[Record]) -> Iterator[Row]:
    _, header = next(records)
    names = [name.strip() for name in header]
    plain = [plain_name(name) for name in names]
    named = max(n for n, name in enumerate(names, start=1) if name)
    for line, cells in records:
        row = Row(path, line, {n: cell for n, cell in zip(names, cells, strict=False) if n})
        # A delimiter inside a cell pushes the rest along, perhaps into empty columns.
        if len(cells) > len(names) and any(cell.strip() for cell in cells[named:]):
            raise row.error(
                f"this row has {len(cells)} cells, and the header has {len(names)}. Put quotes "
                "around a cell that holds the delimiter."
            )
        if [plain_name(cell) for cell in cells] == plain:
            continue  # the header again, in files that were joined
        seen: dict[str, str] = {}
        for name, cell in zip(plain, cells, strict=False):
            if name and seen.setdefault(name, cell) != cell:
                raise row.error(f"two columns are named '{name}', and they differ. Rename one.")
        yield row
