"""Slow, plain computations that share no code with the package."""

from itertools import permutations

import jax
import numpy as np
from scipy.integrate import cumulative_simpson, simpson
from scipy.stats import norm


def one_factor_cov(sd, loading):
    return np.diag(np.square(sd)) + np.outer(loading, loading)


def orders(tiers):
    """Every strict order of the offered alternatives, best first, that `tiers` allows."""
    offered = [j for j, tier in enumerate(tiers) if tier >= 0]
    return [order for order in permutations(offered) if (np.diff(np.asarray(tiers)[list(order)]) >= 0).all()]


def order_probability(utilities, sd, loading, allowed):
    """P(the order is one of `allowed`) for `utilities [..., n]` and `one_factor_cov` errors, by nested integrals."""
    factor, weights = np.polynomial.hermite_e.hermegauss(16) if np.any(loading) else (np.zeros(1), np.ones(1))
    centres = (utilities - utilities.mean(-1, keepdims=True))[..., None, :] + factor[:, None] * loading
    reach = np.abs(centres).max((-2, -1), keepdims=True) + 7 * max(sd)
    unit = np.linspace(-1, 1, 601)
    density = [reach * norm.pdf(reach * unit, centres[..., [j]], sd[j]) for j in range(len(sd))]
    total = 0
    for order in allowed:
        below = 1
        for j in order[:0:-1]:
            below = cumulative_simpson(density[j] * below, dx=unit[1] - unit[0], initial=0)
        total = total + simpson(density[order[0]] * below, dx=unit[1] - unit[0])
    return total @ weights / weights.sum()


def ranks_by_enumeration(n, probability_of, available=None):
    """[alternative, rank] from the probability of each strict order."""
    ranks = np.zeros((n, n))
    for order in permutations(np.flatnonzero(np.ones(n) if available is None else available)):
        ranks[order, range(len(order))] += probability_of(order)
    return ranks


def grid_posteriors(model, likelihoods, grid):
    """Filter and smoother of one coefficient on a grid: (means, sds) of each, and each period's log predictive."""
    mean, variance, transition, drift = (float(np.squeeze(part)) for part in jax.tree.leaves(model)[:4])
    step = norm.pdf(grid[None], transition * grid[:, None], drift**0.5) * (grid[1] - grid[0])
    belief = norm.pdf(grid, transition * mean, (transition**2 * variance + drift) ** 0.5) * (grid[1] - grid[0])
    filtered, log_predictive = [], []
    for likelihood in likelihoods:
        joint = belief * likelihood
        filtered.append(joint / joint.sum())
        log_predictive.append(np.log(joint.sum()))
        belief = filtered[-1] @ step
    future, smoothed = np.ones_like(grid), []
    for belief, likelihood in zip(filtered[::-1], likelihoods[::-1], strict=True):
        smoothed.insert(0, belief * future / (belief @ future))
        future = step @ (likelihood * future)

    def moments(beliefs):
        means = np.array(beliefs) @ grid
        return means, np.sqrt(np.array(beliefs) @ grid**2 - means**2)

    return moments(filtered), moments(smoothed), np.array(log_predictive)


def assert_gradient_matches(function, point, step=1e-5, rtol=1e-5, atol=1e-7):
    """Reverse mode against central differences, along a random direction in each leaf of `point`."""
    rng = np.random.default_rng(0)
    leaves, structure = jax.tree.flatten(point)
    gradients = jax.tree.leaves(jax.grad(function)(point))
    for index, leaf in enumerate(leaves):
        direction = rng.normal(size=np.shape(leaf))
        if (
            direction.ndim >= 2
            and direction.shape[-1] == direction.shape[-2]
            and np.allclose(leaf, np.matrix_transpose(leaf))
        ):
            direction = direction + direction.mT
        above, below = (
            function(structure.unflatten([*leaves[:index], leaf + move * direction, *leaves[index + 1 :]]))
            for move in (step, -step)
        )
        slope = np.sum(gradients[index] * direction)
        assert np.isfinite(slope)
        np.testing.assert_allclose(slope, (above - below) / (2 * step), rtol=rtol, atol=atol, err_msg=f"leaf {index}")


class Electorate:
    """An explicit distribution over all orders, each the best first."""

    def __init__(self, n, probability_of):
        self.orders = np.array(list(permutations(range(n))))
        self.places = np.argsort(self.orders)
        chances = np.array([probability_of(order) for order in self.orders])
        self.n, self.chances = n, chances / chances.sum()

    @classmethod
    def logit(cls, utilities):
        weights = np.exp(utilities - np.max(utilities))
        return cls(len(weights), lambda order: np.prod(weights[order] / np.cumsum(weights[order][::-1])[::-1]))

    @classmethod
    def random(cls, n, seed, sparsity=3):
        rng = np.random.default_rng(seed)
        return cls(n, lambda _: rng.exponential() ** sparsity)

    def choices(self, offered):
        best = np.where(offered, self.places, self.n).argmin(1)
        return np.bincount(best, self.chances, self.n) * np.any(offered)

    def table(self):
        return np.array([self.choices(row >> np.arange(self.n) & 1) for row in range(2**self.n)])

    def ranks(self, offered=True):
        places = np.argsort(np.argsort(np.where(offered, self.places, self.n)))
        return np.einsum("k,kir->ir", self.chances, places[..., None] == np.arange(self.n)) * np.reshape(
            offered, (-1, 1)
        )

    def block_marschak(self):
        values = np.zeros((2**self.n, self.n))
        for order, chance in zip(self.orders, self.chances, strict=True):
            values[np.cumsum(2 ** order[::-1])[::-1], order] += chance
        return values

    def draw(self, rng, shape):
        return self.places[rng.choice(len(self.chances), shape, p=self.chances)]
