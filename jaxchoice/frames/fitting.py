"""`fit`: from a formula and a table to a fitted model."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from jaxchoice.errors import InputError
from jaxchoice.frames import cells
from jaxchoice.frames.data import ChoiceData
from jaxchoice.frames.sample import Sample

_LIKELIHOOD = ("cluster", "robust", "fixed", "start", "penalty", "devices")
# The options that each model takes, beside `base`, `ranked`, `seed` and `progress`.
MODELS = {
    "logit": _LIKELIHOOD,
    "nested": (*_LIKELIHOOD, "nests", "shared_scale"),
    "cross_nested": (*_LIKELIHOOD, "nests", "shared_scale"),
    "mixed": (*_LIKELIHOOD, "random", "correlated", "draws"),
    "probit": (*_LIKELIHOOD, "independent_errors", "draws", "method"),
    "dynamic_probit": ("cluster", "independent_errors", "constant", "filter", "devices"),
}
_BAYESIAN = ("independent_errors", "method")


def fit(
    formula: str,
    data: ChoiceData,
    model: str = "logit",
    *,
    base: Any = None,
    ranked: bool = False,
    cluster: Hashable | None = None,
    robust: bool = False,
    fixed: Mapping[str, float] | None = None,
    start: Mapping[str, float] | None = None,
    penalty: float | None = None,
    nests: Mapping[str, Iterable[Any]] | None = None,
    shared_scale: bool = False,
    random: Mapping[str, str] | None = None,
    correlated: bool = False,
    draws: int | None = None,
    independent_errors: bool = False,
    method: Any = None,
    constant: Iterable[str] | None = None,
    filter: Any = None,
    devices: Sequence[Any] | None = None,
    seed: int = 0,
    progress: Callable[[int, float], None] | None = None,
) -> Any:
    """Fit a choice model to a table, in float64. Returns a `StaticFit` or a `DynamicFit`.

    Bad data, or a model that they cannot identify, raise `InputError`. A fit that does not converge raises
    `ConvergenceError`.

    Args:
        formula: `outcome ~ generic | person | alternative-specific`, such as "chosen ~ cost | income | time".
        model: "logit", "nested", "cross_nested", "mixed", "probit" or "dynamic_probit".
        base: the alternative whose constant and person coefficients are zero; by default the first in sorted order.
        ranked: whether the outcome is a rank, with 1 for the best. Otherwise it is 1 for the choice and 0 for the rest.
        cluster: a column. Cases that share its value may depend on each other.
        robust: sandwich standard errors instead of the Hessian's. Weights and clusters always bring them.
        fixed: parameters that keep a value, such as {"cost": -1}.
        start: where the search begins for some parameters.
        penalty: a Gaussian prior around zero for the coefficients, worth this many cases.
        nests: for a nested or cross-nested logit, such as {"public": ["bus", "rail"]}. Other alternatives stand alone.
        shared_scale: one scale for all nests.
        random: for a mixed logit, terms or coefficients as "normal", "lognormal" or "negative_lognormal".
        correlated: whether the random coefficients are.
        draws: for each person of a mixed logit, or each case of a large probit, rounded up to a power of two.
        independent_errors: keep a probit's errors independent with unit variance.
        method: makes a probit Bayesian: "ep", "vb", "exact", or a method such as `ExactSUN(draws=20_000)`.
        constant: for a dynamic probit, terms or coefficients that do not drift, such as "cost" or "income:car".
        filter: what gives its `paths("filtered")`: "ep", "adf", "particles", "exact", or such as `ADF(draws=500)`.
        devices: to spread a likelihood over, such as `jax.devices()`. With several hosts, each passes its own cases.
        seed: for a method or a filter that draws at random.
        progress: called now and then with the number of evaluations and the log likelihood so far.
    """
    arguments = dict(locals())
    if not isinstance(model, str) or model not in MODELS:
        raise cells.unknown("model", model, MODELS)
    optional = dict.fromkeys(name for names in MODELS.values() for name in names)
    options = {
        name: arguments[name] for name in optional if arguments[name] is not None and arguments[name] is not False
    }
    _require_applicable(options, model)
    sample = Sample.for_fitting(formula, data, base, ranked, options.pop("cluster", None))
    sample = sample.spread_over(options.pop("devices", None))
    # Each kind of model loads only its own code, which is much of a small fit's time.
    if model == "dynamic_probit":
        from jaxchoice.frames.dynamic.fitting import fit_dynamic

        return fit_dynamic(sample, seed=seed, progress=progress, **options)
    if method is not None:
        from jaxchoice.frames.static.bayes import fit_bayesian

        return fit_bayesian(sample, seed=seed, progress=progress, **options)
    from jaxchoice.frames.static.fitting import fit_static

    return fit_static(sample, model, progress=progress, **options)


def _require_applicable(options: Mapping[str, Any], model: str) -> None:
    for name in options:
        if name not in MODELS[model]:
            takers = " or ".join(repr(other) for other, names in MODELS.items() if name in names)
            raise InputError(f"{name} is no option of model {model!r}; it belongs to {takers}")
        if "method" in options and model == "probit" and name not in _BAYESIAN:
            raise InputError(f"{name} belongs to maximum likelihood, not to a Bayesian method")
