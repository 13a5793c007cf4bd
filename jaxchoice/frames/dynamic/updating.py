"""Carrying a dynamic fit on with later data, with its hyperparameters and its scaling held."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from jaxchoice.dynamic import inference
from jaxchoice.dynamic.clusters import Cells, sum_by
from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.walk import padded_times
from jaxchoice.errors import InputError
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.coding import positions_of
from jaxchoice.frames.data import ChoiceData, require_data
from jaxchoice.frames.dynamic.filtering import Forward, forward_report, prior_of
from jaxchoice.frames.dynamic.periods import require_room, times_of
from jaxchoice.frames.dynamic.rows import Rows
from jaxchoice.frames.sample import Sample
from jaxchoice.observations.records import with_effective_weights
from jaxchoice.observations.weights import SMALLEST_POOL

if TYPE_CHECKING:
    from jaxchoice.frames.dynamic.result import DynamicFit

_REFIT = "fit all the data again"
_UNMEASURED = (
    "Later data repeat a person or cluster in a way that the fit had no repeats to measure, so the bands may be too"
    f" narrow. To allow for it, {_REFIT}."
)


def updated(fit: "DynamicFit", data: ChoiceData) -> "DynamicFit":
    """The last period is always done again, so the outcome cannot depend on how later data were split."""
    _require_like_the_fit(fit, data)
    periods, period = fit.periods.extended(times_of(data), data.cases)
    kept, walk, old = len(fit.periods.times) - 1, fit.walk, fit.forward
    if fit.learning.n_periods == 1 and len(periods.times) > 1:
        raise InputError(f"the fit has only one period, so it has learned no drift to carry on with: {_REFIT}")
    require_room(times_of(data), len(periods.times), len(fit.names), walk.dependence is not None)
    sample = _coded(fit, data)
    later = Rows.of(sample, fit.to_user, period - kept, sample.clusters).with_text_labels()
    _require_new_cases(fit, later, data)
    rows, times = fit.last.followed_by(later), periods.times[kept:]

    weights = _held_weights(rows, fit.learning.weight_scale)
    model = walk.model(padded := padded_times(times), old.last_prior)
    with jax.enable_x64(True):
        observations = rows._replace(weights=None).observations(len(padded))
        if rows.weights is not None:
            observations = with_effective_weights(observations, weights)
        result = jax.device_get(inference.filter(model, observations))
    sites, notes = jax.tree.map(lambda part: part[: len(times)], result.information), fit.notes
    if walk.dependence is not None:
        sites = walk.dependence.adjusted(sites, rows.cells(weights).sizes)
    if rows.clusters is not None and _UNMEASURED not in notes and _repeats_anew(walk.dependence, rows.cells(weights)):
        notes = [*notes, _UNMEASURED]

    def spliced(earlier: Any, new: Any) -> Any:
        return jax.tree.map(lambda a, b: np.concatenate([a[:kept], b[: len(times)]]), earlier, new)

    filter_sites, all_sites = spliced(old.sites, sites), spliced(fit.sites, sites)
    filtered = walk.filtered(periods.times, filter_sites)
    report = pd.concat([old.report[:kept], forward_report(result)[: len(times)]], ignore_index=True)
    return replace(
        fit,
        periods=periods,
        sites=all_sites,
        smoothed=walk.smoothed(periods.times, all_sites),
        offered=spliced(fit.offered, rows.offered),
        last=rows.last_period(),
        llf=fit.llf + float(report.log_predictive[kept:].sum() - old.report.log_predictive[kept]),
        nobs=fit.nobs + sample.nobs,
        notes=notes,
        origin=Forward(filtered, report, filter_sites, prior_of(len(times) - 1, model, result)),
        source=dict(fit.source),
    )


def _repeats_anew(dependence: Dependence | None, cells: Cells) -> bool:
    if dependence is None:
        return len(cells.cluster_counts) > 1 and cells.cluster_counts.max() > 1
    # Without repeats in one period, their dependence was taken from those across periods.
    return np.array_equal(dependence.within, dependence.across) and bool(cells.sizes.pairs.any())


def _require_like_the_fit(fit: "DynamicFit", data: ChoiceData) -> None:
    require_data(data)
    if fit.forward.sites is None:
        raise InputError("only the EP filter can be carried on, and this fit used another: fit with the default filter")
    if (data.weights is None) != (fit.last.weights is None):
        has, lacks = (
            ("the fit has", "the later data have") if data.weights is None else ("the later data have", "the fit has")
        )
        raise InputError(f"{has} sampling weights, but {lacks} none: give weights to both, or to neither")


def _coded(fit: "DynamicFit", data: ChoiceData) -> Sample:
    try:
        positions_of(data.alternatives, fit.coding.alternatives, "fitted ")
    except InputError as error:
        raise InputError(f"{error} (an update cannot add an alternative: for that, {_REFIT})") from None
    cluster = fit.learning.cluster
    if data.person is not None and clusters_are_people(fit):
        cluster = data.person.name
    return Sample.coded_by(fit.coding, data, fit.ranked, cluster)


def clusters_are_people(fit: "DynamicFit") -> bool:
    return fit.learning.cluster is not None and str(fit.learning.cluster) == str(fit.source.get("person"))


def _require_new_cases(fit: "DynamicFit", later: Rows, data: ChoiceData) -> None:
    period, labels = quoted(fit.periods.labels[-1]), data.cases
    if (later.period == 0).any() and any(source.get("case", "") is None for source in (fit.source, data.source)):
        raise InputError(
            f"the later data have cases in the fit's last period, {period}, and without a case column in both, new ones"
            " cannot be told from those that it has: leave that period out, or fit again with case ids"
        )
    if (known := (later.period == 0) & pd.Index(later.cases).isin(fit.last.cases)).any():
        case = quoted(labels[known.argmax()])
        raise InputError(
            f"the fit's last period, {period}, already has case {case}, which would count twice: leave it out, or give"
            " new cases new ids in a case column"
        )


def _held_weights(rows: Rows, scale: float) -> np.ndarray:
    """Each period's weights sum to its effective size. A small one cannot wait for neighbours, and takes `scale`."""
    if rows.weights is None:
        return rows.effective_weights
    weights = scale * rows.weights
    size, first, second = sum_by(rows.period, rows.counts[:, None] * weights[:, None] ** [0, 1, 2]).T
    rescaled = (size >= SMALLEST_POOL) & (second > 0)
    return weights * np.divide(first, second, out=np.ones(len(size)), where=rescaled)[rows.period]
