"""Nyblom's (1989) test of constant coefficients against a random walk, for independent or clustered cases.

With constant coefficients, the running sum of the scores wanders like a Brownian bridge. The statistic is its squared
size, summed over time. Under clustering, its law is that of flipping the sign of each cluster's scores at random, which
assumes nothing of how a cluster's cases depend on each other. Either law is matched in three cumulants by a chi-square.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtrc

from jaxchoice.dynamic.clusters import Cells, sum_by
from jaxchoice.numerics.gaussian import Gaussian, Information

# A random walk's size lies in its slow movements, so little is lost by joining periods into a few spells.
_MOST_SPELLS = 24
_MOST_COLUMNS = 2048
_MOST_CLUSTERS = 2**15
_MOST_LEVERAGE = 0.5


class Evidence(NamedTuple):
    statistic: float  # in standard deviations above what constant coefficients would give
    p_value: float


def constant_fit(sites: Information, initial_cov: np.ndarray) -> Gaussian:
    """The posterior if the coefficients never move."""
    cov: Any = np.linalg.inv(np.sum(sites.precision, 0) + np.linalg.inv(initial_cov))
    return Gaussian(cov @ np.sum(sites.shift, 0), cov)


def drift_evidence(
    sites: Information,
    times: np.ndarray,
    initial_cov: np.ndarray,
    directions: Sequence[np.ndarray],
    clustered: tuple[Cells, np.ndarray] | None = None,
) -> list[Evidence]:
    """For each of the `directions [p, k]`, whether the coefficients move along it, over two periods or more.

    `sites` take cases as independent. If they are not, `clustered` has their scores `[cases, p]` at `constant_fit`.
    """
    (n_periods, p), (mean, cov) = sites.shift.shape, constant_fit(sites, initial_cov)
    n_spells = min(n_periods, _MOST_SPELLS, max(_MOST_COLUMNS // p, 2))
    spell = np.arange(n_periods) * n_spells // n_periods
    precision = sum_by(spell, np.reshape(sites.precision, (n_periods, -1))).reshape(n_spells, p, p)
    gaps = np.diff(np.bincount(spell, times) / np.bincount(spell))

    def bridge(rows: np.ndarray) -> np.ndarray:
        """From scores by spell to their running sums, less what the constant fit takes up.

        They are in units of the coefficients, so that one term's drift does not show in another's test.
        """
        running = rows.reshape(-1, n_spells, p).cumsum(1)
        taken = np.tensordot(running[:, -1] @ cov, precision.cumsum(0)[:-1], (1, 2))
        return (running[:, :-1] - taken) @ cov * np.sqrt(gaps / gaps.sum())[:, None]

    if clustered is None:
        values, axes = np.linalg.eigh(precision)
        parts = bridge(block_diag(*(axes * np.sqrt(np.maximum(values, 0))[:, None]).mT))
        observed = bridge(sum_by(spell, np.asarray(sites.shift)) - precision @ mean)[0]
    else:
        cells, scores = clustered
        totals = cells.totals(scores)
        observed = bridge(sum_by(spell[cells.period], totals, n_spells))[0]
        parts = bridge(_by_cluster(cells, totals / np.sqrt(1 - _leverage(cells, scores, totals))[:, None], spell))
    return [_evidence(observed @ along, parts @ along, signs=clustered is not None) for along in directions]


def _leverage(cells: Cells, scores: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Each cell's share of the information along its score. The fit absorbs as much of that score's square."""
    mass = cells.counts * cells.weights
    pull = totals @ np.linalg.pinv(scores.T * mass @ scores, hermitian=True)
    own = np.bincount(cells.cell_of, mass * np.sum(scores * pull[cells.cell_of], 1) ** 2)
    whole = np.sum(totals * pull, 1)
    return np.minimum(own / np.where(whole > 0, whole, 1), _MOST_LEVERAGE)


def _by_cluster(cells: Cells, totals: np.ndarray, spell: np.ndarray) -> np.ndarray:
    """From `[cells, p]` to `[clusters, spells * p]`."""
    n_spells = spell[-1] + 1
    # Unions of clusters are independent too, and this many measure the spread as well as more would.
    cluster = cells.cluster % _MOST_CLUSTERS
    n_clusters = cluster.max() + 1
    return sum_by(cluster * n_spells + spell[cells.period], totals, n_clusters * n_spells).reshape(n_clusters, -1)


def _evidence(observed: np.ndarray, parts: np.ndarray, signs: bool) -> Evidence:
    """Compare `observed [spells, k]` with sums of `parts [count, spells, k]` times random signs or normals."""
    values, axes = np.linalg.eigh(np.tensordot(parts, parts, ((0, 1), (0, 1))))
    varies = values > 1e-12 * values[-1]
    whitening = axes[:, varies] / np.sqrt(values[varies])
    rows = (parts @ whitening).reshape(len(parts), -1)
    gram = rows.T @ rows
    second, third = np.sum(gram**2), np.sum(gram @ gram * gram)
    if signs:
        # A squared sign is always 1, so the products of a part with itself do not vary.
        own = np.sum(rows**2, 1)
        second -= np.sum(own**2)
        third += 2 * np.sum(own**3) - 3 * own @ np.sum(rows @ gram * rows, 1)
    if second <= 1e-12:
        return Evidence(0.0, 1.0)
    statistic = (np.sum((observed @ whitening) ** 2) - np.trace(gram)) / np.sqrt(2 * second)
    freedom = second**3 / max(third, 1e-4 * second**1.5) ** 2
    p_value = chdtrc(freedom, max(freedom + statistic * np.sqrt(2 * freedom), 0))
    # No pattern of signs is rarer than it and its mirror image.
    least = 0.5 ** (np.count_nonzero(own) - 1.0) if signs else 0.0
    return Evidence(float(statistic), float(max(p_value, least)))
