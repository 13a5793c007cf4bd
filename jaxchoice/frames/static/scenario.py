"""Cases under a static fit."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
import pandas as pd

from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MEMBERS, MixedFamily
from jaxchoice.frames.predictions import SAMPLED_COST, Scenario
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.static.problem import cases_of, grouping_of
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import bucket

_POPULATION = 2**14


@dataclass(frozen=True, eq=False)
class StaticScenario(Scenario):
    """Predictions are at the estimate. If `pooled`, only sums over the cases need to be accurate."""

    cases: pd.Index
    alternatives: pd.Index
    available: np.ndarray
    mass: np.ndarray
    covariates: Covariates
    family: Family
    estimate: np.ndarray
    directions: np.ndarray  # as the fit's
    pooled: bool

    def at(self, estimate: np.ndarray) -> Self:
        """The same cases under other parameters, without looking for their duplicates again."""
        moved = copy.copy(self)
        vars(moved).update(estimate=estimate, _distinct=self._distinct)
        return moved

    def log_likelihood(self, sample: Sample) -> float:
        with jax.enable_x64(True):
            people = grouping_of(sample, self.family).people
            return self.family.likelihood(cases_of(sample, self.family), people).value(
                self.family.searched(self.estimate)
            )

    def _features(self) -> list[np.ndarray]:
        return [self.covariates.values.T]

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Pooled cases keep their places, and so their members of a mixture: two tables then share their noise."""
        if self.pooled and isinstance(self.family, MixedFamily):
            return np.arange(len(self.cases)), np.arange(len(self.cases))
        return super()._distinct

    def _model(self, rows: np.ndarray) -> ChoiceModel:
        return self._predictor.choice_model(self.covariates.select(rows, self.used), self.estimate, self.used)

    def _drawn(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> ChoiceModel:
        parameters = self.estimate + rng.normal(size=(draws, len(self.directions))) @ self.directions
        return self._thinned(_POPULATION).choice_model(self.covariates.select(rows, self.used), parameters, self.used)

    @cached_property
    def _predictor(self) -> Family:
        return self._thinned(16 * _POPULATION) if self.pooled else self.family

    def _thinned(self, population: int) -> Family:
        """Where cases are pooled, each of them needs fewer members of a mixture."""
        if not isinstance(self.family, MixedFamily):
            return self.family
        shares = np.bincount(self._distinct[1], self.mass) / self.mass.sum()
        members = bucket(int(population * (shares @ shares)), steps=1)
        return replace(self.family, members=int(np.clip(members, 4, MEMBERS)))

    @property
    def _entries(self) -> int:
        return self.covariates.index.size + getattr(self._predictor, "members", 1) * max(len(self.used), 8)

    @property
    def _cost(self) -> int:
        return (
            SAMPLED_COST
            if self.family.is_sampled(len(self.used))
            else getattr(self._thinned(_POPULATION), "members", 1)
        )


class PosteriorScenario(StaticScenario):
    """For a Bayesian probit, whose Gaussian coefficients add to each case's errors."""

    def log_likelihood(self, sample: Sample) -> float:
        return self._probit_log_likelihood(sample)

    def _model(self, rows: np.ndarray) -> ChoiceModel:
        model: Any = super()._model(rows)
        loadings = self.covariates.select(rows, self.used).utilities(self.directions).T
        return replace(model, cov=model.cov + loadings @ loadings.mT)
