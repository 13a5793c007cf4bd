"""Who chose when: the cases of each cluster in each period, and how much the periods' samples overlap."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_banded


class Sizes(NamedTuple):
    """Sums over each period's cases, with their weights."""

    mass: np.ndarray
    own: np.ndarray  # over each case paired with itself
    pairs: np.ndarray  # over ordered pairs of different cases in one cluster


class Overlap(NamedTuple):
    """The chance that cases of two periods `gap` apart share a cluster is `lasting + fading * exp(-gap / lifetime)`."""

    lasting: float
    fading: float
    lifetime: float


def sum_by(group: np.ndarray, values: np.ndarray, n_groups: int = 0) -> np.ndarray:
    """From `[items, k]` to `[groups, k]`."""
    return np.column_stack([np.bincount(group, column, n_groups) for column in values.T])


@dataclass(frozen=True, eq=False)
class Cells:
    """A cell holds one cluster's cases in one period. Cells are sorted by cluster, and then by period."""

    cell_of: np.ndarray  # [cases]
    counts: np.ndarray  # [cases]
    weights: np.ndarray  # [cases], as the likelihood uses them
    cluster: np.ndarray  # [cells]
    period: np.ndarray  # [cells]

    @classmethod
    def of(cls, cluster: np.ndarray, period: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> Self:
        n_periods = int(period.max()) + 1
        keys, cell_of = np.unique(cluster.astype(np.int64) * n_periods + period, return_inverse=True)
        return cls(cell_of, counts, weights, *np.divmod(keys, n_periods))

    @property
    def mass(self) -> np.ndarray:
        return np.bincount(self.cell_of, self.counts * self.weights)

    @property
    def cluster_counts(self) -> np.ndarray:
        """How many cases count in each cluster that has any."""
        counts = np.bincount(self.cluster[self.cell_of], self.counts * (self.weights > 0))
        return counts[counts > 0]

    @property
    def sizes(self) -> Sizes:
        mass, own = self.mass, np.bincount(self.cell_of, self.counts * self.weights**2)
        repeats = np.bincount(self.cell_of, self.counts * (self.weights > 0)) > 1
        return Sizes(*sum_by(self.period, np.column_stack([mass, own, (mass**2 - own) * repeats])).T)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """From `[cases, k]` to `[cells, k]`, with counts and weights."""
        return sum_by(self.cell_of, values * (self.counts * self.weights)[:, None])

    def overlap(self, times: np.ndarray) -> Overlap:
        """By least squares over all pairs of cases in different periods, in time linear in the cells."""
        mass, sizes = self.mass, self.sizes

        def all_pairs(lifetime: float) -> float:
            return _faded_pairs(np.zeros(len(times)), times, sizes.mass, lifetime)

        def shared_pairs(lifetime: float) -> float:
            return _faded_pairs(self.cluster, times[self.period], mass, lifetime)

        if not (shared := shared_pairs(np.inf)):
            return Overlap(0.0, 0.0, 1.0)
        # Two periods cannot overlap more than a period does with itself.
        most, total = np.sum(mass**2) / np.sum(sizes.mass**2), all_pairs(np.inf)
        fading, candidates = most * np.append(0, np.geomspace(1e-4, 1, 256)), []
        for lifetime in np.geomspace(np.median(np.diff(times)) / 2, 2 * np.ptp(times), 32):
            faded = all_pairs(lifetime)
            lasting = np.clip((shared - fading * faded) / total, 0, most - fading)
            loss = lasting * (lasting * total + 2 * fading * faded - 2 * shared)
            loss += fading * (fading * all_pairs(lifetime / 2) - 2 * shared_pairs(lifetime))
            best = loss.argmin()
            candidates.append((loss[best], Overlap(float(lasting[best]), float(fading[best]), float(lifetime))))
        return min(candidates)[1]


def _faded_pairs(group: np.ndarray, times: np.ndarray, mass: np.ndarray, lifetime: float) -> float:
    """The sum of `mass[i] * mass[j] * exp(-gap / lifetime)` over pairs in a group. Items go by group, then time."""
    kept = np.exp(-np.abs(np.diff(times)) / lifetime) * (np.diff(group) == 0)
    # The recursion `earlier[i + 1] = kept[i] * (earlier[i] + mass[i])` is a bidiagonal system.
    bands = np.stack([np.ones(len(mass)), np.append(-kept, 0)])
    earlier = solve_banded((1, 0), bands, np.append(0, kept * mass[:-1]))
    return float(mass @ earlier)
