"""Maxima on the edge of a model, where the usual standard errors do not hold, and ridges, where nothing does."""

from typing import NamedTuple, Self

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.estimation import covariance
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.probit import ProbitFamily
from jaxchoice.estimation.search import Bounds, Optimum

# A pivot counts as zero if moving it there would cost less log likelihood than this.
_NEGLIGIBLE = 0.005
_SINGULAR = 1e-4  # a covariance's smallest eigenvalue over its largest


class Edges(NamedTuple):
    held: np.ndarray  # flags for the parameters that get no standard error
    notes: list[str]

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size, bool), [])


def examine(family: Family, optimum: Optimum, bounds: Bounds, names: list[str], n_coefficients: int) -> Edges:
    """Raises if the likelihood has a ridge that no boundary explains."""
    point, curvature, free = optimum.point, optimum.evaluation.curvature, bounds.lower < bounds.upper
    if not optimum.converged:
        return Edges.none(len(names))
    held = free & ~bounds.inside(point)
    if isinstance(family, MixedFamily):
        rows, columns = family.places
        vanished = (rows == columns) & (point**2 * curvature.diagonal() / 2 < _NEGLIGIBLE)[n_coefficients:]
        held[n_coefficients:] = vanished & free[n_coefficients:]
        # Below a pivot of zero, a column can be rotated into the later ones.
        idle = np.pad(np.isin(columns, columns[held[n_coefficients:]]), (n_coefficients, 0)) & free & ~held
    else:
        idle = np.zeros(len(names), bool)
    notes = [_boundary_note(family, names[k], point[k] >= bounds.upper[k]) for k in np.flatnonzero(held)]
    idle |= covariance.flat_parameters(curvature, free & ~held & ~idle, n_coefficients)
    if idle.any():
        listed = ", ".join(np.array(names)[idle])
        if not held.any():
            remedy = "keep the errors independent" if isinstance(family, ProbitFamily) else "simplify the model"
            raise InputError(
                f"the data cannot identify {listed}: add a covariate that varies between alternatives and cases, fix"
                f" the parameter, or {remedy}"
            )
        notes.append(f"On that boundary the data do not identify {listed}. Other standard errors hold these still.")
    elif isinstance(family, ProbitFamily) and len(family.places[0]) and not held.any():
        spectrum = np.linalg.svd(family.root(point[n_coefficients:]), compute_uv=False) ** 2
        if spectrum[-1] < _SINGULAR * spectrum[0]:
            notes.append("The error covariance is all but singular, so the standard errors are not to be trusted.")
    return Edges(held | idle, notes)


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
