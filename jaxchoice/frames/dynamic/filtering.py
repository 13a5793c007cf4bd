"""The filter of a dynamic fit, which runs only when it is asked for, and what it leaves for an update."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxchoice.dynamic import inference
from jaxchoice.dynamic.clusters import Sizes
from jaxchoice.dynamic.diagnosis import Checked, check_ep
from jaxchoice.dynamic.model import DynamicProbit
from jaxchoice.dynamic.results import Filtered
from jaxchoice.dynamic.walk import Walk
from jaxchoice.numerics.gaussian import Gaussian, Information
from jaxchoice.observations import Observations


class Forward(NamedTuple):
    """Each period given those up to it."""

    filtered: Gaussian
    report: pd.DataFrame  # `filter_report`, without its index
    sites: Information | None  # EP's, adjusted for any clusters; the other filters have none
    last_prior: Gaussian  # from which EP, which takes cases as independent, made the last period's sites


def forward_report(result: Filtered) -> pd.DataFrame:
    names = {"log_predictive": "log_predictive", "route": "routes", "ess": "ess", "collapsed": "collapsed"}
    columns = {column: getattr(result, name) for column, name in names.items()}
    return pd.DataFrame({column: part for column, part in columns.items() if part is not None})


def prior_of(period: int, model: DynamicProbit, result: Filtered) -> Gaussian:
    before = model.initial if period == 0 else Gaussian(result.mean[period - 1], result.cov[period - 1])
    return Gaussian(before.mean, before.cov + model.drift_cov[period])


@dataclass(frozen=True, eq=False)
class Series:
    """All the cases of a fit, which neither a saved nor an updated fit has."""

    observations: Observations
    walk: Walk
    times: np.ndarray
    sites: Information  # the smoother's
    sizes: Sizes | None  # if the walk has clusters
    method: inference.FilterMethod
    seed: int

    @cached_property
    def forward(self) -> Forward:
        model = self.walk.model(self.times)
        with jax.enable_x64(True):
            result = jax.device_get(inference.filter(model, self.observations, self.method, jax.random.key(self.seed)))
        walk, sites = self.walk, result.information if isinstance(self.method, inference.EP) else None
        if sites is None:
            # The drift's error widens another filter's bands as it would EP's.
            wide, narrow = (each.filtered(self.times, self.sites) for each in (walk, walk._replace(rivals=())))
            filtered = Gaussian(result.mean, result.cov + wide.cov - narrow.cov)
        else:
            if walk.dependence is not None and self.sizes is not None:
                sites = walk.dependence.adjusted(sites, self.sizes)
            filtered = walk.filtered(self.times, sites)
        return Forward(filtered, forward_report(result), sites, prior_of(len(self.times) - 1, model, result))

    def check(self, draws: int) -> Checked:
        with jax.enable_x64(True):
            key = jax.random.key(self.seed)
            return jax.device_get(check_ep(self.walk.model(self.times), self.observations, key, draws))
