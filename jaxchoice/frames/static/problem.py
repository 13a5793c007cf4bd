"""From a coded table to the arrays of a likelihood."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.estimation.cases import Cases, People
from jaxchoice.estimation.covariance import Units
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.nested import NestedFamily
from jaxchoice.estimation.stages import beat_another
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.coding import Design
from jaxchoice.frames.formula import Part
from jaxchoice.frames.sample import Sample, label_keys


def covariates_of(design: Design) -> Covariates:
    """Generic covariates are measured from each case's first alternative, so that a large common level cancels."""
    available, offset, values, index = design.available.T, 0, [], []
    first = design.available.argmax(1)
    for coded in design.terms:
        count = coded.values.shape[-1]
        columns = coded.values.T[:, None] if coded.term.part is Part.PERSON else coded.values.T
        if coded.term.part is Part.GENERIC:
            columns = columns - coded.values[np.arange(len(first)), first].T[:, None]
            slots = np.repeat(offset + np.arange(count)[:, None], len(available), 1)
        else:
            slots = np.full((count, len(available)), -1)
            slots[:, coded.owners] = offset + np.arange(len(coded.names)).reshape(count, -1)
        values.append(np.multiply(columns, available & (slots >= 0)[..., None], order="C"))
        index.append(slots)
        offset += len(coded.names)
    return Covariates(np.concatenate(values), np.concatenate(index))


def cases_of(sample: Sample, family: Family) -> Cases:
    tiers = np.ascontiguousarray(sample.tiers.T)
    if isinstance(family, NestedFamily) and (deep := beat_another(tiers).sum(0) > 1).any():
        raise InputError(
            f"case {quoted(sample.data.cases[deep.argmax()])} says more than which is best, and under a nested logit a"
            " ranking is no product of best choices: keep only first choices, or use model 'mixed' or 'probit'"
        )
    covariates = covariates_of(sample.design)
    keys = _maker_keys(sample, covariates) if isinstance(family, MixedFamily) else None
    return Cases(covariates, tiers, sample.mass, sample.hosts, keys)


def _maker_keys(sample: Sample, covariates: Covariates) -> np.ndarray:
    """A hash of each case's person. Without people it is of the case itself, since identical ones may be merged."""
    if sample.data.person is not None:
        return label_keys(sample.data.person)
    content = np.column_stack([covariates.values.reshape(-1, len(sample.tiers)).T, sample.tiers])
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(content), index=False))


def centre(covariates: Covariates, sample: Sample, fixed: np.ndarray, random: dict[str, str]) -> np.ndarray:
    """Take each alternative's mean out of the person and alternative-specific covariates, in place.

    A column far from its origin would otherwise be all but collinear with the constants. Returns the matrix that
    turns the new coefficients into the user's. Only free constants take up the difference, and only for covariates
    whose coefficient is the same for everyone.
    """
    (values, index), design, base = covariates, sample.design, sample.coding.base
    kinds = np.array([random.get(name, "") for name in design.names])
    to_user, constants = np.eye(len(fixed)), index[0, index[0] >= 0]
    if not sample.coding.formula.has_constants:
        return to_user
    available, movable = design.available.T, np.isnan(fixed[constants]) & np.isin(kinds[constants], ("", "normal"))
    movable = np.insert(movable, base, movable.all())
    for column, slots in zip(values[1:], index[1:], strict=True):
        if sample.coding.terms[slots.max()].part is not Part.GENERIC:
            means = (
                sample.hosts.sum(column.sum(1)) / sample.hosts.sum(available.sum(1)) * (movable & (kinds[slots] == ""))
            )
            column -= means[:, None] * available
            shifts = means[:, None] * (slots[:, None] == np.arange(len(fixed)))
            to_user[constants] -= np.delete(shifts - shifts[base], base, 0)
    return to_user


class Grouping(NamedTuple):
    """The units of a likelihood, which are people if the model ties their cases together."""

    labels: pd.Index
    units: Units
    people: People | None


def grouping_of(sample: Sample, family: Family) -> Grouping:
    data, counts = sample.data, sample.data.repeats
    weights = np.ones(len(counts)) if data.weights is None else data.weights * sample.weight_scale
    clusters = None if sample.clusters is None else pd.factorize(sample.clusters)[0]
    if clusters is not None and Units(counts, weights, clusters).n_clusters(sample.hosts) < 2:
        raise InputError(f"column {quoted(getattr(sample.clusters, 'name', None))} has only one cluster")
    if data.person is None or not isinstance(family, MixedFamily):
        return Grouping(data.cases, Units(counts, weights, clusters), None)
    person, _ = pd.factorize(data.person.astype(str), sort=True)
    first = np.unique(person, return_index=True)[1]

    def by_person(values: np.ndarray, what: str) -> np.ndarray:
        if (differs := values[first][person] != values).any():
            who = quoted(data.person[differs.argmax()])  # type: ignore[index]
            raise InputError(f"person {who} has more than one {what}, but a panel's likelihood is by person")
        return values[first]

    own = by_person(weights, "weight")
    units = Units(np.ones(len(first)), own, None if clusters is None else by_person(clusters, "cluster"))
    return Grouping(data.person[first], units, People(person, counts, own))
