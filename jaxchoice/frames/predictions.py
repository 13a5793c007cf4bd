"""Labelled predictions: the array functions, run in float64 once for each distinct case."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.collective import Population
from jaxchoice.frames.sample import Sample
from jaxchoice.models.base import ChoiceModel
from jaxchoice.models.mixture import Mixture
from jaxchoice.models.probit import EXACT_ALTERNATIVES, Probit
from jaxchoice.numerics.arrays import bucket, checked_count
from jaxchoice.observations.probability import log_probability
from jaxchoice.posterior.predictive import Forecast
from jaxchoice.ranks.distribution import rank_probabilities
from jaxchoice.voting.positional import expected_borda, mean_points, rule_points

_ENTRIES_AT_ONCE = 2**22
# What one case of a probit whose ranks are sampled costs, in cases of a model whose ranks are exact.
SAMPLED_COST = 2**8


class Scenario(ABC):
    """Labelled cases under a fitted model. Its models cover only the `used` alternatives."""

    cases: pd.Index
    alternatives: pd.Index
    available: np.ndarray  # [cases, alternatives]
    mass: np.ndarray  # each case's count times its weight

    @abstractmethod
    def log_likelihood(self, sample: Sample) -> float:
        """Of the outcomes of these cases."""

    @abstractmethod
    def _features(self) -> list[np.ndarray]:
        """Arrays with the cases first, which hold all that a case's model depends on."""

    @abstractmethod
    def _model(self, rows: np.ndarray) -> ChoiceModel:
        """A batch of one model for each of the cases `rows`."""

    @abstractmethod
    def _drawn(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> ChoiceModel:
        """A batch `[draws, rows]`, for draws of the parameters that all cases share."""

    @property
    @abstractmethod
    def _entries(self) -> int:
        """How many numbers it takes to build one case's model."""

    @property
    @abstractmethod
    def _cost(self) -> int:
        """Of ranking one case of `_drawn`, where a logit's is 1."""

    def choice_probabilities(self) -> pd.DataFrame:
        return pd.DataFrame(self.choices(), self.cases, self.alternatives)

    def rank_probabilities(self, top: int | None = None, points: int | None = None) -> pd.DataFrame:
        ranks = self.ranks(top, points)
        index = pd.MultiIndex.from_product([self.cases, self.alternatives])
        return pd.DataFrame(ranks.reshape(len(index), -1), index, rank_labels(ranks.shape[-1]))

    def mean_ranks(self, top: int | None = None) -> pd.DataFrame:
        """alternative × rank, over the cases that offer each alternative."""
        offered = self.mass @ self.available
        ranks = np.tensordot(self.mass, self.ranks(top, None), 1)[offered > 0] / offered[offered > 0, None]
        return pd.DataFrame(ranks, self.alternatives[offered > 0], rank_labels(ranks.shape[-1]))

    def expected_borda(self, m: int | None = None) -> pd.DataFrame:
        if m is None:
            scores = self._each(lambda model, offered: expected_borda(model, available=offered))
        else:
            scores = mean_points(self.ranks(m, None), rule_points(f"borda-{m}", m, np.array(m)))
        return pd.DataFrame(scores, self.cases, self.alternatives)

    def population(self, draws: int | None, seed: int) -> Population:
        """The cases as one population, for each of some draws of the parameters."""
        if (offered := self.available.any(0).sum()) < 2:
            raise InputError("the cases offer only one alternative")
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
            raise InputError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}")
        first, member = self._distinct
        if draws is None:
            draws = int(np.clip(2**16 // (self._cost * bucket(len(first), steps=1)), 32, 1024))
        if not isinstance(draws, int | np.integer) or not 2 <= draws <= 8 * _ENTRIES_AT_ONCE // (len(first) * offered):
            raise InputError(
                f"draws must be a whole number from 2, and few enough for {len(first):,} cases, not {draws!r}"
            )
        available = self.available[first][:, self.used]
        members: Any = np.bincount(member, self.mass), None if available.all() else available
        model = self._drawn(first, draws, np.random.default_rng(seed))
        return Population(self.alternatives[self.used], Mixture(model, *members))

    def choices(self) -> np.ndarray:
        """`[cases, alternatives]`."""
        return self._each(ChoiceModel.choice_probabilities)

    def depth(self, top: int | None) -> int:
        """By default as many ranks as any case has."""
        if top is None:
            return int(self.available.sum(1).max())
        return checked_count("the number of ranks", top, len(self.alternatives))

    def ranks(self, top: int | None, points: int | None) -> np.ndarray:
        """`[cases, alternatives, top]`."""
        top = self.depth(top)
        reached = min(top, len(self.used))
        ranks = self._each(lambda model, offered: rank_probabilities(model, reached, offered, points=points))
        return np.pad(ranks, ((0, 0), (0, 0), (0, top - reached)))

    @cached_property
    def used(self) -> np.ndarray:
        """The alternatives that some case offers, and never fewer than two."""
        offered = self.available.any(0)
        return np.sort(np.argsort(~offered, kind="stable")[: max(offered.sum(), 2)])

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The first case of each kind, and each case's kind."""
        keys = np.column_stack([part.reshape(len(self.cases), -1) for part in (self.available, *self._features())])
        keys = np.ascontiguousarray(keys)
        return np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_index=True, return_inverse=True)[1:]

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[ChoiceModel, np.ndarray]]:
        """Models and their rows. Repeating some rounds the shapes, so that similar tables share compiled code."""
        size = min(bucket(len(rows)), max(_ENTRIES_AT_ONCE // self._entries, 1))
        for batch in np.resize(rows, (-(-len(rows) // size), size)):
            yield self._model(batch), batch

    def _probit_log_likelihood(self, sample: Sample) -> float:
        """Where each case's model is a probit, and the cases are taken one by one."""
        tiers = sample.tiers[:, self.used]
        batches: Any = self._batches(np.arange(len(tiers)))
        with jax.enable_x64(True):
            parts = [log_probability(model.utilities, model.cov, tiers[rows], True) for model, rows in batches]
        return float(sample.mass @ np.concatenate(parts)[: len(tiers)])

    def _each(self, function: Callable[[ChoiceModel, np.ndarray], Any]) -> np.ndarray:
        """`[cases, alternatives, ...]` from an array function of a model and its availability."""
        first, kind = self._distinct
        with jax.enable_x64(True):
            parts = [
                np.asarray(function(model, self.available[rows][:, self.used])) for model, rows in self._batches(first)
            ]
        result = np.zeros((*self.available.shape, *parts[0].shape[2:]))
        result[:, self.used] = np.concatenate(parts)[kind]
        return result


@dataclass(frozen=True, eq=False)
class ProbitScenario(Scenario):
    """With Gaussian beliefs about the coefficients. One case's results are linear in the model, so they integrate."""

    cases: pd.Index
    alternatives: pd.Index
    covariates: np.ndarray  # [cases, alternatives, coefficients]
    available: np.ndarray
    mass: np.ndarray
    beliefs: Forecast  # one for each distinct time
    when: np.ndarray  # each case's position in `beliefs`

    def log_likelihood(self, sample: Sample) -> float:
        return self._probit_log_likelihood(sample)

    def _features(self) -> list[np.ndarray]:
        return [self.when, self.covariates]

    def _model(self, rows: np.ndarray) -> Probit:
        belief = Forecast(self.beliefs.mean[self.when[rows]], self.beliefs.cov[self.when[rows]], self._error_cov)
        return belief.choice_model(self.covariates[rows][:, self.used])

    def _drawn(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> Probit:
        if len(self.beliefs.mean) > 1:
            raise InputError(f"the cases have {len(self.beliefs.mean)} different times: give a population one time")
        coefficients = rng.multivariate_normal(self.beliefs.mean[0], self.beliefs.cov[0], draws, method="cholesky")
        utilities: Any = np.moveaxis(self.covariates[rows][:, self.used] @ coefficients.T, -1, 0)
        return Probit(utilities, self._error_cov)

    @property
    def _entries(self) -> int:
        return self.beliefs.cov[0].size

    @property
    def _cost(self) -> int:
        return 1 if len(self.used) <= EXACT_ALTERNATIVES else SAMPLED_COST

    @property
    def _error_cov(self) -> Any:
        return self.beliefs.error_cov[np.ix_(self.used, self.used)]


def rank_labels(count: int) -> pd.Index:
    return pd.RangeIndex(1, count + 1, name="rank")
