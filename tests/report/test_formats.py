import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from stepeval_ext.report.formats import (
    Heading,
    Table,
    as_csv,
    as_markdown,
    markdown_text,
    terminal_text,
)
from stepeval_ext.report.latex import latex_text

PIECES = [*"\\`*_[]()<>&|~$#!-+=.:1a \n", "<b>", "&amp;", "---", "1. ", "http://a.b", "\x1b", "悲"]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join).filter(str.strip))
def test_markdown_renders_as_the_text_itself_in_every_place(text):
    source = as_markdown([Heading(text), text, Table("t", [["h", "i"], [text, "j"]])])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    inline = [child for token in tokens for child in token.children or ()]
    shown = terminal_text(text)
    assert [(child.type, child.content) for child in inline] == [
        ("text", each) for each in (shown, shown, "t", "h", "i", shown, "j")
    ]
    assert [token.tag for token in tokens if token.level == 0 and token.nesting == 1] == [
        *("h2", "p", "p", "table")
    ]


def test_markdown_leaves_plain_names_alone_and_stops_what_github_adds():
    assert markdown_text("step_audio-2.6 (v2)") == "step_audio-2.6 (v2)"
    assert markdown_text("$x$ www.a.b http://a :tada:") == r"\$x\$ www\.a.b http\://a \:tada:"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", "\r\n=1", "＝1"])
def test_a_formula_stays_text_in_csv_and_a_number_stays_a_number(text):
    written = as_csv([[text, -1.5, 'a;=1,"b"']])
    assert list(csv.reader(io.StringIO(written))) == [[f"'{text.strip()}", "-1.5", 'a;=1,"b"']]
    assert ',-1.5,"a;' in written


def test_latex():
    assert latex_text("[a] \\input{x}_1 & 5% $#^~ --\n\n<") == (
        r"{[}a{]} \textbackslash{}input\{x\}\_1 \& 5\% \$\#\textasciicircum{}\textasciitilde{} "
        r"-{}- \textless{}"
    )


def test_a_terminal_is_given_nothing_to_act_on():
    assert terminal_text("a\x1b[2J\r\nb\u202e悲") == r"a\x1b[2J b\u202e悲"
