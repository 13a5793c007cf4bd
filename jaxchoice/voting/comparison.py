"""Voting rules side by side, in a large electorate."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.models.base import ChoiceModel, choices
from jaxchoice.ranks.distribution import estimate
from jaxchoice.ranks.paths import Options
from jaxchoice.ranks.rationalizability import screened, spoiled
from jaxchoice.voting.majorities import copeland_record, is_level
from jaxchoice.voting.positional import Rule, named, replicated_points
from jaxchoice.voting.runoffs import runoff_winners

RUNOFFS = ("two-round", "instant-runoff")
MAJORITY_RULES = ("condorcet", "copeland", *RUNOFFS)
DEFAULT_RULES = ("plurality", "borda", "antiplurality", *MAJORITY_RULES)


class Outcome(NamedTuple):
    """One rule's result, as `[..., n]` arrays.

    Attributes:
        scores: mean points for a positional rule, head-to-heads won for Condorcet and Copeland, and first-round
            shares for a runoff.
        wins: 1 for the winner, shared by those who tie. Without a Condorcet winner, that rule has all zeros.
    """

    scores: Array
    wins: Array


def named_rules(rules: Rule | Sequence[Rule] | Mapping[str, Rule]) -> dict[str, Any]:
    """Rules by name. Points that come without one are named after themselves."""
    if isinstance(rules, Mapping):
        return dict(rules)
    single = isinstance(rules, str) or (len(rules) > 0 and not hasattr(rules[0], "__len__"))
    listed: list[Any] = [rules] if single else list(rules)
    return {rule if isinstance(rule, str) else "-".join(f"{points:g}" for points in rule): rule for rule in listed}


@jax.jit
def leaders(scores: Array, available: Array, error: Array | float = 0.0) -> Array:
    """1 for the highest score, shared by those who tie, or whom the sampling `error` cannot tell from it."""
    contending = jnp.where(available, scores, -jnp.inf)
    top, error = contending.max(-1, keepdims=True), jnp.broadcast_to(error, contending.shape)
    noise = jnp.hypot(error, jnp.take_along_axis(error, contending.argmax(-1, keepdims=True), -1))
    best = available & (is_level(scores, top) | (top - scores < 4 * noise))
    return best / jnp.maximum(best.sum(-1, keepdims=True), 1) + 0 * scores


def compare_rules(
    model: ChoiceModel,
    rules: Sequence[Rule] | Mapping[str, Rule] = DEFAULT_RULES,
    available: ArrayLike | None = None,
    **options: Any,
) -> dict[str, Outcome]:
    """Each rule's scores and winner. Over a batch of coefficient draws, the mean of `wins` is the chance of winning.

    Args:
        rules: those of `expected_points`, and "condorcet", "copeland", "two-round" and "instant-runoff".
        options: `rank_probabilities`'s.
    """
    offered, factor = screened(model, available)
    first_round = cache(lambda: choices(model, offered))
    record = cache(lambda: copeland_record(model, offered, factor))

    def outcome(rule: Rule) -> Outcome:
        name = named(rule)
        if name in RUNOFFS:
            return Outcome(first_round(), runoff_winners(model, offered, factor, two_rounds=name == "two-round"))
        if name in ("condorcet", "copeland"):
            scores, unbeaten = record()
            return Outcome(scores, unbeaten + 0 * scores if name == "condorcet" else leaders(scores, offered))
        constant, replicates = replicated_points(model, rule, offered, Options(**options))
        margins, error = spoiled(estimate(replicates, -2, with_error=True), factor)
        return Outcome(constant + margins, leaders(margins, offered, error))

    return {name: outcome(rule) for name, rule in named_rules(rules).items()}
