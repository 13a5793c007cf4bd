"""The logit likelihood. It is concave and its Hessian is cheap, so every other model starts from its maximum."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.independent import CaseTerms, IndependentCases, OuterProduct
from jaxchoice.estimation.likelihood import Family, Likelihood
from jaxchoice.estimation.stages import Stages, log_probability, shares
from jaxchoice.models.logit import Logit
from jaxchoice.numerics import small
from jaxchoice.numerics.arrays import einsum


def untied_logit(cases: Cases) -> IndependentCases:
    """With its exact Hessian. For data with ties it is only a guide, but one that has a maximum when they do."""

    def observe(tiers: np.ndarray) -> tuple[Stages, int]:
        stages = Stages.untied(tiers)
        return stages, stages.cost * len(cases.covariates.index)

    return IndependentCases(cases, observe, _newton_block)


def _newton_block(
    coefficients: Array, covariates: Covariates, stages: Stages, mass: Array
) -> tuple[Array, Array, Array]:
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
    return (small.added(utilities * won) - log_total).sum(0), scores, curvature


def _tied_terms(utilities: Array, _: Array, stages: Stages) -> CaseTerms:
    values, pull_back = jax.vjp(lambda each: log_probability(each[..., None], stages)[..., 0], utilities)
    return CaseTerms(values, pull_back(jnp.ones_like(values))[0], utilities[:0])


def has_ties(cases: Cases) -> bool:
    """Whether any tier but the last holds several alternatives."""
    return bool(cases.hosts.max(len(Stages.of(cases.tiers).ties)))


class LogitFamily(Family):
    def likelihood(self, cases: Cases, people: People | None) -> Likelihood:
        def observe(tiers: np.ndarray) -> tuple[Stages, int]:
            stages = Stages.of(tiers)
            return stages, stages.cost

        return (
            IndependentCases(cases, observe, OuterProduct(_tied_terms, 0)) if has_ties(cases) else untied_logit(cases)
        )

    def choice_model(self, covariates: Covariates, parameters: np.ndarray, used: np.ndarray) -> Logit:
        return Logit(covariates.utilities(parameters).mT)
