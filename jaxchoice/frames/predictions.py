"""Labelled predictions: the array functions, run in float64 once for each distinct case."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.collective import Population
from jaxchoice.models.mixture import Mixture
from jaxchoice.models.probit import EXACT_ALTERNATIVES, Probit
from jaxchoice.numerics.arrays import bucket
from jaxchoice.posterior.predictive import Forecast
from jaxchoice.ranks.distribution import rank_probabilities
from jaxchoice.voting.positional import expected_borda, mean_points, rule_points

_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Scenario:
    """Labelled cases, with what is believed of their coefficients."""

    cases: pd.Index
    alternatives: pd.Index
    covariates: np.ndarray  # [cases, alternatives, coefficients]
    available: np.ndarray  # [cases, alternatives]
    mass: np.ndarray  # each case's count times its weight
    beliefs: Forecast  # one for each distinct time
    when: np.ndarray  # each case's position in `beliefs`

    def choice_probabilities(self) -> pd.DataFrame:
        return pd.DataFrame(self._each(Probit.choice_probabilities), self.cases, self.alternatives)

    def rank_probabilities(self, top: int | None = None, points: int | None = None) -> pd.DataFrame:
        ranks = self._ranks(top, points)
        index = pd.MultiIndex.from_product([self.cases, self.alternatives])
        return pd.DataFrame(ranks.reshape(len(index), -1), index, _rank_labels(ranks))

    def mean_ranks(self) -> pd.DataFrame:
        """alternative × rank, over the cases that offer each alternative."""
        offered = self.mass @ self.available
        ranks = np.tensordot(self.mass, self._ranks(None, None), 1)[offered > 0] / offered[offered > 0, None]
        return pd.DataFrame(ranks, self.alternatives[offered > 0], _rank_labels(ranks))

    def expected_borda(self, m: int | None = None) -> pd.DataFrame:
        if m is None:
            scores = self._each(lambda model, offered: expected_borda(model, available=offered))
        else:
            scores = mean_points(self._ranks(m, None), rule_points(f"borda-{m}", m, np.array(m)))
        return pd.DataFrame(scores, self.cases, self.alternatives)

    def population(self, draws: int | None, seed: int) -> Population:
        """The cases as one population, for each of some draws of the coefficients."""
        if len(self.beliefs.mean) > 1:
            raise InputError(f"the cases have {len(self.beliefs.mean)} different times: give a population one time")
        if (offered := self.available.any(0).sum()) < 2:
            raise InputError("the cases offer only one alternative")
        first, member = self._distinct
        if draws is None:
            budget = 2**16 if offered <= EXACT_ALTERNATIVES else 2**8
            draws = int(np.clip(budget // bucket(len(first), steps=1), 32, 1024))
        if not isinstance(draws, int | np.integer) or not 2 <= draws <= 4 * _ENTRIES_AT_ONCE // (len(first) * offered):
            raise InputError(
                f"draws must be a whole number from 2, and few enough for {len(first):,} cases, not {draws!r}"
            )
        rng, (mean,), (cov,) = np.random.default_rng(seed), self.beliefs.mean, self.beliefs.cov
        coefficients = rng.multivariate_normal(mean, cov, draws, method="cholesky")
        utilities = np.moveaxis(self.covariates[first][:, self._used] @ coefficients.T, -1, 0)
        available = self.available[first][:, self._used]
        members: Any = np.bincount(member, self.mass), None if available.all() else available
        return Population(self.alternatives[self._used], Mixture(Probit(utilities, self._error_cov), *members))  # type: ignore[arg-type]

    @cached_property
    def _used(self) -> np.ndarray:
        """The alternatives that some case offers, and never fewer than two."""
        offered = self.available.any(0)
        return np.sort(np.argsort(~offered, kind="stable")[: max(offered.sum(), 2)])

    @property
    def _error_cov(self) -> Any:
        return self.beliefs.error_cov[np.ix_(self._used, self._used)]

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The first case of each kind, and each case's kind."""
        keys = np.column_stack([self.when, self.available, self.covariates.reshape(len(self.cases), -1)])
        return np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_index=True, return_inverse=True)[1:]

    def _ranks(self, top: int | None, points: int | None) -> np.ndarray:
        """`[cases, alternatives, top]`; by default as many ranks as any case has."""
        top = int(self.available.sum(1).max()) if top is None else top
        if not 1 <= top <= len(self.alternatives):
            raise InputError(f"the number of ranks must be from 1 to {len(self.alternatives)}, not {top}")
        reached = min(top, len(self._used))
        ranks = self._each(lambda model, offered: rank_probabilities(model, reached, offered, points=points))
        return np.pad(ranks, ((0, 0), (0, 0), (0, top - reached)))

    def _each(self, function: Callable[[Probit, np.ndarray], Any]) -> np.ndarray:
        """`[cases, alternatives, ...]` from an array function of a model and its availability.

        One case's result is linear in the model, so the coefficients' uncertainty can be integrated out first.
        """
        (first, kind), beliefs = self._distinct, self.beliefs
        # Repeating cases rounds the shapes, so that similar tables share their compiled code.
        size = min(bucket(len(first)), max(_ENTRIES_AT_ONCE // beliefs.cov[0].size, 1))
        parts = []
        with jax.enable_x64(True):
            for rows in np.resize(first, (-(-len(first) // size), size)):
                belief = Forecast(beliefs.mean[self.when[rows]], beliefs.cov[self.when[rows]], self._error_cov)
                model = belief.choice_model(self.covariates[rows][:, self._used])
                parts.append(np.asarray(function(model, self.available[rows][:, self._used])))
        result = np.zeros((*self.available.shape, *parts[0].shape[2:]))
        result[:, self._used] = np.concatenate(parts)[kind]
        return result


def _rank_labels(ranks: np.ndarray) -> pd.Index:
    return pd.RangeIndex(1, ranks.shape[-1] + 1, name="rank")
