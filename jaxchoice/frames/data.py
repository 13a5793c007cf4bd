"""A table of choices, indexed by case and alternative."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells, limits, wide
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.files.opening import FilePath
from jaxchoice.frames.files.preflib import read_preflib
from jaxchoice.frames.files.reading import read_table
from jaxchoice.frames.times import parse_times


class Times(NamedTuple):
    """Each case's time, as the user wrote it and as a float or a `datetime64`."""

    labels: pd.Index
    values: np.ndarray
    instants: np.ndarray  # the same, but with zones even at midnight


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceData:
    """Cases, each with a set of alternatives on offer. Build it with `from_long`, `from_wide` or `from_preflib`.

    Attributes:
        rows: one for each alternative on offer in each case.
        cases: their labels, in order of appearance.
        alternatives: their labels, sorted.
        case_of: each row's position in `cases`.
        alternative_of: each row's position in `alternatives`.
        withheld: the rows that are marked as not available, with their case's position as the index.
        source: plain values that say how it was built: `layout` ("long", "wide" or "preflib"), and the arguments of
            that layout's constructor.
        only_chosen: whether `alternatives` were taken from a wide table's choices, and so may be too few.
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
    source: dict[str, Any] = field(default_factory=dict)
    only_chosen: bool = False

    @classmethod
    def from_long(
        cls,
        frame: pd.DataFrame | FilePath,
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
            frame: the table, or a file for `read_table`.
            available: 1 or 0. An alternative without a row is not on offer either.
            person: who made the choice.
            time: numbers, months or dates. Cases with the same time form a period.
            counts: how many times the case was observed.
            weights: sampling weights, whose scale changes nothing.
            time_format: a `strptime` format, for dates that could be read in two ways.
        """
        roles = {"person": person, "time": time, "counts": counts, "weights": weights}
        frame = _checked(frame, [case, alternative, available, *roles.values()])
        if case == alternative:
            raise InputError(f"column {quoted(case)} cannot be both the case and the alternative")
        case_of, cases = cells.distinct(frame[case], cells.row_place(frame.index))
        alternative_of, names = cells.labels(
            frame[alternative], lambda row: f"case {quoted(cases[case_of[row]])}", alternatives=True
        )
        limits.require_dense(len(cases), len(names), len(frame), f"column {quoted(alternative)}")
        data = cls(frame.copy(), cases.rename(case), names.rename(alternative), case_of, alternative_of, frame[:0])
        if np.count_nonzero(data.available) < len(frame):
            raise InputError(
                f"there is more than one row for {data.place(pd.Index(data._slots).duplicated().argmax())}"
            )
        data._refuse_split_cases()
        if available is not None:
            data = data._offering(cells.flags(frame[available], data.place))
        source = {"layout": "long", "case": case, "alternative": alternative, "available": available}
        return data._described(source | roles | {"time_format": time_format})

    @classmethod
    def from_wide(
        cls,
        frame: pd.DataFrame | FilePath,
        choice: Hashable | None = None,
        varying: Mapping[Hashable, wide.Columns] | None = None,
        available: wide.Columns | None = None,
        case: Hashable | None = None,
        person: Hashable | None = None,
        time: Hashable | None = None,
        counts: Hashable | None = None,
        weights: Hashable | None = None,
        *,
        alternatives: wide.Alternatives | None = None,
        time_format: str | None = None,
    ) -> Self:
        """Read a table with one row for each case. Columns that are not named here describe the person.

        Args:
            choice: the column with the chosen alternative, which is the formula's outcome. Data to predict need none,
                and nor do rankings, whose outcome is a varying variable.
            varying: each variable's column for each alternative: `{"time": {"bus": "time_bus", ...}}`. A variable
                that leaves an alternative out can be used only within `on(...)`.
            available: columns of 1 or 0, for the alternatives that are not always on offer.
            case: a column of ids. By default the frame's index names the cases.
            alternatives: all of them, or each code's label: `{1: "bus", 2: "car"}`. By default they are those in
                `varying`, or without it those that were chosen.

        The other arguments are those of `from_long`.
        """
        varying, available = {} if varying is None else varying, {} if available is None else available
        roles = {"case": case, "person": person, "time": time, "counts": counts, "weights": weights}
        frame = _checked(frame, [*wide.named_columns(choice, varying, available), *roles.values()])
        cases = _wide_cases(frame, case)

        def place(row: int) -> str:
            return _case_place(cases, row)

        layout = wide.Layout.of(frame, place, choice, varying, available, alternatives)
        n = len(layout.alternatives)
        limits.require_dense(len(cases), n, len(cases) * min(n, frame.shape[1]), "the table")
        rows = layout.lengthen(frame, place, keep=roles.values())
        case_of, alternative_of = np.repeat(np.arange(len(cases)), n), np.tile(np.arange(n), len(cases))
        name = "alt"
        while name in rows.columns:
            name += "_"
        rows[name] = pd.Categorical.from_codes(alternative_of, layout.alternatives)
        data = cls(rows, cases, layout.alternatives.rename(name), case_of, alternative_of, rows[:0])
        source = {"layout": "wide", "choice": choice, "varying": layout.varying, "available": layout.available}
        source |= roles | {"alternatives": layout.codes, "time_format": time_format}
        data = replace(data, only_chosen=alternatives is None and not varying)
        return data._offering(layout.offered(frame, place))._described(source)

    @classmethod
    def from_preflib(cls, path: FilePath, unranked: str | None = "below", *, encoding: str = "utf-8") -> Self:
        """Read a `.soc`, `.soi`, `.toc` or `.toi` file. Each line is a case with a count, and the outcome is `rank`.

        Args:
            unranked: what it means that a ballot leaves an alternative out, if any does: "below" all that it ranks,
                or "absent" from that voter's choice set. None refuses such a ballot.
        """
        data = cls.from_long(read_preflib(path, unranked, encoding), counts="counts")
        return replace(data, source={"layout": "preflib", "unranked": unranked})

    def __repr__(self) -> str:
        return f"<ChoiceData: {len(self.cases):,} cases, {len(self.alternatives)} alternatives>"

    @property
    def available(self) -> np.ndarray:
        """`[cases, alternatives]` flags."""
        return self.grid(np.ones(len(self.rows), bool))

    @property
    def repeats(self) -> np.ndarray:
        """Each case's count, which is 1 where the table gives none."""
        return np.ones(len(self.cases)) if self.counts is None else self.counts

    @property
    def mass(self) -> np.ndarray:
        """Each case's count times its weight."""
        return self.repeats * (1.0 if self.weights is None else self.weights)

    def place(self, row: int) -> str:
        return f"{self._case(self.case_of[row])}, alternative {quoted(self.alternatives[self.alternative_of[row]])}"

    def _case(self, position: Any) -> str:
        return _case_place(self.cases, position)

    @cached_property
    def _slots(self) -> np.ndarray:
        """Each row's position in the flattened grid."""
        return self.case_of * len(self.alternatives) + self.alternative_of

    @cached_property
    def _sample_rows(self) -> np.ndarray:
        """One row of each case."""
        rows = np.empty(len(self.cases), np.intp)
        rows[self.case_of] = np.arange(len(self.case_of))
        return rows

    def grid(self, values: np.ndarray, fill: Any = 0) -> np.ndarray:
        """From `[rows, ...]` to `[cases, alternatives, ...]`."""
        spread = np.full((len(self.cases) * len(self.alternatives), *values.shape[1:]), fill, values.dtype)
        spread[self._slots] = values
        return spread.reshape(len(self.cases), len(self.alternatives), *values.shape[1:])

    def by_case(self, values: np.ndarray, name: Hashable, advice: str = "") -> np.ndarray:
        """From `[rows, ...]` to `[cases, ...]`, for values that all rows of a case must share."""
        shared = values.take(self._sample_rows, axis=0)
        if (differs := shared.take(self.case_of, axis=0) != values).any():
            case = self._case(self.case_of[np.nonzero(differs)[0][0]])
            raise InputError(f"{quoted(name)} differs between the rows of {case}{advice}")
        return shared

    def tiers(self, outcome: Hashable, ranked: bool) -> np.ndarray:
        """The outcome column in the encoding of `Observations.from_rankings`."""
        written = cells.uncoded(cells.column(self.rows, outcome))
        if self.source.get("layout") == "wide":
            wide.require_outcome(outcome, ranked, self.source["choice"], self.source["varying"])
        marks = cells.parsed(cells.uncoded(self.withheld[outcome])) if len(self.withheld) else np.empty(0)
        if ranked:
            ranks = cells.numbers(written, lambda row: f"{self.place(row)} (give unranked ones a shared last rank)")
            cells.require(ranks >= 1, written, self.place, "ranks start at 1, for the best")
            if len(marks):
                worst = self.grid(ranks)[self.withheld.index].max(1)
                self._refuse_withheld((marks >= 1) & ((marks < worst) | (marks == 1)), "ranked")
            return self.grid(pd.factorize(ranks, sort=True)[0], -1)
        self._refuse_withheld(marks == 1, "chose")
        chosen = cells.flags(written, self.place, "; for rankings, pass --ranked (ranked=True in Python)")
        if (faulty := (picks := np.bincount(self.case_of.compress(chosen), minlength=len(self.cases))) != 1).any():
            case, count = self._case(faulty.argmax()), picks[faulty.argmax()]
            raise InputError(f"{case} has {count or 'no'} choices in column {quoted(outcome)}, not one")
        return self.grid((~chosen).astype(int), -1)

    def _refuse_withheld(self, faulty: np.ndarray, verb: str) -> None:
        if faulty.any():
            row = self.withheld[faulty][self.alternatives.name]
            raise InputError(f"{self._case(row.index[0])} {verb} {quoted(row.iloc[0])}, which is not available")

    def _refuse_split_cases(self) -> None:
        """Ids may differ by a capital alone, but two such cases that share no alternative are one, mistyped."""
        if pd.api.types.infer_dtype(self.cases) != "string" or len(self.rows) == len(self.cases) * len(
            self.alternatives
        ):
            return
        group_of, groups = pd.factorize(self.cases.str.lower().str.strip(" ."))
        if len(groups) == len(self.cases):
            return
        offers = pd.DataFrame(self.available).groupby(group_of).sum().max(axis=1).to_numpy()
        if (split := (np.bincount(group_of) > 1) & (offers == 1)).any():
            first, second = map(quoted, self.cases[group_of == split.argmax()][:2])
            raise InputError(f"column {quoted(self.cases.name)} has both {first} and {second}: spell them alike")

    def _offering(self, offered: np.ndarray) -> Self:
        if offered.all():
            return self
        case_of, alternative_of = self.case_of[offered], self.alternative_of[offered]
        if not (sizes := np.bincount(case_of, minlength=len(self.cases))).all():
            raise InputError(f"{self._case(sizes.argmin())} has no alternative available")
        used = np.bincount(alternative_of, minlength=len(self.alternatives)) > 0
        return replace(
            self,
            rows=self.rows[offered],
            alternatives=self.alternatives[used],
            case_of=case_of,
            alternative_of=(used.cumsum() - 1)[alternative_of],
            withheld=self.rows[~offered].set_axis(self.case_of[~offered]),
        )

    def _described(self, source: dict[str, Any]) -> Self:
        """With what the optional columns say about each case."""
        person, time, counts, weights = (source[role] for role in ("person", "time", "counts", "weights"))
        return replace(
            self,
            person=None if person is None else self.case_labels(person),
            time=None if time is None else self._times(time, source["time_format"]),
            counts=None if counts is None else self._amounts(counts, whole=True),
            weights=None if weights is None else self._amounts(weights, whole=False),
            source=_plain(source),
        )

    def case_labels(self, name: Hashable) -> pd.Index:
        """Each case's value in a column that all its rows must share."""
        codes, values = cells.distinct(cells.column(self.rows, name), self.place)
        return values[self.by_case(codes, name, "; each case needs an id of its own")].rename(name)

    def _times(self, name: Hashable, time_format: str | None) -> Times:
        labels = self.case_labels(name)
        codes, values = pd.factorize(labels)
        return Times(labels, *(parse_times(values, name, time_format, instants)[codes] for instants in (False, True)))

    def _amounts(self, name: Hashable, whole: bool) -> np.ndarray:
        values = cells.numbers(self.rows[name], self.place)
        cells.require(values >= 0, self.rows[name], self.place, "it must not be negative")
        if whole:
            cells.require(values % 1 == 0, self.rows[name], self.place, "counts are whole numbers; use weights")
        if not values.any():
            raise InputError(f"column {quoted(name)} is zero for every case")
        return self.by_case(values, name)


def _checked(frame: pd.DataFrame | FilePath, names: Iterable[Hashable | None]) -> pd.DataFrame:
    if isinstance(frame, str | PathLike):
        return _checked(read_table(frame, [str(name) for name in names if name is not None], others=True), ())
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"frame must be a pandas DataFrame or the name of a file, not {type(frame).__name__}")
    for name in names:
        if name is not None:
            cells.column(frame, name)
    if frame.empty:
        raise InputError("the table has no rows")
    return frame


def _case_place(cases: pd.Index, position: int) -> str:
    return f"{'line' if cases.name == 'line' else 'case'} {quoted(cases[position])}"


def _wide_cases(frame: pd.DataFrame, case: Hashable | None) -> pd.Index:
    if case is None:
        usable = frame.index.is_unique and frame.index.nlevels == 1
        cases = frame.index if usable else pd.RangeIndex(len(frame))
        return cases.rename("case") if cases.name is None else cases
    case_of, cases = cells.distinct(frame[case], cells.row_place(frame.index))
    advice = "an earlier row has that id too. A wide table has one row for each case; is this column the person?"
    cells.require(case_of == np.arange(len(frame)), frame[case], cells.row_place(frame.index), advice)
    return cases.rename(case)


def _plain(value: Any) -> Any:
    """As JSON would give it back."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int) else str(value)


def require_data(data: object) -> None:
    if not isinstance(data, ChoiceData):
        raise InputError(f"data must be ChoiceData, not {type(data).__name__}: use ChoiceData.from_long or from_wide")
