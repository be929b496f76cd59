"""Reading users' files: text, JSON, and manifests in JSONL, CSV or Excel form."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from stepeval_ext.core.errors import InputError, nearest
from stepeval_ext.io.console import warn
from stepeval_ext.io.files import read_bytes
from stepeval_ext.io.parquet import read_parquet
from stepeval_ext.io.workbooks import is_workbook, read_sheets

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gbk"]
# Much text in these is valid GBK too. They are candidates so that it is refused, and not misread.
_REFUSED_ENCODINGS = ["big5", "cp932", "cp949", "cp1251", "cp1252"]

# Joined files have a byte-order mark in the middle, and DOS tools end a file with Ctrl-Z.
_SPACE = " \t\n\xa0\ufeff\x1a"
_ROW_START = re.compile(rf"[^\s{_SPACE},\[\]]")
_JSON_START = re.compile(r"[\s\ufeff]*(\{|\[\s*[{\]])")

_DELIMITERS = ",;\t|"
_MAX_HEADER_LINE = 100
_NAMES_SHOWN = 6
# Exporters write ="03" so that a spreadsheet does not turn 03 into 3.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

_NumberedCells = tuple[int, list[str]]
"""The line that a table's row starts on, and its cells."""


@dataclass(frozen=True)
class Row:
    """One row of a file. Field names match in any letter case."""

    file: Path
    line: int
    fields: Mapping[str, Any]

    @cached_property
    def _by_normalized_name(self) -> dict[str, Any]:
        return {normalize_name(name): value for name, value in self.fields.items()}

    def error(self, problem: str) -> InputError:
        """Build an error that names this row's file and line."""
        return InputError(f"{self.file}, line {self.line}: {problem}")

    def verbatim(self, name: str) -> str | None:
        """Return a field as untrimmed text, or None if it is empty. The number 167 is "167"."""
        value = self._by_normalized_name.get(name)
        if isinstance(value, list | dict | bool):
            raise self.error(f"'{name}' is {json.dumps(value)[:40]}. Give it as text, in quotes.")
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        # pandas writes an empty cell as NaN, the only value that is not equal to itself.
        return None if value is None or value != value or not str(value).strip() else str(value)

    def text(self, name: str) -> str | None:
        """Return a field as trimmed text, or None if it is empty."""
        value = self.verbatim(name)
        return value and value.strip()

    def nested(self, name: str) -> "Row | None":
        """Return a field as a row of its own, or None if it is not a JSON object."""
        value = self._by_normalized_name.get(name)
        return Row(self.file, self.line, value) if isinstance(value, dict) else None

    def require(self, name: str) -> str:
        """Return a field as trimmed text, or raise an InputError if it is empty."""
        value = self.text(name)
        if value is None:
            similar = nearest(name, self._by_normalized_name.keys() - {name}, cutoff=0.8)
            remedy = f"Rename '{similar}' to '{name}'." if similar else "Add it."
            raise self.error(f"the row has no '{name}'. {remedy}")
        return value


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Normalize the name of a field or a task: "Audio Path" becomes "audio_path"."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().rstrip(".").lower())


@lru_cache(maxsize=1024)
def name_key(name: str) -> str:
    """Return what all spellings of a person's name share, whatever their case or Unicode form."""
    visible = (character for character in name if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", "".join(visible)).casefold().split())


class FirstSpellings:
    """Gives each name as it was first written, so that one person is not counted as two."""

    def __init__(self) -> None:
        self._by_key: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        return self._by_key.setdefault(name_key(name), name)


def finite_number(written: object) -> float | None:
    """Parse a number that may be written as text. Return None if it is not a finite number."""
    try:
        number = float(str(written))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def require_in_all_or_none(rows: Sequence[Row], *names: str) -> None:
    """Raise if only some rows have a field. The others would silently drop out of its groups."""
    for name in names:
        if any(row.text(name) for row in rows):
            for row in rows:
                row.require(name)


def read_text(path: Path) -> str:
    """Read a text file in UTF-8, UTF-16, UTF-32 or GBK. Every line ending becomes a newline."""
    data = read_bytes(path)
    readings = from_bytes(
        data,
        cp_isolation=_ENCODINGS + _REFUSED_ENCODINGS,
        threshold=math.inf,
        preemptive_behaviour=False,  # or words such as "coding: gbk" in the text would decide
    )
    # No threshold drops a reading, so valid UTF-8 is always among them. It may not rank first.
    reading = next((each for each in readings if each.encoding == "utf_8"), readings.best())
    # UTF-16 with no byte-order mark can be valid UTF-8, in which every other character is NUL.
    if reading is None or reading.encoding not in _ENCODINGS or "\0" in str(reading)[:2]:
        line = re.split("[\0\ufffd]", data.decode(errors="replace"), maxsplit=1)[0].count("\n") + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.")
    if reading.encoding == "gbk":
        _warn_of_gbk(path)
    return re.sub(r"\r*\n|\r", "\n", str(reading).lstrip("\ufeff"))


@cache
def _warn_of_gbk(path: Path) -> None:
    warn(f"{path} was read as GBK. If its text is not simplified Chinese, save it as UTF-8.")


def read_rows(path: Path, required_columns: Collection[str] = ()) -> list[Row]:
    """Read a manifest: JSONL, a JSON array, CSV, TSV, Parquet or an Excel workbook.

    Args:
        path: The file. It must have at least one row.
        required_columns: Names of which a table's header must have at least one. They tell the
            header from any titles above it. With none, the header is the first line.
    """
    if path.suffix.lower() == ".parquet":
        return [Row(path, line, fields) for line, fields in enumerate(read_parquet(path), start=1)]
    if is_workbook(path):
        table = _workbook_table(path, required_columns)
    else:
        text = read_text(path)
        if _JSON_START.match(text) or path.suffix.lower() in (".json", ".jsonl"):
            return _parse_json(path, text)
        table = _csv_table(path, text, required_columns)
    rows = list(_table_rows(path, table))
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row for each clip.")
    return rows


def read_json_rows(path: Path) -> list[Row]:
    """Read a file that must be JSONL or a JSON array, such as one that stepeval wrote."""
    return _parse_json(path, read_text(path))


def read_object(path: Path) -> Mapping[str, Any]:
    """Read a JSON file that holds one object."""
    first, *rest = read_json_rows(path)
    if rest:
        raise rest[0].error("a second JSON object starts here. The file must hold just one.")
    return first.fields


def _parse_json(path: Path, text: str) -> list[Row]:
    """Decode one object at a time, since `json.loads` does not tell on which line each starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_conflicting_keys)
    rows, line, start, end = [], 1, 0, 0
    while found := _ROW_START.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _json_error(path, line, start, error) from error
        except (ValueError, RecursionError) as error:
            problem = "the JSON is nested too deeply" if type(error) is RecursionError else error
            raise InputError(f"{path}, line {line}: {problem}. Fix that row.") from error
        if not isinstance(value, dict):
            raise InputError(
                f"{path}, line {line}: expected a JSON object, such as "
                '{"audio_path": "a.wav"}. Fix or remove that line.'
            )
        rows.append(Row(path, line, value))
    if text.lstrip(_SPACE).startswith("[") and "]" not in text[end:]:
        raise InputError(
            f"{path}, line {line}: the JSON array has no closing ']'. "
            "The file may be incomplete: save it again."
        )
    if not rows:
        raise InputError(f"{path} has no rows. Give one JSON object on each line.")
    return rows


def _json_error(path: Path, line: int, start: int, error: json.JSONDecodeError) -> InputError:
    # The decoder notices an incomplete line only on the next one, so name the line where the row
    # starts. An indented object has many lines, and there the decoder's line is more useful.
    if error.doc[start:].partition("\n")[0].strip() == "{":
        line = error.lineno
    column = f", column {error.colno}" if error.lineno == line else ""
    reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    remedy = (
        "Write each backslash as \\\\, or use / in paths."
        if "escape" in reason
        else "Fix that line: a JSON object has names and text in double quotes, and no last comma."
    )
    return InputError(f"{path}, line {line}{column}: not valid JSON ({reason}). {remedy}")


def _refuse_conflicting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen: dict[str, Any] = {}
    for name, value in pairs:
        earlier = seen.setdefault(normalize_name(name), value)
        if earlier is not value and earlier != value:
            raise ValueError(f"'{name}' is given twice, with different values")
    return dict(pairs)


def _csv_table(path: Path, text: str, required: Collection[str]) -> Iterator[_NumberedCells]:
    """Yield the rows of a CSV file, from its header on."""
    lines = io.StringIO(text.rstrip("\x1a").replace("\ufeff", "")).readlines()
    candidates = []
    for index, line in enumerate(lines[: _MAX_HEADER_LINE if required else 1]):
        # csv.Sniffer would take the comma in the header `file;Notes, if any` for the delimiter.
        for delimiter in _DELIMITERS:
            trimmed = line.rstrip(f"{delimiter} \n")
            with suppress(csv.Error):
                cells = next(csv.reader([trimmed], delimiter=delimiter, skipinitialspace=True))
                if _can_be_header(cells, required):
                    candidates.append((len(cells), index, delimiter))
    if not candidates:
        raise _no_header_error(
            path, required, ", and separate them with commas, semicolons or tabs"
        )
    # A title such as "File: labels.csv" can fill two cells, but the header is wider.
    _, start, delimiter = max(candidates, key=lambda candidate: candidate[0])

    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield number, [m[1] if (m := _TEXT_FORMULA.fullmatch(c)) else c for c in cells]
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: not valid CSV ({error}). Put a cell that holds a quotation "
            'mark inside quotes, and write the mark twice: "He said ""no""."'
        ) from error


def _workbook_table(path: Path, required: Collection[str]) -> Iterator[_NumberedCells]:
    """Return the rows of the one sheet that has the header, from the header on."""
    tables = {}
    for title, sheet in read_sheets(path).items():
        top = sheet[: _MAX_HEADER_LINE if required else 1]
        if headers := [cells for cells in top if _can_be_header(cells, required)]:
            start = top.index(max(headers, key=lambda cells: sum(map(bool, cells))))
            # A note to the right of the header is in an unnamed column, and is left out.
            tables[title] = enumerate([row[: len(top[start])] for row in sheet[start:]], start + 1)
    if not tables:
        raise _no_header_error(path, required)
    if len(tables) > 1:
        raise InputError(
            f"{path} has rows on several sheets: {', '.join(tables)}. Put them all on one sheet, "
            "or hide the other sheets."
        )
    return tables.popitem()[1]


def _can_be_header(cells: Iterable[str], required: Collection[str]) -> bool:
    names = {normalize_name(cell) for cell in cells} - {""}
    return bool(names.intersection(required) if required else names)


def _no_header_error(path: Path, required: Collection[str], advice: str = "") -> InputError:
    missing = f"column named {' or '.join([*required][:_NAMES_SHOWN])}" if required else "header"
    return InputError(f"{path} has no {missing}. Name the columns in its first row{advice}.")


def _table_rows(path: Path, table: Iterator[_NumberedCells]) -> Iterator[Row]:
    _, header = next(table)
    names = [name.strip() for name in header]
    normalized = [normalize_name(name) for name in names]
    last_named = max((number for number, name in enumerate(names, start=1) if name), default=0)
    for line, cells in table:
        # A table from a chat ends in a code fence, and files that were joined repeat the header.
        if "".join(cells).strip() in ("", "```") or [*map(normalize_name, cells)] == normalized:
            continue
        row = Row(path, line, {n: cell for n, cell in zip(names, cells, strict=False) if n})
        # A delimiter inside a cell shifts the later cells, perhaps into unnamed columns.
        if len(cells) > len(names) and any(cell.strip() for cell in cells[last_named:]):
            raise row.error(
                f"this row has {len(cells)} cells, and the header has {len(names)}. Put quotes "
                "around a cell that holds the delimiter."
            )
        seen: dict[str, str] = {}
        for name, cell in zip(normalized, cells, strict=False):
            if name and seen.setdefault(name, cell) != cell:
                raise row.error(f"two columns are named '{name}', and they differ. Rename one.")
        yield row
