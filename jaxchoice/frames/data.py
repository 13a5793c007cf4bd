"""A table of choices, indexed by case and alternative."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.times import parse_times


class Times(NamedTuple):
    """Each case's time, as the user wrote it and as a float or a `datetime64`."""

    labels: pd.Index
    values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceData:
    """Cases, each with a set of alternatives on offer. Build it with `from_long`.

    Attributes:
        rows: one for each alternative on offer in each case.
        cases: their labels, in order of appearance.
        alternatives: their labels, sorted.
        case_of: each row's position in `cases`.
        alternative_of: each row's position in `alternatives`.
        withheld: the rows that are marked as not available, with their case's position as the index.
    """

    rows: pd.DataFrame
    cases: pd.Index
    alternatives: pd.Index
    case_of: np.ndarray
    alternative_of: np.ndarray
    withheld: pd.DataFrame
    person: pd.Index | None = None
    time: Times | None = None
    counts: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def from_long(
        cls,
        frame: pd.DataFrame,
        case: Hashable = "case",
        alternative: Hashable = "alt",
        available: Hashable | None = None,
        person: Hashable | None = None,
        time: Hashable | None = None,
        counts: Hashable | None = None,
        weights: Hashable | None = None,
        *,
        time_format: str | None = None,
    ) -> Self:
        """Read a table with one row for each alternative of each case. The arguments name its columns.

        Args:
            available: 1 or 0. An alternative without a row is not on offer either.
            person: who made the choice.
            time: numbers, months or dates. Cases with the same time form a period.
            counts: how many times the case was observed.
            weights: sampling weights, whose scale changes nothing.
            time_format: a `strptime` format, for dates that could be read in two ways.
        """
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"frame must be a pandas DataFrame, not {type(frame).__name__}")
        for name in (case, alternative, available, person, time, counts, weights):
            if name is not None:
                cells.column(frame, name)
        if frame.empty:
            raise InputError("the table has no rows")
        case_of, cases = cells.distinct(frame[case], lambda row: f"row {quoted(frame.index[row])}")
        alternative_of, names = cells.labels(frame[alternative], lambda row: f"case {quoted(cases[case_of[row]])}")
        data = cls(frame.copy(), cases.rename(case), names.rename(alternative), case_of, alternative_of, frame[:0])
        if (repeated := pd.Index(case_of * len(names) + alternative_of).duplicated()).any():
            raise InputError(f"there is more than one row for {data.place(int(repeated.argmax()))}")
        if available is not None:
            data = data._offering(data._flags(available))
        return replace(
            data,
            person=None if person is None else data.case_labels(person),
            time=None if time is None else data._times(time, time_format),
            counts=None if counts is None else data._amounts(counts, whole=True),
            weights=None if weights is None else data._amounts(weights, whole=False),
        )

    def __repr__(self) -> str:
        return f"<ChoiceData: {len(self.cases):,} cases, {len(self.alternatives)} alternatives>"

    @property
    def available(self) -> np.ndarray:
        """`[cases, alternatives]` flags."""
        return self.grid(np.ones(len(self.rows), bool))

    @property
    def mass(self) -> np.ndarray:
        """Each case's count times its weight."""
        ones = np.ones(len(self.cases))
        return (ones if self.counts is None else self.counts) * (ones if self.weights is None else self.weights)

    def place(self, row: int) -> str:
        case, alternative = self.cases[self.case_of[row]], self.alternatives[self.alternative_of[row]]
        return f"case {quoted(case)}, alternative {quoted(alternative)}"

    def grid(self, values: np.ndarray, fill: Any = 0) -> np.ndarray:
        """From `[rows, ...]` to `[cases, alternatives, ...]`."""
        spread = np.full((len(self.cases), len(self.alternatives), *values.shape[1:]), fill, values.dtype)
        spread[self.case_of, self.alternative_of] = values
        return spread

    def by_case(self, values: np.ndarray, name: Hashable, advice: str = "") -> np.ndarray:
        """From `[rows, ...]` to `[cases, ...]`, for values that all rows of a case must share."""
        shared = np.empty((len(self.cases), *values.shape[1:]), values.dtype)
        shared[self.case_of] = values
        if (differs := (shared[self.case_of] != values).reshape(len(values), -1).any(1)).any():
            case = quoted(self.cases[self.case_of[differs.argmax()]])
            raise InputError(f"{quoted(name)} differs between the rows of case {case}{advice}")
        return shared

    def tiers(self, outcome: Hashable, ranked: bool) -> np.ndarray:
        """The outcome column in the encoding of `Observations.from_rankings`."""
        written = cells.column(self.rows, outcome)
        marks = cells.parsed(pd.Index(self.withheld[outcome]))
        if ranked:
            ranks = cells.numbers(written, lambda row: f"{self.place(row)} (give unranked ones a shared last rank)")
            cells.require(ranks >= 1, written, self.place, "ranks start at 1, for the best")
            worst = self.grid(ranks).max(1)[self.withheld.index]
            self._refuse_withheld((marks >= 1) & ((marks < worst) | (marks == 1)), "ranked")
            return self.grid(np.unique(ranks, return_inverse=True)[1], -1)
        self._refuse_withheld(marks == 1, "chose")
        chosen = self._flags(outcome, "; for rankings, pass --ranked (ranked=True in Python)")
        if (faulty := (picks := np.bincount(self.case_of[chosen], minlength=len(self.cases))) != 1).any():
            case, count = self.cases[faulty.argmax()], picks[faulty.argmax()]
            raise InputError(f"case {quoted(case)} has {count or 'no'} choices in column {quoted(outcome)}, not one")
        return self.grid(1 - chosen.astype(int), -1)

    def _refuse_withheld(self, faulty: np.ndarray, verb: str) -> None:
        if faulty.any():
            row = self.withheld[faulty][self.alternatives.name]
            raise InputError(
                f"case {quoted(self.cases[row.index[0]])} {verb} {quoted(row.iloc[0])}, which is not available"
            )

    def _flags(self, name: Hashable, advice: str = "") -> np.ndarray:
        values = cells.numbers(self.rows[name], self.place)
        cells.require((values == 0) | (values == 1), self.rows[name], self.place, f"it must be 0 or 1{advice}")
        return values == 1

    def _offering(self, offered: np.ndarray) -> Self:
        if not (sizes := np.bincount(self.case_of[offered], minlength=len(self.cases))).all():
            raise InputError(f"case {quoted(self.cases[sizes.argmin()])} has no alternative available")
        used, alternative_of = np.unique(self.alternative_of[offered], return_inverse=True)
        return replace(
            self,
            rows=self.rows[offered],
            alternatives=self.alternatives[used],
            case_of=self.case_of[offered],
            alternative_of=alternative_of,
            withheld=self.rows[~offered].set_axis(self.case_of[~offered]),
        )

    def case_labels(self, name: Hashable) -> pd.Index:
        """Each case's value in a column that all its rows must share."""
        codes, values = cells.distinct(cells.column(self.rows, name), self.place)
        return values[self.by_case(codes, name, "; each case needs an id of its own")].rename(name)

    def _times(self, name: Hashable, time_format: str | None) -> Times:
        labels = self.case_labels(name)
        codes, values = pd.factorize(labels)
        return Times(labels, parse_times(values, name, time_format)[codes])

    def _amounts(self, name: Hashable, whole: bool) -> np.ndarray:
        values = cells.numbers(self.rows[name], self.place)
        cells.require(values >= 0, self.rows[name], self.place, "it must not be negative")
        if whole:
            cells.require(values % 1 == 0, self.rows[name], self.place, "counts are whole numbers; use weights")
        if not values.any():
            raise InputError(f"column {quoted(name)} is zero for every case")
        return self.by_case(values, name)


def require_data(data: object) -> None:
    if not isinstance(data, ChoiceData):
        raise InputError(f"data must be ChoiceData, not {type(data).__name__}: wrap the table in ChoiceData.from_long")
