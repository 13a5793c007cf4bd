"""The cases of a dynamic fit, in the coordinates of its state."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxchoice.dynamic.clusters import Cells
from jaxchoice.frames.cells import label_text
from jaxchoice.frames.sample import Sample
from jaxchoice.observations import Observations
from jaxchoice.observations.weights import effective_weights


class Rows(NamedTuple):
    covariates: np.ndarray  # [cases, alternatives, coefficients]
    tiers: np.ndarray
    period: np.ndarray
    counts: np.ndarray
    weights: np.ndarray | None
    cases: np.ndarray  # their labels
    clusters: np.ndarray | None

    @classmethod
    def of(cls, sample: Sample, to_user: np.ndarray, period: np.ndarray, clusters: pd.Index | None) -> Self:
        data, covariates = sample.data, sample.design.covariates @ to_user
        labels = None if clusters is None else clusters.to_numpy()
        return cls(covariates, sample.tiers, period, data.repeats, data.weights, data.cases.to_numpy(), labels)

    @property
    def mass(self) -> np.ndarray:
        return self.counts if self.weights is None else self.counts * self.weights

    @property
    def effective_weights(self) -> np.ndarray:
        """As `observations` rescales them."""
        if self.weights is None:
            return np.ones(len(self.period))
        return effective_weights(self.weights, self.counts, self.period)

    @property
    def offered(self) -> np.ndarray:
        """`[periods, alternatives]` flags."""
        return np.column_stack([np.bincount(self.period, column) > 0 for column in self.tiers.T >= 0])

    def observations(self, n_periods: int | None = None, devices: Any = None) -> Observations:
        amounts = {"counts": self.counts, "weights": self.weights}
        return Observations.from_rankings(
            self.covariates, self.tiers, period=self.period, n_periods=n_periods, devices=devices, **amounts
        )

    def cells(self, weights: np.ndarray) -> Cells:
        return Cells.of(pd.factorize(self.clusters, sort=True)[0], self.period, self.counts, weights)

    def last_period(self) -> "Rows":
        """Its cases, as period 0."""
        kept = self.period == self.period.max()
        last = Rows._make(None if part is None else part[kept] for part in self)
        return last._replace(period=0 * last.period).with_text_labels()

    def with_text_labels(self) -> Self:
        """One file may give the number 7 where the next gives the text."""
        return self._replace(
            cases=_texts(self.cases), clusters=None if self.clusters is None else _texts(self.clusters)
        )

    def followed_by(self, later: "Rows") -> "Rows":
        pairs: Any = zip(self, later, strict=True)
        return Rows._make(None if first is None else np.concatenate([first, second]) for first, second in pairs)


def _texts(labels: np.ndarray) -> np.ndarray:
    codes, values = pd.factorize(pd.Index(labels))
    # pandas writes the id 4 as 4.0 when its column has held an empty cell.
    return np.array([re.sub(r"^(\d+)\.0$", r"\1", label_text(value)) for value in values], object)[codes]
