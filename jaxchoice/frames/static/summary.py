"""A static fit as readable text."""

from typing import TYPE_CHECKING

import pandas as pd

from jaxchoice.errors import printable
from jaxchoice.frames.text import Summary, tabulate

if TYPE_CHECKING:
    from jaxchoice.frames.static.result import StaticFit

_TITLES = {
    "logit": "Multinomial logit",
    "nested": "Nested logit",
    "cross_nested": "Cross-nested logit",
    "mixed": "Mixed logit",
    "probit": "Multinomial probit",
}
_SHOWN_COVARIANCE = 8


def summarize(fit: "StaticFit") -> Summary:
    alternatives, statistics, specification = fit.coding.alternatives, fit.statistics, fit.specification
    base = printable(alternatives[fit.coding.base])
    lines = [
        f"{_TITLES[fit.model]}{' of rankings' * fit.ranked}: {printable(fit.coding.formula.text)}",
        f"{fit.nobs:,} cases, {len(alternatives)} alternatives (base {base}), {statistics.df_model} parameters",
        *_likelihood_lines(fit),
        "",
        tabulate(_parameters(fit), "{:.4g}"),
    ]
    if lognormal := [name for name, kind in specification.random.items() if kind != "normal"]:
        lines += ["", f"Lognormal, so their parameters describe the log of the size: {printable(', '.join(lognormal))}"]
    if specification.correlated and len(specification.random) <= _SHOWN_COVARIANCE:
        lines += ["", "Covariance of the random coefficients", tabulate(fit.random_cov, "{:.4g}")]
    if fit.model == "probit" and 2 < len(alternatives) <= _SHOWN_COVARIANCE:
        lines += ["", f"Error covariance, in differences from {base}", tabulate(fit.error_cov_from_base, "{:.3f}")]
    if fit.notes:
        lines += ["", *(f"Note: {printable(note)}" for note in fit.notes)]
    return Summary(*lines)


def _likelihood_lines(fit: "StaticFit") -> list[str]:
    statistics = fit.statistics
    if statistics.method:
        return [f"Posterior by {statistics.method}; log marginal likelihood {fit.llf:,.2f}"]
    likelihood = f"Log likelihood {fit.llf:,.2f}"
    if statistics.draws:
        likelihood += f" (simulation error {fit.simulation_error:.2g}, {statistics.draws:,} draws)"
    penalty = f"; penalty {statistics.penalty:g}" if statistics.penalty else ""
    return [
        f"{likelihood}; by chance {fit.llnull:,.2f}",
        f"AIC {fit.aic:,.1f}, BIC {fit.bic:,.1f}, ρ² {fit.prsquared:.3f}",
        f"Standard errors: {printable(statistics.cov_type)}{penalty}",
    ]


def _parameters(fit: "StaticFit") -> pd.DataFrame:
    interval = fit.conf_int().set_axis(["2.5%", "97.5%"], axis=1)
    if fit.statistics.method:
        return pd.DataFrame({"mean": fit.params, "sd": fit.bse}).join(interval)
    tests = {"z": fit.tvalues.round(2), "p": fit.pvalues.map("{:.3f}".format).replace("nan", "")}
    return pd.DataFrame({"estimate": fit.params, "std. error": fit.bse, **tests}).join(interval)
