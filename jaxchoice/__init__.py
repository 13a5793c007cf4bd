"""Rank distributions and drifting tastes from choice data.

Names load on first use, so that importing the package is instant and changes no JAX setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxchoice import datasets as datasets
    from jaxchoice import plots as plots
    from jaxchoice.dynamic.ep import EP as EP
    from jaxchoice.dynamic.forecasting import forecast as forecast
    from jaxchoice.dynamic.inference import filter as filter
    from jaxchoice.dynamic.inference import smooth as smooth
    from jaxchoice.dynamic.learning import learn as learn
    from jaxchoice.dynamic.model import DynamicProbit as DynamicProbit
    from jaxchoice.dynamic.simulation import simulate as simulate
    from jaxchoice.errors import ConvergenceError as ConvergenceError
    from jaxchoice.errors import InputError as InputError
    from jaxchoice.errors import Status as Status
    from jaxchoice.frames.data import ChoiceData as ChoiceData
    from jaxchoice.frames.fitting import fit as fit
    from jaxchoice.frames.reading import read_table as read_table
    from jaxchoice.models.probit import Probit as Probit
    from jaxchoice.numerics.orthant import log_orthant as log_orthant
    from jaxchoice.observations import Observations as Observations
    from jaxchoice.ranks.distribution import rank_probabilities as rank_probabilities
    from jaxchoice.ranks.theorem import best_choice_table as best_choice_table
    from jaxchoice.ranks.theorem import block_marschak as block_marschak
    from jaxchoice.voting.borda import borda_points as borda_points
    from jaxchoice.voting.borda import expected_borda as expected_borda

_HOMES = {
    "ChoiceData": "frames.data",
    "ConvergenceError": "errors",
    "DynamicProbit": "dynamic.model",
    "EP": "dynamic.ep",
    "InputError": "errors",
    "Observations": "observations",
    "Probit": "models.probit",
    "Status": "errors",
    "best_choice_table": "ranks.theorem",
    "block_marschak": "ranks.theorem",
    "borda_points": "voting.borda",
    "expected_borda": "voting.borda",
    "filter": "dynamic.inference",
    "fit": "frames.fitting",
    "forecast": "dynamic.forecasting",
    "learn": "dynamic.learning",
    "log_orthant": "numerics.orthant",
    "rank_probabilities": "ranks.distribution",
    "read_table": "frames.reading",
    "simulate": "dynamic.simulation",
    "smooth": "dynamic.inference",
}
_SUBPACKAGES = ("datasets", "plots")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"jaxchoice.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxchoice' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"jaxchoice.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES])
