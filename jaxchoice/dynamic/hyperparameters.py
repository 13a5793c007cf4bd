"""Unconstrained coordinates for the hyperparameters, each zero at the starting model, and their weak priors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.errors import InputError
from jaxchoice.numerics import linear
from jaxchoice.numerics.arrays import diagonal, dot, symmetric
from jaxchoice.numerics.differences import centred_form, contrast_basis, difference_form
from jaxchoice.observations import Inequalities

NAMES = ("error_cov", "drift_cov", "transition")
LOG_DRIFT_SD = 3.0
_TRANSITION_SD = 0.5


class Moved(NamedTuple):
    value: Array
    log_prior: Array


@jax.tree_util.register_static
@dataclass(frozen=True)
class Coordinates:
    """Which hyperparameters are free, and in what form. `jaxchoice.learn` describes the fields."""

    free: tuple[str, ...]
    normalization: str
    drift_groups: tuple[int, ...]
    transition_form: str
    n_alternatives: int

    def __post_init__(self) -> None:
        for name, chosen, allowed in (
            ("free", self.free, NAMES),
            ("normalization", [self.normalization], ("trace", "first")),
            ("transition_form", [self.transition_form], ("full", "diagonal")),
        ):
            if unknown := [option for option in chosen if option not in allowed]:
                raise InputError(f"{name} takes {', '.join(map(repr, allowed))}, not {unknown[0]!r}")

    @property
    def sizes(self) -> dict[str, int]:
        p, n = len(self.drift_groups), self.n_alternatives
        sizes = {
            "error_cov": n * (n - 1) // 2 - 1,
            "drift_cov": max(self.drift_groups) + 1,
            "transition": p * p if self.transition_form == "full" else p,
        }
        return {name: sizes[name] for name in NAMES if name in self.free}

    def locate(self, start: DynamicProbit, point: Array) -> tuple[DynamicProbit, Array]:
        """The model at `point`, and its log prior, which peaks at `start`."""
        movers = {"error_cov": self._error_cov, "drift_cov": self._drift_cov, "transition": self._transition}
        parts = jnp.split(point, np.cumsum(list(self.sizes.values()), dtype=int))
        moved = {name: movers[name](start, part) for name, part in zip(self.sizes, parts, strict=False)}
        log_prior = sum((part.log_prior for part in moved.values()), jnp.zeros((), point.dtype))
        return replace(start, **{name: part.value for name, part in moved.items()}), log_prior

    def curvature(self, data: Inequalities) -> Array:
        """A rough guess at the evidence's curvature in each coordinate, to precondition the search."""
        winners = (data.contrast > 0).any(2).sum(1)
        periods = jnp.sum(jnp.diff(data.starts) > 0)
        groups = np.array(self.drift_groups)
        guesses = {
            "error_cov": 2 + 0.3 * jnp.sum(winners * data.multiplicity) / (self.n_alternatives - 1),
            "drift_cov": 0.5 + 0.02 * periods * np.bincount(groups[groups >= 0]),
            "transition": 4 + 0.5 * periods,
        }
        return jnp.concatenate([jnp.zeros(0), *(jnp.full(size, guesses[name]) for name, size in self.sizes.items())])

    def _error_cov(self, start: DynamicProbit, point: Array) -> Moved:
        """The starting differences, reshaped by a matrix of determinant 1 and then normalised.

        The prior is the log determinant of that matrix once scaled to unit mean eigenvalue: it shuns singularity.
        """
        n, d = self.n_alternatives, self.n_alternatives - 1
        shear = jnp.eye(d, dtype=point.dtype).at[np.tril_indices(d, -1)].set(point[d - 1 :])
        reshaping = shear * jnp.exp(dot(contrast_basis(d).astype(point.dtype), point[: d - 1]))
        root = dot(linear.cholesky(difference_form(start.error_cov, n)), reshaping)
        cov = symmetric(dot(root, root.T))
        log_prior = -d * jnp.log(jnp.sum(reshaping**2) / d)
        if len(start.error_cov) == d:
            scale = 1 / cov[0, 0] if self.normalization == "first" else jnp.trace(start.error_cov) / jnp.trace(cov)
            return Moved(scale * cov, log_prior)
        centred, before = centred_form(cov, n), centred_form(start.error_cov, n)
        scale = 1 / cov[0, 0] if self.normalization == "first" else jnp.trace(before) / jnp.trace(centred)
        # The data say nothing of an error that all alternatives share, so it keeps its variance.
        return Moved(scale * centred + start.error_cov.mean(), log_prior)

    def _drift_cov(self, start: DynamicProbit, point: Array) -> Moved:
        """Each group's variances times a factor. Correlations, zeros and the gaps in time are kept."""
        scale = jnp.exp(jnp.append(point, 0)[np.array(self.drift_groups)] / 2)
        return Moved(start.drift_cov * jnp.outer(scale, scale), -jnp.sum((point / LOG_DRIFT_SD) ** 2) / 2)

    def _transition(self, start: DynamicProbit, point: Array) -> Moved:
        """An offset, in units of the initial standard deviations."""
        sd = jnp.sqrt(diagonal(start.initial_cov))
        offset = point.reshape(len(sd), len(sd)) if self.transition_form == "full" else jnp.diag(point)
        return Moved(start.transition + offset * sd[:, None] / sd, -jnp.sum((point / _TRANSITION_SD) ** 2) / 2)
