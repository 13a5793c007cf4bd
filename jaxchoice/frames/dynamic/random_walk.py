"""The default model of a table: standard coefficients on a random walk in continuous time."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from jaxchoice.frames.coding import Design
from jaxchoice.frames.formula import Part
from jaxchoice.frames.scaling import PRIOR_SD, Scaling

# In standard coordinates, where the errors have a standard deviation of 1.
STARTING_DRIFT_SD = 0.5  # over the whole span of the data


class RandomWalk(NamedTuple):
    """The state is `inv(to_user) @` the user's coefficients. Its drift is block diagonal, by term."""

    to_user: np.ndarray
    initial_cov: np.ndarray
    drift_cov: np.ndarray  # over the whole span
    drift_groups: np.ndarray  # each coordinate's term, or -1 if the whole term stands still


def random_walk(design: Design, scaling: Scaling, held: np.ndarray) -> RandomWalk:
    eye, term_of = np.eye(len(held)), design.term_of
    # A coefficient drifts about its covariate's mean, and the constants make up the difference. A generic covariate
    # has no origin to begin with, and constants that are held cannot make up for anything.
    has_origin = np.array([term.term.part is not Part.GENERIC for term in design.terms])[term_of]
    makes_up = has_origin & (held | ~scaling.centring[held].any(0))
    to_user = (eye - scaling.centring * makes_up) @ scaling.whitening
    prior_root = eye - np.linalg.solve(scaling.whitening, (scaling.centring * ~makes_up) @ scaling.whitening)

    drift_cov, groups = np.zeros_like(eye), np.full(len(held), -1)
    for index in np.unique(term_of[~held]):
        inside = term_of == index
        still = scaling.whitening[np.ix_(inside & held, inside)]
        moving = null_space(still / np.linalg.norm(still, axis=1, keepdims=True))
        drift_cov[np.ix_(inside, inside)], groups[inside] = moving @ moving.T, index
    return RandomWalk(to_user, PRIOR_SD**2 * prior_root @ prior_root.T, STARTING_DRIFT_SD**2 * drift_cov, groups)
