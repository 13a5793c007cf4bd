"""From one row for each case to one row for each alternative of each case."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells, limits
from jaxchoice.frames.cells import label_text, quoted

# From an alternative to the name of its column.
Columns = Mapping[Any, Hashable]
# Labels, or the label of each code in the choice column.
Alternatives = Iterable[Any] | Mapping[Any, Any]


@dataclass(frozen=True, eq=False)
class Layout:
    """What the columns of a wide table mean. Alternatives are keyed by their text, so that 2 and "2" are one."""

    choice: Hashable | None
    varying: dict[Hashable, dict[str, Hashable]]
    available: dict[str, Hashable]
    alternatives: pd.Index
    codes: dict[str, str]  # from what the choice column may hold to an alternative

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        place: cells.Place,
        choice: Hashable | None,
        varying: Mapping[Hashable, Columns],
        available: Columns,
        alternatives: Alternatives | None,
    ) -> Self:
        names = _alternatives(frame, place, choice, varying, alternatives)
        known = [label_text(name) for name in names]
        codes = dict(zip(known, known, strict=True))
        if isinstance(alternatives, Mapping):
            codes = {label_text(code): label_text(name) for code, name in alternatives.items()}
        by_variable = {variable: _by_text(columns, known) for variable, columns in varying.items()}
        return cls(choice, by_variable, _by_text(available, known), names, codes)

    def lengthen(self, frame: pd.DataFrame, place: cells.Place, keep: Iterable[Hashable]) -> pd.DataFrame:
        """Case after case, indexed by the alternative's position. Columns in `keep` stay even if they also vary."""
        n, known = len(self.alternatives), [label_text(name) for name in self.alternatives]
        spent = set(named_columns(self.choice, self.varying, self.available)) - (set(keep) - {self.choice})
        personal = frame.loc[:, ~frame.columns.isin(spent)]
        if clashes := [name for name in self.varying if name in personal.columns or name == self.choice]:
            raise InputError(f"{quoted(clashes[0])} is both a column and a varying variable: rename the variable")
        rows = personal.take(np.repeat(np.arange(len(frame)), n)).reset_index(drop=True)
        origins = {variable: [columns.get(name) for name in known] for variable, columns in self.varying.items()}
        for variable, columns in origins.items():
            rows[variable] = _interleave([None if name is None else frame[name] for name in columns])
        if self.choice is not None:
            rows[self.choice] = (self._chosen(frame, place, known)[:, None] == np.arange(n)).ravel().astype(int)
        rows.index = pd.Index(np.tile(np.arange(n, dtype=np.int16), len(frame)))
        rows.attrs = {cells.CODES: frame.attrs.get(cells.CODES, {}), cells.ORIGINS: origins}
        return rows

    def offered(self, frame: pd.DataFrame, place: cells.Place) -> np.ndarray:
        """A flag for each row of the long table."""
        flags = np.ones((len(frame), len(self.alternatives)), bool)
        for position, name in enumerate(map(label_text, self.alternatives)):
            if name in self.available:
                flags[:, position] = cells.flags(frame[self.available[name]], place)
        return flags.ravel()

    def _chosen(self, frame: pd.DataFrame, place: cells.Place, known: list[str]) -> np.ndarray:
        written, values = cells.distinct(frame[self.choice], place)
        # pandas saves the code 2 as 2.0 when its column has held an empty cell.
        codes = {f"{code}.0": name for code, name in self.codes.items() if code.isdigit()} | self.codes
        # Stata gives a coded column as its labels.
        codes = {name: name for name in known if not name.isdigit()} | codes
        found = pd.Index(known).get_indexer([codes.get(label_text(value)) for value in values])[written]
        wanted = (
            f"the choices are {', '.join(list(self.codes)[:20])}; to add one or to name codes, pass --alternatives"
            " (alternatives= in Python)"
        )
        cells.require(found >= 0, frame[self.choice], place, wanted)
        return found


def named_columns(choice: Hashable | None, varying: Any, available: Any) -> list[Hashable]:
    """The columns that `from_wide`'s arguments name, once their form is checked."""
    if not isinstance(varying, Mapping) or not all(isinstance(one, Mapping) and one for one in varying.values()):
        raise InputError("varying must look like {'time': {'bus': 'time_bus', 'car': 'time_car'}}")
    if not isinstance(available, Mapping):
        raise InputError("for a wide table, available must look like {'bus': 'bus_available'}")
    names = [choice, *(name for columns in (*varying.values(), available) for name in columns.values())]
    return [name for name in names if name is not None]


def require_outcome(outcome: Hashable, ranked: bool, choice: Hashable | None, varying: Mapping[str, Any]) -> None:
    """Any other column is the same for all alternatives, and so says nothing about them."""
    if str(outcome) not in varying and (ranked or str(outcome) != str(choice)):
        wanted = "a varying variable, with a column of ranks for each alternative" if ranked else "the choice column"
        raise InputError(f"in a wide table, the outcome {quoted(outcome)} must be named as {wanted}")


def _alternatives(
    frame: pd.DataFrame,
    place: cells.Place,
    choice: Hashable | None,
    varying: Mapping[Hashable, Columns],
    listed: Alternatives | None,
) -> pd.Index:
    if listed is None and not varying:
        if choice is None:
            raise InputError("a wide table needs a choice column, varying columns or a list of alternatives")
        return cells.labels(frame[choice], place, alternatives=True)[1]
    if listed is None:
        listed = [name for columns in varying.values() for name in columns]
    names = listed.values() if isinstance(listed, Mapping) else listed
    if not pd.api.types.is_list_like(names):
        raise InputError("alternatives must look like ['bus', 'car'], or like {1: 'bus', 2: 'car'} for codes")
    unique = list({label_text(name): name for name in names}.values())
    limits.require_few_alternatives(len(unique), "the table")
    return cells.labels(pd.Series(unique, name="alternatives"), lambda _: "the arguments")[1]


def _by_text(columns: Columns, known: list[str]) -> dict[str, Hashable]:
    for name in columns:
        if label_text(name) not in known:
            raise cells.unknown("alternative", name, known)
    return {label_text(name): column for name, column in columns.items()}


def _interleave(columns: list[pd.Series | None]) -> pd.Series:
    """Each case's cell of each column in turn. An alternative without a column gets empty cells, never zeros."""
    given = [column for column in columns if column is not None]
    if all(isinstance(column.dtype, pd.CategoricalDtype) for column in given):
        levels = pd.unique(np.concatenate([column.cat.categories for column in given]))
        given = [column.cat.set_categories(levels) for column in given]
    size, present = len(given[0]), np.array([column is not None for column in columns])
    order = np.where(present, np.arange(size)[:, None] + size * (present.cumsum() - 1), -1).ravel()
    return pd.concat(given, ignore_index=True).reindex(order).reset_index(drop=True)
