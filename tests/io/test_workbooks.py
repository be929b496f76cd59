"""Manifests in Excel workbooks."""

import zipfile
from pathlib import Path

import openpyxl
import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.io import workbooks
from stepeval_ext.io.rows import read_rows

FILE = Path("rows.xlsx")
SHEET = "xl/worksheets/sheet1.xml"
ROWS = [["file", "speaker"], ["a.wav", 167]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(FILE)
    return book


def rewrite_sheet(old, new):
    with zipfile.ZipFile(FILE) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert old in parts[SHEET]
    parts[SHEET] = parts[SHEET].replace(old, new)
    with zipfile.ZipFile(FILE, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def read():
    return [(row.line, row.text("file"), row.text("speaker")) for row in read_rows(FILE, ["file"])]


def test_titles_notes_and_blank_rows_are_skipped_and_numbers_read_as_shown():
    rows = [["File"], [], *ROWS, [], ["b.wav", 3, None, "a note"], ["c.wav", 2.5], ["d.wav"]]
    book = workbook(Notes=[["About this set"]], Rows=rows)
    book["Rows"]["B6"].number_format = "00"
    book.save(FILE)
    assert read() == [
        (4, "a.wav", "167"),
        (6, "b.wav", "03"),
        (7, "c.wav", "2.5"),
        (8, "d.wav", None),
    ]


def test_rows_on_two_sheets_are_refused_unless_one_is_hidden():
    book = workbook(New=ROWS, Old=ROWS)
    with pytest.raises(InputError, match="several sheets: New, Old"):
        read()
    book["Old"].sheet_state = "hidden"
    book.save(FILE)
    assert read() == [(2, "a.wav", "167")]


@pytest.mark.parametrize(("saved", "speaker"), [("x", "x"), ("", None)])
def test_a_formula_gives_its_saved_result_and_is_refused_without_one(saved, speaker):
    workbook(Rows=[ROWS[0], ["a.wav", "=C2"]])
    with pytest.raises(InputError, match="Rows!B2 has no saved result"):
        read()
    rewrite_sheet('<c r="B2"><f>C2</f>', f'<c r="B2" t="str"><f>C2</f><v>{saved}</v>')
    assert read() == [(2, "a.wav", speaker)]


@pytest.mark.parametrize("size", ["A1:A1", "A1:XFD1048576"])
def test_a_wrongly_stated_sheet_size_changes_nothing(size):
    workbook(Rows=ROWS)
    rewrite_sheet("A1:B2", size)
    assert read() == [(2, "a.wav", "167")]


def test_a_workbook_over_a_limit_is_refused():
    workbook(Rows=[ROWS[0], *({"XFD": 1} for _ in range(200))])
    with pytest.raises(InputError, match="limit of 2,000,000 cells"):
        read()
    rewrite_sheet("<sheetData>", "<sheetData>" + " " * workbooks.MAX_UNZIPPED_BYTES)
    with pytest.raises(InputError, match="limit of 50 MB"):
        read()


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.xls"])
def test_a_damaged_or_older_workbook_gets_a_remedy(name):
    Path(name).write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(InputError, match="Save its sheet as CSV"):
        read_rows(Path(name), ["file"])
