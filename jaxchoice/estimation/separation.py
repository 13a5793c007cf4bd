"""Separation: a direction in which the coefficients can grow for ever, and contradict no observation."""

import numpy as np

from jaxchoice.estimation.cases import Cases
from jaxchoice.estimation.search import Optimum, scaled_eigen
from jaxchoice.estimation.stages import Stages

_FADED = 1e-6  # the share of its curvature at zero that a runaway direction has left, at most


def _separates(cases: Cases, direction: np.ndarray) -> bool:
    change = cases.covariates.utilities(direction)
    sizes = cases.covariates._replace(values=np.abs(cases.covariates.values)).utilities(np.abs(direction))
    rounding = 1e-6 * sizes.max(0)
    stages, loses, gains = Stages.untied(cases.tiers), False, False
    for winner in stages.winners[:, None]:
        beaten = (stages.tiers > np.take_along_axis(stages.tiers, winner, 0)) & (winner >= 0) & (cases.mass > 0)
        margins = (np.take_along_axis(change, winner, 0) - change) * beaten
        loses, gains = loses or bool((margins < -rounding).any()), gains or bool((margins > rounding).any())
    loses, gains = cases.hosts.max([loses, gains])
    return gains and not loses


def separating(cases: Cases, optimum: Optimum, at_zero: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Flags for as few coefficients as separate the data; none if the logit's `optimum` is a true maximum.

    Newton's method also stops on separated data, once the slope has faded. Its next step then points the way out.
    `at_zero` is the curvature where all coefficients are zero.
    """
    nothing = np.zeros(len(free), bool)
    values, directions = scaled_eigen(at_zero[free][:, free])
    whitening = directions / np.sqrt(values)
    if (
        np.linalg.eigvalsh(whitening.T @ optimum.evaluation.curvature[free][:, free] @ whitening).min(initial=1)
        > _FADED
    ):
        return nothing
    for direction in (optimum.step, optimum.point * free):
        sizes = np.abs(direction) * np.sqrt(at_zero.diagonal())
        order = np.argsort(-sizes)[: np.sum(sizes > 1e-6 * sizes.max())]
        if not _separates(cases, direction * np.isin(np.arange(len(free)), order)):
            continue
        for count in sorted({*range(1, min(len(order), 10)), len(order)}):
            if _separates(cases, direction * (kept := np.isin(np.arange(len(free)), order[:count]))):
                return kept
    return nothing
