"""Nested logit ranks for many alternatives, to absolute accuracy.

An alternative's utility is `v + scale × Gumbel + shift`, where the shift belongs to its nest, and has the
characteristic function `Γ(1 - iω) / Γ(1 - i scale ω)`. Within a nest and before the shift, utilities are independent.
So count there as for a logit, apply the shift by FFT on an even grid, and convolve with the other nests' counts.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.models.logit import masked_softmax
from jaxchoice.models.nested import NestedLogit
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.independent_ranks import (
    Crossing,
    closed_up,
    count_above,
    digits,
    gumbel_crossing,
    gumbel_margins,
    gumbel_step,
    leave_one_out,
)

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_RAISED = 12


def nested_gap(dtype: Any) -> float:
    return digits(dtype) + 10


def nested_nodes(model: NestedLogit, spread: Any, smallest_scale: Any) -> Any:
    """How many nodes resolve both the narrowest nest and the counts of all the others."""
    n, largest, dtype = model.size, max(map(len, model.nests)), model.dtype
    density = 1 / (smallest_scale * gumbel_step(largest, dtype)) + 1 / gumbel_step(n, dtype)
    return (spread + sum(gumbel_margins(n, dtype))) * density


def _gamma_ratio(a: Array, b: Array) -> Array:
    """Γ(a) / Γ(b) by Stirling's series, once both are raised into its range. JAX's `loggamma` has no reverse mode."""

    def log_gamma(z: Array) -> Array:
        return (z - 0.5) * jnp.log(z) - z + jnp.polyval(np.array(_STIRLING[::-1], z.dtype), 1 / (z * z)) / z

    steps = np.arange(_RAISED, dtype=a.real.dtype)[:, None]
    return jnp.exp(log_gamma(a + _RAISED) - log_gamma(b + _RAISED)) * jnp.prod((b + steps) / (a + steps), 0)


def _convolve(counts: Array, more: Array) -> Array:
    """The distribution of a sum of two counts, cut to the length of the first."""

    def add(state: tuple[Array, Array], chance: Array) -> tuple[tuple[Array, Array], None]:
        total, shifted = state
        return (total + chance * shifted, jnp.concatenate([jnp.zeros_like(shifted[:1]), shifted[:-1]])), None

    return lax.scan(add, (jnp.zeros_like(counts), counts), more)[0][0]


def _over_others(counts: Array, n: int) -> Array:
    """For each nest, the count over all the other nests, as `[nests, n, nodes]`."""

    def others(nest: Array, before: Array) -> Array:
        return lax.fori_loop(
            0, len(counts), lambda k, total: lax.cond(k > nest, _convolve, lambda a, _: a, total, counts[k]), before
        )

    none = jnp.zeros((n, counts.shape[-1]), counts.dtype).at[0].set(1)
    return lax.scan(
        lambda before, nest: (_convolve(before, counts[nest]), others(nest, before)), none, jnp.arange(len(counts))
    )[1]


def nested_ranks(model: NestedLogit, available: Array, nodes: int) -> Array:
    """`[n, n]` for one model; NaN if `nodes` are too few."""
    n, dtype, width = model.size, model.dtype, max(map(len, model.nests))
    slots = np.array([[*nest, *[-1] * (width - len(nest))] for nest in model.nests])
    means = closed_up(model.utilities, available, nested_gap(dtype))
    spread, (below, above) = -lax.stop_gradient(means.min()), gumbel_margins(n, dtype)
    step = (spread + below + above) / nodes
    grid = step * jnp.arange(nodes, dtype=dtype) - spread - below
    frequency = 2j * jnp.pi * jnp.fft.rfftfreq(nodes, dtype=dtype) / step

    def shifted(curves: Array, spectrum: Array) -> Array:
        return jnp.fft.irfft(jnp.fft.rfft(curves) * spectrum, nodes)

    def describe(nest: tuple[Array, Array, Array]) -> tuple[Crossing, Array, Array, Array]:
        centres, present, scale = nest
        crossing = gumbel_crossing((grid - centres[:, None]) / scale, jnp.log(step / scale)).where(present[:, None])
        counts, spectrum = count_above(crossing), _gamma_ratio(1 + frequency, 1 + scale * frequency)
        # "None" and "all" are steps, which an FFT cannot shift. The first is a Gumbel law, and the second the rest.
        number, size = jnp.arange(width + 1)[:, None], present.sum()
        best = scale * masked_softmax(centres / scale, present)[1]
        none = jnp.exp(gumbel_crossing(grid - best, 0).log_below)
        some = jnp.where(number == 0, none, shifted(counts * ((number > 0) & (number < size)), spectrum)) * (
            number < size
        )
        return crossing, counts, spectrum, some + (number == size) * (1 - some.sum(0))

    crossings, counts, spectra, totals = lax.map(
        describe, (means[slots], available[slots] & (slots >= 0), model.scales)
    )
    others = _over_others(totals, n)

    @jax.checkpoint
    def ranks_of(place: Array) -> Array:
        nest, slot = place
        own = leave_one_out(counts[nest], Crossing(*(part[nest, slot] for part in crossings)), lambda term: term)
        joint = dot(shifted(own, spectra[nest]), others[nest].T)
        return jax.ops.segment_sum(joint.ravel(), np.add.outer(np.arange(width), np.arange(n)).ravel(), n)

    ranks = lax.map(ranks_of, np.array([np.argwhere(slots == j)[0] for j in range(n)]))
    return ranks * jnp.where(nested_nodes(model, spread, model.scales.min()) <= nodes, model.spoiler(), jnp.nan)
