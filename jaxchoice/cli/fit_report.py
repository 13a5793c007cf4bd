"""What `demo`, `fit` and `update` print and write."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxchoice.cli.outlook import NEXT_PERIOD, Outlook
from jaxchoice.cli.output import Report
from jaxchoice.frames.text import tabulate

if TYPE_CHECKING:
    from jaxchoice.frames.dynamic.result import DynamicFit
    from jaxchoice.frames.static.result import StaticFit


def static_report(fit: "StaticFit") -> Report:
    facts = {"aic": fit.aic, "bic": fit.bic, "rho_squared": fit.prsquared, "simulation_error": fit.simulation_error}
    files = {"params.csv": pd.DataFrame({"estimate": fit.params, "sd": fit.bse}).join(fit.conf_int())}
    if fit.model == "probit":
        facts["error_cov_from_base"] = files["error_cov.csv"] = fit.error_cov_from_base
    if fit.model == "mixed":
        facts["random_cov"] = fit.random_cov
    return _report(fit, [], facts, files)


def dynamic_report(
    fit: "DynamicFit",
    outlook: Outlook | None = None,
    *,
    filtered: bool = False,
    check: bool = False,
    credit: str | None = None,
) -> Report:
    """With the ranks of `outlook`, by default one period ahead, and on request the filter and a check of EP."""
    ahead = outlook or Outlook(fit.next_ranks(), NEXT_PERIOD)
    of_filter, checked = _filter_facts(fit) if filtered else None, str(fit.check()) if check else None

    def draw(path: Path) -> None:
        from jaxchoice.cli.overview import overview

        path.write_bytes(overview(fit, ahead, credit))

    facts = {
        "n_periods": len(fit.periods.times),
        "drift": fit.drift,
        "drift_test": fit.drift_test,
        "time_unit": fit.periods.clock.unit,
        "error_cov_from_base": fit.error_cov_from_base,
        "next_ranks": ahead.ranks,
        **dict(ahead.scores.items()),
        "filter": of_filter,
        "check": checked,
        "notes": [*fit.notes, *filter(None, [credit])],
    }
    files = {
        "paths.csv": fit.paths().join(fit.paths("filtered").add_prefix("filtered_")) if filtered else fit.paths(),
        "error_cov.csv": fit.error_cov_from_base,
        "ranks.csv": ahead.ranks,
        "scores.csv": ahead.scores,
        "overview.png": draw,
    }
    return _report(fit, [_filter_text(of_filter) if of_filter else None, checked, ahead.text(), credit], facts, files)


def _report(fit: Any, paragraphs: list[str | None], facts: dict[str, Any], files: dict[str, Any]) -> Report:
    common = {
        "model": fit.model,
        "formula": fit.coding.formula.text,
        "log_likelihood": fit.llf,
        "converged": fit.converged,
        "n_cases": fit.nobs,
        "base": str(fit.coding.alternatives[fit.coding.base]),
        "params": fit.params,
        "bse": fit.bse,
        "notes": list(fit.notes),
    }
    printed = Report("\n\n".join(filter(None, [fit.summary(), *paragraphs])), common | facts)
    forms = {
        "summary.txt": lambda path: path.write_bytes(f"{printed.text}\n".encode()),
        "fit.json": lambda path: path.write_bytes(f"{printed.json()}\n".encode()),
        # Last, so that an update that was cut short can be run again.
        "model.fit": fit.save,
    }
    return Report(printed.text, printed.facts, files | forms)


def _filter_facts(fit: "DynamicFit") -> dict[str, Any]:
    periods, last = fit.filter_report(), fit.paths("filtered").iloc[-len(fit.names) :].droplevel(0)
    facts = {"log_likelihood": periods.log_predictive.sum(), "routes": periods.route.unique().tolist()}
    if "ess" in periods:
        facts |= {"least_ess": periods.ess.min(), "collapsed": bool(periods.collapsed.any())}
    return facts | {"params": last["mean"], "bse": last["sd"]}


def _filter_text(facts: dict[str, Any]) -> str:
    line = f"Filter ({'; '.join(facts['routes'])}): log likelihood {facts['log_likelihood']:,.2f}"
    if "least_ess" in facts:
        line += f", at least {facts['least_ess']:,.0f} effective draws"
    if facts.get("collapsed"):
        line += "\nThe filter COLLAPSED: do not trust its paths"
    return f"{line}\n{tabulate(pd.DataFrame({'last': facts['params'], 'sd': facts['bse']}), '{:.4g}')}"
