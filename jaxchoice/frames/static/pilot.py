"""The logit that comes before every static fit. It finds what the data cannot identify, and gives the start."""

from typing import NamedTuple

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.estimation.cases import Cases
from jaxchoice.estimation.covariance import inverse
from jaxchoice.estimation.independent import IndependentCases
from jaxchoice.estimation.likelihood import TOLERANCE
from jaxchoice.estimation.logit import LogitFamily, untied_logit
from jaxchoice.estimation.search import Bounds, Evaluation, Objective, Optimum, maximize
from jaxchoice.estimation.separation import separating
from jaxchoice.estimation.stages import beat_another
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.formula import Part
from jaxchoice.frames.identification import require_distinct, require_variation
from jaxchoice.frames.sample import Sample

_REMEDY = "pass penalty=1.0 (--penalty 1), a weak prior that keeps it finite"


class Pilot(NamedTuple):
    likelihood: IndependentCases
    optimum: Optimum
    precision: np.ndarray  # of the penalty
    spread: np.ndarray  # the size at which each coefficient spreads the utilities by about 1


def fit_pilot(sample: Sample, cases: Cases, fixed: np.ndarray, penalty: float) -> Pilot:
    """`fixed` holds NaN for the free coefficients."""
    likelihood, free, zero = untied_logit(cases), np.isnan(fixed), np.zeros(len(fixed))
    at_zero = likelihood.evaluate(zero)
    information = at_zero.curvature / sample.nobs
    _require_identified(sample, cases, information, free)
    precision = penalty * information * np.outer(free, free)

    def objective(point: np.ndarray) -> Evaluation:
        return LogitFamily().penalized(likelihood.evaluate(point), point, precision)

    point = _approach(objective, fixed, at_zero.curvature, sample.nobs) if np.nan_to_num(fixed).any() else zero
    first = None if point.any() or penalty else at_zero
    optimum = maximize(objective, point, _holding(fixed), TOLERANCE, hessian="exact", first=first)
    if not penalty and (runaway := separating(likelihood.cases, optimum, at_zero.curvature, free)).any():
        raise _separation(sample, runaway)
    # The last step costs nothing, and doubles the digits.
    optimum = optimum._replace(point=optimum.point + optimum.converged * optimum.step)
    return Pilot(likelihood, optimum, precision, 1 / np.sqrt(np.maximum(information.diagonal(), 1e-200)))


def _holding(fixed: np.ndarray) -> Bounds:
    return Bounds(np.nan_to_num(fixed, nan=-np.inf), np.nan_to_num(fixed, nan=np.inf))


def _approach(objective: Objective, fixed: np.ndarray, at_zero: np.ndarray, nobs: int) -> np.ndarray:
    """A start near the maximum. Large fixed values grow by stages, since saturated probabilities have no curvature."""

    def damped(point: np.ndarray) -> Evaluation:
        evaluation = objective(point)
        return evaluation._replace(curvature=evaluation.curvature + 1e-8 * at_zero)

    free, point = np.isnan(fixed), np.nan_to_num(fixed)
    point[free] = -(inverse(at_zero, free) @ at_zero @ point)[free]
    stages = int(np.log2(max(point @ at_zero @ point / nobs, 1)) / 2)
    point = point / 2**stages
    for stage in range(stages, 0, -1):
        point = 2 * maximize(damped, point, _holding(fixed / 2**stage), 0.01, hessian="exact").point
    return maximize(damped, point, _holding(fixed), 0.01, hessian="exact").point


def _require_identified(sample: Sample, cases: Cases, information: np.ndarray, free: np.ndarray) -> None:
    design, (values, index) = sample.design, cases.covariates
    if not np.isfinite(information).all():
        name = design.names[np.isfinite(information.diagonal()).argmin()]
        raise InputError(f"{name} has values too large to square: rescale it")
    written = np.concatenate([np.abs(term.values).max(initial=0).repeat(len(term.names)) for term in design.terms])
    centred = np.zeros(len(free) + 1)
    np.maximum.at(centred, index, np.abs(values).max(-1))
    written, centred = sample.hosts.max(written), sample.hosts.max(centred)
    vanished = centred[:-1] <= 1e-12 * written
    flat = free & (vanished | (information.diagonal() <= 1e-14 * centred[:-1] ** 2))
    if flat.any():
        term = design.terms[design.term_of[flat.argmax()]]
        own = term.spread(design.available)[..., term.names.index(design.names[flat.argmax()])]
        require_variation(design, flat, term.term.part is not Part.GENERIC and vanished[flat.argmax()] and own.any())
    require_distinct(np.array(design.names)[free], information[free][:, free])


def _separation(sample: Sample, runaway: np.ndarray) -> InputError:
    tiers = sample.tiers[sample.mass > 0]
    best = np.where(tiers < 0, tiers.max(), tiers).min(1, keepdims=True)
    wins, loses = beat_another(tiers.T).any(1), (tiers > best).any(0)
    wins, loses = sample.hosts.max([wins, loses])
    extremes = {
        "always ranked last" if sample.ranked else "never chosen": loses & ~wins,
        "always ranked first" if sample.ranked else "always chosen": wins & ~loses,
    }
    for fate, flagged in extremes.items():
        if flagged.any() and sample.coding.formula.has_constants:
            return InputError(
                f"{quoted(sample.coding.alternatives[flagged.argmax()])} is {fate} where it is on offer, so its"
                f" constant has no finite estimate: leave it out, or {_REMEDY}"
            )
    return InputError(
        f"some outcomes are predicted perfectly by {', '.join(np.array(sample.design.names)[runaway])} (separation),"
        f" so the estimate is not finite: drop the term, or {_REMEDY}"
    )
