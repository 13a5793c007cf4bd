"""A dynamic fit's part of a saved file. The names here are the format's, and outlive any change to the classes."""

from typing import Any

import numpy as np
import pandas as pd

from jaxchoice.dynamic.clusters import Overlap
from jaxchoice.dynamic.dependence import Dependence
from jaxchoice.dynamic.walk import Walk
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.dynamic.filtering import Forward
from jaxchoice.frames.dynamic.periods import Periods
from jaxchoice.frames.dynamic.result import DynamicFit, Learning
from jaxchoice.frames.dynamic.rows import Rows
from jaxchoice.frames.files.saving_archive import Contents
from jaxchoice.frames.files.saving_labels import decode_label, decode_labels, encode_label, encode_labels
from jaxchoice.frames.times import Clock
from jaxchoice.numerics.gaussian import Gaussian, Information


def encode(fit: DynamicFit) -> Contents:
    saved = Contents(
        {
            "parameters": fit.names,
            "log_likelihood": fit.llf,
            "n_cases": fit.nobs,
            "notes": fit.notes,
            "periods": encode_labels(fit.periods.labels),
            "time_unit": fit.periods.clock.unit,
        },
        {"times": fit.periods.times, "to_user": fit.to_user, "offered": fit.offered},
    )
    _put_belief(saved, "smoothed", fit.smoothed)
    _put_sites(saved, "smoother_sites", fit.sites)
    _put_walk(saved, fit.walk)
    _put_learning(saved, fit.learning)
    _put_forward(saved, fit.forward)
    _put_rows(saved, fit.last)
    return saved


def decode(saved: Contents, coding: Coding, ranked: bool, source: dict[str, Any]) -> DynamicFit:
    names, labels = saved.value("parameters", list), decode_labels(saved.fields["periods"])
    n_periods, n, p = len(labels), len(coding.alternatives), len(names)
    times, unit = saved.array("times", n_periods), saved.fields["time_unit"]
    if unit not in ("unit", "month", "day") or not n_periods or (np.diff(times) <= 0).any():
        raise ValueError("its times are not valid")
    return DynamicFit(
        coding=coding,
        ranked=ranked,
        names=names,
        to_user=saved.array("to_user", p, p),
        walk=_get_walk(saved, n, p),
        learning=_get_learning(saved),
        periods=Periods(labels, times, Clock(unit)),
        sites=_get_sites(saved, "smoother_sites", n_periods, p),
        smoothed=_get_belief(saved, "smoothed", n_periods, p),
        offered=saved.array("offered", n_periods, n, dtype=bool),
        last=_get_rows(saved, n, p),
        llf=saved.value("log_likelihood", float),
        nobs=saved.value("n_cases", int),
        notes=saved.value("notes", list),
        origin=_get_forward(saved, n_periods, p),
        source=source,
    )


def _put_belief(saved: Contents, name: str, belief: Gaussian) -> None:
    saved.arrays.update({f"{name}/mean": belief.mean, f"{name}/cov": belief.cov})


def _get_belief(saved: Contents, name: str, *shape: int) -> Gaussian:
    parts: Any = saved.array(f"{name}/mean", *shape), saved.array(f"{name}/cov", *shape, shape[-1])
    return Gaussian(*parts)


def _put_sites(saved: Contents, name: str, sites: Information) -> None:
    saved.arrays.update({f"{name}/precision": sites.precision, f"{name}/shift": sites.shift})


def _get_sites(saved: Contents, name: str, n_periods: int, p: int) -> Information:
    parts: Any = saved.array(f"{name}/precision", n_periods, p, p), saved.array(f"{name}/shift", n_periods, p)
    return Information(*parts)


def _put_walk(saved: Contents, walk: Walk) -> None:
    saved.arrays.update(initial_cov=walk.initial_cov, drift_rate=walk.drift_rate, error_cov=walk.error_cov)
    saved.arrays["rival_drifts"] = np.reshape(walk.rivals, (-1, len(walk.drift_rate)))
    saved.fields["overlap"] = None
    if (dependence := walk.dependence) is not None:
        overlap = dependence.overlap
        saved.fields["overlap"] = {"lasting": overlap.lasting, "fading": overlap.fading, "lifetime": overlap.lifetime}
        saved.arrays["tempering"] = walk.tempering
        saved.arrays["dependence"] = [dependence.whitening, dependence.own, dependence.within, dependence.across]


def _get_walk(saved: Contents, n: int, p: int) -> Walk:
    rivals = tuple(saved.array("rival_drifts", len(saved.arrays["rival_drifts"]), p))
    initial_cov, drift_rate = saved.array("initial_cov", p, p), saved.array("drift_rate", p, p)
    walk = Walk(initial_cov, drift_rate, saved.array("error_cov", n, n), rivals=rivals)
    if (written := saved.fields["overlap"]) is None:
        return walk
    whitening, own, within, across = saved.array("dependence", 4, p, p)
    overlap = Overlap(*(float(written[name]) for name in ("lasting", "fading", "lifetime")))
    dependence = Dependence(whitening, own, within, across, overlap)
    return walk._replace(dependence=dependence, tempering=saved.array("tempering", p))


def _put_learning(saved: Contents, learning: Learning) -> None:
    saved.fields.update(
        evaluations=learning.evaluations,
        learned_from_cases=learning.nobs,
        learned_from_periods=learning.n_periods,
        cluster=encode_label(learning.cluster),
        n_clusters=learning.n_clusters,
        weight_scale=learning.weight_scale,
        tested_terms=learning.drift_test.index.tolist(),
    )
    saved.arrays["drift_test"] = learning.drift_test[["statistic", "p_value"]].to_numpy()


def _get_learning(saved: Contents) -> Learning:
    terms = pd.Index(saved.value("tested_terms", list), name="term")
    return Learning(
        evaluations=saved.value("evaluations", int),
        nobs=saved.value("learned_from_cases", int),
        n_periods=saved.value("learned_from_periods", int),
        cluster=decode_label(saved.fields["cluster"]),
        n_clusters=saved.value("n_clusters", int | None),
        weight_scale=saved.value("weight_scale", float),
        drift_test=pd.DataFrame(saved.array("drift_test", len(terms), 2), terms, ["statistic", "p_value"]),
    )


def _put_forward(saved: Contents, forward: Forward) -> None:
    report = forward.report
    saved.fields.update(filter_routes=report["route"].tolist(), filter_draws=forward.sites is None)
    saved.arrays["log_predictive"] = report["log_predictive"]
    _put_belief(saved, "filtered", forward.filtered)
    _put_belief(saved, "last_prior", forward.last_prior)
    if forward.sites is None:
        saved.arrays.update(ess=report["ess"], collapsed=report["collapsed"])
    else:
        _put_sites(saved, "filter_sites", forward.sites)


def _get_forward(saved: Contents, n_periods: int, p: int) -> Forward:
    report = {"log_predictive": saved.array("log_predictive", n_periods), "route": saved.value("filter_routes", list)}
    if draws := saved.value("filter_draws", bool):
        report |= {"ess": saved.array("ess", n_periods), "collapsed": saved.array("collapsed", n_periods, dtype=bool)}
    return Forward(
        filtered=_get_belief(saved, "filtered", n_periods, p),
        report=pd.DataFrame(report),
        sites=None if draws else _get_sites(saved, "filter_sites", n_periods, p),
        last_prior=_get_belief(saved, "last_prior", p),
    )


def _put_rows(saved: Contents, rows: Rows) -> None:
    clusters = None if rows.clusters is None else rows.clusters.tolist()
    saved.fields.update(weighted=rows.weights is not None, last_cases=rows.cases.tolist(), last_clusters=clusters)
    saved.arrays.update({"last/covariates": rows.covariates, "last/tiers": rows.tiers, "last/counts": rows.counts})
    if rows.weights is not None:
        saved.arrays["last/weights"] = rows.weights


def _get_rows(saved: Contents, n: int, p: int) -> Rows:
    cases, clusters = np.array(saved.value("last_cases", list), object), saved.value("last_clusters", list | None)
    return Rows(
        covariates=saved.array("last/covariates", len(cases), n, p),
        tiers=saved.array("last/tiers", len(cases), n, dtype=int),
        period=np.zeros(len(cases), int),
        counts=saved.array("last/counts", len(cases)),
        weights=saved.array("last/weights", len(cases)) if saved.value("weighted", bool) else None,
        cases=cases,
        clusters=None if clusters is None else np.array(clusters, object).reshape(len(cases)),
    )
