"""The Gaussian smoother as two associative scans (Särkkä and García-Fernández 2021), for `scale.py` to time.

Its depth is logarithmic in the periods, for several times the arithmetic of the product's sequential one.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxchoice.numerics import linear
from jaxchoice.numerics.gaussian import Gaussian, Information, condition, push_forward


class Stretch(NamedTuple):
    """Some periods in a row. Given the state x before them, the one at their end is `carry @ x + end`."""

    carry: jax.Array
    end: Gaussian
    message: Information  # what their observations say about x


@jax.vmap
def joined(first, second):
    (mean, cov), (precision, shift) = first.end, second.message
    gain = linear.inverse(jnp.eye(len(mean)) + cov @ precision)
    between, carry = Gaussian(gain @ (mean + cov @ shift), gain @ cov), gain @ first.carry
    end = push_forward(between, second.carry, second.end.cov)
    message = Information(carry.T @ precision @ first.carry, carry.T @ (shift - precision @ mean))
    return Stretch(
        second.carry @ carry,
        end._replace(mean=end.mean + second.end.mean),
        jax.tree.map(jnp.add, first.message, message),
    )


def smoothed(model, sites):
    """For a model with one transition and one drift, and one Gaussian factor a period."""
    length, p = sites.shift.shape
    vectors, matrices = jnp.zeros((length, p)), jnp.zeros((length, p, p))
    moves = Stretch(
        matrices + model.transition, Gaussian(vectors, matrices + model.drift_cov), Information(matrices, vectors)
    )
    periods = joined(moves, Stretch(matrices + jnp.eye(p), Gaussian(vectors, matrices), sites))
    start = Stretch(matrices[0], model.initial, Information(matrices[0], vectors[0]))
    series = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest]), start, periods)
    filtered = jax.tree.map(lambda part: part[1:], jax.lax.associative_scan(joined, series).end)
    suffixes = jax.lax.associative_scan(lambda later, earlier: joined(earlier, later), periods, reverse=True)
    future = jax.tree.map(lambda part: jnp.concatenate([part[1:], 0 * part[:1]]), suffixes.message)
    return jax.vmap(condition)(filtered, future)[0]
