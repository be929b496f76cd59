"""The one model of a table, and its terminal text, Markdown and CSV. All text is escaped."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil
from typing import Literal, TypeVar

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
# Numbers with their signs and brackets, which need no escapes. "](" would start a link.
_NUMBERS = re.compile(r"(?!.*\]\()(?:[-+\d.,±()\[\] ]|< |to )*")
MISSING, TIED = "–", "†"

T = TypeVar("T")
Mark = Literal["best", "tied"]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    detail: str = ""
    """Smaller text, on a second line where the format has one."""
    mark: Mark | None = None
    section: str = ""
    """In a row's first cell, the heading that the row stands under."""

    # Only a page uses these.
    key: float | None = None
    """The number to sort by."""
    badges: Sequence[str] = ()
    bar: tuple[float, float, float] | None = None
    """The start, score and end of an interval, as percentages of the bar's width."""
    link: str = ""


@dataclass(frozen=True)
class Header(Cell):
    """A column's heading."""

    above: tuple[str, ...] = ()
    """The headings over it, outermost first. Neighbours share those that are equal."""
    descending: bool | None = None
    """Whether a page sorts it with the highest number first. None for a column of text."""


Rows = Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class Table:
    title: str
    rows: Rows
    """The first row holds the column headings."""
    text_columns: int = 1
    """The number of leading columns that are aligned left. The rest are aligned right."""
    subtitle: str = ""
    notes: Sequence[str] = ()
    """Paragraphs under it."""

    @property
    def headers(self) -> list[Header]:
        return [x if isinstance(x, Header) else Header(_as_cell(x).text) for x in self.rows[0]]

    @property
    def body(self) -> list[list[Cell]]:
        return [[_as_cell(each) for each in row] for row in self.rows[1:]]

    def parts(self, most: int) -> list["Table"]:
        """Split it into tables of at most so many scores in a row, each without its empty rows."""
        headers, names = self.headers, range(self.text_columns)
        pieces = list(_kept_together(headers, range(len(names), len(headers)), most))
        # Of the ways with the fewest parts, take the most even one.
        limits = range(max(map(len, pieces), default=most), most + 1)
        panels = min((packed(pieces, limit) for limit in limits), key=len)
        if len(panels) == 1:
            return [self]
        tables = []
        for panel in panels:
            filled = [row for row in self.body if any(row[n].text.strip(MISSING) for n in panel)]
            whole: Rows = [headers, *filled]
            rows = [[row[n] for n in (*names, *panel)] for row in whole]
            subtitle = self.subtitle if panel is panels[0] else "Continued."
            notes = self.notes if panel is panels[-1] else ()
            tables.append(replace(self, rows=rows, subtitle=subtitle, notes=notes))
        return tables


def _kept_together(
    headers: Sequence[Header], columns: Sequence[int], most: int, level: int = 1
) -> Iterator[Sequence[int]]:
    """Yield the columns under each heading. If they are too many, go by the headings below it."""
    for _, members in groupby(columns, lambda n: headers[n].above[:level]):
        group = list(members)
        if len(group) > most and level < len(headers[group[0]].above):
            yield from _kept_together(headers, group, most, level + 1)
        else:
            size = ceil(len(group) / ceil(len(group) / most))
            yield from (group[n : n + size] for n in range(0, len(group), size))


def packed(pieces: Iterable[Sequence[T]], most: int) -> list[list[T]]:
    """Join neighbouring pieces, as long as they have at most so many members together."""
    groups: list[list[T]] = [[]]
    for piece in pieces:
        if groups[-1] and len(groups[-1]) + len(piece) > most:
            groups.append([])
        groups[-1] += piece
    return groups


class Heading(str):
    """The title of a section."""


class Footnote(str):
    """A paragraph that does not belong in a paper, so LaTeX gets it as a comment."""


Block = Table | str


def _as_cell(cell: str | Cell) -> Cell:
    return Cell(cell) if isinstance(cell, str) else cell


def is_numbers(text: str) -> bool:
    return bool(_NUMBERS.fullmatch(text))


def table_caption(table: Table) -> str:
    return ". ".join(filter(None, [table.title, table.subtitle]))


def as_terminal(blocks: Iterable[Block]) -> str:
    return _document(blocks, terminal_text, _terminal_cell, "")


def as_markdown(blocks: Iterable[Block]) -> str:
    return _document(blocks, markdown_text, markdown_text, "## ")


def _document(
    blocks: Iterable[Block], text: Callable[[str], str], cell: Callable[[str], str], heading: str
) -> str:
    paragraphs = []
    for block in blocks:
        if isinstance(block, Table):
            paragraphs += [text(table_caption(block)), _grid(block, cell), *map(text, block.notes)]
        else:
            paragraphs.append((heading if isinstance(block, Heading) else "") + text(block))
    return "\n\n".join(filter(None, paragraphs))


def as_csv(rows: Iterable[Sequence[str | float | None]]) -> str:
    buffer = io.StringIO()
    # All text is quoted, since some spreadsheets also split at a semicolon.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([csv_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    return buffer.getvalue().removesuffix("\n")


def terminal_grid(rows: Rows, text_columns: int = 1) -> str:
    """Lay out a table like lm-eval's own. It is never wrapped or cut to fit the terminal."""
    return _grid(Table("", rows, text_columns), _terminal_cell)


def _terminal_cell(text: str) -> str:
    return terminal_text(text).replace("|", "\\|")


def _grid(table: Table, escape: Callable[[str], str]) -> str:
    left, lines = table.text_columns, [[escape(_header_text(each)) for each in table.headers]]
    for section, rows in groupby(table.body, lambda row: row[0].section):
        if section:
            lines.append([f"*{escape(section)}*", *[""] * (len(lines[0]) - 1)])
        lines += ([_cell_text(x, escape, n >= left) for n, x in enumerate(row)] for row in rows)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return cell + gap if column < left else gap + cell

    first, *rest = [f"| {' | '.join(padded(*each) for each in enumerate(r))} |" for r in lines]
    rule = ["-" * (width + 1) + ("-" if n < left else ":") for n, width in enumerate(widths)]
    return "\n".join([first, f"|{'|'.join(rule)}|", *rest])


def _header_text(header: Header) -> str:
    text = ", ".join(filter(None, [*header.above, header.text]))
    text += f": {header.detail}" if header.detail else ""
    return text + "".join(f" ({badge})" for badge in header.badges)


def _cell_text(cell: Cell, escape: Callable[[str], str], numeric: bool) -> str:
    text, detail = (x if numeric and is_numbers(x) else escape(x) for x in (cell.text, cell.detail))
    if cell.mark:
        text = f"**{text}**" if cell.mark == "best" else text + TIED
    if detail and not detail.startswith(("[", "±")):
        detail = f"({detail})"
    return f"{text} {detail}".strip()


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
