"""Newton's method within bounds, judged by the gradient. No step depends on the parameters' units.

Most likelihoods have no cheap Hessian, and compiling one takes longer than a whole fit. They search with the scores'
outer product and then BFGS, and are judged by a Hessian from differences of their exact gradient.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_MOST_TRIALS = 25
_DIFFERENCE = 1e-5  # in standard errors
_SADDLE = -1e-3  # an eigenvalue of the curvature, scaled to a unit diagonal


class Evaluation(NamedTuple):
    value: float
    gradient: np.ndarray
    curvature: np.ndarray  # minus the Hessian, or a positive stand-in for it


Objective = Callable[[np.ndarray], Evaluation]


class Bounds(NamedTuple):
    """A fixed parameter has equal bounds."""

    lower: np.ndarray
    upper: np.ndarray

    def inside(self, point: np.ndarray) -> np.ndarray:
        return (point > self.lower) & (point < self.upper)

    def blocked(self, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return ((point <= self.lower) & (direction <= 0)) | ((point >= self.upper) & (direction >= 0))


class Optimum(NamedTuple):
    point: np.ndarray
    evaluation: Evaluation
    step: np.ndarray  # that Newton's method would take next
    converged: bool


def scaled_eigen(curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues at a unit diagonal, and directions in which `curvature` has those values."""
    scale = np.sqrt(np.abs(curvature.diagonal()))
    scale[scale == 0] = 1
    values, vectors = np.linalg.eigh(curvature / scale / scale[:, None])
    return values, vectors / scale[:, None]


def _newton_step(point: np.ndarray, at: Evaluation, bounds: Bounds) -> tuple[np.ndarray, np.ndarray | None]:
    """The step of the parameters that no bound holds back, and a direction that curves upwards, if there is one."""
    moving = ~bounds.blocked(point, at.gradient)
    while True:
        values, reduced = scaled_eigen(at.curvature[moving][:, moving])
        directions = np.zeros((len(point), len(values)))
        directions[moving] = reduced
        step = directions @ (at.gradient @ directions / np.maximum(np.abs(values), 1e-14))
        if not (held := moving & bounds.blocked(point, step)).any():
            return step, directions[:, 0] if values.min(initial=0) < _SADDLE else None
        moving &= ~held


def _line_search(
    objective: Objective, point: np.ndarray, at: Evaluation, step: np.ndarray, bounds: Bounds, noise: float
) -> tuple[np.ndarray, Evaluation] | None:
    edge, slope = np.where(step > 0, bounds.upper, bounds.lower), at.gradient @ step
    room = np.divide(edge - point, step, out=np.full(len(step), np.inf), where=step != 0)
    length, found = min(room.min(), 1.0), None
    may_extend = True
    for _ in range(_MOST_TRIALS if length > 0 else 0):
        trial = np.where(room <= length, edge, point + length * step)
        there = objective(trial)
        rise, new_slope = there.value - at.value, there.gradient @ step
        finite = np.isfinite(rise + there.curvature.sum())
        if found is not None and not (finite and there.value > found[1].value):
            break
        # Near the top, noise hides the rise in the value, but the slope still shows it (Hager and Zhang 2005).
        hidden = rise >= -noise - 1e-13 * abs(at.value) and new_slope >= -0.9 * slope
        if finite and (rise > 1e-4 * length * slope or hidden):
            found = trial, there
            if not may_extend or new_slope < 0.8 * slope or length == room.min():
                break
            length = min(4 * length, room.min())
        else:
            peak = slope * length / (2 * (slope * length - rise)) if finite else 0.1
            length, may_extend = length * min(max(peak, 0.05), 0.6), False
    return found


def _bfgs(curvature: np.ndarray, move: np.ndarray, drop: np.ndarray) -> np.ndarray:
    """With Powell's damping, which keeps the curvature positive."""
    expected = curvature @ move
    if (assumed := move @ expected) <= 0:
        return curvature
    if (found := move @ drop) < 0.2 * assumed:
        drop = expected + (drop - expected) * 0.8 * assumed / (assumed - found)
    return curvature + np.outer(drop, drop) / (move @ drop) - np.outer(expected, expected) / assumed


def _differenced(objective: Objective, point: np.ndarray, at: Evaluation, bounds: Bounds) -> Evaluation:
    """`at` with minus the Hessian of the parameters that are not fixed."""
    curvature, information = np.zeros_like(at.curvature), np.abs(at.curvature.diagonal())
    gradient = objective(point).gradient
    for k in np.flatnonzero(bounds.lower < bounds.upper):
        # A parameter that hardly matters would otherwise be sent far away.
        size = max(_DIFFERENCE / np.sqrt(max(information[k], 1e-4 / (1 + point[k] ** 2))), 1e-9 * abs(point[k]))
        moved = point.copy()
        moved[k] += size if point[k] + size <= bounds.upper[k] else -size
        curvature[k] = (gradient - objective(moved).gradient) / (moved[k] - point[k])
    return at._replace(curvature=(curvature + curvature.T) / 2)


def _regularised(at: Evaluation) -> Evaluation:
    """Few units leave an outer product singular."""
    return at._replace(curvature=at.curvature + 1e-6 * np.diag(at.curvature.diagonal()))


def _carried(
    old: Evaluation, new: Evaluation, move: np.ndarray, staleness: float | None, tolerance: float
) -> Evaluation:
    """`new` with the best curvature at hand: a Hessian from close by, far out its own, and in between BFGS."""
    if staleness is not None and staleness <= 100 * tolerance:
        return new._replace(curvature=old.curvature)
    if staleness is None and new.value - old.value > 2:
        return _regularised(new)
    return new._replace(curvature=_bfgs(old.curvature, move, old.gradient - new.gradient))


def _leave_saddle(
    objective: Objective, point: np.ndarray, at: Evaluation, upwards: Any, bounds: Bounds, least_gain: float
) -> tuple[np.ndarray, Evaluation] | None:
    found = _line_search(objective, point, at, upwards if at.gradient @ upwards >= 0 else -upwards, bounds, 0)
    return found if found is not None and found[1].value - at.value > least_gain else None


def maximize(
    objective: Objective,
    start: np.ndarray,
    bounds: Bounds,
    tolerance: float,
    *,
    hessian: str,
    noise: float = 0.0,
    probe: Objective | None = None,
    first: Evaluation | None = None,
    most_steps: int = 400,
) -> Optimum:
    """Climb until a Newton step would gain less than `tolerance`.

    Args:
        hessian: "exact" if the objective gives it, "differences" to judge by those, or "never" for a rough search.
        noise: how far the value may be from the integral of the gradient.
        probe: a cheaper objective that is accurate enough for the differences.
        first: the objective at `start`, with minus its Hessian, if they are known.
    """
    point, at = start, objective(start) if first is None else first
    step = np.zeros_like(point)
    # What the search has gained since its curvature was the Hessian; None if it never was.
    staleness = 0.0 if hessian == "exact" or first is not None else None
    at = _regularised(at) if staleness is None else at
    for turn in range(1, most_steps + 1):
        if not np.isfinite(at.value + at.curvature.sum()):
            break
        step, upwards = _newton_step(point, at, bounds)
        gain, fresh = at.gradient @ step / 2, staleness is not None and staleness <= 100 * tolerance
        if gain <= tolerance and (fresh or hessian == "never"):
            at_saddle = upwards is not None and hessian == "differences"
            if (
                not at_saddle
                or (higher := _leave_saddle(objective, point, at, upwards, bounds, tolerance + noise)) is None
            ):
                return Optimum(point, at, step, True)
            point, at, staleness = higher[0], _regularised(higher[1]), None
            continue
        # BFGS learns a curved ridge too slowly, so now and then the Hessian is measured anyway.
        due = hessian == "differences" and turn % (20 + len(point)) == 0 and staleness != 0
        found = None if gain <= tolerance or due else _line_search(objective, point, at, step, bounds, noise)
        if found is None and (staleness == 0 or hessian == "never"):
            break
        if found is None:
            at, staleness = _differenced(probe or objective, point, at, bounds), 0.0
        elif hessian == "exact":
            point, at = found
        else:
            staleness = None if staleness is None else staleness + gain
            point, at = found[0], _carried(at, found[1], found[0] - point, staleness, tolerance)
    return Optimum(point, at, step, False)
