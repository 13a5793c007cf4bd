"""Maxima on the edge of a model, where the usual standard errors do not hold, and ridges, where nothing does."""

from typing import NamedTuple, Self

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.estimation import covariance
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.probit import ProbitFamily
from jaxchoice.estimation.search import Bounds, Objective, Optimum

# A pivot counts as zero if moving it there would cost less log likelihood than this.
_NEGLIGIBLE = 0.005
_LEAST_DROP = 0.02  # in log likelihood, when all utilities double
_SINGULAR = 1e-4  # a covariance's smallest eigenvalue over its largest


class Edges(NamedTuple):
    held: np.ndarray  # flags for the parameters that get no standard error
    notes: list[str]

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size, bool), [])


def examine(family: Family, optimum: Optimum, bounds: Bounds, names: list[str], spread: np.ndarray) -> Edges:
    """Raises if the likelihood has a ridge that no boundary explains. `spread` is the pilot's."""
    point, curvature, free = optimum.point, optimum.evaluation.curvature, bounds.lower < bounds.upper
    n_coefficients, sizes = len(spread), family.shape_sizes(spread)
    held, idle = free & ~bounds.inside(point), np.zeros(len(names), bool)
    if isinstance(family, MixedFamily):
        (rows, columns), pivots = family.places, point[n_coefficients:]
        cost = pivots**2 * curvature.diagonal()[n_coefficients:] / 2
        vanished = (rows == columns) & (np.abs(pivots) < sizes / 2) & (cost < _NEGLIGIBLE) & free[n_coefficients:]
        held[n_coefficients:] |= vanished
        # Below a pivot of zero, a column can be rotated into the later ones.
        idle = np.pad(np.isin(columns, columns[vanished]), (n_coefficients, 0)) & free & ~held
    notes = [_boundary_note(family, names[k], point[k] >= bounds.upper[k]) for k in np.flatnonzero(held)]
    idle |= covariance.flat_parameters(curvature, free & ~held & ~idle, sizes)
    if idle.any():
        listed = ", ".join(np.array(names)[idle])
        if not held.any():
            remedy = "keep the errors independent" if isinstance(family, ProbitFamily) else "simplify the model"
            raise InputError(
                f"the data cannot identify {listed}: add a covariate that varies between alternatives and cases, fix"
                f" the parameter, or {remedy}. If another start ends elsewhere, this was only a plateau"
            )
        notes.append(
            f"On that boundary the data do not identify {listed}. Other standard errors hold these still, and"
            " another start may find a higher maximum."
        )
    elif isinstance(family, ProbitFamily) and len(family.places[0]) and not held.any():
        spectrum = np.linalg.svd(family.root(point[n_coefficients:]), compute_uv=False) ** 2
        if spectrum[-1] < _SINGULAR * spectrum[0]:
            notes.append("The error covariance is all but singular, so the standard errors are not to be trusted.")
    return Edges(held | idle, notes)


def require_finite_scale(
    family: Family, objective: Objective, optimum: Optimum, bounds: Bounds, spread: np.ndarray
) -> None:
    """Random coefficients can take the errors' place. The likelihood then rises for ever as all of them grow."""
    if not isinstance(family, MixedFamily):
        return
    larger = family.doubled(optimum.point)
    can_grow = ((bounds.lower <= larger) & (larger <= bounds.upper)).all()
    # Doubling utilities that are next to nothing changes little too.
    sizes = np.concatenate(
        [family.typical(larger[: len(spread)])[0] / spread, larger[len(spread) :] / family.shape_sizes(spread)]
    )
    if can_grow and np.abs(sizes).max() > 2 and objective(larger).value > optimum.evaluation.value - _LEAST_DROP:
        raise InputError(
            "the data do not bound the size of the coefficients: their variation between people leaves nothing for the"
            " logit's errors to explain. Make fewer of them random, fix one, or pass penalty=1.0 (--penalty 1)"
        )


def _boundary_note(family: Family, name: str, upper: bool) -> str:
    if isinstance(family, ProbitFamily):
        meaning = "the error covariance is singular. Independent errors may suit these data better"
    elif isinstance(family, MixedFamily):
        meaning = "the coefficients' covariance is singular" if family.correlated else "the data show no variation"
    elif name.startswith("alpha:"):
        meaning = f"the alternative belongs {'to none of its later nests' if upper else 'to its other nests only'}"
    elif upper:
        meaning = "at 1 a nest has no effect, and above 1 the model would not come from utilities"
    else:
        meaning = "the nest's errors are as good as equal"
    return f"{name} stopped at its boundary, so it has no standard error: {meaning}."
