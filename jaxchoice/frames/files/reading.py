"""One reader for tables as people save them."""

import unicodedata
from collections.abc import Iterable
from os import PathLike

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.files import preflib
from jaxchoice.frames.files.header import Request
from jaxchoice.frames.files.opening import FilePath, format_suffix

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\0\u200b\ufeff")


def read_table(
    path: FilePath,
    columns: Iterable[str] | None = None,
    *,
    others: bool | Iterable[str] = False,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str = ".",
    unranked: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata or PrefLib file, which may be compressed. Its suffix tells the format.

    Text stays text, since a column's role decides its type. Blank rows go, and spaces around a cell. For text files
    and workbooks, the index is the line number.

    Args:
        columns: those to read, in any letter case; by default all. The header is the first row that names them.
        others: True for all other columns too, or the names of some that the file need not have.
        sheet: the name of a workbook's sheet, if several have the columns.
        decimal: "." or ",", the mark in numbers such as 1.5.
        unranked: for PrefLib files, as in `ChoiceData.from_preflib`.
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"the name of a file is expected, not a {type(path).__name__}")
    if decimal not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    suffix, wanted = format_suffix(path), [] if columns is None else _names(columns)
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}")
    request = Request(str(path), wanted, not wanted or (others if isinstance(others, bool) else _names(others)))
    # Each format's library loads only when it is needed.
    if suffix in preflib.SUFFIXES:
        return request.select(preflib.read_preflib(path, unranked, encoding))
    if suffix in _WORKBOOKS:
        from jaxchoice.frames.files.workbook import read_workbook

        frame = read_workbook(path, request, sheet, decimal)
    elif suffix in (".parquet", ".pq", ".dta"):
        from jaxchoice.frames.files.typed import read_parquet, read_stata

        frame = (read_stata if suffix == ".dta" else read_parquet)(path, request)
    else:
        from jaxchoice.frames.files.delimited import read_delimited

        frame = read_delimited(path, request, encoding)
    for position, (_, column) in enumerate(list(frame.items())):
        if pd.api.types.infer_dtype(column) == "string" and column.notna().any():
            frame.isetitem(position, _with_decimal_points(_trimmed(column)) if decimal == "," else _trimmed(column))
    return frame


def _names(columns: Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(dict.fromkeys(map(str, columns)))


def _trimmed(column: pd.Series) -> pd.Series:
    """Without differences that cannot be seen: outer spaces, no-break spaces, and two ways to store an accent."""
    if not pc.all(pc.ascii_is_printable(pa.array(column, from_pandas=True))).as_py():
        spellings = {
            text: unicodedata.normalize("NFC", text.translate(_INVISIBLE)) for text in column.dropna().unique()
        }
        column = column.map(spellings)
    trimmed = column.str.strip()
    if trimmed.equals(column):
        return column
    # After a space, as in `1, "bus"`, the parser took the quotes for part of the cell.
    return trimmed.where(trimmed == column, trimmed.str.replace(r'^"(.*)"$', r"\1", regex=True))


def _with_decimal_points(column: pd.Series) -> pd.Series:
    grouped = column.str.fullmatch(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?", na=False).to_numpy(bool)
    cells.require(~grouped, column, cells.row_place(column.index), "numbers must not group their thousands")
    return column.str.replace(r"^([-+−]?\d*),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2", regex=True)
