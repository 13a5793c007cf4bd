"""Gaussian orthant probabilities, each by the fastest method that is accurate for it."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.numerics import normal, plackett, rules, sequential, small, tails, tilting
from jaxchoice.numerics.arrays import as_array, float_dtype, require_finite, symmetric
from jaxchoice.numerics.batching import map_batch
from jaxchoice.numerics.covariances import require_covariance

CLOSED_FORM_DIMENSIONS = 3
MOST_DIMENSIONS = 63  # that models ask for, once for each case
DEFAULT_POINTS = 4096


class Terms(NamedTuple):
    """A log probability and its derivatives in the mean, with the batch on the last axes."""

    log_probability: Array
    gradient: Array
    hessian: Array

    @property
    def cov_gradient(self) -> Array:
        """By the heat equation, the derivative of P in the covariance is half its Hessian in the mean."""
        return (self.hessian + small.outer(self.gradient, self.gradient)) / 2


def _reordered(mean: Array, cov: Array, rule: rules.Rule) -> Array:
    order = tilting.best_order(mean, cov)
    return sequential.log_probability(mean[order], cov[order][:, order], rule)


def _differentiated(log_probability: Callable[..., Array], *batch: Array | None) -> Terms:
    """Terms by one reverse pass, so that they are exactly the derivatives of the estimate."""
    value, (gradient, by_cov) = jax.vmap(jax.value_and_grad(log_probability, (0, 1)), -1, -1)(*batch)
    return Terms(value, gradient, 2 * small.symmetric(by_cov) - small.outer(gradient, gradient))


def _closed_form_terms(mean: Array, cov: Array) -> Terms:
    """Plackett's identity for all, then quadrature for the few that lie in a tail, one at a time."""
    if len(mean) == 1:
        sd = jnp.sqrt(cov[0])
        rate, shrinkage = normal.hazard(mean / sd)
        return Terms(normal.log_cdf(mean / sd)[0], rate / sd, -shrinkage / cov)
    *terms, trusted = plackett.orthant_terms(mean, cov)

    def mend(state: tuple[Terms, Array]) -> tuple[Terms, Array]:
        terms, pending = state
        index = jnp.argmax(pending)
        exact = Terms(*tails.orthant_terms(mean[..., index], cov[..., index]))
        mended = jax.tree.map(lambda old, new: lax.dynamic_update_index_in_dim(old, new, index, -1), terms, exact)
        return mended, pending.at[index].set(False)

    # Input that is not a number has nothing to mend, and must not keep the loop busy.
    pending = ~trusted & jnp.isfinite(small.inner(mean, small.diagonal(cov)))
    return lax.while_loop(lambda state: state[1].any(), mend, (Terms(*terms), pending))[0]


_merging = custom_vmap(_closed_form_terms)


@_merging.def_vmap
def _merge_batches(size: int, mapped: list[bool], *inputs: Array) -> tuple[Terms, Terms]:
    """Join a mapped axis to the batch. Otherwise one member in a tail would send all members through the tail loop."""
    stacked = (x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in zip(inputs, mapped, strict=True))
    terms = small.split_batch(_merging(*map(small.merge_batch, stacked)), size)
    return terms, jax.tree.map(lambda _: True, terms)


@jax.custom_jvp
def _closed_form(mean: Array, cov: Array) -> Terms:
    return _merging(mean, cov)


@_closed_form.defjvp
def _closed_form_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Terms, Terms]:
    """Reverse mode cannot cross the tail loop. The inputs are few, so take each one's derivative in forward mode."""
    size = len(primals[0])

    def along(direction: Array) -> tuple[Terms, Terms]:
        parts = direction[:size, None], small.symmetric(direction[size:].reshape(size, size, 1))
        spread = tuple(jnp.broadcast_to(part, primal.shape) for part, primal in zip(parts, primals, strict=True))
        return jax.jvp(_closed_form_terms, primals, spread)

    terms, jacobian = jax.vmap(along, out_axes=(None, -2))(jnp.eye(size + size**2, dtype=primals[0].dtype))
    change = jnp.concatenate([tangents[0], tangents[1].reshape(size**2, -1)])
    return terms, jax.tree.map(lambda columns: (columns * change).sum(-2), jacobian)


@jax.custom_jvp
def _closed_form_value(mean: Array, cov: Array) -> Array:
    return _closed_form(mean, cov).log_probability


@_closed_form_value.defjvp
def _closed_form_value_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    terms = _closed_form(*primals)
    return terms.log_probability, (terms.gradient * tangents[0]).sum(0) + (terms.cov_gradient * tangents[1]).sum((0, 1))


def switch_off(mean: Array, cov: Array, active: Array) -> tuple[Array, Array]:
    """Replace the inequalities that are not `active [d, ...]` by independent ones that always hold."""
    return jnp.where(active, mean, normal.CERTAIN), jnp.where(small.outer(active, active), cov, small.eye_like(cov))


# The same with the batch on the leading axes.
switch_off_each = jnp.vectorize(switch_off, signature="(d),(d,d),(d)->(d),(d,d)")


def is_sampled(dimension: int, tied: bool) -> bool:
    """Whether `orthant_terms` integrates over Sobol points, which costs some hundred times more."""
    return tied or dimension > CLOSED_FORM_DIMENSIONS


def orthant_terms(mean: Array, cov: Array, levels: Array, tied: bool, points: int) -> Terms:
    """The terms of `mean [d, batch]` and `cov [d, d, batch]`, as smooth functions of both.

    Inequalities with negative `levels [d, batch]` are ignored. If `tied`, the others are read as in `tilting`.
    Sampled inequalities keep their order, because a change of order would make the estimate jump.
    """
    mean, cov = switch_off(mean, cov, levels >= 0)
    if not is_sampled(len(mean), tied):
        return _closed_form(mean, cov)
    rule = rules.sobol(len(mean) - 1, points)
    sampled = partial(_differentiated, lambda mean, cov, levels: sequential.log_probability(mean, cov, rule, levels))
    return jax.checkpoint(sampled)(mean, cov, levels if tied else None)


@partial(jax.jit, static_argnames="points")
def batched_log_orthant(mean: Array, cov: Array, points: int = DEFAULT_POINTS) -> Array:
    """`log_orthant` without its checks."""
    size, dtype = mean.shape[-1], float_dtype(mean, cov)
    mean, cov = mean.astype(dtype), symmetric(cov.astype(dtype))
    if size == 0:
        return jnp.zeros(jnp.broadcast_shapes(mean.shape[:-1], cov.shape[:-2]), dtype)
    if size <= CLOSED_FORM_DIMENSIONS:
        return map_batch(lambda m, c: _closed_form_value(m.T, jnp.moveaxis(c, 0, -1)), (mean, cov), (1, 2), 1024)
    rule = rules.hermite(3, min(round(points ** (1 / 3)), 32)) if size == 4 else rules.sobol(size - 1, points)
    chunk = math.ceil(2**17 / (size * len(rule.weights)))
    return map_batch(jax.checkpoint(jax.vmap(partial(_reordered, rule=rule))), (mean, cov), (1, 2), chunk)


def require_points(points: int) -> None:
    if not isinstance(points, int) or not 16 <= points <= 2**22 or points & (points - 1):
        raise InputError(f"points must be a power of two from 16 to 2**22, not {points!r}")


def log_orthant(mean: ArrayLike, cov: ArrayLike, *, points: int = DEFAULT_POINTS) -> Array:
    """log P(z > 0) for `z ~ N(mean, cov)`, accurate far into the tails, and differentiable in both arguments.

    Args:
        mean: `[..., d]`.
        cov: `[..., d, d]`, positive definite. Under `jit`, one that is not gives NaN.
        points: Gauss–Hermite nodes in four dimensions, and Sobol points in more. Fewer dimensions need none.
    """
    centre, spread = as_array(mean), as_array(cov)
    if centre.ndim < 1 or spread.shape[-2:] != 2 * centre.shape[-1:]:
        raise InputError(f"mean must be [..., d] and cov [..., d, d], but they are {centre.shape} and {spread.shape}")
    require_points(points)
    require_finite("mean", centre)
    require_covariance("cov", spread)
    return batched_log_orthant(centre, spread, points)
