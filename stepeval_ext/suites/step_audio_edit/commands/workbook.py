"""The Excel workbook of the Step-Audio-Edit scorers: a row for each speaker."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from stepeval_ext.core.items import Iteration
from stepeval_ext.io.files import write_atomically
from stepeval_ext.suites.step_audio_edit.judged_jsonl.rows import JudgedFile
from stepeval_ext.suites.step_audio_edit.options import PARALINGUISTIC

Table = list[list[str | float | None]]
Cells = Mapping[tuple[str, str, Iteration], Sequence[float]]
_FIRST_SHEET = "Sheet1"


def write_workbook(judged: JudgedFile, iterations: Sequence[Iteration], path: Path) -> None:
    """Write the workbook. `iterations` are those to show, in the order of their columns."""
    cells: defaultdict[tuple[str, str, Iteration], list[float]] = defaultdict(list)
    for item, outcome in zip(judged.items, judged.outcomes, strict=True):
        if (value := outcome.values.get(judged.metric.name)) is not None:
            cells[item.speaker, item.label, outcome.iteration].append(value)
    speakers = sorted({speaker for speaker, _, _ in cells})
    labels = sorted({label for _, label, _ in cells})
    if judged.subset == PARALINGUISTIC:
        last = max(iterations, key=lambda n: n or 0)
        sheets = {_FIRST_SHEET: _rating_table(cells, speakers, labels, last)}
        for n in iterations if len(iterations) > 1 else ():
            sheets[f"iter_{n}"] = _rating_table(cells, speakers, labels, n)
    else:
        sheets = {_FIRST_SHEET: _accuracy_table(cells, speakers, labels, iterations)}
    write_atomically(path, _xlsx(sheets))


def _accuracy_table(
    cells: Cells, speakers: list[str], labels: list[str], iterations: Sequence[Iteration]
) -> Table:
    pairs = [(label, n) for label in labels for n in iterations]
    headings = [label if n is None else f"{label}_{n}" for label, n in pairs]
    totals = ["accuracy" if n is None else f"iter_{n}" for n in iterations]
    table: Table = [["speaker", *headings, *totals]]
    for speaker in speakers:
        # A share times 100, as upstream computes it, so that the last digit is the same too.
        percent = {
            pair: sum(values) / 100 / len(values) * 100
            for pair in pairs
            if (values := cells.get((speaker, *pair)))
        }
        means = [_mean([v for (_, m), v in percent.items() if m == n], 4) for n in iterations]
        table.append([speaker, *map(percent.get, pairs), *means])
    return table


def _rating_table(
    cells: Cells, speakers: list[str], tags: list[str], iteration: Iteration
) -> Table:
    table: Table = [["speaker", "OVERALL_AVG", *tags]]
    for speaker in speakers:
        by_tag = [cells.get((speaker, tag, iteration), ()) for tag in tags]
        overall = _mean([value for values in by_tag for value in values], 4)
        table.append([speaker, overall, *(_mean(values, 2) for values in by_tag)])
    return table


def _mean(values: Sequence[float], decimals: int) -> float | None:
    return round(sum(values) / len(values), decimals) if values else None


def _xlsx(sheets: Mapping[str, Table]) -> bytes:
    book = Workbook()
    book.remove(book.worksheets[0])
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row, values in enumerate(table, start=1):
            for column, value in enumerate(values, start=1):
                if isinstance(value, str):
                    cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
                    cell.data_type = "s"  # or a speaker called =A1 would be a formula
                else:
                    sheet.cell(row, column, value)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
