"""A table, coded by a formula: what every model is fitted to, and scored on."""

import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.estimation.hosts import Hosts
from jaxchoice.estimation.stages import beat_another
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.coding import Coding, Design
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.formula import Formula
from jaxchoice.numerics.orthant import MOST_DIMENSIONS

MOST_CORRELATED_ALTERNATIVES = 30


def label_keys(labels: pd.Index) -> np.ndarray:
    """A hash of each label's text."""
    return np.asarray(pd.util.hash_array(labels.astype(str).to_numpy(object)))


@dataclass(frozen=True, eq=False)
class Sample:
    data: ChoiceData
    coding: Coding
    design: Design
    tiers: np.ndarray  # [cases, the coding's alternatives]
    ranked: bool
    clusters: pd.Index | None  # each case's, named by their column
    hosts: Hosts = field(default_factory=Hosts)

    @classmethod
    def for_fitting(cls, formula: str, data: ChoiceData, base: Any, ranked: bool, cluster: Hashable | None) -> Self:
        require_data(data)
        parsed = Formula.parse(formula)
        tiers = data.tiers(parsed.outcome, ranked)
        coding = Coding.fitted_to(parsed, data, base)
        design = coding.design(data)
        if not (beat_another(np.ascontiguousarray(tiers.T)) & (data.mass > 0)).any():
            raise InputError(f"column {parsed.outcome!r} prefers no alternative to another in any case")
        return cls(data, coding, design, tiers, ranked, None if cluster is None else data.case_labels(cluster))

    @classmethod
    def coded_by(cls, coding: Coding, data: ChoiceData, ranked: bool, cluster: Hashable | None = None) -> Self:
        """New data for a fitted model."""
        require_data(data)
        design = coding.design(data)
        tiers = np.full(design.available.shape, -1)
        tiers[:, coding.positions(data)] = data.tiers(coding.formula.outcome, ranked)
        return cls(data, coding, design, tiers, ranked, None if cluster is None else data.case_labels(cluster))

    @cached_property
    def mass(self) -> np.ndarray:
        """Each case's count times its weight, with the weights scaled to average 1."""
        mass = self.data.mass
        return mass if self.data.weights is None else mass * self.weight_scale

    @cached_property
    def weight_scale(self) -> float:
        return float(self.nobs / self.hosts.sum(self.data.mass.sum()))

    @cached_property
    def nobs(self) -> int:
        """Cases with their counts, without those that have no weight."""
        return int(self.hosts.sum(self.data.repeats @ (self.data.mass > 0)))

    def spread_over(self, devices: Sequence[Any] | None) -> Self:
        """With several hosts, this is one host's part of the cases."""
        hosts = Hosts.of(devices)
        if hosts.several:
            roles = [part is None for part in (self.data.weights, self.data.person, self.clusters)]
            coding = zlib.crc32(repr((self.coding.names, self.coding.alternatives.tolist(), roles)).encode())
            if np.ptp(hosts.each(coding)):
                raise InputError(
                    "every host's data must have the same alternatives, the same levels and the same roles"
                )
            for labels in (self.clusters, self.data.person):
                if labels is not None and pd.Index(hosts.pooled(label_keys(labels.unique()))).has_duplicates:
                    raise InputError(f"one {labels.name} has cases on two hosts: split the data by {labels.name}")
        return replace(self, hosts=hosts)

    def require_probit_size(self, independent_errors: bool) -> None:
        if (offered := self.design.available.sum(1)).max() > MOST_DIMENSIONS + 1:
            case = quoted(self.data.cases[offered.argmax()])
            raise InputError(
                f"case {case} offers {offered.max()} alternatives; a probit takes up to {MOST_DIMENSIONS + 1}"
            )
        if (n := len(self.coding.alternatives)) > MOST_CORRELATED_ALTERNATIVES and not independent_errors:
            raise InputError(
                f"an error covariance is learned for up to {MOST_CORRELATED_ALTERNATIVES} alternatives, not {n}:"
                " pass --independent-errors (independent_errors=True in Python)"
            )
