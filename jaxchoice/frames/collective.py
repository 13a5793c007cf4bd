"""Elections and rationing for a fitted population, with labels.

Everyone shares the coefficients, so each outcome is computed for each draw of them, and only then averaged.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.coding import position_of
from jaxchoice.frames.display import rationed_page
from jaxchoice.models.mixture import Mixture
from jaxchoice.ranks.rationing import ration
from jaxchoice.voting import positional
from jaxchoice.voting.comparison import DEFAULT_RULES, MAJORITY_RULES, compare_rules, named_rules
from jaxchoice.voting.elections import election


class Rationed(NamedTuple):
    """What `fit.ration` returns. Amounts are shares of all people, averaged over the coefficients' uncertainty.

    Attributes:
        shares: for each alternative its `demand` without rationing, its final `share` with `sd` and a 95% interval
            from `lower` to `upper`, the `chance_runs_out`, and the median time at which it `runs_out` (infinite if it
            usually lasts).
        ranks: alternative × rank, the share who get it and had it at that rank.
        unserved: the share who find nothing left.
    """

    shares: pd.DataFrame
    ranks: pd.DataFrame
    unserved: float

    def _repr_html_(self) -> str:
        return rationed_page(*self)


@dataclass(frozen=True, eq=False)
class Population:
    alternatives: pd.Index
    model: Mixture  # with one batch axis, of coefficient draws

    def vote(self, rules: Any, voters: int | None, seed: int) -> pd.DataFrame:
        if rules is None:
            rules = [rule for rule in DEFAULT_RULES if voters is None or rule not in MAJORITY_RULES]
        if not (named := named_rules(rules)):
            raise InputError("give at least one rule")
        if voters is not None and (
            others := [rule for rule in named.values() if positional.named(rule) in MAJORITY_RULES]
        ):
            raise InputError(f"{others[0]} is computed for a large electorate only: leave out voters")
        with jax.enable_x64(True):
            if voters is None:
                outcomes: dict[str, Any] = compare_rules(self.model, named)
            else:
                key = jax.random.key(seed)
                outcomes = {
                    name: (positional.expected_points(self.model, rule), election(self.model, rule, voters, key).wins)
                    for name, rule in named.items()
                }
        tables = {}
        for name, (scores, wins) in jax.device_get(outcomes).items():
            columns = {"score": scores.mean(0), "score_sd": scores.std(0), **_interval(scores)}
            columns |= {"wins": wins.mean(0), "wins_error": wins.std(0) / np.sqrt(len(wins))}
            tables[name] = pd.DataFrame(columns, self.alternatives)
        return pd.concat({name: tables[name] for name in named}, names=["rule"])

    def ration(self, capacities: Mapping[Any, float], top: int | None) -> Rationed:
        if not hasattr(capacities, "items"):
            raise InputError("capacities must map alternatives to shares of all people, such as {'bus': 0.2}")
        limits = np.full(len(self.alternatives), np.inf)
        for name, limit in capacities.items():
            if not isinstance(limit, Real) or not (0 <= float(limit) <= 1 or limit == np.inf):
                raise InputError(f"the capacity of {name!r} is {limit}, but must be a share of all people, from 0 to 1")
            limits[position_of(name, self.alternatives, "offered ")] = limit
        with jax.enable_x64(True):
            result = jax.device_get(ration(self.model, limits, top=top))
        columns = {
            "demand": result.demand.mean(0),
            "share": result.shares.mean(0),
            "sd": result.shares.std(0),
            **_interval(result.shares),
            "chance_runs_out": np.isfinite(result.runs_out).mean(0),
            "runs_out": np.quantile(result.runs_out, 0.5, 0, method="lower"),
        }
        ranks = pd.RangeIndex(1, result.obtained.shape[-1] + 1, name="rank")
        return Rationed(
            pd.DataFrame(columns, self.alternatives),
            pd.DataFrame(result.obtained.mean(0), self.alternatives, ranks),
            max(1 - float(columns["share"].sum()), 0.0),
        )


def _interval(draws: np.ndarray) -> dict[str, np.ndarray]:
    # Weibull's positions keep the coverage when the draws are few.
    lower, upper = np.quantile(draws, [0.025, 0.975], 0, method="weibull")
    return {"lower": lower, "upper": upper}
