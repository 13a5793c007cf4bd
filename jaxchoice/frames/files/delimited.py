"""CSV and TSV. The header settles the separator, and every later row must have as many cells."""

import csv
import io
import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxchoice.errors import InputError
from jaxchoice.frames.files.header import HEADER_ROWS, Request, Row
from jaxchoice.frames.files.opening import FilePath, opened

_SEPARATORS = ",;\t|"
_BLOCK = 1 << 22


def read_delimited(path: FilePath, request: Request, encoding: str) -> pd.DataFrame:
    with opened(path, encoding, pa.ArrowException) as stream:
        text = io.TextIOWrapper(stream, encoding)
        top = list(itertools.islice(text, HEADER_ROWS))
        top[:1] = [line.removeprefix("\ufeff") for line in top[:1]]
        header = request.header([row for separator in _SEPARATORS for row in _rows(top, separator)])
        body = pa.BufferOutputStream()
        # The empty row keeps the parser from refusing a body without rows.
        for block in itertools.chain(top[header.number :], iter(lambda: text.read(_BLOCK), ""), "\n"):
            body.write(block.encode())
        return _split(body.getvalue(), header, request)


def _rows(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader((line[:100_000] for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield Row(reader.line_num, row, separator)
    except csv.Error:
        return  # A quote stays open: this is not the file's separator.


def _split(body: pa.Buffer, header: Row, request: Request) -> pd.DataFrame:
    """The wanted columns of the rows that are not blank, indexed by line."""
    names, located = [str(position) for position in range(len(header.cells))], request.locate(header.cells)
    uneven: list[pyarrow.csv.InvalidRow] = []

    def is_blank(row: pyarrow.csv.InvalidRow) -> bool:
        return not row.text.replace(header.reading, "").replace('"', "").strip()

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip" if is_blank(row) else "error"

    try:
        table = pyarrow.csv.read_csv(
            body,
            # With threads, the parser would not know the number of a faulty row.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK),
            pyarrow.csv.ParseOptions(
                delimiter=header.reading,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if uneven and not is_blank(row := uneven[-1]):
            raise InputError(
                f"line {header.number + row.number} of {request.origin} has {row.actual_columns} cells, but the header"
                f" has {row.expected_columns}: {row.text[:80]!r}"
            ) from None
        raise InputError(f"a row of {request.origin} never ends: is a quote left open?") from None
    lines = header.number + np.delete(np.arange(1, len(table) + len(uneven) + 1), [row.number - 1 for row in uneven])
    for column in table.columns:
        _refuse_swallowed_rows(column, lines, header, request.origin)
    kept = np.flatnonzero(~_blank_rows(table))
    # Most files have no blank row but the last, and need no copy.
    gapless = not len(kept) or kept[-1] == len(kept) - 1
    wanted = table.select([position for position, _ in located])
    frame = (wanted[: len(kept)] if gapless else wanted.take(kept)).to_pandas()
    return frame.set_axis([name for _, name in located], axis=1).set_axis(pd.Index(lines[kept], name="line"))


def _blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        suspects = column.filter(pa.array(blank))
        blank[blank] = pc.equal(pc.utf8_trim_whitespace(suspects), "").to_numpy()
    return blank


def _refuse_swallowed_rows(column: pa.ChunkedArray, lines: np.ndarray, header: Row, origin: str) -> None:
    """A stray quote makes one cell of everything up to the next quote, and the rows between them would be lost."""
    if not any(b"\n" in (chunk.buffers()[2] or pa.py_buffer(b"")).to_pybytes() for chunk in column.chunks):
        return
    broken, per_row = pc.match_substring(column, "\n"), len(header.cells) - 1
    for line, cell in zip(lines[broken.to_numpy()], column.filter(broken).to_pylist(), strict=True):
        separators = [piece.count(header.reading) for piece in cell.split("\n")]
        if per_row in separators[1:] or sum(separators) == per_row * (len(separators) - 1):
            raise InputError(
                f"a quote in line {line} of {origin} runs on over what look like further rows: close it, or take the"
                " line breaks out of that cell"
            )
