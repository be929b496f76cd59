"""Turning a file's bytes into text."""

from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stepeval_ext.core.errors import InputError
from stepeval_ext.io.rows import read_text
from tests.support.languages import SENTENCES

FORMS = ["{}", "file,text\na.wav,{}\n", '{{"id": 1, "text": "{}"}}\n', "# coding: gbk\n{}"]
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"))


def read(data, name="text.csv"):
    Path(name).write_bytes(data)
    return read_text(Path(name))


@pytest.mark.parametrize("lang", SENTENCES)
def test_utf_8_is_read_rightly_in_every_language_however_short(lang):
    sentence = SENTENCES[lang]
    parts = {sentence[n : n + size] for n in range(len(sentence)) for size in (1, 2, 4, 100)}
    for n, part in enumerate(sorted(parts)):
        text = FORMS[n % len(FORMS)].format(part)
        assert read(text.encode()) == text


@given(ANY_TEXT | st.text("".join(SENTENCES.values()), max_size=6), st.sampled_from(FORMS))
@example("+/v8", "{}")  # the byte-order mark of UTF-7
@example("as a fixed-width export pads it\0\0", "{}")
def test_any_valid_utf_8_is_read_as_it_is(part, form):
    assert read(form.format(part).encode()) == form.format(part)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_a_byte_order_mark(encoding):
    for sentence in SENTENCES.values():
        assert read(f"\ufeff{sentence}\r\n".encode(encoding)) == f"{sentence}\n"


def test_gbk_from_chinese_excel_is_read_with_a_warning(capsys):
    text = f"file,text\na.wav,{SENTENCES['zh']}\n"
    assert read(text.encode("gbk"), "zh.csv") == text
    assert "zh.csv was read as GBK" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        *(SENTENCES[lang].encode("cp1252") for lang in "de en es fi fr id it nl pt".split()),
        SENTENCES["ja"].encode("cp932"),
        SENTENCES["ko"].encode("cp949"),
        SENTENCES["ru"].encode("cp1251"),
        "don’t go".encode("cp1252"),
        "très élégant".encode("cp1252"),
        "Привет".encode("cp1251"),
        "안녕하세요".encode("cp949"),
        "こんにちは、元気ですか".encode("cp932"),
        "我們中午出發。".encode("big5"),
        "Grüße".encode().replace(b"\xbc", b""),
    ],
)
def test_other_encodings_are_refused_and_not_taken_for_gbk(text):
    with pytest.raises(InputError, match=r"line 2: .* Save the file as UTF-8"):
        read(b"file,text\na.wav," + text + b"\n")


def test_utf_16_with_no_byte_order_mark_is_refused_and_not_taken_for_utf_8():
    with pytest.raises(InputError, match=r"line 1: .* Save the file as UTF-8"):
        read("file,text\n".encode("utf-16-le"))
