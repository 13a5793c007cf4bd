"""What a reader should know before trusting a dynamic fit."""

import numpy as np

from jaxchoice.dynamic.walk import Walk
from jaxchoice.frames.coding import Design
from jaxchoice.frames.sample import Sample
from jaxchoice.numerics.gaussian import Information

# In standard coordinates: a walk this wide dwarfs the errors, and a direction this weakly informed rests on the prior.
_RUNAWAY_SD = 15.0
_WEAK_INFORMATION = 15.0
_FEW_CLUSTERS = 20


def _terms(design: Design, flagged: np.ndarray) -> str:
    return ", ".join(design.terms[index].term.label for index in np.unique(design.term_of[flagged]))


def runaway_drift(design: Design, walk: Walk, times: np.ndarray) -> str | None:
    if not (runaway := np.diag(walk.drift_rate) * np.ptp(times) > _RUNAWAY_SD**2).any():
        return None
    return (
        f"The drift of {_terms(design, runaway)} is vast, as when the choices within a period can be predicted"
        " perfectly. Hold such terms constant, or use longer periods."
    )


def _prior_bound(design: Design, walk: Walk, sites: Information) -> str | None:
    root = np.linalg.cholesky(walk.initial_cov)
    information, directions = np.linalg.eigh(root.T @ np.sum(sites.precision, 0) @ root)
    if not (weak := information < _WEAK_INFORMATION).any():
        return None
    loadings = np.sum(directions[:, weak] ** 2, 1)
    return (
        f"The prior sets much of the size of {_terms(design, loadings > 0.3 * loadings.max())}. The data say little:"
        " they may be few, an alternative may never be chosen, or a covariate may predict the choices perfectly."
    )


def cautions(
    sample: Sample, walk: Walk, times: np.ndarray, sites: Information, learns_errors: bool, n_clusters: int | None
) -> list[str]:
    """`n_clusters` is None unless the fit allows for clusters."""
    data, design, n_periods = sample.data, sample.design, len(times)
    notes = [runaway_drift(design, walk, times), _prior_bound(design, walk, sites)]
    varies = any(term.values.ndim == 3 for term in design.terms)
    if learns_errors and len(data.alternatives) > 2 and not sample.ranked and not varies:
        notes.append("No covariate varies between alternatives, so the error covariance rests mostly on its prior.")
    if n_periods == 1:
        notes.append("All cases share one time, so no drift can be learned.")
    elif n_periods < len(data.cases) and sample.clusters is None and data.person is None:
        notes.append(
            "Cases count as independent. Repeated choices by one person or household can look like drift: name them"
            " with person or cluster."
        )
    if n_clusters is not None and n_clusters < _FEW_CLUSTERS:
        notes.append(f"With only {n_clusters} clusters, the bands are rough and the test can miss real drift.")
    return [note for note in notes if note]
