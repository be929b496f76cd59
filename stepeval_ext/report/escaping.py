"""Users' text, made to show as that text in each format. Each function gives one line."""

import re

from stepeval_ext.io.console import printable

_MARKDOWN_ACTIVE = re.compile(
    r"""[\\`*\[\]|~$#{}]
    | (?<![^\W_])_ | _(?![^\W_])  # between two letters or digits it is plain
    | :(?=//|[\w+-]+:) | (?<=www)\. | @  # what GitHub makes a link, an emoji or a mention of
    | ^[-+=] """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_LATEX = str.maketrans(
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
    """With no line break, and nothing that a terminal would act on."""
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    """For a table's cell, a heading or a paragraph."""
    escaped = _MARKDOWN_ACTIVE.sub(r"\\\g<0>", terminal_text(text))
    return _LIST_NUMBER.sub(r"\1\\\2", escaped).translate(_ENTITIES)


def csv_text(text: str) -> str:
    """A cell that no spreadsheet runs as a formula. Quoting is left to the `csv` module."""
    line = terminal_text(text)
    return f"'{line}" if line.startswith(_FORMULA_STARTS) else line


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", terminal_text(text).translate(_LATEX))


def xml_text(text: str) -> str:
    """Without the characters that XML forbids. Markup is left to the XML writer."""
    return terminal_text(text)
