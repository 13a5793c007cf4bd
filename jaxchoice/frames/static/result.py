"""A fitted model with constant parameters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jaxchoice.errors import InputError
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.probit import ProbitFamily
from jaxchoice.frames import cells
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.predictions import rank_labels
from jaxchoice.frames.results import Fit
from jaxchoice.frames.static import effects
from jaxchoice.frames.static.constraints import by_position
from jaxchoice.frames.static.intervals import critical_value, delta_table
from jaxchoice.frames.static.problem import covariates_of
from jaxchoice.frames.static.scenario import PosteriorScenario, StaticScenario
from jaxchoice.frames.static.specification import Specification
from jaxchoice.frames.static.statistics import ChiSquaredTest, Statistics, likelihood_ratio_test, wald_test
from jaxchoice.frames.static.summary import summarize
from jaxchoice.frames.text import Summary
from jaxchoice.numerics.differences import from_base


@dataclass(frozen=True, eq=False, repr=False)
class StaticFit(Fit):
    """What `fit` returns for every model but the dynamic probit. Its members have statsmodels' names.

    A table with an interval has the columns "estimate", "sd", "lower" and "upper".
    """

    coding: Coding
    ranked: bool
    source: dict[str, Any]
    specification: Specification
    estimate: np.ndarray
    directions: np.ndarray  # rows of independent errors in the estimate; zero where it is fixed or on a boundary
    statistics: Statistics
    notes: list[str]
    individuals: pd.DataFrame | None

    def __repr__(self) -> str:
        return f"<{self.model} fit: {self.coding.formula.text}, {self.nobs:,} cases, log likelihood {self.llf:,.2f}>"

    def summary(self) -> Summary:
        """The fit as text."""
        return summarize(self)

    @property
    def model(self) -> str:
        """Its name, as given to `fit`."""
        return self.specification.model

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return pd.Series(self.estimate, self._names, name="params")

    @property
    def bse(self) -> pd.Series:
        """Their standard errors; NaN for one that is fixed or on a boundary."""
        variance = np.sum(self.directions**2, 0)
        return pd.Series(np.sqrt(np.where(variance > 0, variance, np.nan)), self._names, name="bse")

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return (self.params / self.bse).rename("tvalues")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, against zero."""
        return (2 * ndtr(-self.tvalues.abs())).rename("pvalues")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """parameter × ["lower", "upper"]."""
        if not isinstance(alpha, float) or not 0 < alpha < 1:
            raise InputError(f"alpha must be between 0 and 1, such as 0.05, not {alpha!r}")
        reach = critical_value(1 - alpha) * self.bse
        return pd.DataFrame({"lower": self.params - reach, "upper": self.params + reach})

    def cov_params(self) -> pd.DataFrame:
        """The estimates' covariance."""
        return pd.DataFrame(self.directions.T @ self.directions, self._names, self._names)

    @property
    def llf(self) -> float:
        """The log likelihood, without any penalty. For a Bayesian fit, the log marginal likelihood."""
        return self.statistics.llf

    @property
    def llnull(self) -> float:
        """The log likelihood if all orders were equally likely."""
        return self.statistics.llnull

    @property
    def simulation_error(self) -> float:
        """The size of the error in `llf` from its draws; zero if it has none."""
        return self.statistics.simulation_error

    @property
    def nobs(self) -> int:
        """The number of cases, with their counts."""
        return self.statistics.nobs

    @property
    def converged(self) -> bool:
        """Always true, since `fit` raises otherwise."""
        return True

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN for a Bayesian fit."""
        return self._criterion(2)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, in the number of cases; NaN for a Bayesian fit."""
        return self._criterion(np.log(self.nobs))

    @property
    def prsquared(self) -> float:
        """McFadden's ρ², against `llnull`; NaN for a Bayesian fit."""
        return np.nan if self.statistics.method else 1 - self.llf / self.llnull

    @property
    def individual_params(self) -> pd.DataFrame:
        """(person, parameter) × ["mean", "sd"]: a mixed logit's random coefficients, given each person's choices."""
        if self.individuals is None:
            raise InputError(f"only a mixed logit has coefficients for each person, and this model is {self.model!r}")
        return self.individuals.copy()

    @property
    def random_cov(self) -> pd.DataFrame:
        """A mixed logit's covariance of the random coefficients, or for a lognormal one of its logarithm."""
        if not isinstance(self.family, MixedFamily):
            raise InputError(f"only a mixed logit has random coefficients, and this model is {self.model!r}")
        root, names = self.family.root(self._shape), list(self.specification.random)
        return pd.DataFrame(root @ root.T, names, names)

    @property
    def error_cov_from_base(self) -> pd.DataFrame:
        """A probit's covariance of the errors' differences from the base alternative."""
        if not isinstance(self.family, ProbitFamily):
            raise InputError(f"only a probit has an error covariance, and this model is {self.model!r}")
        root, base = self.family.root(self._shape), self.coding.base
        others = self.coding.alternatives.delete(base)
        return pd.DataFrame(from_base(root @ root.T, base), others, others)

    def lr_test(self, other: "StaticFit") -> ChiSquaredTest:
        """The likelihood-ratio test between two fits to the same data, of which one is a special case of the other."""
        if not isinstance(other, StaticFit):
            raise InputError(f"a likelihood ratio compares two static fits, not one with a {type(other).__name__}")
        return likelihood_ratio_test(self.statistics, other.statistics)

    def wald_test(self, values: Mapping[str, float] | Iterable[str]) -> ChiSquaredTest:
        """Whether parameters have these values, or for a list of names, whether all of them are zero."""
        named = values if hasattr(values, "items") else dict.fromkeys(cells.listed(values), 0)
        gaps = self.estimate - by_position("wald_test", named, list(self._names))
        errors = self.directions[:, ~np.isnan(gaps)]
        return wald_test(gaps[~np.isnan(gaps)], errors.T @ errors)

    def predict(self, data: ChoiceData, *, level: float | None = None) -> pd.DataFrame:
        """case × alternative: choice probabilities. With a `level` such as 0.95, (case, alternative) with intervals."""
        if level is None:
            return super().predict(data)
        scenario = self._scenario(data)
        index = pd.MultiIndex.from_product([scenario.cases, scenario.alternatives])
        return self._table(lambda point: scenario.at(point).choices(), index, level, probabilities=True)

    def rank_probabilities(
        self, data: ChoiceData, top: int | None = None, *, points: int | None = None, level: float | None = None
    ) -> pd.DataFrame:
        """(case, alternative) × rank. With a `level`, (case, alternative, rank) with intervals."""
        if level is None:
            return super().rank_probabilities(data, top, points=points)
        scenario = self._scenario(data)
        index = pd.MultiIndex.from_product([scenario.cases, scenario.alternatives, rank_labels(scenario.depth(top))])
        return self._table(lambda point: scenario.at(point).ranks(top, points), index, level, probabilities=True)

    def shares(self, data: ChoiceData, versus: ChoiceData | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """Each alternative's share of the cases, with intervals. With `versus`, the change from that table's shares."""
        scenarios = [self._scenario(table, pooled=True) for table in ([data] if versus is None else [data, versus])]

        def shares(point: np.ndarray) -> np.ndarray:
            new, *old = (np.average(scenario.at(point).choices(), 0, scenario.mass) for scenario in scenarios)
            return new - sum(old)

        return self._table(shares, self.coding.alternatives, level, probabilities=versus is None)

    def rank_shares(self, data: ChoiceData, top: int | None = None, *, level: float = 0.95) -> pd.DataFrame:
        """(alternative, rank), with intervals: the share of all cases that put each alternative at each rank."""
        scenario = self._scenario(data, pooled=True)
        index = pd.MultiIndex.from_product([scenario.alternatives, rank_labels(scenario.depth(top))])

        def shares(point: np.ndarray) -> np.ndarray:
            return np.average(scenario.at(point).ranks(top, None), 0, scenario.mass)

        return self._table(shares, index, level, probabilities=True)

    def elasticities(self, data: ChoiceData, column: str, *, level: float = 0.95) -> pd.DataFrame:
        """(changed, alternative), with intervals: the percent change in a share if `column` rises by one percent.

        It rises for one alternative at a time, or for "all" if it describes the person.
        """
        return self._responses(data, column, level, relative=True)

    def marginal_effects(self, data: ChoiceData, column: str, *, level: float = 0.95) -> pd.DataFrame:
        """As `elasticities`, but the change in each share for one more unit of `column`."""
        return self._responses(data, column, level, relative=False)

    def willingness_to_pay(
        self,
        cost: str,
        terms: Iterable[str] | None = None,
        *,
        quantiles: Sequence[float] = (0.1, 0.25, 0.5, 0.75, 0.9),
        level: float = 0.95,
    ) -> pd.DataFrame:
        """What one more unit of each term is worth in units of `cost`, with intervals. A nuisance is negative.

        If a coefficient in the ratios is random, the index is (parameter, quantile), since the mean may not exist.
        """
        ratios = effects.Ratios.checked(self.coding, self.specification, cost, terms, quantiles)
        return self._table(partial(ratios.at, self.family), ratios.index, level)

    @property
    def family(self) -> Family:
        return self._built[0]

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self._built[1], name="parameter")

    @cached_property
    def _built(self) -> tuple[Family, list[str]]:
        return self.specification.build(self.coding)

    @property
    def _shape(self) -> np.ndarray:
        return self.estimate[len(self.coding.names) :]

    @property
    def _step(self) -> float:
        """For differences. Sampled probabilities jump a little where their order of integration changes."""
        return 0.1 if self.family.is_sampled(len(self.coding.alternatives)) else 1e-4

    def _criterion(self, price: float) -> float:
        return np.nan if self.statistics.method else float(price * self.statistics.df_model - 2 * self.llf)

    def _table(
        self, function: Callable[[np.ndarray], Any], index: pd.Index, level: float, probabilities: bool = False
    ) -> pd.DataFrame:
        return delta_table(
            function, self.estimate, self.directions, index, level, step=self._step, probabilities=probabilities
        )

    def _responses(self, data: ChoiceData, column: str, level: float, relative: bool) -> pd.DataFrame:
        require_data(data)
        tables = {}
        for nudge in effects.nudges(self.coding, data, column, self._step / 4, relative):
            lower, higher = (self._scenario(table, pooled=True) for table in (nudge.lower, nudge.higher))
            offered = self.coding.alternatives[lower.mass @ lower.available > 0]
            tables[nudge.changed] = self._table(
                partial(effects.response, lower, higher, nudge.width, relative), offered, level
            )
        return pd.concat(tables, names=["changed"])

    def _scenario(self, data: ChoiceData | None, pooled: bool = False) -> StaticScenario:
        alternatives = self.coding.alternatives
        if data is None and not self.coding.formula.columns:
            data = ChoiceData.from_long(pd.DataFrame({"case": 0, "alt": alternatives}))
        if data is None:
            raise InputError("a static fit keeps no cases: pass the data of the people in question")
        require_data(data)
        design = self.coding.design(data)
        cases = data.cases, alternatives, design.available, data.mass, covariates_of(design)
        kind = PosteriorScenario if self.statistics.method else StaticScenario
        return kind(*cases, self.family, self.estimate, self.directions, pooled)


def individual_table(people: pd.Index, random: list[str], moments: np.ndarray) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([people, pd.Index(random, name="parameter")])
    return pd.DataFrame(moments, index, ["mean", "sd"])
