"""A fitted dynamic probit, with the user's labels on all that it returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxchoice.dynamic.diagnosis import Checked
from jaxchoice.dynamic.walk import Walk
from jaxchoice.errors import InputError
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.dynamic.filtering import Forward, Series
from jaxchoice.frames.dynamic.periods import Periods
from jaxchoice.frames.dynamic.rows import Rows
from jaxchoice.frames.dynamic.summary import summarize
from jaxchoice.frames.dynamic.updating import updated
from jaxchoice.frames.predictions import ProbitScenario, Scenario
from jaxchoice.frames.results import Fit
from jaxchoice.frames.text import Summary
from jaxchoice.numerics.differences import from_base
from jaxchoice.numerics.gaussian import Gaussian, Information
from jaxchoice.posterior.predictive import Forecast


class Learning(NamedTuple):
    """What the hyperparameters were learned from. Updates leave it alone."""

    evaluations: int
    nobs: int
    n_periods: int
    cluster: Hashable | None  # the column of the clusters, or else of the persons
    n_clusters: int | None  # None if no cluster had two cases
    weight_scale: float  # from the last period's sampling weights to those that the likelihood used
    drift_test: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class DynamicFit(Fit):
    """What `fit(..., model="dynamic_probit")` returns. Utilities are scaled so that the errors' variances average 1."""

    coding: Coding
    ranked: bool
    names: list[str]
    to_user: np.ndarray  # from the state to the user's coefficients
    walk: Walk
    learning: Learning
    periods: Periods
    sites: Information  # each period's likelihood of the state, adjusted for any clusters
    smoothed: Gaussian
    offered: np.ndarray  # [periods, alternatives]
    last: Rows  # the last period's cases
    llf: float  # the log marginal likelihood
    nobs: int
    notes: list[str]
    origin: Series | Forward  # all the cases, or only what the filter made of them
    source: dict[str, Any]

    model = "dynamic_probit"
    converged = True  # a fit that is not is never returned

    def __repr__(self) -> str:
        return f"<DynamicFit: {self.coding.formula.text}, {self.nobs:,} cases, log likelihood {self.llf:,.2f}>"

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
        variance = np.einsum("ap,pq,aq->a", self.to_user, self.walk.drift_rate, self.to_user)
        # What rounding leaves of a held coefficient's drift is far below the scale of its own coordinates.
        rounding = 1e-13 * np.einsum("ap,pq,aq->a", *map(np.abs, (self.to_user, self.walk.drift_rate, self.to_user)))
        return pd.Series(np.sqrt(np.where(variance > rounding, variance, 0)), self._parameters, name="drift")

    @property
    def drift_test(self) -> pd.DataFrame:
        """term × ["statistic", "p_value"]: the evidence against constant coefficients, first for "all terms"."""
        return self.learning.drift_test.copy()

    @property
    def error_cov(self) -> pd.DataFrame:
        """The errors' covariance. Only differences are identified; `error_cov_from_base` has those."""
        return pd.DataFrame(self.walk.error_cov, self.coding.alternatives, self.coding.alternatives)

    @property
    def error_cov_from_base(self) -> pd.DataFrame:
        """The covariance of the errors' differences from the base alternative."""
        others = self.coding.alternatives.delete(self.coding.base)
        return pd.DataFrame(from_base(self.walk.error_cov, self.coding.base), others, others)

    def paths(self, kind: str = "smoothed") -> pd.DataFrame:
        """(time, parameter) × ["mean", "sd"], given all the data, or if "filtered" the data up to each time."""
        return self._combinations(self.to_user, self._parameters, kind)

    def filter_report(self) -> pd.DataFrame:
        """time × ["log_predictive", "route"], and for a filter that draws, its "ess" and whether it "collapsed"."""
        return self.forward.report.set_axis(self.periods.labels.rename("time"))

    def check(self, draws: int = 5000) -> Checked:
        """How far EP is off on these data; print it. Its arrays are in the standard coordinates of the state."""
        if not isinstance(self.origin, Series):
            raise InputError("check needs every case, and a saved or updated fit keeps only the last period's")
        return self.origin.check(draws)

    def update(self, later_data: ChoiceData) -> "DynamicFit":
        """A new fit, with cases of the last period or of later ones added. Nothing is learned again."""
        return updated(self, later_data)

    def strengths(self, kind: str = "smoothed") -> pd.DataFrame:
        """(time, alternative) × ["mean", "sd"]: the constants, free of the base, in the periods that offer each.

        They are measured from the mean of the alternatives that most periods offer.
        """
        if not self.coding.formula.has_constants:
            raise InputError("strengths are the alternatives' constants, and this formula has none")
        n = len(self.coding.alternatives)
        offered = self.offered
        constants = np.insert(self.to_user[: n - 1], self.coding.base, 0, 0)
        regular = offered.sum(0) >= np.median(offered.sum(0))
        return self._combinations(constants - constants[regular].mean(0), self.coding.alternatives, kind)[
            offered.ravel()
        ]

    def next_ranks(self) -> pd.DataFrame:
        """alternative × rank: the last period's cases again, one usual gap later, averaged where each is on offer."""
        return self.mean_ranks()

    def summary(self) -> Summary:
        """The fit as text."""
        return summarize(self)

    @property
    def forward(self) -> Forward:
        return self.origin.forward if isinstance(self.origin, Series) else self.origin

    @property
    def _parameters(self) -> pd.Index:
        return pd.Index(self.names, name="parameter")

    @cached_property
    def _last(self) -> pd.DataFrame:
        return self.paths().iloc[-len(self.names) :].droplevel(0)

    def _combinations(self, matrix: np.ndarray, labels: pd.Index, kind: str) -> pd.DataFrame:
        """The paths of `matrix @ state`."""
        if kind not in ("smoothed", "filtered"):
            raise InputError(f"kind must be 'smoothed' or 'filtered', not {kind!r}")
        posterior = self.smoothed if kind == "smoothed" else self.forward.filtered
        mean, variance = posterior.mean @ matrix.T, np.sum(matrix @ posterior.cov * matrix, -1)
        times, rows = np.divmod(np.arange(mean.size), len(labels))
        # Levels in this order, rather than sorted as text, keep `unstack` in the order of time.
        index = pd.MultiIndex([self.periods.labels, labels], [times, rows], names=["time", labels.name])
        return pd.DataFrame({"mean": mean.ravel(), "sd": np.sqrt(variance).ravel()}, index)

    def _scenario(self, data: ChoiceData | None) -> Scenario:
        """Without `data`, the last period's cases one usual gap later."""
        if data is None:
            last, times = self.last, self.periods.usual_gap + self.periods.times[-1:]
            cases, covariates, available = pd.Index(last.cases), last.covariates, last.tiers >= 0
            mass = last.mass if last.mass.any() else np.ones(len(cases))
        else:
            require_data(data)
            design, cases, mass = self.coding.design(data), data.cases, data.mass
            covariates, available = design.covariates @ self.to_user, design.available
            times = self.periods.times[-1:] if data.time is None else self.periods.read(data.time)
        distinct, when = np.unique(np.broadcast_to(times, len(cases)), return_inverse=True)
        state = self.walk.at(distinct, self.periods.times, self.sites, self.smoothed)
        beliefs = Forecast(state.mean, state.cov, self.walk.error_cov)  # type: ignore[arg-type]
        return ProbitScenario(cases, self.coding.alternatives, covariates, available, mass, beliefs, when)
