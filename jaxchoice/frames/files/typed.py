"""Parquet and Stata files, whose columns have names and types of their own."""

import io
import struct

import pandas as pd
import pyarrow as pa

from jaxchoice.frames import cells
from jaxchoice.frames.files.header import Request
from jaxchoice.frames.files.opening import FilePath, opened


def read_parquet(path: FilePath, request: Request) -> pd.DataFrame:
    import pyarrow.parquet

    with opened(path, None, pa.ArrowException) as stream:
        content = pa.py_buffer(stream.read())
        schema = pyarrow.parquet.read_schema(pa.BufferReader(content))
        # pandas saves an index as columns, or as a note if it is a range, and restores it in either case.
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        names = schema.names + [str(index["name"] or "") for index in indexes if isinstance(index, dict)]
        wanted = {position for position, _ in request.locate(names)}
        stored = [name for position, name in enumerate(schema.names) if position in wanted]
        frame = pd.read_parquet(pa.BufferReader(content), columns=stored)
    return _select(frame.reset_index([name for name in frame.index.names if name not in (None, *frame)]), request)


def read_stata(path: FilePath, request: Request) -> pd.DataFrame:
    """A column whose values all have labels becomes categories. Its codes are kept for use as flags or ranks."""
    with opened(path, None, struct.error, OverflowError, TypeError, AttributeError) as stream:
        content = stream.read()
        coded = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
        names = list(coded.columns)
        stored = {name: names[position] for position, name in request.locate(names)}
        labelled = pd.read_stata(io.BytesIO(content), columns=list(dict.fromkeys(stored.values())))
    frame, codes = _select(coded, request), {}
    for name in stored:
        if isinstance((column := labelled[stored[name]].set_axis(frame.index)).dtype, pd.CategoricalDtype):
            if all(isinstance(label, str) for label in column.cat.categories):
                codes[name] = frame[name].groupby(column, observed=True).first().to_dict()
                frame[name] = column
            else:
                # A label on some values only, such as "refused" on 99, must not pass for a number.
                frame[name] = column.astype(object).map(cells.label_text, na_action="ignore")
    frame.attrs = {cells.CODES: codes}
    return frame


def _select(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    return request.select(frame).set_axis(pd.RangeIndex(1, len(frame) + 1))
