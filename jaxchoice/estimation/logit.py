"""The logit likelihood. It is concave and its Hessian is cheap, so every other model starts from its maximum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.likelihood import BlockLikelihood, CaseTerms, Family, KernelLikelihood, Likelihood, packed
from jaxchoice.estimation.stages import Stages, log_probability, shares
from jaxchoice.models.logit import Logit
from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import einsum


class UntiedLogit(BlockLikelihood):
    """With its exact Hessian. For data with ties it is only a guide, but one that has a maximum when they do."""

    def __init__(self, cases: Cases) -> None:
        def observe(tiers: np.ndarray) -> tuple[Stages, int]:
            stages = Stages.untied(tiers)
            return stages, stages.cost * len(cases.covariates.index)

        super().__init__(cases, observe)

    def _block(self, point: np.ndarray, covariates: Covariates, observed: Any, mass: Array) -> tuple[Array, Array]:
        return _newton_block(point, covariates, observed, mass)


@jax.jit
def _newton_block(coefficients: Array, covariates: Covariates, stages: Stages, mass: Array) -> tuple[Array, Array]:
    (values, index), size = covariates, len(coefficients)
    utilities = covariates.utilities(coefficients)[:, None]
    won, beaten = stages.contests(stages.winners)
    chances, log_total = shares(utilities, won | beaten)
    chances = small.stored(chances)
    exposure = chances.sum(1)
    scores = covariates.transposed(won.sum(1) - exposure, size)
    # Each stage adds the covariance of its covariates. Only those of one alternative meet in the second moment.
    means = covariates.transposed(chances, size).reshape(size, -1)
    moments = einsum("kjc,ljc->klj", values * (exposure * mass), values)
    second = jnp.zeros((size + 1, size + 1), mass.dtype).at[index[:, None], index].add(moments)[:size, :size]
    curvature = second - einsum("ac,bc->ab", means * jnp.tile(mass, len(log_total)), means)
    return packed((small.added(utilities * won) - log_total).sum(0), scores, curvature, mass)


def _tied_terms(utilities: Array, _: Array, stages: Stages) -> CaseTerms:
    values, pull_back = jax.vjp(lambda each: log_probability(each[..., None], stages)[..., 0], utilities)
    return CaseTerms(values, pull_back(jnp.ones_like(values))[0], utilities[:0])


def has_ties(tiers: np.ndarray) -> bool:
    """Whether any tier but the last holds several alternatives."""
    return bool(len(Stages.of(tiers).ties))


class LogitFamily(Family):
    def likelihood(self, cases: Cases, people: People | None) -> Likelihood:
        def observe(tiers: np.ndarray) -> tuple[Stages, int]:
            stages = Stages.of(tiers)
            return stages, stages.cost

        return KernelLikelihood(cases, observe, _tied_terms) if has_ties(cases.tiers) else UntiedLogit(cases)

    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> Logit:
        return Logit(covariates.utilities(parameters).mT)
