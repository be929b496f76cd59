import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.manifests import iteration_of
from stepeval_ext.io.rows import Row, read_rows

FILE = Path("rows.jsonl")
ROWS = st.lists(
    st.dictionaries(st.sampled_from(["id", "gen_text", "speaker"]), st.text() | st.integers()),
    min_size=1,
    max_size=4,
)


@given(
    ROWS,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \r\n\t\r\n"]),
    st.sampled_from(["lines", "array", "indented"]),
    st.booleans(),
)
def test_a_file_reads_the_same_however_it_was_saved(rows, encoding, newline, layout, escaped):
    if layout == "lines":
        text = "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows)
    else:
        text = json.dumps(rows, ensure_ascii=escaped, indent=2 if layout == "indented" else None)
    FILE.write_bytes((text + "\n").replace("\n", newline).encode(encoding))
    assert [row.fields for row in read_rows(FILE)] == rows


@given(st.binary() | st.text('{}[]",:\\ \n1a').map(str.encode))
def test_any_bytes_give_rows_or_a_message_that_names_the_file(data):
    FILE.write_bytes(data)
    try:
        outcome = read_rows(FILE)[0].file
    except InputError as error:
        outcome = error
    assert str(outcome).startswith(str(FILE))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"a": 1}\r\n\r\n{"a": 2\r\n{"a": 3}', "line 3: not valid JSON"),
        (b'{"a": 1}\n{"a": "C:\\clips"}', "line 2, column 10.*Write each backslash"),
        (b"{'a': 1}", "line 1, column 2.*double quotes"),
        (b'[\n {\n  "a": 1\n  "b": 2\n }\n]', "line 4, column 3"),
        (b'[{"a": 1},\n', "no closing"),
        (b'{"a": 1}\n"a.wav"', "line 2: expected a JSON object"),
        (b'{"a": 1}\n{"id": 1, "ID": 2}', "line 2: 'ID' is given twice"),
        ('{}\n{"a": "Zoë"}'.encode("cp1252"), "line 2: this is not UTF-8 text"),
        (b'[{"a": [1]}, {"a": [2]}', "no closing"),
        (b'[\n {"a": 1},\n\n 2\n]', "line 4: expected a JSON object"),
        (b"\n", "has no rows"),
        pytest.param(b'{"a": ' * 100_000, "line 1: the JSON is nested too deeply", id="nested"),
    ],
)
def test_a_broken_file_is_named_with_its_line(data, message):
    FILE.write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_rows(FILE)


def test_fields_are_text_in_any_case_and_numbers_are_too():
    row = Row(FILE, 1, {"Speaker": 167, "ID": 20870.0, "Audio Path": " a ", "lang": float("nan")})
    assert [*map(row.text, ["speaker", "id", "audio_path", "lang"])] == ["167", "20870", "a", None]


@pytest.mark.parametrize(
    ("path", "iteration"),
    [
        ("gen/iter_1/a.wav", 1),
        ("gen\\Iter_10\\a.wav", 10),
        ("gen/iter3/a.wav", 3),
        ("gen/a_iter_2.wav", 2),
        ("gen_iter_2/a.wav", 2),
        ("iter_1/model_iter_5000/a.wav", 1),
        ("iter_5000/iter_1/a.wav", 1),
        ("waiter_1/a.wav", None),
    ],
)
def test_the_iteration_in_a_path(path, iteration):
    assert iteration_of(Row(FILE, 1, {"audio_path": path})) == iteration
