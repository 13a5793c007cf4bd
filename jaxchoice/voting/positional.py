"""Positional rules, which give points for each rank."""

import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.numerics.arrays import as_array, checked_count, is_traced, require_finite
from jaxchoice.ranks.distribution import estimate, planned, replicated_ranks, replicated_worst
from jaxchoice.ranks.paths import Options
from jaxchoice.ranks.rationalizability import screened, spoiled
from jaxchoice.voting.majorities import head_to_head

# "plurality", "borda", "borda-3", "approval-2", "antiplurality", or the points for the first ranks.
Rule = str | Sequence[float] | np.ndarray | Array
# Their points depend on how many alternatives a voter is offered.
SIZED_RULES = ("borda", "antiplurality")


def named(rule: Rule) -> str | None:
    return rule.lower().replace("anti-", "anti") if isinstance(rule, str) else None


def rule_points(rule: Rule, n: int, on_offer: Any) -> Any:
    """`[..., ranks]`: the points of the ranks that can score, among `on_offer [...]` of n alternatives."""
    if not isinstance(rule, str):
        points = as_array(rule)
        if points.ndim != 1 or not points.size or points.dtype.kind not in "iuf":
            raise InputError(f"a rule's points must be a list of numbers, the best rank's first, not {rule!r}")
        require_finite("points", points)
        return points[:n]
    name, rank, on_offer = str(named(rule)), np.arange(n), on_offer[..., None]
    if name == "borda":
        return (on_offer - rank) * (rank < on_offer)
    if name == "antiplurality":
        return 1 * (rank < on_offer - 1)
    if match := re.fullmatch(r"(borda|approval)-(\d+)", "approval-1" if name == "plurality" else name):
        depth = _checked_depth(int(match[2]), n)
        return depth - rank[:depth] if match[1] == "borda" else np.ones(depth, int)
    raise InputError(
        f"{rule!r} is no positional rule: use plurality, borda, borda-M, approval-K, antiplurality or points"
    )


def _checked_depth(m: int, ranks: int) -> int:
    return checked_count("the number of scoring ranks", m, ranks)


def mean_points(ranks: Any, points: Any) -> Any:
    """From `ranks [..., alternative, rank]` and `points [..., rank]`, whichever is shorter."""
    depth = min(ranks.shape[-1], points.shape[-1])
    return (ranks[..., :depth] * points[..., None, :depth].astype(ranks.dtype)).sum(-1)


@jax.jit
def _share_not_offered(model: ChoiceModel, available: Array) -> Array:
    return model.average(lambda members, offered: (~offered).astype(members.dtype), available, model.n_alternatives)


def replicated_points(model: ChoiceModel, rule: Rule, offered: Any, options: Options) -> tuple[int, Array]:
    """A checked model's mean points, as a constant plus `[..., replicates, alternative]`."""
    if named(rule) == "borda":
        # One point for being ranked, and one for each rival beaten: pairs suffice.
        return 0, head_to_head(model, offered, walkovers=False).sum(-1)[..., None, :]
    if named(rule) == "antiplurality":
        # The favourites' scores all round to 1, but the points that they lose keep their relative accuracy.
        worst = replicated_worst(model, offered, planned(model, offered, None, options))
        return 1, -(worst + _share_not_offered(model, offered)[..., None, :])
    points = rule_points(rule, model.n_alternatives, offered.sum(-1))
    return 0, mean_points(replicated_ranks(model, offered, planned(model, offered, len(points), options)), points)


def expected_points(
    model: ChoiceModel, rule: Rule, available: ArrayLike | None = None, *, return_error: bool = False, **options: Any
) -> Any:
    """`[..., alternative]`: the mean points from one voter. The options are `rank_probabilities`'s.

    Args:
        rule: "plurality", "borda" (n points down to 1), "borda-3" (3, 2, 1), "approval-2", "antiplurality", or a list
            of points for the first ranks.
    """
    offered, factor = screened(model, available)
    constant, replicates = replicated_points(model, rule, offered, Options(**options))
    return spoiled(estimate(constant + replicates, -2, return_error), factor)


def expected_borda(
    model: ChoiceModel, m: int | None = None, available: ArrayLike | None = None, **options: Any
) -> Array:
    """`[..., alternative]`: the expected Borda-m score. By default m is the number of alternatives on offer."""
    rule = "borda" if m is None else f"borda-{_checked_depth(m, model.n_alternatives)}"
    return expected_points(model, rule, available, **options)


def borda_points(rank_probabilities: ArrayLike, m: int) -> Array:
    """`[..., alternative, m + 1]`: the probability of 0, 1, ..., m points, from at least the top m ranks."""
    ranks = as_array(rank_probabilities)
    if ranks.ndim < 2:
        raise InputError(f"rank probabilities must be [..., alternative, rank], not {ranks.shape}")
    if not is_traced(ranks) and not (np.all(ranks >= -1e-6) and np.all(ranks.sum(-1) <= 1.001)):
        raise InputError("rank probabilities must not be negative, and each alternative's must sum to at most 1")
    scoring = jnp.asarray(ranks)[..., _checked_depth(m, ranks.shape[-1]) - 1 :: -1]
    return jnp.concatenate([jnp.maximum(1 - scoring.sum(-1, keepdims=True), 0), scoring], -1)
