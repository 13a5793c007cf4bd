"""What a change in a column does: the tables that elasticities compare, and willingness to pay."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.frames import cells
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.formula import Part, Term
from jaxchoice.frames.static.scenario import StaticScenario
from jaxchoice.frames.static.specification import Specification

_PEOPLE = 2**16
_SMOOTHING = 64  # people on each side of a quantile, whose mean has a steady derivative


class Nudge(NamedTuple):
    """A table with one column slightly lower, and slightly higher, for one alternative or for all."""

    changed: Any
    lower: ChoiceData
    higher: ChoiceData
    width: np.ndarray  # [cases]: the difference between the two, in the column's unit or in proportion


def nudges(coding: Coding, data: ChoiceData, column: str, step: float, relative: bool) -> Iterator[Nudge]:
    factors = [factor for term in coding.formula.terms for factor in term.factors if column in factor.columns]
    if not factors:
        raise cells.unknown("column in the formula called", column, coding.formula.columns)
    if jumps := [factor.label for factor in factors if factor.label in coding.levels or factor.compares(column)]:
        raise InputError(f"{jumps[0]} changes in steps, so it has no slope: compare two tables with shares(new, old)")
    codes, distinct = pd.factorize(data.rows[column], use_na_sentinel=False)
    values = cells.parsed(distinct)[codes]
    scale = np.nanstd(values) or 1.0
    # A step in proportion to a small value never crosses zero, where a logarithm would end.
    steps = step * (values if relative else np.where(values == 0, scale, np.minimum(np.abs(values), scale)))
    shared = np.empty(len(data.cases))
    shared[data.case_of] = values
    lone = any(term.part is not Part.PERSON and _columns(term) == {column} for term in coding.formula.terms)
    if not lone and (shared[data.case_of] == values).all():
        groups = {"all": np.ones(len(values), bool)}
    else:
        groups = {name: data.alternative_of == j for j, name in enumerate(data.alternatives)}
    for name, rows in groups.items():
        change, width = np.where(rows, np.nan_to_num(steps), 0), np.full(len(data.cases), 2 * step)
        if not relative:
            width[data.case_of[change > 0]] = 2 * change[change > 0]
        tables = (replace(data, rows=data.rows.assign(**{column: values + sign * change})) for sign in (-1, 1))
        yield Nudge(name, next(tables), next(tables), width)


def response(
    lower: StaticScenario, higher: StaticScenario, width: np.ndarray, relative: bool, point: np.ndarray
) -> np.ndarray:
    """The slope of each offered alternative's share between a nudge's two tables, or if `relative` of its log."""
    offered = lower.mass @ lower.available > 0
    below, above = (scenario.at(point).choices()[:, offered] for scenario in (lower, higher))
    return lower.mass / width @ (above - below) / (lower.mass @ (above + below) / 2 if relative else lower.mass.sum())


def _columns(term: Term) -> set[str]:
    return {name for factor in term.factors for name in factor.columns}


class Ratios(NamedTuple):
    """Minus some coefficients over that of the cost."""

    cost: int
    terms: np.ndarray
    quantiles: np.ndarray
    index: pd.Index

    @classmethod
    def checked(cls, coding: Coding, model: Specification, cost: Any, terms: Any, quantiles: Any) -> Self:
        if not isinstance(cost, str) or cost not in coding.names:
            raise cells.unknown("coefficient", cost, coding.names)
        position = coding.names.index(cost)
        own = coding.terms[position]
        for term in coding.formula.terms:
            if term != own and _columns(own) and _columns(own) <= _columns(term) and coding.overlaps(own, term):
                raise InputError(
                    f"{cost} is not all that money does, because of {term.label}, so a ratio to it is no willingness to"
                    " pay: combine the coefficients in params for the people in question"
                )
        wanted = np.flatnonzero(np.array(coding.names) != cost if terms is None else coding.named(terms))
        shares = cells.listed(quantiles)
        if (
            not len(wanted)
            or not shares
            or not all(isinstance(share, float) and 0.01 <= share <= 0.99 for share in shares)
        ):
            raise InputError("willingness to pay needs a term beside the cost, and quantiles from 0.01 to 0.99")
        index = pd.Index([coding.names[k] for k in wanted], name="parameter")
        if not model.random.keys() & {cost, *index}:
            return cls(position, wanted, np.array([0.5]), index)
        return cls(
            position, wanted, np.array(shares), pd.MultiIndex.from_product([index, pd.Index(shares, name="quantile")])
        )

    def at(self, family: Family, parameters: np.ndarray) -> np.ndarray:
        """`[terms, quantiles]`, among people."""
        if not isinstance(family, MixedFamily):
            return -parameters[self.terms, None] / parameters[self.cost]
        random = dict(zip(family.random, family.population(parameters, _PEOPLE), strict=True))
        window = np.round(self.quantiles * _PEOPLE).astype(int)[:, None] + np.arange(-_SMOOTHING, _SMOOTHING)
        money = random.get(self.cost, np.full(_PEOPLE, parameters[self.cost]))
        return np.array([np.sort(-random.get(k, parameters[k]) / money)[window].mean(1) for k in self.terms])
