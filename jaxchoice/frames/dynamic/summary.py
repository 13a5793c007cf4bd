"""A fit as readable text."""

from typing import TYPE_CHECKING

import pandas as pd

from jaxchoice.errors import printable
from jaxchoice.frames.text import Summary, tabulate

if TYPE_CHECKING:
    from jaxchoice.frames.dynamic.result import DynamicFit

_SHOWN_ALTERNATIVES = 8


def summarize(fit: "DynamicFit") -> Summary:
    labels, alternatives, unit = fit.periods.labels, fit.coding.alternatives, fit.periods.clock.unit
    first, last = (printable(label) for label in labels[[0, -1]].astype(str))
    start = fit.paths().iloc[: len(fit.names)].droplevel(0)
    table = pd.DataFrame(
        {"first": start["mean"], "sd": start["sd"], "last": fit.params, "sd ": fit.bse, f"drift/√{unit}": fit.drift}
    )
    base = printable(alternatives[fit.coding.base])
    lines = [
        f"Dynamic multinomial probit: {printable(fit.coding.formula.text)}",
        f"{fit.nobs:,} cases, {len(alternatives)} alternatives (base {base}),"
        f" {len(labels):,} periods from {first} to {last}",
        f"Log marginal likelihood {fit.llf:,.2f}; learning converged after {fit.learned.evaluations} evaluations",
        "",
        "Coefficients in the first and the last period, and the standard deviation of their random walk",
        tabulate(table, "{:.4g}"),
    ]
    if 2 < len(alternatives) <= _SHOWN_ALTERNATIVES:
        lines += ["", f"Error covariance, in differences from {base}", tabulate(fit.error_cov_from_base, "{:.3f}")]
    if fit.notes:
        lines += ["", *(f"Note: {note}" for note in fit.notes)]
    return Summary("\n".join(lines))
