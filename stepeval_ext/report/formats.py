"""Writes tables and paragraphs as terminal text, Markdown, LaTeX or CSV, with text escaped."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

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
        "–": "--",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"$^\dagger$",
    }
)

Rows = Sequence[Sequence[str]]


class NumericCell(str):
    """A cell of numbers that we formatted. Its signs and brackets are not escaped."""


class Heading(str):
    """The title of a section."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Rows
    """The first row holds the column headings."""
    text_columns: int = 1
    """The number of leading columns that are aligned left. The rest are aligned right."""


class Footnote(str):
    """A paragraph that does not belong in a paper, so LaTeX gets it as a comment."""


Block = Table | str


def as_terminal(blocks: Iterable[Block]) -> str:
    return "\n\n".join(
        f"{terminal_text(block.title)}\n\n{terminal_grid(block.rows, block.text_columns)}"
        if isinstance(block, Table)
        else terminal_text(block)
        for block in blocks
    )


def as_markdown(blocks: Iterable[Block]) -> str:
    def render(block: Block) -> str:
        if isinstance(block, Table):
            return (
                f"{markdown_text(block.title)}\n\n{markdown_grid(block.rows, block.text_columns)}"
            )
        if isinstance(block, Heading):
            return f"## {markdown_text(block)}"
        return markdown_text(block)

    return "\n\n".join(map(render, blocks))


def as_latex(blocks: Iterable[Block]) -> str:
    def render(block: Block) -> str:
        if isinstance(block, Table):
            return _latex_table(block)
        if isinstance(block, Heading):
            return f"\\paragraph{{{latex_text(block)}}}"
        return f"% {terminal_text(block)}" if isinstance(block, Footnote) else latex_text(block)

    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *map(render, blocks)])


def as_csv(rows: Iterable[Sequence[str | float | None]]) -> str:
    buffer = io.StringIO()
    # All text is quoted, since some spreadsheets also split at a semicolon.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([csv_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return buffer.getvalue().removesuffix("\n")


def terminal_grid(rows: Rows, text_columns: int = 1) -> str:
    """Lay out a table like lm-eval's own. It is never wrapped or cut to fit the terminal."""
    return _grid(rows, text_columns, lambda cell: terminal_text(cell).replace("|", "\\|"))


def markdown_grid(rows: Rows, text_columns: int = 1) -> str:
    def cell(text: str) -> str:
        return text if isinstance(text, NumericCell) else markdown_text(text)

    return _grid(rows, text_columns, cell)


def _grid(rows: Rows, text_columns: int, escape: Callable[[str], str]) -> str:
    cells = [[escape(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < text_columns else gap + cell

    first, *rest = [f"| {' | '.join(padded(*each) for each in enumerate(r))} |" for r in cells]
    rule = ["-" * (w + 1) + ("-" if n < text_columns else ":") for n, w in enumerate(widths)]
    return "\n".join([first, f"|{'|'.join(rule)}|", *rest])


def _latex_table(table: Table) -> str:
    def cell(text: str) -> str:
        return latex_text(text.replace("-", "−") if isinstance(text, NumericCell) else text)

    first, *rest = [" & ".join(map(cell, row)) + r" \\" for row in table.rows]
    columns = ("l" * table.text_columns).ljust(len(table.rows[0]), "r")
    return latex_float(table.title, latex_tabular(columns, [first, r"\midrule", *rest]))


def latex_float(caption: str, body: str, wide: bool = False) -> str:
    """Return a float. A `wide` one spans both columns of a two-column page."""
    name, places = ("table*", "tp") if wide else ("table", "htbp")
    start = rf"\begin{{{name}}}[{places}]", r"\centering\small"
    return "\n".join([*start, rf"\caption{{{latex_text(caption)}}}", body, rf"\end{{{name}}}"])


def latex_tabular(columns: str, lines: Iterable[str]) -> str:
    """Return a tabular between rules. If it is wider than the line, it is scaled down."""
    return "\n".join(
        [
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", *lines, r"\bottomrule"),
            r"\end{tabular}}",
        ]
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
    return "-{}".join(
        part.translate(_LATEX_ESCAPES) for part in re.split("-(?=-)", terminal_text(text))
    )
