"""A random walk in continuous time, seen through one Gaussian factor a period. Arrays come and go as NumPy's."""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.linalg import block_diag

from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.driver import kalman_filter, kalman_smoother
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.arrays import bucket
from jaxchoice.numerics.gaussian import Gaussian, Information

_filter, _smoother = jax.jit(kalman_filter), jax.jit(kalman_smoother)


class Walk(NamedTuple):
    """The hyperparameters, which hold at any times. With `dependence`, sites must have been adjusted by it."""

    initial_cov: np.ndarray
    drift_rate: np.ndarray  # the covariance of the change in one unit of time
    error_cov: np.ndarray
    dependence: Dependence | None = None

    def model(self, times: np.ndarray, prior: Gaussian | None = None) -> DynamicProbit:
        """For independent cases at sorted `times`, from the `prior` of the first."""
        p = len(self.initial_cov)
        start: Any = (np.zeros(p), self.initial_cov) if prior is None else prior
        steps: Any = np.eye(p), np.diff(times, prepend=times[0])[:, None, None] * self.drift_rate
        return DynamicProbit(start[0], start[1], steps[0], steps[1], self.error_cov)  # type: ignore[arg-type]

    def state_space(self, times: np.ndarray, sites: Information) -> tuple[DynamicProbit, Information]:
        """With dependence, the state is the coefficients and then the sample's fading offset. Sites see their sum."""
        if self.dependence is None:
            return self.model(times), sites
        _, fading, lifetime = self.dependence.overlap
        offset_cov, eye = fading * self.dependence.taste_cov, np.eye(len(self.initial_cov))
        gaps = np.diff(times, prepend=times[0])[:, None, None]
        kept, zero = np.exp(-gaps / lifetime), 0 * eye
        parts: Any = (
            np.zeros(2 * len(eye)),
            block_diag(self.initial_cov, offset_cov),
            block_diag(eye, zero) + kept * block_diag(zero, eye),
            gaps * block_diag(self.drift_rate, zero) + (1 - kept**2) * block_diag(zero, offset_cov),
            self.error_cov,
        )
        doubled: Any = np.tile(sites.precision, (2, 2)), np.tile(sites.shift, 2)
        return DynamicProbit(*parts), Information(*doubled)

    def filtered(self, times: np.ndarray, sites: Information) -> Gaussian:
        return self._posterior(_filter, times, sites)

    def smoothed(self, times: np.ndarray, sites: Information) -> Gaussian:
        return self._posterior(_smoother, times, sites)

    def at(self, wanted: np.ndarray, times: np.ndarray, sites: Information, smoothed: Gaussian) -> Gaussian:
        """The smoothed state at any `wanted` times. Beyond either end, the walk goes on from that end."""
        inside = np.clip(wanted, times[0], times[-1])
        grid = np.union1d(times, inside)
        if len(grid) > len(times):
            # A time between two periods is an empty period.
            smoothed = self.smoothed(grid, _spread_over(sites, np.searchsorted(grid, times), len(grid)))
        index = np.searchsorted(grid, inside)
        beyond = np.abs(wanted - inside)[:, None, None] * self.drift_rate
        return Gaussian(smoothed.mean[index], smoothed.cov[index] + beyond)

    def _posterior(self, kalman: Any, times: np.ndarray, sites: Information) -> Gaussian:
        n_periods, p = sites.shift.shape
        times = padded_times(times)
        sites = _spread_over(sites, np.arange(n_periods), len(times))
        with jax.enable_x64(True):
            mean, cov = jax.device_get(kalman(*self.state_space(times, sites))[0])
        level_cov = 0 if self.dependence is None else self.dependence.overlap.lasting * self.dependence.taste_cov
        return Gaussian(mean[:n_periods, :p], cov[:n_periods, :p, :p] + level_cov)


def padded_times(times: np.ndarray) -> np.ndarray:
    """The last time repeated, for empty periods that spare a growing series from compiling at every length."""
    return np.pad(times, (0, max(bucket(len(times), steps=2), 8) - len(times)), "edge")


def _spread_over(sites: Information, positions: np.ndarray, n_periods: int) -> Information:
    """`sites` at their `positions` among periods that are otherwise empty."""

    def spread(part: np.ndarray) -> np.ndarray:
        result = np.zeros((n_periods, *part.shape[1:]))
        result[positions] = part
        return result

    return jax.tree.map(spread, sites)
