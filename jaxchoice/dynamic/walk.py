"""A random walk in continuous time, seen through one Gaussian factor a period. Arrays come and go as NumPy's."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from scipy.linalg import block_diag

from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.driver import kalman_filter, kalman_smoother
from jaxchoice.dynamic.hyperparameters import LOG_DRIFT_SD
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.numerics.arrays import bucket
from jaxchoice.numerics.gaussian import Gaussian, Information

_filter, _smoother = jax.jit(kalman_filter), jax.jit(kalman_smoother)
_STEP = 0.5  # in a log drift variance, for the curvature of the evidence


class Walk(NamedTuple):
    """The hyperparameters, which hold at any times. With `dependence`, sites must have been adjusted by it."""

    initial_cov: np.ndarray
    drift_rate: np.ndarray  # the covariance of the change in one unit of time
    error_cov: np.ndarray
    dependence: Dependence | None = None
    tempering: np.ndarray | float = 0.0  # the log of the share of each coefficient's information that clusters leave
    rivals: tuple[np.ndarray, ...] = ()  # for `rescaled`: drifts that are one standard error off, two for each group

    def model(self, times: np.ndarray, prior: Gaussian | None = None) -> DynamicProbit:
        """The model in which EP makes sites, for cases at sorted `times`, from the `prior` of the first.

        EP overrates clustered cases. A drift that is smaller by as much keeps its path, along which the sites are
        made, near the true posterior's.
        """
        p, rate = len(self.initial_cov), self.rescaled(self.tempering).drift_rate
        start: Any = (np.zeros(p), self.initial_cov) if prior is None else prior
        steps: Any = np.eye(p), np.diff(times, prepend=times[0])[:, None, None] * rate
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

    def rescaled(self, log_factors: np.ndarray | float) -> Self:
        """With each coefficient's drift variance times a factor."""
        scale = np.exp(log_factors / 2)
        return self._replace(drift_rate=self.drift_rate * np.outer(scale, scale))

    def with_rivals(self, times: np.ndarray, sites: Information, drift_groups: Sequence[int]) -> Self:
        """For a drift that was learned from `sites`, one factor for each group. A negative group is held."""

        def log_evidence(log_factors: np.ndarray) -> float:
            return self.rescaled(log_factors)._run(_smoother, times, sites)[1]

        groups, rivals = np.array(drift_groups), []
        peak = log_evidence(0 * groups)
        for inside in groups == np.unique(groups[groups >= 0])[:, None]:
            curvature = (2 * peak - log_evidence(_STEP * inside) - log_evidence(-_STEP * inside)) / _STEP**2
            error = (max(curvature, 0) + LOG_DRIFT_SD**-2) ** -0.5
            rivals += [error * inside, -error * inside]
        return self._replace(rivals=tuple(rivals))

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
        """The covariance includes how far the mean moves with the drift's own error (Kass and Steffey 1989)."""
        mean, cov = self._run(kalman, times, sites)[0]
        for log_factors in self.rivals:
            move = self.rescaled(log_factors)._run(kalman, times, sites)[0].mean - mean
            cov = cov + move[:, :, None] * move[:, None] / 2
        if self.dependence is not None:
            cov = cov + self.dependence.overlap.lasting * self.dependence.taste_cov
        return Gaussian(mean, cov)

    def _run(self, kalman: Any, times: np.ndarray, sites: Information) -> tuple[Gaussian, float]:
        n_periods, p = sites.shift.shape
        times = padded_times(times)
        sites = _spread_over(sites, np.arange(n_periods), len(times))
        with jax.enable_x64(True):
            (mean, cov), log_normalisers = jax.device_get(kalman(*self.state_space(times, sites)))
        return Gaussian(mean[:n_periods, :p], cov[:n_periods, :p, :p]), float(log_normalisers.sum())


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
