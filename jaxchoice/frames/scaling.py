"""Standard coordinates for the coefficients, in which one prior suits every table.

In them no prediction depends on a unit, an origin, a reference level or the base alternative: each term is whitened,
what the constants explain of it is taken out, and alternatives enter through orthonormal contrasts.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.frames.coding import CodedTerm, Design
from jaxchoice.frames.formula import Part
from jaxchoice.frames.identification import require_distinct, require_variation
from jaxchoice.numerics.differences import contrast_basis

PRIOR_SD = 2.5  # of a standard coefficient, where the errors' is 1
_OUTLIER = 15  # in median absolute deviations


class Scaling(NamedTuple):
    """The user's coefficients are `(I - centring) @ whitening @` the standard ones."""

    whitening: np.ndarray  # block diagonal, by term
    centring: np.ndarray  # each covariate's regression on the constants, in the constants' rows


def standardize(design: Design, mass: np.ndarray) -> Scaling:
    """The scaling for cases that count `mass` each. Raises if the covariates do not identify the coefficients."""
    mass = mass / mass.sum()
    gram, centring = _moments(design, mass)
    tamed = [_tamed(term, design.available, mass) for term in design.terms]
    if any(not np.array_equal(new.values, old.values) for new, old in zip(tamed, design.terms, strict=True)):
        # Terms that only their outliers tell apart are left as they are.
        with suppress(InputError):
            gram, centring = _moments(Design(tamed, design.available), mass)
            design = Design(tamed, design.available)

    whitening, has_constants = np.zeros_like(gram), not design.terms[0].term.factors
    for index, term in enumerate(design.terms):
        block = np.ix_(design.term_of == index, design.term_of == index)
        if term.term.part is Part.GENERIC:
            whitening[block] = _inverse_root(gram[block])
        else:
            whitening[block] = _spread_whitening(term, design.available, mass, has_constants and index > 0)
    return Scaling(whitening, centring)


def _tamed(term: CodedTerm, available: np.ndarray, mass: np.ndarray) -> CodedTerm:
    """`term` with far outliers pulled in, for its scale only: a few codes such as 9999 would set the prior."""
    values = term.values.reshape(len(mass), -1).copy()
    present = np.repeat(available, term.values.shape[-1], 1) if term.values.ndim == 3 else np.ones(values.shape, bool)
    for column, weights in zip(values.T, present.T * mass, strict=True):
        if weights.any():
            centre = _median(column, weights)
            # Leaving out the values at the centre keeps a rare dummy from counting as an outlier.
            if (moved := weights * (column != centre)).any():
                reach = _OUTLIER * _median(np.abs(column - centre), moved)
                np.clip(column, centre - reach, centre + reach, out=column, where=weights > 0)
    return term._replace(values=values.reshape(term.values.shape))


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _moments(design: Design, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of what the constants leave of the covariates, and the centring that takes the rest out."""
    available, covariates, p = design.available, design.covariates, len(design.names)
    case, root_share = np.nonzero(available)[0], np.sqrt(mass / available.sum(1))
    rows = covariates[available]
    magnitude = np.linalg.norm(rows * root_share[case, None], axis=0)
    # Only differences within a case bear on a choice.
    rows -= (covariates.sum(1) / available.sum(1, keepdims=True))[case]
    rows *= root_share[case, None]
    require_variation(design, np.linalg.norm(rows, axis=0) <= 1e-12 * magnitude, beside_constants=False)
    centring = np.zeros((p, p))
    if not design.terms[0].term.factors:
        k = len(design.terms[0].names)
        centring[:k, k:] = np.linalg.lstsq(rows[:, :k].T @ rows[:, :k], rows[:, :k].T @ rows[:, k:])[0]
        rows[:, k:] -= rows[:, :k] @ centring[:k, k:]
    gram = rows.T @ rows
    require_variation(design, np.sqrt(gram.diagonal()) <= 1e-12 * magnitude, beside_constants=True)
    require_distinct(np.array(design.names), gram)
    return gram, centring


def _inverse_root(cov: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(cov)).T


def _spread_whitening(term: CodedTerm, available: np.ndarray, mass: np.ndarray, centred: bool) -> np.ndarray:
    """For a term with a coefficient for each of its `owners`."""

    def whiten(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
        values = values - centred * np.average(values, 0, mass)
        return _inverse_root(values.T * mass @ values / mass.sum())

    n = available.shape[1]
    if term.term.part is Part.PERSON:
        contrasts = contrast_basis(n)
        from_base = contrasts[term.owners] - np.delete(contrasts, term.owners, 0)
        return np.kron(whiten(term.values, mass), from_base)
    places = np.eye(len(term.owners))
    parts = [
        np.kron(whiten(term.values[:, owner], mass * available[:, owner]), np.diag(place))
        for owner, place in zip(term.owners, places, strict=True)
    ]
    return np.sum(parts, 0)
