"""Intervals for any function of the parameters, by the delta method."""

from collections.abc import Callable
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from jaxchoice.errors import InputError


def critical_value(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(ndtri((1 + level) / 2))


def delta_table(
    function: Callable[[np.ndarray], np.ndarray],
    estimate: np.ndarray,
    directions: np.ndarray,
    index: pd.Index,
    level: float,
    *,
    step: float,
    probabilities: bool = False,
) -> pd.DataFrame:
    """`index` × ["estimate", "sd", "lower", "upper"], from differences over `step` times each of the `directions`.

    Intervals for `probabilities` are symmetric in their log odds, which keeps them between 0 and 1.
    """
    critical, value = critical_value(level), function(estimate).ravel()
    squares = ((function(estimate + step * direction).ravel() - value) ** 2 for direction in directions)
    sd = np.sqrt(sum(squares, np.zeros_like(value))) / step
    reach = np.array([[-critical], [critical]]) * sd
    if probabilities:
        inside = (value > 0) & (value < 1 - 1e-9)
        safe = np.where(inside, value, 0.5)
        lower, upper = np.where(inside, expit(logit(safe) + reach / (safe * (1 - safe))), value)
    else:
        lower, upper = value + reach
    return pd.DataFrame({"estimate": value, "sd": sd, "lower": lower, "upper": upper}, index)
