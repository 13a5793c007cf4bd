"""Falmagne's (1978) theorem: best choices come from rankings exactly when no Block–Marschak value is negative."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, leader_sets, require_model
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.numerics.subsets import count_up_to, members
from jaxchoice.ranks.theorem import block_marschak, is_negative, tabulate

MOST_RATIONALIZED = 14
_SCREENED_SUBSETS = 2**12


class Violation(NamedTuple):
    """The "probability" `value` that `alternative` is the best of `subset`, and trails all the others."""

    alternative: int
    subset: tuple[int, ...]
    value: float

    def __str__(self) -> str:
        event = f"alternative {self.alternative} is the best of {list(self.subset)} and trails all the others"
        return f"{event} with probability {self.value:.3g}"


@dataclass(frozen=True)
class Rationalization:
    """Either one distribution over rankings that gives a model's choices, or why there is none.

    Attributes:
        rankings: `[K, n]` tiers, 0 for the best. From four alternatives on, other distributions may fit too.
        probabilities: `[K]`.
        violations: the negative Block–Marschak values, the worst first.
    """

    rankings: np.ndarray
    probabilities: np.ndarray
    violations: list[Violation]

    @property
    def rationalizable(self) -> bool:
        return not self.violations


def _violations(values: np.ndarray, inside: np.ndarray, negative: Any) -> list[Violation]:
    found = [
        Violation(int(i), tuple(np.flatnonzero(inside[row]).tolist()), float(values[row, i]))
        for row, i in np.argwhere(negative)
    ]
    return sorted(found, key=lambda violation: violation.value)


def rationalize(model: ChoiceModel, available: ArrayLike | None = None, tolerance: float = 0.0) -> Rationalization:
    """Find a distribution over rankings behind one model, or the inequalities that forbid it. It runs on the host.

    Args:
        tolerance: Block–Marschak values this little below zero count as zero, as rounding always does.
    """
    require_model(model)
    offered, n = model.checked(available), model.n_alternatives
    if is_traced(model, offered) or model.shape_with(offered) or n > MOST_RATIONALIZED:
        raise InputError(f"rationalize takes one model of up to {MOST_RATIONALIZED} alternatives, outside jit and vmap")
    values, inside = np.asarray(block_marschak(model, offered)), np.asarray(members(n))
    negative = is_negative(values + np.asarray(tolerance, values.dtype), (~inside).sum(1, keepdims=True))
    if not model.component.is_random_utility and (violations := _violations(values, inside, negative)):
        return Rationalization(np.zeros((0, n), int), np.zeros(0), violations)
    return Rationalization(*_paths(np.maximum(values.astype(float), 0), int(offered.sum())), [])


def _paths(flow: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Split into rankings the flow that leaves each set A for A without i. Every pass empties an edge."""
    n, rankings, amounts = flow.shape[1], [], []
    while flow[-1].any():
        subset, subsets, picks = len(flow) - 1, [], []
        while flow[subset].any():
            subsets.append(subset)
            picks.append(int(flow[subset].argmax()))
            subset -= 1 << picks[-1]
        amount = flow[subsets, picks].min()
        flow[subsets, picks] -= amount
        # A path that ends early is rounding, or a person to whom the rest is not available.
        if amount > 1e-15 or len(picks) == depth:
            rankings.append(np.full(n, -1))
            rankings[-1][picks] = np.arange(len(picks))
            amounts.append(amount)
    order = np.argsort(amounts)[::-1]
    return np.array(rankings, int).reshape(-1, n)[order], np.array(amounts)[order] / max(sum(amounts), 1e-300)


@jax.jit
def _screen(model: ChoiceModel, available: Array) -> tuple[Array, Array, Array]:
    """The least Block–Marschak value beyond rounding, or else 0, with its subset and its alternative."""
    n, pool = model.n_alternatives, tuple(range(model.n_alternatives))
    in_full = 2**n <= model.component.most_subsets
    largest = n if in_full else max(k for k in range(n) if k < 2 or count_up_to(n, k) <= _SCREENED_SUBSETS)
    cost = n * count_up_to(n, largest)

    def worst(one: ChoiceModel, offered: Array) -> tuple[Array, Array, Array]:
        if in_full:
            values, leaders = tabulate(one, offered, True), ~members(n)
        else:
            kernel = jax.vmap(lambda member, offered: member.leaders_kernel(offered, pool, largest))
            values, leaders = one.average(kernel, offered, cost), leader_sets(n, pool, largest)
        faults = jnp.where(is_negative(values, leaders.sum(1, keepdims=True)) | jnp.isnan(values), values, 0)
        row, alternative = jnp.divmod(faults.argmin(), n)
        return faults.min(), ~leaders[row], alternative

    return model.map(jax.vmap(worst), available, cost)


def screened(model: ChoiceModel, available: ArrayLike | None) -> tuple[Any, Any]:
    """Check a model whose rankings are about to be used. Returns `available`, and a factor for results.

    A user's own model is tested for negative Block–Marschak values. An eager call raises. Otherwise the factor is an
    array over the batch, NaN for a model that fails and 1 for the rest. Random utilities need none, so it is None.
    """
    require_model(model)
    offered = model.checked(available)
    if model.component.is_random_utility:
        return offered, None
    least, subset, alternative = _screen(jax.lax.stop_gradient(model), offered)
    if not is_traced(least) and np.any(model.vouched(least) < 0):
        at = np.unravel_index(np.argmin(least), least.shape)
        worst = Violation(int(alternative[at]), tuple(np.flatnonzero(subset[at]).tolist()), float(least[at]))
        name = type(model.component).__name__ + (str([int(index) for index in at]) if at else "")
        raise InputError(
            f"no distribution over rankings gives this {name}: {worst}. `rationalize` lists all violations"
        )
    return offered, jnp.where(least == 0, 1, jnp.nan).astype(least.dtype)


def spoiled(result: Any, factor: Array | None) -> Any:
    """Apply the factor from `screened` to every array of `result`, whose leading axes are the batch."""
    if factor is None:
        return result
    return jax.tree.map(lambda x: x * factor.reshape(factor.shape + (1,) * (x.ndim - factor.ndim)), result)
