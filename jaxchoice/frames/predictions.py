"""Labelled predictions: the array functions, run in float64 once for each distinct case."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from jaxchoice.dynamic.forecasting import Forecast
from jaxchoice.errors import InputError
from jaxchoice.models.probit import Probit
from jaxchoice.numerics.arrays import bucket
from jaxchoice.ranks.distribution import rank_probabilities
from jaxchoice.voting.borda import expected_borda, expected_points

_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Scenario:
    """Labelled cases, and the choice model of each."""

    cases: pd.Index
    alternatives: pd.Index
    available: np.ndarray  # [cases, alternatives]
    used: np.ndarray  # the alternatives that `model` covers
    model: Probit  # one for each distinct case
    model_of: np.ndarray  # each case's position in `model`

    @classmethod
    def forecast(
        cls,
        cases: pd.Index,
        alternatives: pd.Index,
        beliefs: Forecast,
        when: np.ndarray,
        covariates: np.ndarray,
        available: np.ndarray,
    ) -> Self:
        """Each case's coefficients are `beliefs[when]`."""
        used = np.sort(np.argsort(~available.any(0), kind="stable")[: max(available.any(0).sum(), 2)])
        covariates, error_cov = covariates[:, used], beliefs.error_cov[np.ix_(used, used)]
        keys = np.column_stack([when, available, covariates.reshape(len(cases), -1)])
        _, first, model_of = np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_index=True, return_inverse=True)
        # Repeating cases rounds the shapes, so that similar tables share their compiled code.
        size = min(bucket(len(first)), max(_ENTRIES_AT_ONCE // beliefs.cov[0].size, 1))
        with jax.enable_x64(True):
            parts = [
                Forecast(beliefs.mean[when[rows]], beliefs.cov[when[rows]], error_cov).choice_model(covariates[rows])
                for rows in np.resize(first, (-(-len(first) // size), size))
            ]
        model = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
        return cls(cases, alternatives, available, used, model, model_of)

    def choice_probabilities(self) -> pd.DataFrame:
        return pd.DataFrame(self._each(Probit.choice_probabilities), self.cases, self.alternatives)

    def rank_probabilities(self, top: int | None = None, points: int | None = None) -> pd.DataFrame:
        ranks = self._ranks(top, points)
        index = pd.MultiIndex.from_product([self.cases, self.alternatives])
        return pd.DataFrame(ranks.reshape(len(index), -1), index, _rank_labels(ranks))

    def mean_ranks(self, mass: np.ndarray) -> pd.DataFrame:
        """alternative × rank, over the cases that offer each alternative."""
        offered = mass @ self.available
        ranks = np.tensordot(mass, self._ranks(None, None), 1)[offered > 0] / offered[offered > 0, None]
        return pd.DataFrame(ranks, self.alternatives[offered > 0], _rank_labels(ranks))

    def expected_borda(self, m: int | None = None) -> pd.DataFrame:
        if m is None:
            scores = self._each(lambda model, offered: expected_borda(model, available=offered))
        else:
            scores = expected_points(self._ranks(m, None), m)
        return pd.DataFrame(scores, self.cases, self.alternatives)

    def _ranks(self, top: int | None, points: int | None) -> np.ndarray:
        """`[cases, alternatives, top]`; by default as many ranks as any case has."""
        top = int(self.available.sum(1).max()) if top is None else top
        if not 1 <= top <= len(self.alternatives):
            raise InputError(f"the number of ranks must be from 1 to {len(self.alternatives)}, not {top}")
        reached = min(top, len(self.used))
        ranks = self._each(lambda model, offered: rank_probabilities(model, reached, offered, points=points))
        return np.pad(ranks, ((0, 0), (0, 0), (0, top - reached)))

    def _each(self, function: Callable[[Probit, np.ndarray], Any]) -> np.ndarray:
        """`[cases, alternatives, ...]` from an array function of a model and its availability."""
        offered = np.ones(self.model.utilities.shape, bool)
        offered[self.model_of] = self.available[:, self.used]
        with jax.enable_x64(True):
            distinct = np.asarray(function(self.model, offered))
        result = np.zeros((*self.available.shape, *distinct.shape[2:]))
        result[:, self.used] = distinct[self.model_of]
        return result


def _rank_labels(ranks: np.ndarray) -> pd.Index:
    return pd.RangeIndex(1, ranks.shape[-1] + 1, name="rank")
