"""The unified skew-normal (SUN) distribution: a Gaussian vector, given that m others, correlated with it, are positive.

That is exactly a probit's posterior, whose m others are the differences of utilities that were observed to be positive.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxchoice.errors import ConvergenceError, InputError
from jaxchoice.numerics import gaussian, linear
from jaxchoice.numerics.arrays import as_array, bucket, diagonal, dot, float_dtype, is_traced, require_finite, symmetric
from jaxchoice.numerics.covariances import require_covariance
from jaxchoice.numerics.gaussian import Gaussian
from jaxchoice.numerics.normal import CERTAIN
from jaxchoice.numerics.orthant import batched_log_orthant
from jaxchoice.numerics.truncated import Accepted, accept_reject
from jaxchoice.posterior.sites import Blocks

MOST_LATENT = 4096
_LEAST_ACCEPTANCE = 1e-3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SUN:
    """SUN(ξ, Ω, Δ, γ, Γ) in p dimensions with m latent ones, as Arellano-Valle and Azzalini write it.

    With `ω` the standard deviations of `Ω`, it is the law of `x ~ N(ξ, Ω)` given `z > 0`, where `z ~ N(γ, Γ)` and
    `cov(x, z) = ω Δ`.
    """

    xi: Array  # [p]
    omega: Array  # [p, p]: Ω
    delta: Array  # [p, m]
    gamma: Array  # [m]
    gamma_cov: Array  # [m, m]: Γ

    def log_normaliser(self) -> Array:
        """log Φ_m(γ; Γ). For a probit's posterior, it is the log marginal likelihood."""
        sun = self.checked()
        return batched_log_orthant(sun.gamma, sun.gamma_cov)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density at `value [..., p]`."""
        return _log_prob(self.checked(), as_array(value))

    def sample(self, key: Array, count: int) -> Array:
        """`[count, p]` exact independent draws, by the additive representation. Under `jit`, a failure is NaN."""
        result = additive_draws(key, self.checked(), count, _LEAST_ACCEPTANCE)
        if not is_traced(result) and np.isnan(result.draws).any():
            raise ConvergenceError(
                f"only {result.acceptance:.1g} of the proposals in {len(self.gamma)} latent dimensions are accepted;"
                " ExactSUN in `filter` or `bayesian_probit` goes on with weighted draws"
            )
        return result.draws

    def checked(self) -> "SUN":
        parts = [as_array(part) for part in vars(self).values()]
        sun = SUN(*(part.astype(float_dtype(*parts)) for part in parts))
        p, m = sun.xi.size, sun.gamma.size
        if [part.shape for part in parts] != [(p,), (p, p), (p, m), (m,), (m, m)]:
            raise InputError(f"a SUN's shapes must be [p], [p, p], [p, m], [m], [m, m], not {[x.shape for x in parts]}")
        if not is_traced(sun):
            xi, omega, delta, gamma, gamma_cov = map(np.asarray, vars(sun).values())
            require_finite("xi and gamma", np.concatenate([xi, gamma]))
            require_covariance("gamma_cov", gamma_cov)
            cross = np.sqrt(np.abs(np.diag(omega)))[:, None] * delta
            require_covariance(
                "the joint covariance of omega, delta and gamma_cov",
                np.block([[omega, cross], [cross.T, gamma_cov]]),
                True,
            )
        return sun

    @property
    def cross_cov(self) -> Array:
        return jnp.sqrt(diagonal(self.omega))[:, None] * self.delta

    def given(self, latent: Array) -> Gaussian:
        """The Gaussian part of the additive representation, for each truncated part in `latent [count, m]`."""
        gain = linear.solve(self.gamma_cov, self.cross_cov.T)[0]
        return Gaussian(self.xi + dot(latent - self.gamma, gain), symmetric(self.omega - dot(self.cross_cov, gain)))


@jax.jit
def _log_prob(sun: SUN, value: Array) -> Array:
    gain = linear.solve(sun.omega, sun.cross_cov)[0]
    skew = batched_log_orthant(sun.gamma + dot(value - sun.xi, gain), sun.gamma_cov - dot(sun.cross_cov.T, gain))
    return (
        gaussian.log_density(Gaussian(sun.xi, sun.omega), value) + skew - batched_log_orthant(sun.gamma, sun.gamma_cov)
    )


@jax.jit(static_argnames="count")
def additive_draws(key: Array, sun: SUN, count: int, least_acceptance: float) -> Accepted:
    latent_key, gaussian_key = jax.random.split(key)
    sun = sun if sun.gamma.size else padded(sun, 1)
    latent = accept_reject(latent_key, sun.gamma, sun.gamma_cov, count, least_acceptance)
    return latent._replace(draws=gaussian.draw(gaussian_key, sun.given(latent.draws), count))


def padded(sun: SUN, least: int = 32) -> SUN:
    """The same law, with latent dimensions that are always positive added up to a round number."""
    xp, m = (jnp if is_traced(sun) else np), len(sun.gamma)
    extra = max(bucket(m, steps=1), least) - m
    ones = xp.diag((xp.arange(m + extra) >= m).astype(sun.gamma.dtype))
    gamma = xp.pad(sun.gamma, (0, extra), constant_values=CERTAIN)
    return SUN(
        sun.xi, sun.omega, xp.pad(sun.delta, ((0, 0), (0, extra))), gamma, xp.pad(sun.gamma_cov, (0, extra)) + ones
    )


class Joint(NamedTuple):
    """The coefficients and all observed differences of utilities, jointly Gaussian before their signs are known.

    It takes NumPy arrays as well, since a state that grows would compile again at every step.
    """

    state: Gaussian
    latent: Gaussian
    cross_cov: Any  # [p, m]

    @staticmethod
    def of(prior: Gaussian) -> "Joint":
        return Joint(prior, Gaussian(prior.mean[:0], prior.cov[:0, :0]), prior.cov[:, :0])

    def moved(self, transition: Any, drift_cov: Any) -> "Joint":
        state = Gaussian(transition @ self.state.mean, transition @ self.state.cov @ transition.T + drift_cov)
        return Joint(state, self.latent, transition @ self.cross_cov)

    def observing(self, design: Any, noise: Any, offset: Any = 0) -> "Joint":
        """With `design @ state + offset + N(0, noise)` positive too."""
        xp = design.__array_namespace__()
        with jax.default_matmul_precision("highest"):
            own, earlier, mean = self.state.cov @ design.T, design @ self.cross_cov, design @ self.state.mean + offset
            cov = xp.block([[self.latent.cov, earlier.T], [earlier, design @ own + noise]])
        return Joint(
            self.state, Gaussian(xp.concatenate([self.latent.mean, mean]), cov), xp.hstack([self.cross_cov, own])
        )

    def sun(self) -> SUN:
        sd, scale = self.latent.cov.diagonal() ** 0.5, self.state.cov.diagonal() ** 0.5
        delta = self.cross_cov / sd / (scale + (scale == 0))[:, None]
        return SUN(*self.state, delta, self.latent.mean / sd, self.latent.cov / sd / sd[:, None])


def stacked(design: Any, noise: Any) -> tuple[Any, Any]:
    """From blocks `[K, p, d, B]` and `[K, d, d, B]` to one row for each inequality, and their block diagonal noise."""
    xp, (n_blocks, p, d, size) = design.__array_namespace__(), design.shape
    each = xp.moveaxis(noise, -1, 1).reshape(-1, d, 1, d) * xp.eye(n_blocks * size, dtype=noise.dtype)[:, None, :, None]
    return design.transpose(0, 3, 2, 1).reshape(-1, p), each.reshape(n_blocks * size * d, n_blocks * size * d)


def latent_size(blocks: Blocks) -> int:
    return int(np.sum(np.asarray(blocks.multiplicity)[:, None] * (np.asarray(blocks.levels) >= 0)))


def observed_rows(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """`stacked` on the host, with each observation as often as it counts, and no padding."""
    block, slot = np.indices(blocks.share.shape).reshape(2, -1).repeat(np.ravel(blocks.multiplicity).astype(int), 1)
    design, noise, levels = (np.asarray(part)[block, ..., slot, None] for part in blocks[:3])
    rows, cov = stacked(design, noise)
    active = levels.ravel() >= 0
    return rows[active], cov[np.ix_(active, active)]
