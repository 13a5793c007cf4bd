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
_LEAST_NOISE = 0.05  # as a share of the errors' variance; it bounds the guessed curvature


class Moved(NamedTuple):
    value: Array
    log_prior: Array


class Exposure(NamedTuple):
    """How much the data can say about the hyperparameters."""

    contests: Array  # alternatives that beat another, over all cases
    presence: Array  # [n]: about the share of the cases that offer each alternative, and never zero
    periods: Array  # that have cases

    @staticmethod
    def of(data: Inequalities) -> "Exposure":
        winners = (data.contrast > 0).any(2).sum(1)
        offers = jnp.where((data.contrast != 0).any(2), data.multiplicity[:, None], 0).sum((0, 2))
        presence = (offers + 1) / (data.multiplicity.sum() + 1)
        return Exposure(jnp.sum(winners * data.multiplicity), presence, jnp.sum(jnp.diff(data.starts) > 0))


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

    @property
    def longest_move(self) -> np.ndarray:
        """In a first trial. It keeps EP's warm start useful, and the errors off the plateau near singularity."""
        return np.repeat([0.5 if name == "error_cov" else 1.5 for name in self.sizes], list(self.sizes.values()))

    def locate(self, start: DynamicProbit, point: Array) -> tuple[DynamicProbit, Array]:
        """The model at `point`, and its log prior, which peaks at `start`."""
        movers = {"error_cov": self._error_cov, "drift_cov": self._drift_cov, "transition": self._transition}
        parts = jnp.split(point, np.cumsum(list(self.sizes.values()), dtype=int))
        moved = {name: movers[name](start, part) for name, part in zip(self.sizes, parts, strict=False)}
        log_prior = sum((part.log_prior for part in moved.values()), jnp.zeros((), point.dtype))
        return replace(start, **{name: part.value for name, part in moved.items()}), log_prior

    def curvature(self, start: DynamicProbit, exposure: Exposure, point: Array) -> Array:
        """A rough guess at the evidence's curvature in each coordinate, to precondition the search."""
        groups = np.array(self.drift_groups)
        guesses = {
            "drift_cov": 0.5 + 0.02 * exposure.periods * np.bincount(groups[groups >= 0]),
            "transition": 4 + 0.5 * exposure.periods,
        }
        if "error_cov" in self.free:
            information = self._error_information(start, exposure.presence, point[: self.sizes["error_cov"]])
            guesses["error_cov"] = 2 + 0.3 * exposure.contests / (self.n_alternatives - 1) * information
        parts = (jnp.full(size, guesses[name]) for name, size in self.sizes.items())
        return jnp.concatenate([jnp.zeros(0), *parts]).astype(point.dtype)

    def _factors(self, start: DynamicProbit, point: Array) -> tuple[Array, Array, Array]:
        """A root of the starting differences, and the shear and the scales of its columns that reshape it."""
        n, d = self.n_alternatives, self.n_alternatives - 1
        shear = jnp.eye(d, dtype=point.dtype).at[np.tril_indices(d, -1)].set(point[d - 1 :])
        scales = jnp.exp(dot(contrast_basis(d).astype(point.dtype), point[: d - 1]))
        return linear.cholesky(difference_form(start.error_cov, n)), shear, scales

    def _error_information(self, start: DynamicProbit, presence: Array, point: Array) -> Array:
        """The diagonal of the Fisher information in one case's utilities, if they were seen through some noise.

        The noise is larger for an alternative that is seldom offered.
        """
        n, d = self.n_alternatives, self.n_alternatives - 1
        basis, shear, scales = self._factors(start, point)
        root = dot(basis, shear * scales)
        cov = dot(root, root.T)
        noise = jnp.trace(centred_form(cov, n)) / d * jnp.diag(1 / presence - 1 + _LEAST_NOISE).astype(cov.dtype)
        precision = linear.inverse(cov + difference_form(noise, n))
        rows, columns = (jnp.sum(part * dot(precision, part), 0) for part in (basis, root))
        by_scale = 2 * dot(columns**2, contrast_basis(d).astype(cov.dtype) ** 2)
        return jnp.append(by_scale, jnp.outer(rows, columns * scales**2)[np.tril_indices(d, -1)])

    def _error_cov(self, start: DynamicProbit, point: Array) -> Moved:
        """The starting differences, reshaped by a matrix of determinant 1 and then normalised.

        The prior is the log determinant of that matrix once scaled to unit mean eigenvalue: it shuns singularity.
        """
        n, d = self.n_alternatives, self.n_alternatives - 1
        basis, shear, scales = self._factors(start, point)
        reshaping = shear * scales
        root = dot(basis, reshaping)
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
