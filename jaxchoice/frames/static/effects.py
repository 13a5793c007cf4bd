"""What a change in a column does: the tables that elasticities compare, and willingness to pay."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.frames import cells
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData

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
    if (shared[data.case_of] == values).all():
        groups = {"all": np.ones(len(values), bool)}
    else:
        groups = {name: data.alternative_of == j for j, name in enumerate(data.alternatives)}
    for name, rows in groups.items():
        change, width = np.where(rows, np.nan_to_num(steps), 0), np.full(len(data.cases), 2 * step)
        if not relative:
            width[data.case_of[change > 0]] = 2 * change[change > 0]
        tables = (replace(data, rows=data.rows.assign(**{column: values + sign * change})) for sign in (-1, 1))
        yield Nudge(name, next(tables), next(tables), width)


def ratios(
    family: Family, parameters: np.ndarray, terms: list[int], cost: int, quantiles: Sequence[float]
) -> np.ndarray:
    """`[terms, quantiles]` of minus each term's coefficient over that of the cost, among people."""
    if not isinstance(family, MixedFamily):
        return np.repeat(-parameters[terms, None] / parameters[cost], len(quantiles), 1)
    random = dict(zip(family.random, family.population(parameters, _PEOPLE), strict=True))
    window = np.round(np.array(quantiles) * _PEOPLE).astype(int)[:, None] + np.arange(-_SMOOTHING, _SMOOTHING)
    each = (-random.get(k, parameters[k]) / random.get(cost, parameters[cost]) * np.ones(_PEOPLE) for k in terms)
    return np.array([np.sort(people)[window].mean(1) for people in each])
