"""Series padded with idle periods to a round length, so that those of a similar length share compiled code."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.observations.inequalities import Inequalities, round_periods

_STEPWISE = ("transition", "drift_cov")


def _extended(array: Any, length: int) -> Any:
    """With its last row repeated."""
    if len(array) == length:
        return array
    return (array if is_traced(array) else np.asarray(array))[np.minimum(np.arange(length), len(array) - 1)]


def padded(model: DynamicProbit, data: Inequalities) -> tuple[DynamicProbit, Inequalities]:
    length = round_periods(data.n_periods)
    stepwise = {name: _extended(part, length) for name in _STEPWISE if (part := getattr(model, name)).ndim == 3}
    return replace(model, **stepwise), replace(data, starts=_extended(data.starts, length + 1))


def at_rest_after(model: DynamicProbit, n_periods: Array | int, length: int) -> DynamicProbit:
    """A padded model whose state stands still in the idle periods, where it might otherwise overflow."""
    real, eye = (jnp.arange(length) < n_periods)[:, None, None], np.eye(len(model.initial_mean), dtype=bool)
    return replace(model, transition=jnp.where(real, model.transition, eye), drift_cov=model.drift_cov * real)


def trimmed(tree: Any, n_periods: int) -> Any:
    """Without the idle periods, for a tree whose arrays are scalars or have a row for each period."""
    if round_periods(n_periods) == n_periods:
        return tree
    if is_traced(tree):
        return jax.tree.map(lambda leaf: leaf[:n_periods] if leaf.ndim else leaf, tree)
    # Slicing on the device would compile for every length.
    cut = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf)[:n_periods] if leaf.ndim else None, tree))
    return jax.tree.map(lambda leaf, short: leaf if short is None else short, tree, cut)


def trimmed_model(model: DynamicProbit, n_periods: int) -> DynamicProbit:
    stepwise = {name: part for name in _STEPWISE if (part := getattr(model, name)).ndim == 3}
    return replace(model, **trimmed(stepwise, n_periods))
