"""Each model's way to its ranks, chosen on the host before anything is allocated."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel, Component
from jaxchoice.models.logit import Logit
from jaxchoice.models.mixture import Mixture
from jaxchoice.models.nested import NestedLogit
from jaxchoice.models.probit import EXACT_ALTERNATIVES, Probit
from jaxchoice.numerics import independent_ranks as independent
from jaxchoice.numerics.arrays import bucket, diagonal, is_traced
from jaxchoice.numerics.gaussian_ranks import sampled_ranks
from jaxchoice.numerics.orthant import MOST_DIMENSIONS, require_points
from jaxchoice.numerics.subsets import count_up_to
from jaxchoice.ranks.logit import recursive_ranks, widest_spread
from jaxchoice.ranks.nested import nested_gap, nested_nodes, nested_ranks
from jaxchoice.ranks.theorem import require_subsets, theorem_ranks, uses_table

MOST_INDEPENDENT, MOST_NESTED = 2000, 128
_MOST_RECURSIVE, _MOST_RECURSIVE_IN_BATCH, _MOST_NESTED_BY_THEOREM = 12, 15, 10
_MOST_OPERATIONS, _MOST_NUMBERS = 2**36, 2**26
# What is assumed of traced values, which cannot be looked at.
_ASSUMED_SPREAD, _ASSUMED_SCALE = 40.0, 0.1


class Options(NamedTuple):
    """See `rank_probabilities`."""

    method: str = "auto"
    points: int | None = None
    max_spread: float | None = None
    min_scale: float | None = None


@jax.tree_util.register_static
@dataclass(frozen=True)
class Path:
    kind: Literal["theorem", "recursion", "gumbel", "normal", "nested", "sampled"]
    top: int
    nodes: int = 0

    def cost(self, n: int) -> int:
        """Roughly how many numbers one model keeps busy."""
        if self.kind == "recursion":
            return max(min(count_up_to(n, self.top - 1), 768), 6 * n * self.top, count_up_to(n, self.top - 1) // 32)
        return n * (count_up_to(n, self.top - 1) if self.kind == "theorem" else self.nodes)

    def __call__(self, models: Any, available: Array) -> Array:
        """`[batch, replicates, n, top]`. Only sampling has more than one replicate."""
        if self.kind == "recursion":
            return recursive_ranks(models, available, self.top)[:, None]
        return jax.vmap(self._one)(models, available)

    def _one(self, model: Any, available: Array) -> Array:
        match self.kind:
            case "sampled":
                return sampled_ranks(model.utilities, model.cov, available, self.top, self.nodes)
            case "gumbel":
                ranks = independent.gumbel_ranks(model.utilities, available, self.nodes)
            case "normal":
                ranks = independent.normal_ranks(model.utilities, jnp.sqrt(diagonal(model.cov)), available, self.nodes)
            case "nested":
                ranks = nested_ranks(model, available, self.nodes)
            case _:
                ranks = theorem_ranks(model, available, self.top)
        return ranks[None, :, : self.top] * (available[:, None] & (jnp.arange(self.top) < available.sum()))


def choose_path(model: ChoiceModel, available: Any, top: int, options: Options) -> Path:
    if options.method not in ("auto", "subsets"):
        raise InputError(f"method must be 'auto' or 'subsets', not {options.method!r}")
    for name in ("max_spread", "min_scale"):
        if (bound := getattr(options, name)) is not None and not 0 < bound < np.inf:
            raise InputError(f"{name} must be positive, not {bound}")
    component, n = model.component, model.n_alternatives
    members = available
    while isinstance(model, Mixture):
        members, model = model.member_availability(members), model.model
    if options.method == "auto":
        if isinstance(component, Logit):
            return _logit_path(component, members, top, options)
        if isinstance(component, Probit) and n > EXACT_ALTERNATIVES:
            return _probit_path(component, members, top, options)
        if isinstance(component, NestedLogit) and _MOST_NESTED_BY_THEOREM < n <= MOST_NESTED and top > 2:
            return _nested_path(component, members, top, options)
    return _theorem_path(component, top)


def _theorem_path(
    model: Component, top: int, advice: str = "fewer ranks need fewer subsets, so pass a small top="
) -> Path:
    n = model.size
    require_subsets(model, 2**n if uses_table(n, top) else count_up_to(n, top - 1), f"; {advice}")
    return Path("theorem", top)


def _spread(model: Any, available: Any, widest_gap: Any, options: Options, assumed: float) -> float:
    """A bound on the spread of any one model's utilities, once gaps are narrowed to `widest_gap`."""
    if is_traced(model.utilities, available):
        return options.max_spread or assumed
    utilities = np.asarray(model.utilities)
    # Most batches lie within a small range as a whole, which is much faster to see.
    if not utilities.size or (whole := float(utilities.max() - utilities.min())) <= assumed:
        return whole if utilities.size else 0.0
    closed = independent.closed_up(utilities.astype(float), np.asarray(available), widest_gap)
    return float(-closed.min())


def _rounded(nodes: float) -> int:
    """With a margin for rounding in the kernel's own count."""
    return bucket(math.ceil(1.001 * nodes))


def _quadrature(kind: Any, n: int, top: int, nodes: float) -> Path:
    if n > MOST_INDEPENDENT:
        raise InputError(f"independent utilities are ranked for up to {MOST_INDEPENDENT:,} alternatives, not {n:,}")
    if nodes * n * n > _MOST_OPERATIONS or nodes > _MOST_NUMBERS:
        raise InputError(f"the utilities of these {n} alternatives lie too far apart: they need {nodes:,.0f} nodes")
    return Path(kind, top, _rounded(nodes))


def _logit_path(model: Logit, available: Any, top: int, options: Options) -> Path:
    n, dtype = model.size, model.dtype
    spread = _spread(model, available, independent.gumbel_gap(dtype), options, _ASSUMED_SPREAD)
    most = _MOST_RECURSIVE_IN_BATCH if math.prod(model.batch_shape) >= 32 else _MOST_RECURSIVE
    if (n <= most or (top <= 3 and n <= 4 * _MOST_RECURSIVE)) and spread < widest_spread(dtype) - 1:
        return Path("recursion", top)
    if top == 1 or (top == 2 and n > MOST_INDEPENDENT):
        return _theorem_path(model, top)
    return _quadrature("gumbel", n, top, independent.gumbel_nodes(n, spread, dtype))


def _probit_path(model: Probit, available: Any, top: int, options: Options) -> Path:
    n, can_sample = model.size, model.size - 1 <= MOST_DIMENSIONS
    if not is_traced(model.cov) and model.cov.shape[-1] == n and not np.any(np.asarray(model.cov) * (1 - np.eye(n))):
        sd = np.sqrt(np.diagonal(np.asarray(model.cov), 0, -2, -1))
        spread = _spread(model, available, independent.normal_gap(sd), options, _ASSUMED_SPREAD * sd.max())
        nodes = independent.normal_nodes(spread, sd).max()
        if nodes < 2**16 or not can_sample:
            return _quadrature("normal", n, top, nodes)
    if not can_sample:
        raise InputError(
            f"a probit is ranked for up to {MOST_DIMENSIONS + 1} alternatives, not {n},"
            " unless its covariance is diagonal and not traced"
        )
    count = math.prod(model.shape_with(available))
    points = options.points or 2 ** min(max(24 - (count - 1).bit_length(), 14), 20)
    require_points(points)
    return Path("sampled", top, points)


def _nested_path(model: NestedLogit, available: Any, top: int, options: Options) -> Path:
    spread = _spread(model, available, nested_gap(model.dtype), options, _ASSUMED_SPREAD)
    scale = (
        options.min_scale or _ASSUMED_SCALE
        if is_traced(model.scales)
        else float(np.asarray(model.scales).min(initial=1))
    )
    nodes = _rounded(nested_nodes(model, spread, scale))
    if nodes * model.size * len(model.nests) <= _MOST_NUMBERS:
        return Path("nested", top, nodes)
    return _theorem_path(model, top, f"and a scale of {scale:g} with a spread of {spread:g} is too fine for the grid")
