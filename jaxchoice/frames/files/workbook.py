"""Excel and OpenDocument workbooks."""

import datetime
import io
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.files.header import HEADER_ROWS, Request, Row
from jaxchoice.frames.files.opening import FilePath, opened


def read_workbook(path: FilePath, request: Request, sheet: str | None, decimal: str) -> pd.DataFrame:
    """Cells become the text that a CSV file would hold, and a column of dates stays one."""
    with opened(path, None, CalamineError) as stream:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        names = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        if sheet is not None and sheet not in names:
            raise InputError(f"in {path}, {cells.unknown('sheet', sheet, names)}")
        top = [
            Row(number, [_text(cell, decimal) for cell in row], name)
            for name in (names if sheet is None else [sheet])
            for number, row in enumerate(_cells(book, name, HEADER_ROWS), 1)
        ]
        header = request.header(top)
        suitable = dict.fromkeys(row.reading for row in top if any(row.cells) and not request.missing(row.cells))
        if len(suitable) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, suitable))} of {path} could each be meant: name one with --sheet"
                " (sheet= in Python)"
            )
        numbered = enumerate(_cells(book, header.reading)[header.number :], header.number + 1)
    rows = {number: row for number, row in numbered if any(str(cell).strip() for cell in row)}
    located = request.locate(header.cells)
    frame = pd.concat([_column([row[position] for row in rows.values()], decimal) for position, _ in located], axis=1)
    return frame.set_axis([name for _, name in located], axis=1).set_axis(pd.Index(list(rows), name="line"))


def _cells(book: CalamineWorkbook, sheet: str, count: int | None = None) -> list[Any]:
    found = book.get_sheet_by_name(sheet, load_merged_cells=False)
    return found.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)


def _column(values: list[Any], decimal: str) -> pd.Series:
    if any(values) and all(isinstance(value, datetime.date) or value == "" for value in values):
        return pd.Series([value or None for value in values], dtype="datetime64[us]")
    return pd.Series([_text(value, decimal) for value in values], dtype=str)


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return cells.label_text(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)
