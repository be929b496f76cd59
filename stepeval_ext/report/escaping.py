"""Escapes users' text for each output format. Each function returns one line."""

import re

from stepeval_ext.io.console import printable

_MARKDOWN_SYNTAX = re.compile(
    r"""[\\`*\[\]|~$#{}]
    | (?<![^\W_])_ | _(?![^\W_])  # it is not markup between two letters or digits
    | :(?=//|[\w+-]+:) | (?<=www)\. | @  # GitHub's links, emoji and mentions
    | ^[-+=] """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_HTML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row these would be read as arguments of the \\ before it.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
    }
)


def terminal_text(text: str) -> str:
    """Remove line breaks and escape control characters. The result is also safe in XML."""
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    """Escape text for a table's cell, a heading or a paragraph."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", terminal_text(text))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped).translate(_HTML_ESCAPES)


def csv_text(text: str) -> str:
    """Stop spreadsheets from running the text as a formula. The `csv` module does the quoting."""
    line = terminal_text(text)
    return f"'{line}" if line.startswith(_FORMULA_STARTS) else line


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", terminal_text(text).translate(_LATEX_ESCAPES))
