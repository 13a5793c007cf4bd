"""Delimited text files, as people save them."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells

_SEPARATORS = ",;\t|"
_HEADER_LINES = 100


def read_table(
    path: str | PathLike[str], columns: Iterable[str], *, encoding: str = "utf-8", decimal: str = "."
) -> pd.DataFrame:
    """Read `columns` from a CSV or TSV file, which may be compressed. The index is the line number.

    The header is the first line that names them all, in any letter case, and it also settles the separator. Cells stay
    text, since a column's role decides its type. Blank lines go, and spaces around a cell.

    Args:
        decimal: "." or ",", the mark in numbers such as 1.5.
    """
    wanted = list(dict.fromkeys(columns))
    if decimal not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    lines = _read(path, encoding, sep="\x1f", quoting=csv.QUOTE_NONE, names=[0], nrows=_HEADER_LINES)[0]
    skipped, separator = _find_header(lines.tolist(), wanted, path)
    table = _read(path, encoding, sep=separator, skiprows=skipped, skipinitialspace=True)
    header = [name.strip() for name in table.iloc[0]]
    body = table[1:].set_axis(table.index[1:] + skipped + 1).apply(lambda cell: cell.str.strip())
    body = body[(body != "").any(axis=1)]
    frame = pd.DataFrame({name: body[_locate(name, header)] for name in wanted}, body.index)
    return frame.apply(_with_decimal_points) if decimal == "," else frame


def _read(path: str | PathLike[str], encoding: str, **options: Any) -> pd.DataFrame:
    try:
        # A Path is never taken for a URL.
        source = Path(path).absolute()
        return pd.read_csv(
            source, encoding=encoding, header=None, dtype=str, na_filter=False, skip_blank_lines=False, **options
        )
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text: save it as a UTF-8 CSV file, or name its encoding, such as"
            " --encoding cp1252 or utf-16 (encoding= in Python)"
        ) from None
    except (OSError, EOFError, LookupError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise InputError(f"{path} cannot be read: {reason}") from None


def _find_header(lines: list[str], wanted: list[str], path: str | PathLike[str]) -> tuple[int, str]:
    """How many lines lie above the header, and its separator."""
    candidates = [
        ([name.strip() for name in next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True))], at, mark)
        for at, line in enumerate(lines)
        for mark in _SEPARATORS
        if line.strip()
    ]
    if not candidates:
        raise InputError(f"{path} is empty")

    def missing(header: list[str]) -> list[str]:
        present = {name.casefold() for name in header}
        return [name for name in wanted if name.casefold() not in present]

    header, at, mark = min(candidates, key=lambda option: (len(missing(option[0])), len(option[0]) < 2, option[1]))
    if absent := missing(header):
        raise InputError(f"in {path}, {cells.unknown('column', absent[0], header)}")
    return at, mark


def _locate(name: str, header: list[str]) -> int:
    exact = [at for at, other in enumerate(header) if other == name]
    found = exact or [at for at, other in enumerate(header) if other.casefold() == name.casefold()]
    if len(found) != 1:
        raise InputError(f"{len(found)} columns are called {name!r}")
    return found[0]


def _with_decimal_points(column: pd.Series) -> pd.Series:
    grouped = column.str.fullmatch(r"[-+]?\d{1,3}(?:\.\d{3})+(?:,\d+)?").to_numpy()
    cells.require(~grouped, column, lambda row: f"line {column.index[row]}", "numbers must not group their thousands")
    return column.str.replace(r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2", regex=True)
