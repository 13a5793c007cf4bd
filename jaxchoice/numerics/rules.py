"""Integration rules on the unit cube, built once on the host."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

SOBOL_BITS = 23  # cell centres are then exact in float32


class Rule(NamedTuple):
    nodes: np.ndarray  # [dimension, count], strictly inside the cube
    weights: np.ndarray  # [count], summing to one


@cache
def legendre(count: int) -> Rule:
    """Gauss–Legendre in one dimension."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Rule((nodes[None] + 1) / 2, weights / 2)


@cache
def hermite(dimension: int, count: int) -> Rule:
    """A product of Gauss–Hermite rules, mapped by Φ: for integrands that are smooth in normal quantiles."""
    from scipy.special import ndtr

    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    grid = np.array(list(itertools.product(range(count), repeat=dimension))).T
    product = (weights / weights.sum())[grid].prod(0)
    matters = product > 1e-13
    return Rule(ndtr(nodes)[grid][:, matters], product[matters] / product[matters].sum())


@cache
def sobol(dimension: int, count: int) -> Rule:
    """Scrambled Sobol points, always the same ones, so that results repeat and are smooth in their inputs."""
    from scipy.stats import qmc

    cells = np.floor(count * qmc.Sobol(dimension, rng=0).random(count).T)
    return Rule((cells + 0.5) / count, np.full(count, 1 / count))


@cache
def sobol_replicates(dimension: int, count: int, chunk: int, replicates: int) -> tuple[np.ndarray, np.ndarray]:
    """Independently scrambled Sobol sets of `count` points, as integers below `2**SOBOL_BITS`, in compact form.

    A digital net is its first `chunk` points, XORed with one offset for each further chunk. Returns those points as
    `[replicates, dimension, chunk]` and the offsets as `[replicates, count / chunk, dimension]`.
    """
    from scipy.stats import qmc

    heads, offsets = [], []
    for seed in range(replicates):
        points = (qmc.Sobol(dimension, bits=SOBOL_BITS, rng=seed).random(count) * 2**SOBOL_BITS).astype(np.int32)
        heads.append(points[:chunk].T)
        offsets.append(points[::chunk] ^ points[0])
    return np.stack(heads), np.stack(offsets)
