"""A fit as readable text."""

from typing import TYPE_CHECKING

import pandas as pd

from jaxchoice.errors import printable
from jaxchoice.frames.text import Summary, tabulate

if TYPE_CHECKING:
    from jaxchoice.frames.dynamic.result import DynamicFit

ALL_TERMS = "all terms"
_SHOWN_ALTERNATIVES = 8
_VERDICTS = {0.001: "very strong", 0.01: "strong", 0.05: "moderate", 0.1: "weak"}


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
        *_learning(fit),
        "",
        "Coefficients in the first and the last period, and the standard deviation of their random walk",
        tabulate(table, "{:.4g}"),
        *_evidence(fit.drift_test),
    ]
    if 2 < len(alternatives) <= _SHOWN_ALTERNATIVES:
        lines += ["", f"Error covariance, in differences from {base}", tabulate(fit.error_cov_from_base, "{:.3f}")]
    if fit.notes:
        lines += ["", *(f"Note: {note}" for note in fit.notes)]
    return Summary(*lines)


def _learning(fit: "DynamicFit") -> list[str]:
    learning, lines, caveat = fit.learning, [], ""
    if learning.n_clusters is not None:
        lines.append(f"Bands and drift allow for {learning.n_clusters:,} clusters by {printable(learning.cluster)}")
        caveat = " as if cases were independent"
    lines.append(
        f"Log marginal likelihood {fit.llf:,.2f}{caveat}; learning converged after {learning.evaluations} evaluations"
    )
    if (learning.nobs, learning.n_periods) != (fit.nobs, len(fit.periods.times)):
        end = printable(fit.periods.labels.astype(str)[learning.n_periods - 1])
        lines.append(
            f"Updated: the drift, its test and the errors are from the first {learning.nobs:,} cases, to {end}"
        )
    return lines


def _evidence(test: pd.DataFrame) -> list[str]:
    if test.empty:
        return []
    p_value = test["p_value"].iloc[0]
    verdict = next((words for level, words in _VERDICTS.items() if p_value < level), "none")
    heading = f"Evidence for drift, against constant coefficients: {verdict}"
    # A single term's row would repeat that of all terms.
    shown = test[: 1 if len(test) == 2 else None]
    return ["", heading, tabulate(shown.rename(columns={"p_value": "p-value"}), "{:.3g}")]
