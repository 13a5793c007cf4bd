"""One small orthant probability far in a tail, with its derivatives, by tilted Gauss–Hermite quadrature.

The derivatives in the mean are the moments of the truncated normal, so the same nodes give them. That needs no reverse
pass, which keeps this rarely taken path cheap to compile, and loses no digits however deep the tail is.
"""

from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.numerics import normal, rules, sequential, small, tilting
from jaxchoice.numerics.arrays import dot

_NODES = 20


def _best_proposal(mean: Array, cov: Array) -> tuple[Array, Array]:
    """Of all orders of the inequalities, the one whose largest weight is least, and its tilt."""
    orders = np.array(list(permutations(range(len(mean)))))

    def assess(mean: Array, cov: Array) -> tuple[Array, Array]:
        return tilting.tilt_and_bound(mean, small.cholesky(cov))[:2]

    tilts, bounds = jax.vmap(assess)(mean[orders], cov[orders[:, :, None], orders[:, None]])
    best = jnp.argmin(jnp.where(jnp.isnan(bounds), jnp.inf, bounds))
    return jnp.asarray(orders)[best], tilts[best]


def orthant_terms(mean: Array, cov: Array) -> tuple[Array, Array, Array]:
    """log P(z > 0) for one `z ~ N(mean [d], cov)` in two or three dimensions, and its derivatives in `mean`."""
    # The integral does not depend on the tilt, so neither do its derivatives.
    order, tilt = _best_proposal(*lax.stop_gradient((mean, cov)))
    mean, chol = mean[order], small.cholesky(cov[order[:, None], order])
    rule, is_last = rules.hermite(len(mean) - 1, _NODES), np.arange(len(mean)) == len(mean) - 1

    # The last variable is not drawn: given the others, its probability and moments have closed forms.
    log_weights, z = sequential.propose(mean[:, None], chol, tilt, rule.nodes)
    margin = z[-1] / chol[-1, -1]
    rate, shrinkage = normal.hazard(margin)
    log_weights += normal.log_cdf(margin) + np.log(rule.weights).astype(mean.dtype)
    largest = lax.stop_gradient(log_weights.max())
    weights = jnp.exp(log_weights - largest)
    total = weights.sum()
    weights /= total

    whitening = small.inverse(chol)[0]
    white = jnp.where(is_last[:, None], rate, dot(whitening, z - mean[:, None]))
    centre = dot(white, weights)
    deviations = white - centre[:, None]
    excess = dot(deviations * weights, deviations.T) - jnp.diag(jnp.where(is_last, dot(shrinkage, weights), 1))
    back = dot(whitening, (order[:, None] == np.arange(len(mean))).astype(mean.dtype))
    return largest + jnp.log(total), dot(centre, back), dot(back.T, dot(excess, back))
