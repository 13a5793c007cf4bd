"""Which row of a file is the header, and where the wanted columns stand in it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells

HEADER_ROWS = 100


class MissingColumnError(InputError):
    column: str


class Row(NamedTuple):
    """One reading of a row near the top of a file."""

    number: int  # from 1
    cells: list[str]
    reading: str = ""  # the separator, or the sheet's name


@dataclass(frozen=True)
class Request:
    """The columns that a file must have, and the `others` to take if it has them: all, none, or those named."""

    origin: str
    columns: list[str]
    others: bool | list[str]

    def missing(self, names: Sequence[str]) -> list[str]:
        present = set(map(_key, names))
        return [name for name in self.columns if _key(name) not in present]

    def header(self, rows: list[Row]) -> Row:
        """The first of the rows that names the columns. The rows above it must not be data."""
        filled = [row for row in rows if any(cell.strip() for cell in row.cells)]
        if not filled:
            raise InputError(f"{self.origin} is empty")

        def unlikeness(row: Row) -> tuple[int, bool, int, int]:
            width = sum(bool(cell.strip()) for cell in row.cells)
            return len(self.missing(row.cells)), width < 2, row.number, -width

        header = min(filled, key=unlikeness)
        positions = [position for position, _ in self.locate(header.cells)[: len(self.columns)]]
        for row in filled:
            if row.reading == header.reading and row.number < header.number and len(row.cells) == len(header.cells):
                values = [row.cells[position].strip() for position in positions]
                if len(values) > 1 and all(values) and any(re.fullmatch(r"-?[\d.,]+", value) for value in values):
                    raise InputError(
                        f"in {self.origin}, line {row.number} looks like data, but lies above the header in line"
                        f" {header.number}: move the header up, or delete that line"
                    )
        return header

    def locate(self, names: Sequence[str]) -> list[tuple[int, str]]:
        """Positions, each with the name to give it. A column that was asked for keeps the caller's spelling."""
        names = [name.strip() for name in names]
        if absent := self.missing(names):
            error = MissingColumnError(f"in {self.origin}, {cells.unknown('column', absent[0], filter(None, names))}")
            error.column = absent[0]
            raise error
        keys, located = list(map(_key, names)), []
        for wanted in dict.fromkeys([*self.columns, *(self.others if isinstance(self.others, list) else [])]):
            found = [at for at, name in enumerate(names) if name == wanted]
            found = found or [at for at, key in enumerate(keys) if key == _key(wanted)]
            if len(found) > 1:
                raise InputError(f"in {self.origin}, {len(found)} columns are called {wanted!r}")
            located += [(at, wanted) for at in found]
        if self.others is True:
            taken = {at for at, _ in located}
            located += [(at, name) for at, name in enumerate(names) if name and at not in taken]
        return located

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        positions, names = zip(*self.locate(list(map(str, frame.columns))), strict=True)
        return frame.iloc[:, list(positions)].set_axis(list(names), axis=1)


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
