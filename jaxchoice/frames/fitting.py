"""`fit`: from a formula and a table to a fitted model."""

from collections.abc import Hashable
from typing import Any

from jaxchoice.frames import cells
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.dynamic.fitting import fit_dynamic
from jaxchoice.frames.dynamic.result import DynamicFit
from jaxchoice.frames.sample import Sample

MODELS = ("dynamic_probit",)


def fit(
    formula: str,
    data: ChoiceData,
    model: str,
    *,
    base: Any = None,
    ranked: bool = False,
    cluster: Hashable | None = None,
    **options: Any,
) -> DynamicFit:
    """Fit a choice model to a table, in float64. A fit that does not converge raises `ConvergenceError`."""
    if model not in MODELS:
        raise cells.unknown("model", model, MODELS)
    return fit_dynamic(Sample.for_fitting(formula, data, base, ranked, cluster), **options)
