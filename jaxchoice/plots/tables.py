"""From any result to the one table that a figure draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.collective import Rationed
from jaxchoice.frames.predictions import rank_labels
from jaxchoice.frames.results import Fit
from jaxchoice.frames.static.intervals import critical_value
from jaxchoice.models.base import ChoiceModel
from jaxchoice.ranks.distribution import rank_probabilities

Labels = Sequence[Any] | None  # for the rows of an array result, which has none of its own


def path_table(result: Any, kind: str, labels: Labels = None) -> pd.DataFrame:
    """(time, name) × ["mean", "sd"]. A bare array is a known path, whose "sd" is zero."""
    wanted = "a dynamic fit, its paths() or strengths(), the result of filter or smooth, or an array [periods, p]"
    if isinstance(result, Fit) and hasattr(result, "paths"):
        return result.paths(kind)
    if isinstance(result, pd.DataFrame):
        _require(result.index.nlevels == 2 and _has(result, "mean", "sd"), wanted, result)
        return result
    mean = _numbers(result.mean if hasattr(result, "sd") else result, 2, wanted)
    sd = np.ravel(getattr(result, "sd", 0 * mean))
    names = _index(labels, mean.shape[1])
    index = pd.MultiIndex([range(len(mean)), names], np.divmod(np.arange(mean.size), len(names)))
    return pd.DataFrame({"mean": mean.ravel(), "sd": sd}, index.set_names("period", level=0))


def rank_table(result: Any, labels: Labels) -> pd.DataFrame:
    """alternative × rank."""
    wanted = "a dynamic fit, a table of ranks such as fit.mean_ranks(data), one model, or an array [alternative, rank]"
    if isinstance(result, Fit) and hasattr(result, "next_ranks"):
        return result.next_ranks()
    if isinstance(result, Rationed):
        return result.ranks
    if not isinstance(result, pd.DataFrame):
        values = rank_probabilities(result) if isinstance(result, ChoiceModel) else getattr(result, "obtained", result)
        values = _numbers(values, 2, wanted)
        return pd.DataFrame(values, _index(labels, len(values)), rank_labels(values.shape[1]))
    _require(result.index.nlevels <= 2 and not result.empty, wanted, result)
    if result.index.nlevels == 1:
        return result
    if "estimate" in result:
        return side_by_side(result["estimate"], 1)
    return result.groupby(level=1, sort=False).mean()


def score_series(result: Any, labels: Labels) -> pd.Series:
    """One number for each alternative."""
    if isinstance(result, pd.Series | pd.DataFrame):
        return result.mean() if result.ndim == 2 else result
    values = _numbers(result, 1, "a score for each alternative, or fit.expected_borda(data)")
    return pd.Series(values, _index(labels, len(values)))


def vote_table(result: Any, labels: Labels) -> pd.DataFrame:
    """(rule, alternative) × ["score", "wins"]. A batch of draws is averaged."""
    wanted = "the result of fit.vote or compare_rules"
    if isinstance(result, pd.DataFrame):
        _require(result.index.nlevels == 2 and _has(result, "score", "wins"), wanted, result)
        return result
    _require(isinstance(result, Mapping) and all(hasattr(one, "wins") for one in result.values()), wanted, result)
    tables = {}
    for rule, outcome in named(result).items():
        score, wins = (np.asarray(part).reshape(-1, part.shape[-1]).mean(0) for part in (outcome.scores, outcome.wins))
        tables[rule] = pd.DataFrame({"score": score, "wins": wins}, _index(labels, len(wins)))
    return pd.concat(tables)


def interval_table(result: Any, labels: Labels) -> pd.DataFrame:
    """name × ["estimate", "lower", "upper"]."""
    wanted = "a fit, a table of estimates with lower and upper bounds, or the result of bayesian_probit"
    result = result.shares if isinstance(result, Rationed) else result
    if isinstance(result, pd.DataFrame):
        table = result.rename(columns={"share": "estimate", "score": "estimate"})
        _require(_has(table, "estimate", "lower", "upper"), wanted, result)
        return table
    if hasattr(result, "bse"):
        return with_band(result.params, result.bse)
    _require(hasattr(result, "sd"), wanted, result)
    mean = _numbers(result.mean, 1, wanted)
    return with_band(pd.Series(mean, _index(labels, len(mean))), np.asarray(result.sd))


def trace_values(result: Any) -> np.ndarray:
    """`[evaluations]`, without the padding that `jit` leaves."""
    wanted = "the result of learn, or a sequence of log likelihoods"
    values = _numbers(result.trace if hasattr(result, "evaluations") else result, 1, wanted)
    return values[: np.flatnonzero(~np.isnan(values)).max(initial=0) + 1]


def with_band(mean: pd.Series, sd: Any) -> pd.DataFrame:
    """The Gaussian 95% interval."""
    reach = critical_value(0.95) * sd
    return pd.DataFrame({"estimate": mean, "lower": mean - reach, "upper": mean + reach})


def side_by_side(values: pd.Series, level: int) -> pd.DataFrame:
    """One of two index levels as columns, both in the order given rather than sorted."""
    return values.unstack(level).reindex(index=values.index.unique(1 - level), columns=values.index.unique(level))


def named(results: Any) -> Mapping[Any, Any]:
    """Results to compare. A lone one has the name None."""
    if isinstance(results, Mapping) and not results:
        raise InputError("there is nothing to plot: give at least one result")
    return results if isinstance(results, Mapping) else {None: results}


def _has(table: pd.DataFrame, *columns: str) -> bool:
    return len(table) > 0 and set(columns) <= set(table.columns)


def _numbers(result: Any, ndim: int, wanted: str) -> np.ndarray:
    values = np.asarray(result if hasattr(result, "shape") or isinstance(result, Sequence) else None)
    _require(values.ndim == ndim and values.size > 0 and values.dtype.kind in "fiu", wanted, result)
    return values.astype(float)


def _index(labels: Labels, count: int) -> pd.Index:
    index = pd.Index(range(count) if labels is None else labels)
    if len(index) != count or not index.is_unique:
        raise InputError(f"labels must be {count} different names, but there are {index.nunique()} in {len(index)}")
    return index


def _require(holds: bool, wanted: str, result: Any) -> None:
    if not holds:
        shape = f" of shape {result.shape}" if hasattr(result, "shape") else ""
        raise InputError(f"this plot takes {wanted}; it got a {type(result).__name__}{shape}")
