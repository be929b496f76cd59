"""Writes tables and paragraphs as LaTeX, with text escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, groupby
from textwrap import wrap

from stepeval_ext.report.formats import (
    TIED,
    Block,
    Cell,
    Footnote,
    Heading,
    Table,
    is_numbers,
    packed,
    table_caption,
    terminal_text,
)

# The scores that fit side by side in one column of a two-column page, and across both.
_FIT_ONE_COLUMN, FIT_PAGE = 4, 10
_LINES_IN_A_FLOAT = 45  # of source. A float that is higher than the page is cut off
_HEADING_WIDTH = 12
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


def as_latex(blocks: Iterable[Block], label: str = "") -> str:
    """Return the blocks as part of a document. Tables get `label`, `label-2` and so on."""
    paragraphs = [r"% Needs \usepackage{booktabs,graphicx}."]
    labels = chain([label], (label and f"{label}-{n}" for n in count(2)))
    for block in blocks:
        if isinstance(block, Table):
            paragraphs += _floats(block, next(labels))
        elif isinstance(block, Footnote):
            paragraphs[-1] += f"\n% {terminal_text(block)}"
        elif isinstance(block, Heading):
            paragraphs.append(rf"\paragraph{{{latex_text(block)}}}")
        else:
            paragraphs.append(latex_text(block))
    return "\n\n".join(paragraphs)


def _floats(table: Table, label: str) -> Iterator[str]:
    """Yield a float with the caption and the notes, and more if its parts do not fit on a page."""
    parts = table.parts(FIT_PAGE)
    wide = any(len(part.headers) > 1 + _FIT_ONE_COLUMN for part in parts)
    name, places = ("table*", "tp") if wide else ("table", "htbp")
    caption, notes = table_caption(table), latex_text(" ".join(table.notes))
    for tabulars in packed(map(_tabular, parts), _LINES_IN_A_FLOAT):
        lines = [
            rf"\begin{{{name}}}[{places}]",
            r"\centering\small",
            rf"\caption{{{latex_text(caption)}}}",
            label and rf"\label{{{label}}}",
            r"\setlength{\tabcolsep}{3pt}",
            *tabulars,
            notes and rf"\par\medskip\parbox{{\linewidth}}{{\scriptsize\raggedright {notes}}}",
            rf"\end{{{name}}}",
        ]
        yield "\n".join(filter(None, lines))
        caption, label, notes = "The table before, continued.", "", ""


def _tabular(table: Table) -> list[str]:
    """Return a tabular between rules. If it is wider than the line, it is scaled down."""
    headers, lines = table.headers, list(_heading_lines(table))
    for section, rows in groupby(table.body, lambda row: row[0].section):
        lines.append(r"\midrule")
        if section:
            text = _wrapped(section, _HEADING_WIDTH * (len(headers) + 2), "l")
            lines.append(rf"\multicolumn{{{len(headers)}}}{{l}}{{\scriptsize\itshape {text}}} \\")
        lines += (line for row in rows for line in _row_lines(row, table.text_columns))
    columns = ("l" * table.text_columns).ljust(len(headers), "c" if headers[-1].above else "r")
    start = r"\par\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    return [
        start,
        rf"\begin{{tabular}}{{{columns}}} \toprule",
        *lines,
        r"\bottomrule \end{tabular}}",
    ]


def _heading_lines(table: Table) -> Iterator[str]:
    """Yield a line for each level of headings. A heading spans the columns that share it."""
    names = [latex_text(each.text) for each in table.headers[: table.text_columns]]
    titles = [(*each.above, each.text) for each in table.headers[len(names) :]]
    levels = [n for n, texts in enumerate(zip(*titles, strict=True)) if any(texts)] or [0]
    for level in levels:
        cells, rules, first = [], [], len(names) + 1
        for (*_, text), members in groupby(title[: level + 1] for title in titles):
            width = len(list(members))
            # A long heading over few columns would widen them.
            cell = _wrapped(text, _HEADING_WIDTH * width, "c")
            cells.append(rf"\multicolumn{{{width}}}{{c}}{{{cell}}}" if width > 1 else cell)
            rules += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] * bool(text)
            first += width
        if level == levels[-1]:
            yield " & ".join([*names, *cells]) + r" \\"
        else:
            yield " & " * len(names) + " & ".join(cells) + r" \\"
            yield " ".join(rules)


def _wrapped(text: str, width: int, alignment: str) -> str:
    with_arrows = re.sub(" (?=[↑↓])", "\N{NO-BREAK SPACE}", text)
    lines = wrap(with_arrows, width, break_long_words=False, break_on_hyphens=False)
    joined = r"\\".join(map(latex_text, lines))
    return rf"\shortstack[{alignment}]{{{joined}}}" if lines[1:] else joined


def _row_lines(row: Sequence[Cell], text_columns: int) -> list[str]:
    """Return the line of a row's values, and under it the line of their details."""
    values, details = [], []
    for n, cell in enumerate(row):
        value, detail = (
            latex_text(x) if n < text_columns or not is_numbers(x) else _numbers(x)
            for x in (cell.text, cell.detail)
        )
        if cell.mark == "best":
            value = rf"\textbf{{{value}}}"
        elif cell.mark:
            value += rf"\rlap{{{latex_text(TIED)}}}"
        values.append(value)
        details.append(detail and rf"{{\scriptsize {detail}}}")
    if not any(details):
        return [" & ".join(values) + r" \\"]
    return [" & ".join(values) + r" \\[-2pt]", " & ".join(details) + r" \\[1pt]"]


def _numbers(text: str) -> str:
    return latex_text(text.replace("-", "−"))


def latex_text(text: str) -> str:
    return "-{}".join(
        part.translate(_LATEX_ESCAPES) for part in re.split("-(?=-)", terminal_text(text))
    )
