"""Observed choices and rankings, checked."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import InputError
from jaxchoice.numerics.arrays import as_array, float_dtype, is_traced
from jaxchoice.numerics.batching import in_chunks
from jaxchoice.numerics.sharding import from_hosts, mesh_of
from jaxchoice.observations.inequalities import Inequalities, build_inequalities
from jaxchoice.observations.weights import effective_weights


class Faults:
    """Raises for the first faulty case. Traced input cannot raise, so `none` says whether it had any."""

    none: Any = np.True_

    def refuse(self, faulty: Any, problem: str) -> None:
        if is_traced(faulty):
            self.none = self.none & ~faulty.any()
        elif faulty.any():
            raise InputError(f"case {np.argmax(faulty)} {problem}")

    def integers(self, name: str, value: Any, shape: tuple[int, ...]) -> Any:
        array = _shaped(name, value, shape)
        if array.dtype == np.int32:
            return array
        if array.dtype != bool:
            broken = ~((array // 1 == array) & (abs(array) < 2.0**31))
            self.refuse(broken.any(tuple(range(1, array.ndim))), f"has a value in {name} that is not a whole number")
        return array.astype(np.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Observations:
    """N cases over n alternatives with p covariates. Build it with `from_choices` or `from_rankings`.

    Every array but `period` may be traced: the periods decide the layout in memory.
    """

    covariates: Array  # [N, n, p]
    tiers: Array  # [N, n]
    period: Array  # [N]
    counts: Array  # [N]
    weights: Array | None  # [N]
    inequalities: Inequalities

    @property
    def n_periods(self) -> int:
        return self.inequalities.n_periods

    @staticmethod
    def from_choices(
        covariates: ArrayLike,
        chosen: ArrayLike,
        *,
        available: ArrayLike | None = None,
        period: ArrayLike | None = None,
        n_periods: int | None = None,
        counts: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        devices: Any = None,
    ) -> "Observations":
        """Best choices: `chosen [N]` is each case's pick, among `available [N, n]`. The rest is `from_rankings`'s."""
        values, faults = checked_covariates(covariates), Faults()
        n_cases, n = values.shape[:2]
        picks = faults.integers("chosen", chosen, (n_cases,))
        faults.refuse((picks < 0) | (picks >= n), f"has a chosen alternative outside 0 to {n - 1}")
        tiers = (picks[:, None] != np.arange(n)).astype(np.int8)
        if available is not None:
            offered = faults.integers("available", available, (n_cases, n)) != 0
            faults.refuse((~offered & (tiers == 0)).any(1), "chose an alternative that is not available")
            tiers = (tiers + 1) * offered - 1
        return assemble(values, tiers, period, n_periods, counts, weights, False, faults, devices)

    @staticmethod
    def from_rankings(
        covariates: ArrayLike,
        tiers: ArrayLike,
        *,
        period: ArrayLike | None = None,
        n_periods: int | None = None,
        counts: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        devices: Any = None,
    ) -> "Observations":
        """Rankings of any depth.

        Args:
            covariates: `[N, n, p]`. Those of an alternative that is not on offer are ignored, NaN included.
            tiers: `[N, n]` integers. Smaller is better, equal means order unknown, negative means not on offer:
                a best choice is `[1, 0, 1, 1]`, a top two `[1, 0, 2, 2]`, best and worst `[1, 0, 2, 1]`.
            period: `[N]` integers from 0, in any order. By default all cases share one period.
            n_periods: by default, up to the last period with a case.
            counts: `[N]`, how many times each case was observed.
            weights: `[N]` sampling weights, whose scale changes nothing.
            devices: to spread the cases over, such as `jax.devices()`. With several hosts, each passes its own cases.
        """
        values, faults = checked_covariates(covariates), Faults()
        places = faults.integers("tiers", tiers, values.shape[:2])
        faults.refuse((places < 0).all(1), "has no alternative on offer")
        return assemble(values, places, period, n_periods, counts, weights, True, faults, devices)


def require_observations(observations: object) -> None:
    if not isinstance(observations, Observations):
        raise InputError(f"observations must be Observations, not {type(observations).__name__}")


def assemble(
    covariates: Any,
    tiers: Any,
    period: Any,
    n_periods: int | None,
    counts: Any,
    weights: Any,
    may_tie: bool,
    faults: Faults,
    devices: Any = None,
) -> Observations:
    """Check what both constructors share. `may_tie` says whether traced tiers can hold a tie in the middle."""
    n_cases, mesh = len(covariates), mesh_of(devices)
    if mesh is not None and is_traced(covariates, tiers, counts, weights):
        raise InputError("observations are spread over devices outside jit, vmap and grad")
    if not is_traced(covariates, tiers):
        _require_finite(covariates, tiers)
    period, n_periods = checked_periods(period, n_periods, n_cases)
    n_periods = int(from_hosts(n_periods, mesh).max())
    if np.ptp(from_hosts([*covariates.shape[1:], float_dtype(covariates).itemsize, weights is None], mesh), 0).any():
        raise InputError("all hosts must have the same alternatives, coefficients and dtype, and all or none weights")
    counts = np.broadcast_to(np.int32(1), n_cases) if counts is None else faults.integers("counts", counts, (n_cases,))
    faults.refuse(counts < 0, "has a negative count")
    if weights is not None:
        weights = _shaped("weights", weights, (n_cases,))
        faults.refuse(~((weights >= 0) & (weights < np.inf)), "has a weight that is negative or not finite")
    scaled = None if weights is None else effective_weights(weights, counts, period, n_periods, mesh)
    inequalities = build_inequalities(covariates, tiers, period, n_periods, counts, scaled, may_tie, faults.none, mesh)
    return Observations(covariates, tiers, period, counts, weights, inequalities)


def with_effective_weights(observations: Observations, weights: Any) -> Observations:
    """With weights that are on their final scale already."""
    cases, old = (
        (observations.covariates, observations.tiers, np.asarray(observations.period)),
        observations.inequalities,
    )
    laid_out = build_inequalities(*cases, old.n_periods, observations.counts, weights, True, old.valid, old.mesh)
    return replace(observations, weights=weights, inequalities=laid_out)


def _require_finite(covariates: np.ndarray, tiers: np.ndarray) -> None:
    def faults(cases: slice) -> np.ndarray:
        return ~np.isfinite(covariates[cases]) & (tiers[cases] >= 0)[..., None]

    (faulty,) = in_chunks(lambda cases: [faults(cases).any((1, 2))], len(tiers), 4096)
    if faulty.any():
        case = int(faulty.argmax())
        _, alternative, column = np.argwhere(faults(slice(case, case + 1)))[0]
        raise InputError(f"case {case} has a covariate that is not finite: alternative {alternative}, column {column}")


def checked_periods(period: Any, n_periods: int | None, n_cases: int) -> tuple[Any, int]:
    """Each case's period and the number of periods, with their defaults filled in."""
    faults = Faults()
    if is_traced(period, n_periods):
        raise InputError("period and n_periods decide array shapes, so they cannot be traced: close over them instead")
    period = np.zeros(n_cases, np.int32) if period is None else faults.integers("period", period, (n_cases,))
    n_periods = int(period.max(initial=0)) + 1 if n_periods is None else int(n_periods)
    if n_periods < 1:
        raise InputError(f"n_periods must be at least 1, not {n_periods}")
    faults.refuse((period < 0) | (period >= n_periods), f"has a period outside 0 to {n_periods - 1}")
    return period, n_periods


def _host(value: Any) -> Any:
    return as_array(value) if is_traced(value) else np.asarray(value)


def checked_covariates(covariates: Any) -> Any:
    array = _host(covariates)
    if array.ndim != 3 or array.shape[1] < 2 or array.shape[2] < 1 or array.dtype.kind not in "biuf":
        raise InputError(
            "covariates must be numbers shaped [cases, alternatives, coefficients], with at least two alternatives,"
            f" not {array.dtype} shaped {array.shape}"
        )
    return array if array.dtype.kind == "f" else array.astype(float)


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    array = _host(value)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers shaped {shape}, not {array.dtype} shaped {array.shape}")
    return array
