"""What a reader should know before trusting a dynamic fit."""

import numpy as np

from jaxchoice.dynamic.learning import Learned
from jaxchoice.frames.coding import Design
from jaxchoice.frames.data import ChoiceData

# In standard coordinates: a walk this wide dwarfs the errors, and a direction this weakly informed rests on the prior.
_RUNAWAY_SD = 15.0
_WEAK_INFORMATION = 15.0


def _terms(design: Design, flagged: np.ndarray) -> str:
    return ", ".join(design.terms[index].term.label for index in np.unique(design.term_of[flagged]))


def runaway_drift(design: Design, learned: Learned) -> str | None:
    if not (runaway := np.diag(np.sum(learned.model.drift_cov, 0)) > _RUNAWAY_SD**2).any():
        return None
    return (
        f"The drift of {_terms(design, runaway)} is vast, as when the choices within a period can be predicted"
        " perfectly. Hold such terms constant, or use longer periods."
    )


def _prior_bound(design: Design, learned: Learned) -> str | None:
    assert learned.smoothed.information is not None
    root = np.linalg.cholesky(learned.model.initial_cov)
    information, directions = np.linalg.eigh(root.T @ np.sum(learned.smoothed.information.precision, 0) @ root)
    if not (weak := information < _WEAK_INFORMATION).any():
        return None
    loadings = np.sum(directions[:, weak] ** 2, 1)
    return (
        f"The prior sets much of the size of {_terms(design, loadings > 0.3 * loadings.max())}. The data say little:"
        " they may be few, an alternative may never be chosen, or a covariate may predict the choices perfectly."
    )


def cautions(data: ChoiceData, design: Design, learned: Learned, learns_errors: bool, ranked: bool) -> list[str]:
    notes, n_periods = [runaway_drift(design, learned), _prior_bound(design, learned)], len(learned.smoothed.mean)
    varies = any(term.values.ndim == 3 for term in design.terms)
    if learns_errors and len(data.alternatives) > 2 and not ranked and not varies:
        notes.append("No covariate varies between alternatives, so the error covariance rests mostly on its prior.")
    if n_periods == 1:
        notes.append("All cases share one time, so no drift can be learned.")
    elif n_periods < len(data.cases) and (data.person is None or data.person.has_duplicates):
        notes.append("Cases count as independent. Repeated choices by one person or household can look like drift.")
    return [note for note in notes if note]
