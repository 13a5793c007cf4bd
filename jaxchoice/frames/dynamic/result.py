"""A fitted dynamic probit, with the user's labels on all that it returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxchoice.dynamic import inference
from jaxchoice.dynamic.diagnosis import Checked, check_ep
from jaxchoice.dynamic.driver import kalman_smoother
from jaxchoice.dynamic.learning import Learned
from jaxchoice.dynamic.results import Filtered
from jaxchoice.errors import InputError
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.dynamic.periods import Periods
from jaxchoice.frames.dynamic.summary import summarize
from jaxchoice.frames.predictions import ProbitScenario, Scenario
from jaxchoice.frames.results import Fit
from jaxchoice.frames.text import Summary
from jaxchoice.observations import Observations
from jaxchoice.posterior.predictive import Forecast


@dataclass(frozen=True, eq=False, repr=False)
class DynamicFit(Fit):
    """What `fit(..., model="dynamic_probit")` returns. Utilities are scaled so that the errors' variances average 1."""

    coding: Coding
    ranked: bool
    names: list[str]
    periods: Periods
    to_user: np.ndarray  # from the state to the user's coefficients
    observations: Observations  # with the state's covariates
    learned: Learned
    mass: np.ndarray  # each case's count times its weight
    notes: list[str]
    filter: inference.FilterMethod
    seed: int

    def __repr__(self) -> str:
        return f"<DynamicFit: {self.coding.formula.text}, {self.nobs:,} cases, log likelihood {self.llf:,.2f}>"

    @property
    def llf(self) -> float:
        """The log marginal likelihood."""
        return float(self.learned.log_likelihood)

    @property
    def nobs(self) -> int:
        return int(np.sum(self.observations.counts, dtype=np.int64))

    @property
    def converged(self) -> bool:
        return bool(self.learned.converged)

    @property
    def params(self) -> pd.Series:
        """The coefficients' posterior means in the last period."""
        return self._last["mean"].rename("params")

    @property
    def bse(self) -> pd.Series:
        """Their posterior standard deviations."""
        return self._last["sd"].rename("bse")

    @property
    def drift(self) -> pd.Series:
        """The standard deviation of each coefficient's change in one unit of time: a month, a day, or 1."""
        variance = np.einsum("ap,pq,aq->a", self.to_user, self._drift_rate, self.to_user)
        # What rounding leaves of a held coefficient's drift is far below the scale of its own coordinates.
        rounding = 1e-13 * np.einsum("ap,pq,aq->a", *map(np.abs, (self.to_user, self._drift_rate, self.to_user)))
        return pd.Series(np.sqrt(np.where(variance > rounding, variance, 0)), self._parameters, name="drift")

    @property
    def error_cov(self) -> pd.DataFrame:
        """The errors' covariance. Only differences are identified; `error_cov_from_base` has those."""
        return pd.DataFrame(self.learned.model.error_cov, self.coding.alternatives, self.coding.alternatives)

    @property
    def error_cov_from_base(self) -> pd.DataFrame:
        """The covariance of the errors' differences from the base alternative."""
        others = self.coding.alternatives.delete(self.coding.base)
        contrast = np.insert(np.eye(len(others)), self.coding.base, -1, 1)
        return pd.DataFrame(contrast @ np.asarray(self.learned.model.error_cov) @ contrast.T, others, others)

    def paths(self, kind: str = "smoothed") -> pd.DataFrame:
        """(time, parameter) × ["mean", "sd"], given all the data, or if "filtered" the data up to each time."""
        return self._combinations(self.to_user, self._parameters, kind)

    def filter_report(self) -> pd.DataFrame:
        """time × ["log_predictive", "route"], and for a filter that draws, its "ess" and whether it "collapsed"."""
        result = self._filtered
        columns = {
            "log_predictive": result.log_predictive,
            "route": result.routes,
            "ess": result.ess,
            "collapsed": result.collapsed,
        }
        return pd.DataFrame(
            {name: part for name, part in columns.items() if part is not None}, self.periods.labels.rename("time")
        )

    def check(self, draws: int = 5000) -> Checked:
        """How far EP is off on these data; print it. Its arrays are in the standard coordinates of the state."""
        with jax.enable_x64(True):
            return jax.device_get(check_ep(self.learned.model, self.observations, jax.random.key(self.seed), draws))

    def strengths(self, kind: str = "smoothed") -> pd.DataFrame:
        """(time, alternative) × ["mean", "sd"]: the constants, free of the base, in the periods that offer each.

        They are measured from the mean of the alternatives that most periods offer.
        """
        if not self.coding.formula.has_constants:
            raise InputError("strengths are the alternatives' constants, and this formula has none")
        n = len(self.coding.alternatives)
        offered = np.zeros((len(self.periods.times), n), bool)
        np.logical_or.at(offered, self.observations.period, self.observations.tiers >= 0)
        constants = np.insert(self.to_user[: n - 1], self.coding.base, 0, 0)
        regular = offered.sum(0) >= np.median(offered.sum(0))
        return self._combinations(constants - constants[regular].mean(0), self.coding.alternatives, kind)[
            offered.ravel()
        ]

    def next_ranks(self) -> pd.DataFrame:
        """alternative × rank: the last period's cases again, one usual gap later, averaged where each is on offer."""
        return self._scenario(None).mean_ranks()

    def summary(self) -> Summary:
        """The fit as text."""
        return summarize(self)

    @property
    def _parameters(self) -> pd.Index:
        return pd.Index(self.names, name="parameter")

    @cached_property
    def _last(self) -> pd.DataFrame:
        return self.paths().iloc[-len(self.names) :].droplevel(0)

    @property
    def _drift_rate(self) -> np.ndarray:
        return np.asarray(self.learned.model.drift_cov[-1]) / (self.periods.gaps[-1] or 1)

    @cached_property
    def _filtered(self) -> Filtered:
        with jax.enable_x64(True):
            return jax.device_get(
                inference.filter(self.learned.model, self.observations, self.filter, jax.random.key(self.seed))
            )

    def _combinations(self, matrix: np.ndarray, labels: pd.Index, kind: str) -> pd.DataFrame:
        """The paths of `matrix @ state`."""
        if kind not in ("smoothed", "filtered"):
            raise InputError(f"kind must be 'smoothed' or 'filtered', not {kind!r}")
        posterior = self.learned.smoothed if kind == "smoothed" else self._filtered
        mean, variance = posterior.mean @ matrix.T, np.sum(matrix @ posterior.cov * matrix, -1)
        times, rows = np.divmod(np.arange(mean.size), len(labels))
        # Levels in this order, rather than sorted as text, keep `unstack` in the order of time.
        index = pd.MultiIndex([self.periods.labels, labels], [times, rows], names=["time", labels.name])
        return pd.DataFrame({"mean": mean.ravel(), "sd": np.sqrt(variance).ravel()}, index)

    def _scenario(self, data: ChoiceData | None) -> Scenario:
        """Without `data`, the last period's cases one usual gap later."""
        if data is None:
            counted = np.asarray(self.observations.period)[self.mass > 0]
            rows = np.flatnonzero(self.observations.period == counted.max())
            cases, mass, available = pd.Index(rows), self.mass[rows], np.asarray(self.observations.tiers[rows] >= 0)
            covariates, times = (
                np.asarray(self.observations.covariates[rows]),
                self.periods.usual_gap + self.periods.times[-1:],
            )
        else:
            require_data(data)
            design, cases, mass = self.coding.design(data), data.cases, data.mass
            covariates, available = design.covariates @ self.to_user, design.available
            times = self.periods.times[-1:] if data.time is None else self.periods.clock.read(data.time.values)
        distinct, when = np.unique(np.broadcast_to(times, len(cases)), return_inverse=True)
        return ProbitScenario(
            cases, self.coding.alternatives, covariates, available, mass, self._beliefs(distinct), when
        )

    def _beliefs(self, times: np.ndarray) -> Forecast:
        """The state at any sorted times. Beyond either end, the walk goes on from that end."""
        known, smoothed, model = self.periods.times, self.learned.smoothed, self.learned.model
        inside = np.clip(times, known[0], known[-1])
        grid = np.union1d(known, inside)
        posterior: Any = smoothed
        if len(grid) > len(known):
            # A time between two periods is an empty period.
            def padded(part: np.ndarray) -> np.ndarray:
                result = np.zeros((len(grid), *part.shape[1:]))
                result[np.searchsorted(grid, known)] = part
                return result

            finer = replace(model, drift_cov=np.diff(grid, prepend=grid[0])[:, None, None] * self._drift_rate)
            with jax.enable_x64(True):
                posterior = jax.device_get(_smooth_sites(finer, jax.tree.map(padded, smoothed.information))[0])
        index = np.searchsorted(grid, inside)
        cov = posterior.cov[index] + np.abs(times - inside)[:, None, None] * self._drift_rate
        return Forecast(posterior.mean[index], cov, model.error_cov)


_smooth_sites = jax.jit(kalman_smoother)
