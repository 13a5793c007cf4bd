"""People's cases in blocks of one shape, and each person's integral over their random coefficients.

A person's coefficients are a transform of standard normals z. Draws of z come from a proposal that is fitted to the
person's own posterior, since few draws from the population land where a long panel's likelihood is.
"""

from functools import partial
from itertools import cycle
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxchoice.estimation.cases import Cases, items_at_once
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.stages import Stages, log_probability, shares
from jaxchoice.numerics import linear, small
from jaxchoice.numerics.arrays import bucket, einsum
from jaxchoice.numerics.batching import cut_into_blocks

DRAWS_AT_ONCE = 128
_LONGEST_RUN, _RUN_OVERHEAD = 32, 2
_MOST_NEWTON_STEPS, _SETTLED = 60, 1e-3


class Mixing(Protocol):
    """Which coefficients are random, and how. It must be hashable."""

    @property
    def random(self) -> tuple[int, ...]: ...

    @property
    def places(self) -> tuple[np.ndarray, np.ndarray]: ...

    def root(self, shape: Any) -> Any: ...

    def transformed(self, normals: Any) -> tuple[Any, Any]: ...


class Panel(NamedTuple):
    """A block of runs. A run is a fixed number of one person's cases, and all of a person's runs share a block."""

    covariates: Covariates  # the cases of one run follow each other
    stages: Stages
    repeats: Array  # [runs, length]: how often the person met each case
    leader: Any  # [runs]: the first run of the same person; None if everyone has one run
    point_set: Any  # [runs]

    def by_person(self, values: Array) -> Array:
        """Sum `[runs, ...]` over each person's runs, and hand the sum to all of them."""
        return values if self.leader is None else jax.ops.segment_sum(values, self.leader, len(values))[self.leader]


class Proposal(NamedTuple):
    centre: Array  # [runs, d]
    root: Array  # [runs, d, d], triangular


class Points(NamedTuple):
    """Sets of standard draws, which people take in turn so that their errors cancel."""

    values: Array  # [sets, d, draws]
    log_density: Array  # [sets, draws], without the normal's constant


def lay_out(
    cases: Cases, people: np.ndarray, repeats: np.ndarray, point_set: np.ndarray, d: int
) -> tuple[list[Panel], np.ndarray]:
    """The blocks, and the person of each of their runs, which is -1 for padding."""
    sizes, stages = np.bincount(people), Stages.of(cases.tiers)
    length = min(range(1, _LONGEST_RUN + 1), key=lambda run: (-(-sizes // run)).sum() * (run + _RUN_OVERHEAD))
    slots, starts = cut_into_blocks(people, len(sizes), length)
    runs = np.diff(starts)
    fitting = items_at_once(4 * (stages.cost * length + 2 * d) * DRAWS_AT_ONCE)
    capacity = max(min(bucket(fitting, steps=1), bucket(int(starts[-1]))), bucket(int(runs.max())))
    first, end = np.empty(len(runs), int), 0
    for person, count in enumerate(runs.tolist()):
        first[person] = end if end % capacity + count <= capacity else end + -end % capacity
        end = first[person] + count
    placed, owner = np.full((end + -end % capacity, length), -1), np.repeat(np.arange(len(runs)), runs)
    position = np.arange(starts[-1]) + (first - starts[:-1])[owner]
    leader, person_of = np.arange(len(placed)), np.full(len(placed), -1)
    placed[position], leader[position], person_of[position] = slots[: starts[-1]], first[owner], owner

    def block(start: int) -> Panel:
        part = slice(start, start + capacity)
        rows = placed[part].ravel()
        return Panel(
            cases.covariates.select(rows),
            Stages(*(array[..., rows] for array in stages)),
            repeats[placed[part]] * (placed[part] >= 0),
            leader[part] - start if runs.max() > 1 else None,
            point_set[person_of[part]],
        )

    # Blocks share nothing but their sum, so the devices take turns.
    devices = cycle([None] if cases.hosts.own is None else cases.hosts.own.local_devices)
    return [jax.device_put(block(start), next(devices)) for start in range(0, len(placed), capacity)], person_of


def _parts(point: Array, panel: Panel, mixing: Mixing) -> tuple[Array, Array, Array, Array]:
    """The fixed utilities `[n, runs, length]`, the random covariates `[d, n, runs, length]`, their mean and root."""
    random, size = np.array(mixing.random), len(point) - len(mixing.places[0])
    values, index = panel.covariates
    fixed = panel.covariates.utilities(point[:size].at[random].set(0)).reshape(-1, *panel.repeats.shape)
    design = (values * (index == random[:, None, None])[..., None]).sum(1).reshape(len(random), *fixed.shape)
    return fixed, design, point[random], mixing.root(point[size:])


def _utilities(fixed: Array, design: Array, coefficients: Array) -> Array:
    """`[n, runs, length, draws]`, for `coefficients [runs, d, draws]`."""
    return fixed[..., None] + einsum("djct,cdr->jctr", design, coefficients)


def _run_likelihood(utilities: Array, panel: Panel) -> Array:
    """`[runs, draws]`, in logs."""
    each = log_probability(utilities.reshape(len(utilities), -1, utilities.shape[-1]), panel.stages)
    return einsum("ct,ctr->cr", panel.repeats, each.reshape(utilities.shape[1:]))


@partial(jax.jit, static_argnames="mixing")
def adapted(point: Array, panel: Panel, start: Proposal, mixing: Mixing) -> Proposal:
    """Each person's Laplace approximation, by Fisher scoring from the centre of `start`."""
    fixed, design, mean, root = _parts(point, panel, mixing)
    stages, (n, runs, length), eye = panel.stages, fixed.shape, jnp.eye(len(mean))
    won, beaten = stages.contests(jnp.concatenate([stages.winners, stages.ties.reshape(-1, runs * length)]))

    def probe(z: Array) -> tuple[Array, Array, Array]:
        """The log posterior, its gradient, and the Cholesky factor of its expected curvature."""
        coefficients, slopes = mixing.transformed(mean[:, None] + einsum("de,ce->cd", root, z)[..., None])
        utilities, jacobian = _utilities(fixed, design, coefficients), slopes * root
        value, pull_back = jax.vjp(lambda each: _run_likelihood(each, panel), utilities)
        gradient = einsum("jct,djct,cde->ce", pull_back(jnp.ones_like(value))[0][..., 0], design, jacobian)
        chances = shares(utilities.reshape(n, 1, -1), won | beaten)[0].reshape(n, -1, runs, length)
        deviations = design[:, :, None] - einsum("jsct,djct->dsct", chances, design)[:, None]
        information = einsum("djsct,ejsct->cde", deviations * (chances * panel.repeats), deviations)
        curvature = eye + panel.by_person(einsum("cda,cde,ceb->cab", jacobian, information, jacobian))
        value = panel.by_person(value[:, 0]) - jnp.sum(z * z, 1) / 2
        return value, panel.by_person(gradient) - z, linear.cholesky(curvature)

    def advance(state: tuple[Array, ...]) -> tuple[Array, ...]:
        centre, spread, best, step, gain, turn = state
        value, gradient, factor = probe(centre + step)
        new_spread = jnp.tril(linear.inverse(factor)).mT
        whitened = einsum("cde,cd->ce", new_spread, gradient)
        new_gain = jnp.sum(whitened**2, 1)
        # Someone who has settled stays, so that the others in the block make no difference.
        better = (value >= best) & jnp.isfinite(new_gain) & (gain > _SETTLED)
        accepted = centre + step, new_spread, value, einsum("cde,ce->cd", new_spread, whitened), new_gain
        rejected = centre, spread, best, step / 3, gain / 9
        kept = jax.tree.map(lambda yes, no: jnp.where(better, yes.T, no.T).T, accepted, rejected)
        return *kept, turn + 1

    unknown = jnp.full(runs, jnp.inf)
    state: tuple[Any, ...] = *start, -unknown, jnp.zeros_like(start.centre), unknown, 0
    done = lax.while_loop(lambda state: (state[4].max() > _SETTLED) & (state[5] < _MOST_NEWTON_STEPS), advance, state)
    return Proposal(*done[:2])


@partial(jax.jit, static_argnames="mixing")
def integrated(point: Array, panel: Panel, proposal: Proposal, points: Points, mixing: Mixing) -> Array:
    """For each run, the log of its person's summed weights, and then the posterior means that `Individuals` lists."""
    fixed, design, mean, root = _parts(point, panel, mixing)
    z = proposal.centre[..., None] + einsum("cde,cer->cdr", proposal.root, points.values[panel.point_set])
    log_scale = jnp.log(jnp.diagonal(proposal.root, axis1=1, axis2=2)).sum(1, keepdims=True)
    log_ratio = log_scale - small.added(jnp.moveaxis(z * z, 1, 0)) / 2 - points.log_density[panel.point_set]
    coefficients, slopes = mixing.transformed(mean[:, None] + einsum("de,cer->cdr", root, z))
    value, pull_back = jax.vjp(lambda each: _run_likelihood(each, panel), _utilities(fixed, design, coefficients))
    weights, log_total = shares((panel.by_person(value) + log_ratio).T, jnp.array(True))
    (by_utility,) = pull_back(weights.T)
    by_normal = einsum("djct,jctr->cdr", design, by_utility) * slopes

    size, (rows, columns) = len(point) - len(mixing.places[0]), mixing.places
    by_fixed = panel.covariates.transposed(by_utility.sum(-1).reshape(len(fixed), -1), size)
    by_mean = by_fixed.reshape(size, *panel.repeats.shape).sum(-1).T.at[:, mixing.random].set(by_normal.sum(-1))
    by_root = einsum("cdr,cer->cde", by_normal, z)[:, rows, columns]
    moments = [einsum("cdr,rc->cd", power, weights) for power in (coefficients, coefficients**2, z)]
    moments.append(einsum("cdr,cer->cde", z * weights.T[:, None], z).reshape(len(z), -1))
    return jnp.column_stack([log_total, panel.by_person(jnp.hstack([by_mean, by_root])), *moments])
