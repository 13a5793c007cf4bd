"""What the dependence within clusters does to a period's information.

A period's score varies more than its information says when it holds several cases of one cluster, and is correlated
with another period's when they share clusters. The part that periods share is an offset to the coefficients, which is
the mean taste of the clusters in the sample: it fades as they are replaced, and what never fades only blurs the level.
The rest is new in each period, and rescales its information as a sandwich does.
"""

from typing import NamedTuple, Self

import numpy as np

from jaxchoice.dynamic.clusters import Cells, Overlap, Sizes, sum_by
from jaxchoice.numerics.gaussian import Information

# A panel measures change more sharply than fresh samples do, but an estimate of that gain is noisy.
_LEAST_DESIGN_EFFECT = 0.25


class Dependence(NamedTuple):
    """Covariances of the cases' scores, pooled over all periods, in units of a mean case's information."""

    whitening: np.ndarray  # `score @ whitening` is in those units
    own: np.ndarray  # of one case
    within: np.ndarray  # between two cases of a cluster in one period
    across: np.ndarray  # between two cases of a cluster in different periods
    overlap: Overlap

    @classmethod
    def estimated(
        cls, scores: np.ndarray, cov: np.ndarray, sites: Information, cells: Cells, overlap: Overlap, prior: np.ndarray
    ) -> Self:
        """From `scores [cases, p]` at a path whose error has `cov [T, p, p]`. `prior` is the first period's."""
        sizes, eye = cells.sizes, np.eye(scores.shape[1])
        information = (np.sum(sites.precision, 0) + np.linalg.inv(prior)) / sizes.mass.sum()
        whitening = np.linalg.inv(np.linalg.cholesky(information)).T
        scores = scores @ whitening
        by_cell = cells.totals(scores)
        by_cluster = sum_by(cells.cluster, by_cell)
        of_cases, of_cells = scores.T * (cells.counts * cells.weights**2) @ scores, by_cell.T @ by_cell

        # The fitted path has absorbed a part of every score, much of it where a period holds few clusters.
        slope = whitening.T @ sites.precision / _nonzero(sizes.mass)[:, None, None]
        absorbed = slope @ cov @ slope.mT
        own = (of_cases + np.tensordot(sizes.own, absorbed, 1)) / sizes.own.sum()

        across = within = 0 * eye
        if overlap.lasting or overlap.fading:
            far_pairs = np.sum(np.bincount(cells.cluster, cells.mass) ** 2) - np.sum(cells.mass**2)
            # In a panel of C clusters, `lasting` is 1 / C, and the level absorbs that share.
            across = within = (by_cluster.T @ by_cluster - of_cells) / far_pairs / max(1 - overlap.lasting, 0.5)
        if sizes.pairs.any():
            within = (of_cells - of_cases + np.tensordot(sizes.pairs, absorbed, 1)) / sizes.pairs.sum()
        return cls(whitening, _at_least(own, 1), _at_least(within, 0), _at_least(across, 0), overlap)

    @property
    def taste_cov(self) -> np.ndarray:
        """Of a cluster's offset to the coefficients."""
        return self.whitening @ self.across @ self.whitening.T

    def adjusted(self, sites: Information, sizes: Sizes) -> Information:
        """Each period's sites with the same peak, and the spread of what is new in its score."""
        shared = np.minimum((self.overlap.lasting + self.overlap.fading) * sizes.mass**2, sizes.own + sizes.pairs)
        shares = np.column_stack([sizes.own, sizes.pairs, -shared]) / _nonzero(sizes.mass)[:, None]
        effect = _at_least(np.tensordot(shares, [self.own, self.within, self.across], 1), _LEAST_DESIGN_EFFECT)

        values, axes = np.linalg.eigh(self.whitening.T @ sites.precision @ self.whitening)
        # A period with few cases says nothing in some directions.
        informed = values > 1e-12 * np.abs(values[:, -1:])
        roots = np.sqrt(np.where(informed, values, 1))
        root, inverse_root = (axes * (informed * scale)[:, None] @ axes.mT for scale in (roots, 1 / roots))
        root = root @ np.linalg.inv(self.whitening)
        gain = np.linalg.solve(effect, root).mT
        precision = gain @ root
        shift = gain @ inverse_root @ (sites.shift @ self.whitening)[..., None]
        return Information((precision + precision.mT) / 2, shift[..., 0])


def _nonzero(mass: np.ndarray) -> np.ndarray:
    return np.where(mass > 0, mass, 1)


def _at_least(matrices: np.ndarray, least: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrices)
    return axes * np.maximum(values, least)[..., None, :] @ axes.mT
