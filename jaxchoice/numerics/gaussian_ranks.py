"""The ranks of a correlated Gaussian vector's entries, by conditional quasi-Monte Carlo.

Given the other entries, one entry is normal, and its chance of beating the r-th largest of them is a value of Φ.
Averaging that is smooth, so it converges faster than counting and can be differentiated.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import dot
from jaxchoice.numerics.differences import contrast_basis
from jaxchoice.numerics.normal import cdf, quantile
from jaxchoice.numerics.rules import SOBOL_BITS, sobol_replicates

REPLICATES = 8
_CHUNK = 512


def sampled_ranks(mean: Array, cov: Array, present: Array, top: int, points: int) -> Array:
    """Independent estimates `[REPLICATES, n, top]` of each rank's probability among the `present [n]` entries.

    Only the differences under `cov [n, n]` need a positive definite covariance. `points` counts all replicates.
    """
    n, dtype = len(mean), mean.dtype
    basis = contrast_basis(n).astype(dtype)
    chol = linear.cholesky(dot(basis.T, dot(cov, basis)))
    colour, whiten = dot(basis, chol), dot(basis, linear.inverse(chol).T)
    precision = jnp.sum(whiten**2, 1, keepdims=True)
    mean = mean - jnp.max(jnp.where(present, mean, -jnp.inf))
    index, place = jnp.arange(n), jnp.arange(min(top + 1, n))[:, None]

    @jax.checkpoint
    def within_top(cells: Array) -> Array:
        """P(rank ≤ r) for r up to `top`, but below n, averaged over a chunk of points."""
        z = quantile((cells.astype(dtype) + 0.5) / 2**SOBOL_BITS)
        values = mean[:, None] + dot(colour, z)
        expected = values - dot(whiten, z) / precision
        key = jnp.where(present[:, None], values, -jnp.inf)
        # Counting comparisons vectorises, and a sort does not.
        ahead = jnp.where((index[:, None] < index)[..., None], key[:, None] >= key, key[:, None] > key)
        position = ahead.sum(0, dtype=jnp.int32)[:, None]
        ordered = jnp.sum(jnp.where(position == place, values[:, None], 0), 0)
        rival = jnp.where(place[:-1] < position, ordered[:-1], ordered[1:])
        return cdf((expected[:, None] - rival) * jnp.sqrt(precision)[..., None]).mean(-1)

    def replicate(net: tuple[Array, Array]) -> Array:
        head, offsets = net
        return lax.map(lambda offset: within_top(head ^ offset[:, None]), offsets).mean(0)

    count = points // REPLICATES
    cumulative = lax.map(replicate, sobol_replicates(n - 1, count, min(count, _CHUNK), REPLICATES))
    cumulative = jnp.pad(cumulative, ((0, 0), (0, 0), (0, top - cumulative.shape[-1])))
    cumulative = jnp.where(jnp.arange(1, top + 1) < present.sum(), cumulative, 1)
    return jnp.diff(cumulative, prepend=0) * present[:, None]
