"""A fit and its forecast, as text and as JSON."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxchoice.dynamic.diagnosis import Checked
from jaxchoice.frames.dynamic.result import DynamicFit
from jaxchoice.frames.text import tabulate
from jaxchoice.voting.positional import Rule, mean_points, rule_points


@dataclass(frozen=True, eq=False)
class Report:
    fit: DynamicFit
    forecast: pd.DataFrame  # alternative × rank
    subject: str  # of the forecast
    credit: str | None = None
    time_format: str | None = None
    scale: tuple[int, ...] | None = None  # points for the first ranks, to report beside Borda's
    filter: str | None = None  # the name of one whose results are wanted
    check: Checked | None = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Expected points under each rule, the highest Borda score first."""
        ranks, n = self.forecast.to_numpy(), self.forecast.shape[1]
        rules: dict[str, Rule | None] = {"expected_borda": "borda", "expected_points": self.scale}
        columns = {name: mean_points(ranks, rule_points(rule, n, np.array(n))) for name, rule in rules.items() if rule}
        return pd.DataFrame(columns, self.forecast.index).sort_values("expected_borda", ascending=False, kind="stable")

    @property
    def ranks(self) -> pd.DataFrame:
        return self.forecast.loc[self.scores.index]

    def text(self) -> str:
        scores = self.scores.rename(columns={"expected_borda": "Borda", "expected_points": "Points"})
        table = tabulate((100 * self.ranks).join(scores), "{:.1f}")
        title = f"Chance of each rank in percent, and expected Borda score, for {self.subject}"
        if self.scale:
            title += f"\nPoints: those expected on the scale {', '.join(map(str, self.scale))}"
        parts = (
            self.fit.summary(),
            self._filter_text(),
            self._check_text,
            f"{title}\n{table}",
            self.credit,
        )
        return "\n\n".join(filter(None, parts))

    @property
    def _check_text(self) -> str | None:
        return None if self.check is None else str(self.check)

    def _filter_text(self) -> str | None:
        if not (facts := self._filter_facts()):
            return None
        line = f"Filter ({'; '.join(facts['routes'])}): log likelihood {facts['log_likelihood']:,.2f}"
        if "least_ess" in facts:
            line += f", at least {facts['least_ess']:,.0f} effective draws"
        if facts.get("collapsed"):
            line += "\nThe filter COLLAPSED: do not trust its paths"
        last = pd.DataFrame({"last": facts["params"], "sd": facts["bse"]})
        return f"{line}\n{tabulate(last, '{:.4g}')}"

    def _filter_facts(self) -> dict[str, Any] | None:
        if self.filter is None:
            return None
        periods, last = self.fit.filter_report(), self.fit.paths("filtered").iloc[-len(self.fit.names) :].droplevel(0)
        facts = {"log_likelihood": periods.log_predictive.sum(), "routes": periods.route.unique().tolist()}
        if "ess" in periods:
            facts |= {"least_ess": periods.ess.min(), "collapsed": bool(periods.collapsed.any())}
        return facts | {"params": last["mean"].to_dict(), "bse": last["sd"].to_dict()}

    def json(self) -> str:
        fit = self.fit
        content = {
            "model": "dynamic_probit",
            "formula": fit.coding.formula.text,
            "log_likelihood": fit.llf,
            "converged": fit.converged,
            "n_cases": fit.nobs,
            "n_periods": len(fit.periods.times),
            "base": str(fit.coding.alternatives[fit.coding.base]),
            "params": fit.params.to_dict(),
            "bse": fit.bse.to_dict(),
            "drift": fit.drift.to_dict(),
            "time_unit": fit.periods.clock.unit,
            "error_cov_from_base": fit.error_cov_from_base.to_dict(),
            "next_ranks": self.ranks.T.to_dict("list"),
            **self.scores.to_dict(),
            "filter": self._filter_facts(),
            "check": self._check_text,
            "notes": [*fit.notes, *filter(None, [self.credit])],
        }
        return json.dumps(content, indent=2, allow_nan=False)
