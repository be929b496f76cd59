"""The one reader of users' CSV files, as spreadsheets and operating systems save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.rows import Row, plain_name, read_rows, read_text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_QUOTED = re.compile(r'"([^"]*)"')
_JSON = re.compile(r"\s*(\{|\[\s*[{\]])")
# How exporters keep a spreadsheet from turning 03 into 3.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')

Record = tuple[int, list[str]]
"""The cells of a row, and the line that it starts on."""


def read_manifest(path: Path, landmarks: Collection[str]) -> list[Row]:
    """The rows of a JSONL or CSV file, whichever it holds.

    `landmarks` are field names, of which the file must have one. They tell a CSV file's header
    from the titles above it.
    """
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8, and give that.")
    text = read_text(path)
    if _JSON.match(text) or path.suffix.lower() in (".json", ".jsonl"):
        return read_rows(path)
    # DOS tools end a file with Ctrl-Z, and joined files carry a byte-order mark in the middle.
    lines = io.StringIO(text.rstrip("\x1a").replace("\ufeff", "")).readlines()
    start, delimiter = _find_header(path, lines, landmarks)
    rows = list(_rows(path, _records(path, lines, start, delimiter)))
    if not rows:
        raise InputError(f"{path} has a header and no rows. Add a row for each clip.")
    return rows


def _find_header(path: Path, lines: Sequence[str], landmarks: Collection[str]) -> tuple[int, str]:
    """The line that names the columns, and the delimiter that parts it into the most of them."""
    found: list[tuple[int, int, str]] = []
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        bare = _QUOTED.sub(lambda cell: re.sub(f"[{_DELIMITERS}]", " ", cell[1]), line)
        for delimiter in _DELIMITERS:
            cells = bare.rstrip(f"{delimiter} \n").split(delimiter)
            if any(plain_name(cell) in landmarks for cell in cells):
                found.append((len(cells), -number, delimiter))
    if not found:
        raise InputError(
            f"{path} has no column named {' or '.join(landmarks)}. Name the columns in its first "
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
