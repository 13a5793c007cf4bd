"""The ranks of independent variables, by quadrature, with relative accuracy however small the probability.

P(i has r others above it) = ∫ density_i(x) d_i[r](x) dx, where `d_i` is the distribution of how many others exceed x.
Counting all n once gives `c[r] = q_i d_i[r] + p_i d_i[r - 1]`, with `p_i = P(i > x) = 1 - q_i`. Solving that upwards is
stable while `c[r + 1] / c[r] > p_i / q_i`, and downwards beyond, because `c` is log-concave. The cost is nodes × n².
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.numerics import normal, small

_NORMAL_REACH = 8.5


class Crossing(NamedTuple):
    """How variables lie against nodes, as logs of P(above), P(below) and density × quadrature weight."""

    log_above: Array
    log_below: Array
    log_density: Array

    def where(self, present: Array) -> "Crossing":
        """Those that are not `present` lie below every node."""
        nothing = np.finfo(self.log_above.dtype).min / 4
        return Crossing(
            *(jnp.where(present, part, fill) for part, fill in zip(self, (nothing, 0, 2 * nothing), strict=True))
        )


def digits(dtype: Any) -> float:
    """How many factors of e make a term vanish beside 1."""
    return -math.log(np.finfo(dtype).eps)


def gumbel_crossing(z: Array, log_weight: Any) -> Crossing:
    """For standard Gumbel variables, at nodes `z`."""
    edge = digits(z.dtype)
    tail = jnp.exp(-jnp.maximum(z, -edge / 2))
    log_above = jnp.where(z > edge, -z, jnp.log(-jnp.expm1(-jnp.exp(-jnp.clip(z, -edge / 2, edge)))))
    return Crossing(log_above, -tail, log_weight - jnp.maximum(z, -edge / 2) - tail)


def count_above(crossing: Crossing) -> Array:
    """`[n + 1, ...]`: the distribution of how many of the variables in `crossing [n, ...]` lie above each node."""

    def include(counts: Array, chances: tuple[Array, Array]) -> tuple[Array, None]:
        above, below = chances
        return below * counts + above * jnp.concatenate([jnp.zeros_like(counts[:1]), counts[:-1]]), None

    n, *shape = crossing.log_above.shape
    none = jnp.zeros((n + 1, *shape), crossing.log_above.dtype).at[0].set(1)
    return lax.scan(include, none, (jnp.exp(crossing.log_above), jnp.exp(crossing.log_below)))[0]


def leave_one_out(counts: Array, crossing: Crossing, collect: Callable[[Array], Array]) -> Array:
    """For r = 0 ... n - 1, `collect` of the density times P(r others above). `counts[r]` broadcasts to `crossing`."""
    info = np.finfo(counts.dtype)
    tiny, reach = info.tiny / info.eps, -math.log(info.tiny / info.eps)
    fewer, more = lax.stop_gradient((counts[:-1], counts[1:]))
    growth = more / fewer
    log_odds = jnp.clip(crossing.log_above - crossing.log_below, -reach, reach)
    odds = lax.stop_gradient(jnp.exp(log_odds))

    def solve(log_chance: Array, factor: Array, sources: Array, limits: Array, upwards: bool) -> Array:
        hazard = jnp.exp(crossing.log_density - log_chance)

        def step(previous: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            source, limit = row
            term = jnp.where(limit > odds if upwards else limit <= odds, hazard * source - factor * previous, 0)
            return term, collect(term)

        return lax.scan(step, jnp.zeros_like(hazard), (sources, limits), reverse=not upwards)[1]

    # Counts that underflow are no longer log-concave, so neither pass may use them.
    rising = solve(crossing.log_below, jnp.exp(log_odds), counts[:-1], jnp.where(fewer > tiny, growth, -1), True)
    falling = solve(crossing.log_above, jnp.exp(-log_odds), counts[1:], jnp.where(more > tiny, growth, jnp.inf), False)
    return rising + falling


def closed_up(values: Any, present: Any, widest_gap: Any) -> Any:
    """`values [..., n]` with the largest at 0, and any gap that nothing can cross narrowed to `widest_gap`."""
    xp = values.__array_namespace__()
    top = xp.max(xp.where(present, values, -np.inf), -1, keepdims=True)
    values = xp.where(present, values - xp.where(xp.isfinite(top), top, 0), 0)
    order = xp.argsort(-values, axis=-1)
    ordered = xp.take_along_axis(values, order, -1)
    gaps = -xp.diff(ordered, prepend=0)
    # Rebuilding every value from the gaps would add rounding, so only those below a wide gap are rebuilt.
    narrowed = xp.where(xp.cumsum(gaps > widest_gap, -1) > 0, -xp.cumsum(xp.minimum(gaps, widest_gap), -1), ordered)
    return xp.take_along_axis(narrowed, xp.argsort(order, axis=-1), -1)


def _integrate(crossing_at: Callable[[Array], Crossing], present: Array, nodes: int, dtype: Any) -> Array:
    """`crossing_at` takes `[nodes, 1]` positions in (0, 1). Chunks of nodes keep the work in cache."""
    n_chunks = -(-nodes * len(present) // 2**14)
    chunk = -(-nodes // n_chunks)
    positions = (jnp.arange(n_chunks * chunk, dtype=dtype) + 0.5) / (n_chunks * chunk)

    @jax.checkpoint
    def add(ranks: Array, positions: Array) -> tuple[Array, None]:
        crossing = crossing_at(positions[:, None]).where(present)
        counts = count_above(Crossing(*(part.T for part in crossing)))
        return ranks + leave_one_out(counts[..., None], crossing, small.total), None

    zeros = jnp.zeros((len(present),) * 2, dtype)
    return lax.scan(add, zeros, positions.reshape(n_chunks, chunk))[0].T / len(positions)


def gumbel_gap(dtype: Any) -> float:
    """A gap between Gumbel variables that is crossed with a probability that underflows."""
    return 10 - math.log(np.finfo(dtype).tiny)


def gumbel_step(n: int, dtype: Any) -> float:
    """The trapezoid step that integrates the order statistics of n Gumbel variables to rounding."""
    return 5.2 / math.sqrt(digits(dtype) * (n + 14))


def gumbel_margins(n: int, dtype: Any) -> tuple[float, float]:
    """How far below the lowest mean and above the highest the nodes must go."""
    return math.log(digits(dtype) + 2 * math.log(n) + 6), math.log(n) + digits(dtype)


def gumbel_nodes(n: int, spread: Any, dtype: Any) -> Any:
    """How many nodes `gumbel_ranks` needs for means within `spread` of each other."""
    return (spread + gumbel_margins(n, dtype)[0] + math.log(n * digits(dtype)) + 1.5) / gumbel_step(n, dtype)


def gumbel_ranks(means: Array, present: Array, nodes: int) -> Array:
    """`[n, n]` rank probabilities of `means` plus standard Gumbel noise; NaN if `nodes` are too few."""
    n, dtype = len(means), means.dtype
    means = closed_up(means, present, gumbel_gap(dtype))
    spread = -lax.stop_gradient(means.min())
    needed = gumbel_nodes(n, spread, dtype)
    width, low = needed * gumbel_step(n, dtype), -spread - gumbel_margins(n, dtype)[0]

    def crossing_at(position: Array) -> Crossing:
        # Stretching the right end turns its exponential tail into a doubly exponential one.
        even = low + width * position
        stretch = jnp.exp(even - math.log(n) - 1.5)
        return gumbel_crossing(even + stretch - means, jnp.log(width * (1 + stretch)))

    return _integrate(crossing_at, present, nodes, dtype) * jnp.where(needed <= nodes, 1, jnp.nan)


def normal_gap(sd: Any) -> Any:
    return 2 * _NORMAL_REACH * sd.max(-1, keepdims=True)


def normal_nodes(spread: Any, sd: Any) -> Any:
    """How many nodes `normal_ranks` needs for means within `spread` of each other, and `sd [..., n]`."""
    return (spread + normal_gap(sd)[..., 0]) * math.sqrt(sd.shape[-1] + 2) / (0.7 * sd.min(-1))


def normal_ranks(means: Array, sd: Array, present: Array, nodes: int) -> Array:
    """`[n, n]` rank probabilities of independent normal variables, to absolute rounding; NaN if `nodes` are too few."""
    means = closed_up(means, present, normal_gap(sd))
    spread, gap = lax.stop_gradient((-means.min(), normal_gap(sd)[0]))

    def crossing_at(position: Array) -> Crossing:
        z = jnp.clip(((spread + gap) * position - spread - gap / 2 - means) / sd, -normal.CERTAIN, normal.CERTAIN)
        log_density = jnp.log((spread + gap) / (sd * math.sqrt(2 * math.pi))) - z * z / 2
        return Crossing(normal.log_cdf(-z), normal.log_cdf(z), log_density)

    return _integrate(crossing_at, present, nodes, means.dtype) * jnp.where(
        normal_nodes(spread, sd) <= nodes, 1, jnp.nan
    )
