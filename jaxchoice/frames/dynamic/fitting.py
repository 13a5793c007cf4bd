"""Learning a dynamic probit from a table."""

import warnings
from collections.abc import Callable, Iterable

import jax
import numpy as np
import pandas as pd

from jaxchoice.dynamic.adf import ADF
from jaxchoice.dynamic.clustered import relearn
from jaxchoice.dynamic.clusters import Cells
from jaxchoice.dynamic.constancy import Evidence, drift_evidence
from jaxchoice.dynamic.inference import FilterMethod
from jaxchoice.dynamic.learning import learn
from jaxchoice.dynamic.particles import ParticleFilter
from jaxchoice.dynamic.walk import Walk
from jaxchoice.errors import ConvergenceError, InputError
from jaxchoice.frames import cells
from jaxchoice.frames.coding import Design
from jaxchoice.frames.dynamic.cautions import cautions, runaway_drift
from jaxchoice.frames.dynamic.filtering import Series
from jaxchoice.frames.dynamic.periods import Periods, require_room, times_of
from jaxchoice.frames.dynamic.random_walk import RandomWalk, random_walk
from jaxchoice.frames.dynamic.result import DynamicFit, Learning
from jaxchoice.frames.dynamic.rows import Rows
from jaxchoice.frames.dynamic.summary import ALL_TERMS
from jaxchoice.frames.sample import Sample
from jaxchoice.frames.scaling import standardize
from jaxchoice.numerics.gaussian import Information
from jaxchoice.posterior.ep import EP
from jaxchoice.posterior.sampling import ExactSUN

FILTERS: dict[str, FilterMethod] = {"ep": EP(), "adf": ADF(), "particles": ParticleFilter(), "exact": ExactSUN()}


def fit_dynamic(
    sample: Sample,
    *,
    constant: Iterable[str] | None = None,
    independent_errors: bool = False,
    filter: str | FilterMethod = "ep",
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> DynamicFit:
    """docs/drift.md describes the options."""
    data, design, n = sample.data, sample.design, len(sample.coding.alternatives)
    if sample.hosts.several:
        raise InputError("a table's dynamic probit runs on one host's devices; for several hosts, use Observations")
    devices = None if sample.hosts.mesh is None else sample.hosts.mesh.local_devices
    clusters = data.person if sample.clusters is None else sample.clusters
    periods, period = Periods.of(times_of(data))
    times, repeats = periods.times, _has_repeats(sample, clusters)
    require_room(times_of(data), len(times), len(design.names), repeats)
    method = _filter_method(filter, weighted=data.weights is not None, clustered=repeats)
    sample.require_probit_size(independent_errors)
    held = sample.coding.named(() if constant is None else constant)
    form = random_walk(design, standardize(design, data.mass), held)
    start = Walk(form.initial_cov, form.drift_cov / (np.ptp(times) or np.inf), np.eye(n))
    free = ["error_cov"] * (not independent_errors) + ["drift_cov"] * bool(start.drift_rate.any())
    rows = Rows.of(sample, form.to_user, period, clusters)
    weights = rows.effective_weights
    by_cluster = rows.cells(weights) if repeats else None

    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "learning stopped short", RuntimeWarning)
        # A held term keeps its group, with no drift to scale, so that holding it compiles nothing new.
        observations, groups, clustered = rows.observations(devices=devices), design.term_of.tolist(), None
        learned = jax.device_get(learn(start.model(times), observations, free, drift_groups=groups, progress=progress))
        drift_rate = learned.model.drift_cov.sum(0) / (np.ptp(times) or 1)
        walk = start._replace(drift_rate=drift_rate, error_cov=learned.model.error_cov)
        sites, converged = learned.smoothed.information, bool(learned.converged)
        if by_cluster is not None and converged:
            walk, sites, scores, converged = relearn(learned, start, observations, times, by_cluster, groups)
            clustered = by_cluster, scores
    if not converged:
        advice = runaway_drift(design, walk, times) or "Hold some terms constant, or keep the errors independent."
        failure = f"learning did not converge in {learned.evaluations} evaluations"
        raise ConvergenceError(f"{'the drift did not settle beside the clusters' if clustered else failure}. {advice}")

    learning = Learning(
        evaluations=int(learned.evaluations),
        nobs=sample.nobs,
        n_periods=len(times),
        cluster=None if clusters is None else clusters.name,
        n_clusters=None if by_cluster is None else len(by_cluster.cluster_counts),
        weight_scale=_last_weight_scale(rows, weights),
        drift_test=_drift_test(design, form, times, sites, clustered),
    )
    sizes = None if by_cluster is None else by_cluster.sizes
    if walk.dependence is not None and sizes is not None:
        sites = walk.dependence.adjusted(sites, sizes)
    if "drift_cov" in free:
        walk = walk.with_rivals(times, sites, form.drift_groups.tolist())
    return DynamicFit(
        coding=sample.coding,
        ranked=sample.ranked,
        names=design.names,
        to_user=form.to_user,
        walk=walk,
        learning=learning,
        periods=periods,
        sites=sites,
        smoothed=walk.smoothed(times, sites),
        offered=rows.offered,
        last=rows.last_period(),
        llf=float(learned.log_likelihood),
        nobs=sample.nobs,
        notes=cautions(sample, walk, times, sites, not independent_errors, learning.n_clusters),
        origin=Series(observations, walk, times, sites, sizes, method, seed),
        source=dict(data.source),
    )


def _filter_method(filter: str | FilterMethod, weighted: bool, clustered: bool) -> FilterMethod:
    if (isinstance(filter, str) and filter not in FILTERS) or not isinstance(filter, str | FilterMethod):
        raise cells.unknown("filter", filter, FILTERS)
    method = FILTERS[filter] if isinstance(filter, str) else filter
    if (weighted or clustered) and not isinstance(method, EP):
        duty = "honour sampling weights" if weighted else "allow for repeated choices by one person or cluster"
        raise InputError(f"only the EP filter can {duty}")
    return method


def _has_repeats(sample: Sample, clusters: pd.Index | None) -> bool:
    """Whether there is dependence to allow for. One person's series is about that person, and has none."""
    if clusters is None:
        return False
    counted = sample.data.mass > 0
    if (n_clusters := clusters[counted].nunique()) == 1 and sample.clusters is not None:
        raise InputError(f"column {cells.quoted(clusters.name)} has one value, and clusters need at least two")
    return bool(1 < n_clusters < sample.data.repeats[counted].sum())


def _last_weight_scale(rows: Rows, effective: np.ndarray) -> float:
    if rows.weights is None:
        return 1.0
    latest = np.argmax(np.where(effective > 0, rows.period, -1))
    return float(effective[latest] / rows.weights[latest])


def _drift_test(
    design: Design, form: RandomWalk, times: np.ndarray, sites: Information, clustered: tuple[Cells, np.ndarray] | None
) -> pd.DataFrame:
    """For all the terms that may drift, and then for each."""
    terms = np.unique(form.drift_groups[form.drift_groups >= 0]).tolist()
    labels, rows = [], []
    if terms and len(times) > 1:
        labels = [ALL_TERMS, *(design.terms[term].term.label for term in terms)]
        directions = [form.drift_cov, *(form.drift_cov[:, form.drift_groups == term] for term in terms)]
        rows = drift_evidence(sites, times, form.initial_cov, directions, clustered)
    return pd.DataFrame(rows, pd.Index(labels, name="term"), list(Evidence._fields), float)
