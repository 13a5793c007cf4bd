"""The logit probability of any tiers, exactly: each tier in turn is the best of what is left."""

import math
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.numerics import small

_LARGEST_SUMMED_TIE = 4
_CERTAIN_LEAD = 40.0


def beat_another(tiers: Any) -> Any:
    """For `tiers [alternatives, ...]`, flags for those that were preferred to some other."""
    return (tiers >= 0) & (tiers < tiers.max(0))


class Stages(NamedTuple):
    """With the cases on the last axis. Entries of -1 are padding."""

    tiers: Any  # [alternatives, cases]
    winners: Any  # [stages, cases]: an alternative that beat all of worse tiers
    ties: Any  # [stages, size, cases]: alternatives that did so together

    @classmethod
    def untied(cls, tiers: np.ndarray) -> Self:
        """Every alternative that beat another as a winner of its own. With ties, that is no likelihood."""
        ahead = beat_another(tiers)
        depth = max(int(ahead.sum(0).max()), 1)
        if depth == 1:
            order = (np.arange(len(tiers)) @ ahead)[None]
        else:
            order = np.argsort(np.where(ahead, tiers, tiers.max() + 1), 0, stable=True)[:depth]
        winners = np.where(np.arange(depth)[:, None] < ahead.sum(0), order, -1)
        return cls(tiers.astype(np.int32), winners.astype(np.int32), np.zeros((0, 0, tiers.shape[1]), np.int32))

    @classmethod
    def of(cls, tiers: np.ndarray) -> Self:
        stages = cls.untied(tiers)
        winners, position = stages.winners, np.arange(len(stages.winners))[:, None]
        level = np.take_along_axis(tiers, winners, 0)
        repeats = (level[1:] == level[:-1]) & (winners[1:] >= 0)
        if not repeats.any():
            return stages
        continues, continued = np.pad(repeats, ((1, 0), (0, 0))), np.pad(repeats, ((0, 1), (0, 0)))
        tied, opens = continues | continued, continued & ~continues
        stage, place = opens.cumsum(0) - 1, position - np.maximum.accumulate(opens * position, 0)
        ties = np.full((stage.max() + 1, place[tied].max() + 1, tiers.shape[1]), -1, np.int32)
        ties[stage[tied], place[tied], np.nonzero(tied)[1]] = winners[tied]
        alone = -np.sort(-np.where(tied, -1, winners), 0)
        return cls(stages.tiers, alone[: (alone >= 0).sum(0).max()], ties)

    @property
    def cost(self) -> int:
        """About how many numbers one case needs."""
        count, size = self.ties.shape[:2]
        nodes = 2**size if size <= _LARGEST_SUMMED_TIE else len(_tie_rule(size)[0])
        return len(self.tiers) * len(self.winners) + count * size * (len(self.tiers) + nodes)

    def contests(self, winners: Array) -> tuple[Array, Array]:
        """`[alternatives, stages, cases]` flags for the winner, and for those that it beat."""
        won = jnp.arange(len(self.tiers))[:, None, None] == winners
        level = small.added(jnp.where(won, self.tiers[:, None], 0))
        return won, (self.tiers[:, None] > level) & (winners >= 0)


def shares(utilities: Array, present: Array) -> tuple[Array, Array]:
    """Logit shares along the first axis among the `present`, and their log-sum-exp; zeros if none is."""
    masked = jnp.where(present, utilities, -jnp.inf)
    top = lax.stop_gradient(reduce(jnp.maximum, masked) if len(masked) <= small.UNROLLED else masked.max(0))
    empty = top == -jnp.inf
    top = jnp.where(empty, 0, top)
    terms = jnp.exp(masked - top)
    total = small.added(terms) + empty
    return terms / total, top + jnp.log(total)


def log_probability(utilities: Array, stages: Stages) -> Array:
    """From `[alternatives, cases, draws]` to `[cases, draws]`."""
    utilities, total = utilities[:, None], jnp.zeros(utilities.shape[1:], utilities.dtype)
    if len(stages.winners):
        won, beaten = (flags[..., None] for flags in stages.contests(stages.winners))
        total += small.added(small.added(utilities * won) - shares(utilities, won | beaten)[1])
    if len(stages.ties):
        members = jnp.moveaxis(stages.ties, 1, 0)[..., None]
        own = small.added(utilities[:, None] * (jnp.arange(len(utilities))[:, None, None, None, None] == members))
        leads = own - shares(utilities, stages.contests(stages.ties[:, 0])[1][..., None])[1]
        log_tie = _summed_tie if len(members) <= _LARGEST_SUMMED_TIE else _integrated_tie
        total += small.added(log_tie(leads, members >= 0))
    return total


def _summed_tie(leads: Array, present: Array) -> Array:
    """The log probability that all `present` come first, given their `leads` over the log-sum of the rest.

    A recursion over subsets sums the orders. Each lead below zero is a factor of every order, and is kept apart so
    that nothing underflows.
    """
    behind = present & (leads < 0)
    odds = jnp.exp(jnp.where(present & (leads < _CERTAIN_LEAD), leads, _CERTAIN_LEAD))
    factors = jnp.where(behind, 1, odds)
    chances: dict[tuple[int, ...], Any] = {(): 1.0}
    for size in range(1, len(leads) + 1):
        for group in combinations(range(len(leads)), size):
            first = sum(factors[j] * chances[group[:k] + group[k + 1 :]] for k, j in enumerate(group))
            chances[group] = first / (1 + sum(odds[j] for j in group))
    return jnp.log(chances[group]) + small.added(jnp.where(behind, leads, 0))


def _tie_rule(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule in log t for the weight `exp(-t)`, with the far left drawn in. Returns logs of both."""
    step, last = min(0.22, 0.8 / math.sqrt(size + 1)), math.log(size + 8 * math.sqrt(size) + 25)
    even = np.arange(-9, last + step, step)
    pull = np.exp(-even - 6)
    nodes = even - pull
    return nodes, np.log(step * (1 + pull)) + nodes - np.exp(nodes)


def _integrated_tie(leads: Array, present: Array) -> Array:
    """The same for a large tie, as the integral of `exp(-t) Π (1 - exp(-t exp(lead)))` over t > 0."""
    nodes, log_weights = (part.reshape(-1, *[1] * (leads.ndim - 1)) for part in _tie_rule(len(leads)))
    exponents = leads[:, None] + nodes
    far = exponents < -_CERTAIN_LEAD
    near = jnp.log(-jnp.expm1(-jnp.exp(jnp.where(far, 0, jnp.minimum(exponents, 5)))))
    terms = small.added(jnp.where(present[:, None], jnp.where(far, exponents, near), 0))
    return jnp.where(present[0], shares(terms + log_weights, jnp.array(True))[1], 0)
