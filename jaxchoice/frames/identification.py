"""Errors for coefficients that the covariates cannot identify."""

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.frames.coding import Design
from jaxchoice.frames.formula import Part


def require_variation(design: Design, flat: np.ndarray, beside_constants: bool) -> None:
    """`flat` flags the coefficients that change no choice: at all, or beyond what the constants do."""
    if not flat.any():
        return
    name, term = design.names[flat.argmax()], design.terms[design.term_of[flat.argmax()]].term
    if beside_constants:
        cause = "is the same in every case, so the constants already hold it"
    elif term.part is Part.GENERIC:
        cause = f"is the same for all alternatives of a case; put it in the second part: 'outcome ~ ... | {term.label}'"
    elif term.factors:
        cause = f"is zero wherever it applies; limit the term to other alternatives with on({term.label}, ...)"
    else:
        cause = "belongs to an alternative that never meets another"
    raise InputError(f"the data cannot identify {name}: it {cause}")


def require_distinct(names: np.ndarray, gram: np.ndarray) -> None:
    """`gram` holds the covariates' products within cases."""
    spread = np.sqrt(np.diag(gram))
    eigenvalues, vectors = np.linalg.eigh(gram / np.outer(spread, spread))
    if (lost := eigenvalues < 1e-10).any():
        involved = names[np.linalg.norm(vectors[:, lost], axis=1) > 1e-3]
        raise InputError(f"the data cannot tell these coefficients apart, so drop a term: {', '.join(involved)}")
