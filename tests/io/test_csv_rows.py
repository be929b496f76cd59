from pathlib import Path

import pytest

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.rows import read_rows

CLEAN = 'file,speaker,text\na.wav,03,"Grüße, ""du""; ja"\nb.wav,08,你好\n'
SEMICOLONS = 'file;speaker;text\r\na.wav;03;"Grüße, ""du""; ja"\r\nb.wav;08;你好\r\n'
TABS = 'File\tSpeaker\tText\r\na.wav\t03\tGrüße, "du"; ja\r\nb.wav\t08\t你好\r\n'
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "semicolons": SEMICOLONS.encode(),
    "Excel's hint": f"sep=;\r\n{SEMICOLONS}".encode(),
    "Excel's Unicode text": TABS.encode("utf-16"),
    "old Mac lines": CLEAN.replace("\n", "\r").encode(),
    "titles": f'Test "B, May;;\nFile;labels.csv;\n;;\n{SEMICOLONS}'.encode(),
    "a comma in a name": SEMICOLONS.replace("text", "text;Notes, if any").encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()).encode(),
    "an index, and a column's name as a value": (
        ',file,speaker,text,kind\n0,a.wav,03,"Grüße, ""du""; ja",file\n1,b.wav,08,你好,file\n'
    ).encode(),
    "spaces": CLEAN.replace("file,speaker,", '"file", Speaker , ').replace("03,", "03, ").encode(),
    "text formulas": CLEAN.replace("03", '="03"').encode(),
    "joined files": CLEAN.replace("b.wav", "\ufefffile,speaker,text\nb.wav").encode() + b"\x1a",
    "JSONL": (
        '{"file": "a.wav", "speaker": "03", "text": "Grüße, \\"du\\"; ja"}\n'
        '{"file": "b.wav", "speaker": "08", "text": "你好"}\n'
    ).encode(),
}


def read(data, name="rows.csv"):
    Path(name).write_bytes(data)
    return read_rows(Path(name), ["audio_path", "file"])


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_it_is_really_saved_reads_like_a_clean_one(form):
    assert [[row.text(n) for n in ("file", "speaker", "text")] for row in read(SAVED[form])] == [
        ["a.wav", "03", 'Grüße, "du"; ja'],
        ["b.wav", "08", "你好"],
    ]


def test_a_row_knows_its_line_past_titles_and_cells_of_several_lines():
    rows = read(b'Title\n\nfile,text\na.wav,"one\ntwo"\n\nb.wav\n')
    assert [(row.line, row.text("text")) for row in rows] == [(4, "one\ntwo"), (7, None)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no column named audio_path or file"),
        (b"a.wav,sad\n", "no column named audio_path or file"),
        (b"file,label\n,\n", "no rows"),
        (b"file,text,label\na.wav,Oh, no,sad\n", "line 2: this row has 4 cells"),
        (b"file,text,label,,\na.wav,Oh, no,sad,,\n", "line 2: this row has 6 cells"),
        (b'file,text\na.wav,"Oh\nb.wav,no\n', "line 2: not valid CSV"),
        (b"file,label,Label\na.wav,sad,happy\n", "line 2: two columns are named 'label'"),
        ("file,text\na.wav,Grüße\n".encode("cp1252"), "line 2: .* Save the file as UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_with_no_required_columns_the_first_line_is_the_header():
    Path("rows.csv").write_text("file;text\na.wav;one, two, three\n")
    assert read_rows(Path("rows.csv"))[0].fields == {"file": "a.wav", "text": "one, two, three"}
