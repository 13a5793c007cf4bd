"""Rank distributions and drifting tastes from choice data.

Names load on first use, so that importing the package is instant and changes no JAX setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxchoice import datasets as datasets
    from jaxchoice import numpyro as numpyro
    from jaxchoice import plots as plots
    from jaxchoice.dynamic.adf import ADF as ADF
    from jaxchoice.dynamic.diagnosis import check_ep as check_ep
    from jaxchoice.dynamic.forecasting import forecast as forecast
    from jaxchoice.dynamic.inference import filter as filter
    from jaxchoice.dynamic.inference import filtering_sun as filtering_sun
    from jaxchoice.dynamic.inference import predictive_sun as predictive_sun
    from jaxchoice.dynamic.inference import smooth as smooth
    from jaxchoice.dynamic.learning import learn as learn
    from jaxchoice.dynamic.model import DynamicProbit as DynamicProbit
    from jaxchoice.dynamic.particles import ParticleFilter as ParticleFilter
    from jaxchoice.dynamic.simulation import simulate as simulate
    from jaxchoice.errors import ConvergenceError as ConvergenceError
    from jaxchoice.errors import InputError as InputError
    from jaxchoice.errors import Status as Status
    from jaxchoice.frames.data import ChoiceData as ChoiceData
    from jaxchoice.frames.files.reading import read_table as read_table
    from jaxchoice.frames.files.saving import load as load
    from jaxchoice.frames.fitting import fit as fit
    from jaxchoice.models.custom import GEV as GEV
    from jaxchoice.models.custom import ChoiceFunction as ChoiceFunction
    from jaxchoice.models.custom import ChoiceTable as ChoiceTable
    from jaxchoice.models.logit import Logit as Logit
    from jaxchoice.models.mixture import Mixture as Mixture
    from jaxchoice.models.nested import CrossNestedLogit as CrossNestedLogit
    from jaxchoice.models.nested import NestedLogit as NestedLogit
    from jaxchoice.models.probit import Probit as Probit
    from jaxchoice.numerics.orthant import log_orthant as log_orthant
    from jaxchoice.observations import Observations as Observations
    from jaxchoice.posterior.ep import EP as EP
    from jaxchoice.posterior.sampling import ExactSUN as ExactSUN
    from jaxchoice.posterior.static import bayesian_probit as bayesian_probit
    from jaxchoice.posterior.static import probit_sun as probit_sun
    from jaxchoice.posterior.sun import SUN as SUN
    from jaxchoice.posterior.variational import VariationalBayes as VariationalBayes
    from jaxchoice.ranks.distribution import rank_probabilities as rank_probabilities
    from jaxchoice.ranks.distribution import second_best_probabilities as second_best_probabilities
    from jaxchoice.ranks.distribution import worst_choice_probabilities as worst_choice_probabilities
    from jaxchoice.ranks.rationalizability import rationalize as rationalize
    from jaxchoice.ranks.rationing import ration as ration
    from jaxchoice.ranks.rationing import withdraw as withdraw
    from jaxchoice.ranks.theorem import best_choice_table as best_choice_table
    from jaxchoice.ranks.theorem import block_marschak as block_marschak
    from jaxchoice.voting.comparison import compare_rules as compare_rules
    from jaxchoice.voting.elections import election as election
    from jaxchoice.voting.majorities import condorcet_winner as condorcet_winner
    from jaxchoice.voting.majorities import copeland_scores as copeland_scores
    from jaxchoice.voting.majorities import pairwise_majorities as pairwise_majorities
    from jaxchoice.voting.positional import borda_points as borda_points
    from jaxchoice.voting.positional import expected_borda as expected_borda
    from jaxchoice.voting.positional import expected_points as expected_points
    from jaxchoice.voting.runoffs import instant_runoff as instant_runoff
    from jaxchoice.voting.runoffs import two_round as two_round
    from jaxchoice.voting.totals import total_points as total_points

_HOMES = {
    "ADF": "dynamic.adf",
    "ChoiceData": "frames.data",
    "ChoiceFunction": "models.custom",
    "ChoiceTable": "models.custom",
    "ConvergenceError": "errors",
    "CrossNestedLogit": "models.nested",
    "DynamicProbit": "dynamic.model",
    "EP": "posterior.ep",
    "ExactSUN": "posterior.sampling",
    "GEV": "models.custom",
    "InputError": "errors",
    "Logit": "models.logit",
    "Mixture": "models.mixture",
    "NestedLogit": "models.nested",
    "Observations": "observations",
    "ParticleFilter": "dynamic.particles",
    "Probit": "models.probit",
    "SUN": "posterior.sun",
    "Status": "errors",
    "VariationalBayes": "posterior.variational",
    "bayesian_probit": "posterior.static",
    "best_choice_table": "ranks.theorem",
    "block_marschak": "ranks.theorem",
    "borda_points": "voting.positional",
    "check_ep": "dynamic.diagnosis",
    "compare_rules": "voting.comparison",
    "condorcet_winner": "voting.majorities",
    "copeland_scores": "voting.majorities",
    "election": "voting.elections",
    "expected_borda": "voting.positional",
    "expected_points": "voting.positional",
    "filter": "dynamic.inference",
    "filtering_sun": "dynamic.inference",
    "fit": "frames.fitting",
    "forecast": "dynamic.forecasting",
    "instant_runoff": "voting.runoffs",
    "learn": "dynamic.learning",
    "load": "frames.files.saving",
    "log_orthant": "numerics.orthant",
    "pairwise_majorities": "voting.majorities",
    "predictive_sun": "dynamic.inference",
    "probit_sun": "posterior.static",
    "rank_probabilities": "ranks.distribution",
    "ration": "ranks.rationing",
    "rationalize": "ranks.rationalizability",
    "read_table": "frames.files.reading",
    "second_best_probabilities": "ranks.distribution",
    "simulate": "dynamic.simulation",
    "smooth": "dynamic.inference",
    "total_points": "voting.totals",
    "two_round": "voting.runoffs",
    "withdraw": "ranks.rationing",
    "worst_choice_probabilities": "ranks.distribution",
}
_SUBPACKAGES = ("datasets", "numpyro", "plots")


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"jaxchoice.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxchoice' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"jaxchoice.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBPACKAGES])
