"""From a formula and a table to covariates. The coding is fixed when fitting, and reused for new data."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.expressions import Factor
from jaxchoice.frames.formula import Formula, Part, Term

MOST_COEFFICIENTS = 500


class CodedTerm(NamedTuple):
    """A term's k columns of values, before they are spread over the alternatives."""

    term: Term
    names: list[str]  # of the coefficients: for each column, each of `owners`
    owners: list[int]  # the alternatives that have their own coefficients; none for a generic term
    values: np.ndarray  # [cases, k] for a person term, and otherwise [cases, alternatives, k]

    def spread(self, available: np.ndarray) -> np.ndarray:
        """`[cases, alternatives, coefficients]` covariates."""
        if self.term.part is Part.GENERIC:
            return self.values * available[..., None]
        covariates = np.zeros((*available.shape, len(self.names)))
        for offset, owner in enumerate(self.owners):
            own = self.values if self.term.part is Part.PERSON else self.values[:, owner]
            covariates[:, owner, offset :: len(self.owners)] = own * available[:, owner, None]
        return covariates


class Design(NamedTuple):
    terms: list[CodedTerm]
    available: np.ndarray  # [cases, alternatives]

    @property
    def covariates(self) -> np.ndarray:
        """`[cases, alternatives, coefficients]`, zero where not available."""
        return np.concatenate([term.spread(self.available) for term in self.terms], -1)

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @property
    def term_of(self) -> np.ndarray:
        """Each coefficient's position in `terms`."""
        return np.repeat(np.arange(len(self.terms)), [len(term.names) for term in self.terms])


@dataclass(frozen=True, eq=False)
class Coding:
    """All that new data need to get the fitted coefficients' covariates. It holds plain values only."""

    formula: Formula
    alternatives: pd.Index
    base: int
    levels: dict[str, list[str]]  # for each categorical factor, the reference level first

    @classmethod
    def fitted_to(cls, formula: Formula, data: ChoiceData, base: Any = None) -> Self:
        if len(data.alternatives) < 2:
            raise InputError(f"column {quoted(data.alternatives.name)} has only one alternative on offer")
        levels = {}
        for term in formula.terms:
            rows = _rows(term, data, data.alternatives)
            for factor in term.factors:
                if isinstance(factor.expression, str):
                    written, place = _cells(data, factor.expression, rows)
                    if factor.categorical or cells.is_categorical(written):
                        if not factor.categorical:
                            cells.require_no_missing_marks(written, place)
                        levels[factor.label] = _level_names(cells.labels(written, place)[1])
        position = 0 if base is None else position_of(base, data.alternatives)
        return cls(formula, data.alternatives, position, levels)

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return [name for names, _ in self._layouts for name in names]

    @cached_property
    def terms(self) -> list[Term]:
        """Each coefficient's."""
        return [term for term, (names, _) in zip(self.formula.terms, self._layouts, strict=True) for _ in names]

    def named(self, names: Any) -> np.ndarray:
        """Flags for the coefficients that one name or several stand for, each by itself or by its term."""
        labels = np.array([[term.label for term in self.terms], self.names], object)
        flags = np.zeros(len(self.names), bool)
        for name in cells.listed(names):
            if not isinstance(name, str) or name not in labels:
                raise cells.unknown("term or coefficient", name, labels.ravel())
            flags |= (labels == name).any(0)
        return flags

    def overlaps(self, term: Term, other: Term) -> bool:
        """Whether the two apply to some alternative in common."""
        return bool(np.any(_scope(term, self.alternatives) & _scope(other, self.alternatives)))

    @cached_property
    def _layouts(self) -> list[tuple[list[str], list[int]]]:
        return [self._layout(term) for term in self.formula.terms]

    def positions(self, data: ChoiceData) -> np.ndarray:
        """Where each of the alternatives of `data` stands among the fitted ones."""
        if data.only_chosen and len(data.alternatives) < len(self.alternatives):
            raise InputError(
                f"these data name only the {len(data.alternatives)} alternatives that were chosen, and the fit has"
                f" {len(self.alternatives)}: say which were on offer with from_wide(..., alternatives=[...])"
            )
        return np.array(positions_of(data.alternatives.tolist(), self.alternatives, "fitted "))

    def design(self, data: ChoiceData) -> Design:
        """The covariates of `data`, over the fitted alternatives."""
        n = len(self.alternatives)
        slots = data.case_of * n + self.positions(data)[data.alternative_of]

        def grid(values: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(data.cases) * n, *values.shape[1:]), values.dtype)
            spread[slots] = values
            return spread.reshape(-1, n, *values.shape[1:])

        layouts = self._layouts
        if (size := sum(len(names) for names, _ in layouts)) > MOST_COEFFICIENTS:
            widest = max(zip(self.formula.terms, layouts, strict=True), key=lambda pair: len(pair[1][0]))[0]
            raise InputError(
                f"the formula has {size} coefficients, most from {widest.label}; the limit is {MOST_COEFFICIENTS}"
            )
        terms = []
        for term, (names, owners) in zip(self.formula.terms, layouts, strict=True):
            values = self._values(term, data)
            if term.part is Part.PERSON:
                values = data.by_case(values, term.label, ", so it belongs in the formula's first or third part")
            terms.append(CodedTerm(term, names, owners, values if term.part is Part.PERSON else grid(values)))
        return Design(terms, grid(np.ones(len(data.rows), bool)))

    def _kept_levels(self, term: Term, factor: Factor) -> list[str]:
        """The reference level goes when the rest of the term is in the model already, as in R."""
        rest = set(term.factors) - {factor}
        present = [set(other.factors) for other in self.formula.terms if other.part is term.part]
        if term.part is Part.PERSON and not self.formula.has_constants:
            # Without constants, the first lone factor stands in for them.
            earlier = self.formula.terms[: self.formula.terms.index(term)]
            spanned = any(
                other.part is term.part and len(other.factors) == 1 and other.label in self.levels for other in earlier
            )
        else:
            spanned = True
        levels = self.levels[factor.label]
        if len(levels) < 2:
            raise InputError(f"{factor.label} has only one level, {quoted(levels[0])}")
        return levels[1:] if (rest in present if rest else spanned) else levels

    def _layout(self, term: Term) -> tuple[list[str], list[int]]:
        pieces = [
            [f"{factor.label}[{level}]" for level in self._kept_levels(term, factor)]
            if factor.label in self.levels
            else [factor.label]
            for factor in term.factors
        ]
        combinations = itertools.islice(itertools.product(*pieces), 100 * MOST_COEFFICIENTS)
        columns = [":".join(combination) or term.label for combination in combinations]
        if term.part is Part.GENERIC:
            return columns, []
        owners = np.flatnonzero(_scope(term, self.alternatives)).tolist()
        if term.part is Part.PERSON:
            owners.remove(self.base)
        return [f"{column}:{self.alternatives[owner]}" for column in columns for owner in owners], owners

    def _values(self, term: Term, data: ChoiceData) -> np.ndarray:
        """`[rows, k]`. Cells of alternatives that the term leaves out are not read."""
        rows = _rows(term, data, self.alternatives)
        product = reduce(
            lambda left, right: (left[:, :, None] * right[:, None]).reshape(len(rows), left.shape[1] * right.shape[1]),
            (self._factor_values(term, factor, data, rows) for factor in term.factors),
            np.ones((len(rows), 1)),
        )
        if not (finite := np.isfinite(product)).all():
            raise InputError(f"{term.label} is not a finite number for {data.place(rows[finite.all(1).argmin()])}")
        if len(rows) == len(data.rows):
            return product
        values = np.zeros((len(data.rows), product.shape[1]))
        values[rows] = product
        return values

    def _factor_values(self, term: Term, factor: Factor, data: ChoiceData, rows: np.ndarray) -> np.ndarray:
        if factor.label not in self.levels:
            value = factor.evaluate(
                lambda name: cells.numbers(*_cells(data, name, rows), f"; for categories, write C({name})")
            )
            return np.broadcast_to(value, len(rows))[:, None]
        written, place = _cells(data, str(factor.expression), rows)
        codes, found = cells.distinct(written, place)
        names = np.array(_level_names(found), object)
        known = self.levels[factor.label]
        cells.require(np.isin(names, known)[codes], written, place, f"the fit knows only {', '.join(known[:20])}")
        return (names[:, None] == np.array(self._kept_levels(term, factor), object)).astype(float)[codes]


def _level_names(values: Iterable[Any]) -> list[str]:
    return list(map(cells.label_text, values))


def positions_of(names: Iterable[Any], alternatives: pd.Index, kind: str = "") -> list[int]:
    known, names = {text: at for at, text in enumerate(_level_names(alternatives.tolist()))}, list(names)
    for name, text in zip(names, _level_names(names), strict=True):
        if text not in known:
            raise cells.unknown(f"{kind}alternative", name, alternatives)
    return [known[text] for text in _level_names(names)]


def position_of(name: Any, alternatives: pd.Index, kind: str = "") -> int:
    return positions_of([name], alternatives, kind)[0]


def _scope(term: Term, alternatives: pd.Index) -> np.ndarray:
    """Whether the term applies to each alternative."""
    scope = np.ones(len(alternatives), bool)
    for factor in term.factors:
        if factor.alternatives:
            scope &= np.isin(np.arange(len(scope)), positions_of(factor.alternatives, alternatives))
    if not scope.any():
        raise InputError(f"{term.label} applies to no alternative")
    return scope


def _rows(term: Term, data: ChoiceData, alternatives: pd.Index) -> np.ndarray:
    if (scope := _scope(term, alternatives)).all():
        return np.arange(len(data.rows))
    return np.flatnonzero(scope[positions_of(data.alternatives, alternatives, "fitted ")][data.alternative_of])


def _cells(data: ChoiceData, name: str, rows: np.ndarray) -> tuple[pd.Series, cells.Place]:
    column = cells.column(data.rows, name)
    return column if len(rows) == len(column) else column.iloc[rows], lambda position: data.place(rows[position])
