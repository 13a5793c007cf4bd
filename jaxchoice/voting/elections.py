"""Who wins under a positional rule when the voters are finitely many.

That depends on how the candidates' points move together, which best-choice probabilities determine only for plurality,
antiplurality and up to three candidates. Then ballots fall into a few types, whose counts are multinomial. Otherwise
the model must draw rankings: every voter's for a small electorate, and for a large one enough to give the covariance
of a Gaussian limit.
"""

import math
from itertools import permutations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, rankings
from jaxchoice.numerics.arrays import dot, einsum, is_traced
from jaxchoice.numerics.gaussian import covariance_root
from jaxchoice.numerics.gaussian_ranks import REPLICATES
from jaxchoice.ranks.distribution import planned, replicated_ranks, standard_error
from jaxchoice.ranks.paths import Options
from jaxchoice.ranks.rationalizability import screened, spoiled
from jaxchoice.voting.majorities import head_to_head
from jaxchoice.voting.positional import Rule, mean_points
from jaxchoice.voting.totals import ballot_points

MOST_SIMULATED_VOTERS = 200
_MOST_ENTRIES = 2**26
_MOST_BALLOTS = 2**25
_BERRY_ESSEEN, _WORST_BOUND = 0.4748, 0.1


class Election(NamedTuple):
    """The chances in one election for each model of the batch.

    Attributes:
        wins: `[..., n]`, the chance of winning. A tie for first place is drawn by lot.
        standard_error: `[..., n]`, of `wins`, from simulation.
        ties: `[...]`, the chance of such a tie.
        approximation_error: `[...]`, zero unless the Gaussian limit was used. Then it is the Berry–Esseen bound for
            the race between the two favourites, which is usually far above the real error.
    """

    wins: Array
    standard_error: Array
    ties: Array
    approximation_error: Array


def _tally(totals: Array, available: Array, tie_gap: Array | float) -> tuple[Array, ...]:
    """Wins, their standard error and ties, from `totals [..., replicates, simulations, n]`."""
    totals = jnp.where(available, totals, -jnp.inf)
    behind = totals.max(-1, keepdims=True) - totals
    best = (behind <= tie_gap).astype(totals.dtype)
    shares = best / best.sum(-1, keepdims=True)
    within = shares.std((-3, -2)) / math.sqrt(shares.shape[-3] * shares.shape[-2])
    # Replicates differ in their estimates of the model too, but are too few to measure the simulation's own noise well.
    error = jnp.maximum(within, standard_error(shares.mean(-2), -2))
    return (
        shares.mean((-3, -2)),
        error,
        (best.sum(-1) > 1).astype(totals.dtype).mean((-2, -1)),
    )


def _rounding(points: Array, n_voters: int) -> Array:
    """Whole points add up exactly. Fractions such as 1/3 would hide ties."""
    return jnp.where((points % 1).any(), 8 * np.finfo(points.dtype).eps * n_voters * jnp.abs(points).max(), 0)


@jax.jit(static_argnames="count")
def _by_types(key: Array, chances: Array, ballots: Array, available: Array, n_voters: int, count: int) -> Election:
    """`chances [..., replicates, types]` of `ballots [types, n]`. The rest of the voters have no candidate on offer."""
    chances = jnp.maximum(chances, 0)
    chances = jnp.concatenate([chances, jnp.maximum(1 - chances.sum(-1, keepdims=True), 0)], -1)
    shape = (*chances.shape[:-2], REPLICATES, count, chances.shape[-1])
    counts = jax.random.multinomial(key, n_voters, jnp.broadcast_to(chances[..., None, :], shape), dtype=chances.dtype)
    ballots = ballots.astype(chances.dtype)
    wins, error, ties = _tally(dot(counts[..., :-1], ballots), available, _rounding(ballots, n_voters))
    return Election(wins, error, ties, 0 * ties)


def _draw_ballots(model: ChoiceModel, key: Array, points: Array, available: Array, count: int) -> Array:
    """`[..., replicates, count, n]` points. A tier of -1 reads the zero at the end."""
    tiers = rankings(model, key, available, REPLICATES * count)
    return jnp.append(points, 0)[tiers].reshape(*tiers.shape[:-2], REPLICATES, count, -1)


@jax.jit(static_argnames="count")
def _by_voters(key: Array, model: ChoiceModel, points: Array, available: Array, n_voters: int, count: int) -> Election:
    def vote(voter: Array, totals: Array) -> Array:
        return totals + _draw_ballots(model, jax.random.fold_in(key, voter), points, available, count)

    totals = lax.fori_loop(
        0, n_voters, vote, jnp.zeros((*model.batch_shape, REPLICATES, count, len(points)), points.dtype)
    )
    wins, error, ties = _tally(totals, available, _rounding(points, n_voters))
    return Election(wins, error, ties, 0 * ties)


@jax.jit(static_argnames="count")
def _by_limit(
    key: Array,
    model: ChoiceModel,
    points: Array,
    means: Array,
    available: Array,
    n_voters: int,
    unit: float,
    count: int,
) -> Election:
    """`means [..., replicates, n]` are one voter's. Totals differ in multiples of `unit`."""
    ballot_key, total_key = jax.random.split(key)
    ballots = _draw_ballots(model, ballot_key, points, available, max(count, 256))
    deviations = ballots - ballots.mean(-2, keepdims=True)
    cov = einsum("...ci,...cj->...ij", deviations, deviations) / (ballots.shape[-2] - 1)
    root = jnp.vectorize(covariance_root, signature="(n,n)->(n,n)")(cov)
    noise = dot(jax.random.normal(total_key, (*cov.shape[:-2], count, len(points)), points.dtype), root.mT)
    totals = n_voters * (means - means.max(-1, keepdims=True))[..., None, :] + jnp.sqrt(n_voters) * noise

    favourites = lax.top_k(jnp.where(available, means.mean(-2), -jnp.inf), 2)[1]
    pair = jnp.take_along_axis(deviations, favourites[..., None, None, :], -1)
    second, third = (jnp.mean(jnp.abs(pair[..., 0] - pair[..., 1]) ** power, (-2, -1)) for power in (2, 3))
    bound = jnp.where(second > 0, jnp.minimum(_BERRY_ESSEEN * third / second**1.5 / jnp.sqrt(n_voters), 1), 1)
    lead = n_voters * -jnp.diff(jnp.take_along_axis(means.mean(-2), favourites, -1))[..., 0]
    decided = lead > 8 * (jnp.sqrt(n_voters * second) + jnp.ptp(points))
    wins, error, ties = _tally(totals, available, unit / 2)
    return Election(wins, error, ties, jnp.where(decided, 0, bound).astype(wins.dtype))


def election(
    model: ChoiceModel,
    rule: Rule,
    n_voters: int,
    key: Array,
    available: ArrayLike | None = None,
    *,
    simulations: int = 2**16,
    **options: Any,
) -> Election:
    """Each candidate's chance of the most points from `n_voters` independent voters.

    For uncertain coefficients, pass a batch of draws and average `wins` over it. A `Mixture` of the draws would give
    each voter their own, and make the result far too sure.

    Args:
        rule: as in `expected_points`.
        available: `[n]`, the candidates.
        simulations: how many elections to simulate, shared among the batch.
        options: `rank_probabilities`'s.
    """
    offered, scoring = ballot_points(model, rule, n_voters, available)
    _, factor = screened(model, offered)
    n, candidates, n_models = len(offered), np.flatnonzero(offered), max(math.prod(model.batch_shape), 1)
    points, count = (
        np.pad(scoring, (0, n - len(scoring))).astype(model.dtype),
        max(simulations // (REPLICATES * n_models), 4),
    )
    if n_models * REPLICATES * max(count, 256) * n > _MOST_ENTRIES:
        raise InputError(f"{n_models:,} elections of {n} candidates are too many to simulate at once: split the batch")
    if model.dtype.itemsize < 8 and n_voters * np.abs(points).max() > 2**24:
        raise InputError(f"float32 cannot count the points of {n_voters:,} voters: use float64")
    model = lax.stop_gradient(model)

    def ranks(top: int) -> Array:
        return replicated_ranks(model, offered, planned(model, offered, top, Options(**options)))

    eye, size, same_sets = np.eye(n), len(candidates), not model.has_own_choice_sets
    if len(scoring) == 1:
        result = _by_types(key, ranks(1)[..., 0], points[0] * eye, offered, n_voters, count)
    elif same_sets and (points[: size - 1] == points[0]).all():
        result = _by_types(key, ranks(size)[..., -1], (points[size - 1] - points[0]) * eye, offered, n_voters, count)
    elif same_sets and size == 3:
        # The middle one beats the last, but is not first.
        orders = np.array(list(permutations(candidates)))
        beats = head_to_head(model, offered)[..., None, orders[:, 1], orders[:, 2]]
        result = _by_types(
            key, beats - ranks(1)[..., orders[:, 1], 0], points[:3] @ eye[orders], offered, n_voters, count
        )
    elif not model.component.is_random_utility:
        raise InputError(
            f"a {type(model.component).__name__} has only best-choice probabilities, which do not determine the chance"
            " of winning under this rule. They do determine `total_points`, and a large electorate's `compare_rules`"
        )
    elif n_voters <= MOST_SIMULATED_VOTERS:
        result = _by_voters(key, model, points, offered, n_voters, count)
    else:
        unit = 0 if (points % 1).any() else np.gcd.reduce(np.diff(points[:size]).astype(int))
        means = mean_points(ranks(len(scoring)), scoring)
        result = _by_limit(key, model, points, means, offered, n_voters, float(unit), count)
        # When the favourites rarely differ on a ballot, even many voters are far from the limit.
        few = min(count, _MOST_BALLOTS // (REPLICATES * n_models * n_voters))
        if not is_traced(result) and few >= 4 and result.approximation_error.max() > _WORST_BOUND:
            result = _by_voters(key, model, points, offered, n_voters, few)
    return spoiled(result, factor)
