"""The estimates' covariance, from the Hessian or from a sandwich around it."""

from typing import NamedTuple

import numpy as np

from jaxchoice.estimation.hosts import Hosts
from jaxchoice.estimation.search import scaled_eigen

# A direction is flat if it keeps less than this share of its parameters' own curvature once the others adjust.
_FLAT = 1e-5


def flat_parameters(curvature: np.ndarray, free: np.ndarray, shape_sizes: np.ndarray) -> np.ndarray:
    """Flags for the `free` parameters of the model's shape that move along a direction without curvature."""
    is_shape = np.arange(len(free)) >= len(free) - len(shape_sizes)
    shape, coefficients, flat = free & is_shape, free & ~is_shape, np.zeros(len(free), bool)
    if shape.any():
        scale, sizes = np.sqrt(np.abs(curvature.diagonal()[shape])), shape_sizes[free[is_shape]]
        # A curvature this small is the rounding of a difference.
        scale = np.where(scale * sizes < 1e-4, 1 / sizes, scale)
        coupling = curvature[shape][:, coefficients]
        left = (
            curvature[shape][:, shape]
            - coupling @ inverse(curvature, coefficients)[coefficients][:, coefficients] @ coupling.T
        )
        values, vectors = np.linalg.eigh(left / scale / scale[:, None])
        flat[shape] = np.linalg.norm(vectors[:, values < _FLAT], axis=1) > 0.05
    return flat


def inverse(curvature: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Of the `free` rows and columns, with zeros for the others."""
    (values, vectors), result = scaled_eigen(curvature[free][:, free]), np.zeros_like(curvature)
    result[np.ix_(free, free)] = vectors / values @ vectors.T
    return result


def directions(cov: np.ndarray) -> np.ndarray:
    """`[directions, parameters]`: independent changes of one standard deviation. Held parameters stay exactly still."""
    varies = cov.diagonal() > 0
    values, vectors = scaled_eigen(cov[varies][:, varies])
    changes = np.zeros((len(values), len(cov)))
    changes[:, varies] = (cov.diagonal()[varies, None] * vectors * np.sqrt(np.maximum(values, 0))).T
    return changes


class Units(NamedTuple):
    """The independent units of a likelihood."""

    counts: np.ndarray
    weights: np.ndarray
    clusters: np.ndarray | None  # numbered from 0

    def n_clusters(self, hosts: Hosts) -> int:
        assert self.clusters is not None
        return int(hosts.sum(np.count_nonzero(np.bincount(self.clusters, self.counts * self.weights))))


def sandwich(bread: np.ndarray, scores: np.ndarray, units: Units, hosts: Hosts) -> np.ndarray:
    """Copies of a unit count as independent, unless it lies in a cluster. G clusters bring the factor G / (G - 1)."""
    influence = units.weights[:, None] * scores @ bread
    if units.clusters is None:
        return hosts.sum(influence.T * units.counts @ influence)
    sums = np.column_stack([np.bincount(units.clusters, units.counts * column) for column in influence.T])
    count = units.n_clusters(hosts)
    return hosts.sum(sums.T @ sums) * (count / (count - 1))
