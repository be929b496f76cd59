"""Reading the cells of an Excel workbook as text."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.files import read_bytes

MAX_UNZIPPED_BYTES = 50_000_000
MAX_CELLS = 2_000_000

_EXCEL_SUFFIXES = (".xlsx", ".xlsm")
_OTHER_SUFFIXES = (".xls", ".ods", ".numbers")
_SAVE_AS_CSV = "Save its sheet as CSV UTF-8, and give that."


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (*_EXCEL_SUFFIXES, *_OTHER_SUFFIXES)


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, by its title. A formula gives its saved result."""
    if path.suffix.lower() in _OTHER_SUFFIXES:
        raise InputError(f"{path} is a workbook, but not an .xlsx file. {_SAVE_AS_CSV}")
    data = read_bytes(path)
    try:
        sheets = _load_cells(data, formula_results=False)
        formulas = [
            (title, cell)
            for title, rows in sheets.items()
            for row in rows
            for cell in row
            if cell.data_type == "f"
        ]
        if formulas:
            sheets = _load_cells(data, formula_results=True)
        for title, formula in formulas:
            result = sheets[title][formula.row - 1][formula.column - 1]
            # A script that writes a formula saves no result, and the cell would read as empty.
            if result.value is None and result.data_type != "str":
                raise ValueError(f"the formula in {title}!{formula.coordinate} has no saved result")
        return {title: [list(map(_cell_text, r)) for r in rows] for title, rows in sheets.items()}
    except Exception as error:  # a damaged file can make openpyxl raise almost anything
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the workbook {path}: {reason}. {_SAVE_AS_CSV}") from error


def _load_cells(data: bytes, formula_results: bool) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl

    parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(part.file_size for part in parts) > MAX_UNZIPPED_BYTES:
        raise ValueError(f"unzipped, it is over the limit of {MAX_UNZIPPED_BYTES / 1e6:g} MB")
    sheets: dict[str, list[tuple[Any, ...]]] = {}
    cell_count = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns about styles and features that it skips
        book: Any = openpyxl.load_workbook(
            io.BytesIO(data), read_only=True, data_only=formula_results
        )
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some programs state a wrong size, which would drop rows
            sheets[sheet.title] = []
            for row in sheet.iter_rows():
                cell_count += len(row) or 1
                if cell_count > MAX_CELLS:
                    raise ValueError(f"it is over the limit of {MAX_CELLS:,} cells")
                sheets[sheet.title].append(row)
    return sheets


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "n" and value == int(value):
        # The format "00" shows 3 as 03.
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(digits)
    return str(value).replace("_x000D_", "")  # how Excel stores the CR of a line break
