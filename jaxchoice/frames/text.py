"""Results as readable text."""

from typing import Self

import pandas as pd

from jaxchoice.errors import printable


class Summary(str):
    """Lines and tables as one text, which shows itself unquoted at a prompt, and with real tables in a notebook."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> Self:
        summary = super().__new__(cls, "\n".join(parts))
        summary.parts = parts
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from jaxchoice.frames.display import page

        return page(self.parts)


class Table(str):
    """A table's text, which keeps its cells for a notebook."""

    cells: pd.DataFrame
    number_format: str


def tabulate(frame: pd.DataFrame, number_format: str) -> Table:
    cells = frame.rename(index=printable, columns=printable).rename_axis(index=None, columns=None)
    table = Table(cells.to_string(float_format=number_format.format, na_rep=""))
    table.cells, table.number_format = cells, number_format
    return table
