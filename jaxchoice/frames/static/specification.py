"""A static model's options, checked and in plain values, and the family and parameter names that they stand for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.logit import LogitFamily
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.nested import NestedFamily
from jaxchoice.estimation.panels import DRAWS_AT_ONCE
from jaxchoice.estimation.probit import ProbitFamily
from jaxchoice.estimation.simulated import MOST_DRAWS
from jaxchoice.frames import cells
from jaxchoice.frames.cells import quoted
from jaxchoice.frames.coding import Coding, position_of
from jaxchoice.frames.sample import Sample
from jaxchoice.numerics.arrays import bucket, checked_count

MOST_RANDOM = 50
_SIGNS = {"normal": 0, "lognormal": 1, "negative_lognormal": -1}
_PROBIT_POINTS = 1024


@dataclass(frozen=True)
class Specification:
    """`fit` describes the fields."""

    model: str
    nests: dict[str, list[int]] = field(default_factory=dict)  # with the alternatives' positions
    shared_scale: bool = False
    random: dict[str, str] = field(default_factory=dict)  # by coefficient, in the formula's order
    correlated: bool = False
    independent_errors: bool = False
    draws: int | None = None

    @classmethod
    def checked(
        cls, model: str, sample: Sample, nests: Any = None, random: Any = None, draws: Any = None, **flags: bool
    ) -> Self:
        if model == "probit":
            sample.require_probit_size(flags.get("independent_errors", False))
        if draws is not None:
            draws = max(bucket(checked_count("draws", draws, MOST_DRAWS), steps=1), DRAWS_AT_ONCE)
        return cls(
            model,
            nests=_checked_nests(nests, sample.coding, model) if model in ("nested", "cross_nested") else {},
            random=_checked_random(random, sample) if model == "mixed" else {},
            draws=draws,
            **{name: bool(flag) for name, flag in flags.items()},
        )

    def build(self, coding: Coding) -> tuple[Family, list[str]]:
        """The family, and the names of its parameters."""
        builders = {"nested": self._nested, "cross_nested": self._nested, "mixed": self._mixed, "probit": self._probit}
        family, shape = builders[self.model](coding) if self.model in builders else (LogitFamily(), [])
        names = [*coding.names, *shape]
        if len(set(names)) < len(names):
            raise InputError(f"two parameters would be called {Counter(names).most_common(1)[0][0]}: rename a column")
        return family, names

    def _nested(self, coding: Coding) -> tuple[Family, list[str]]:
        nested = {member for members in self.nests.values() for member in members}
        groups = [*map(tuple, self.nests.values()), *((j,) for j in range(len(coding.alternatives)) if j not in nested)]
        # A lone alternative's scale changes nothing.
        scaled = [name for name, members in self.nests.items() if len(members) > 1]
        scale_of = [
            (0 if self.shared_scale else scaled.index(name)) if name in scaled else -1
            for name in [*self.nests, *[None] * (len(groups) - len(self.nests))]
        ]
        family, nest_names = NestedFamily(tuple(groups), tuple(scale_of)), list(self.nests)
        shares = [f"alpha:{coding.alternatives[j]}:{nest_names[k]}" for j, k in zip(*family.share_places, strict=True)]
        return family, [*(["lambda"] if self.shared_scale else (f"lambda:{name}" for name in scaled)), *shares]

    def _mixed(self, coding: Coding) -> tuple[Family, list[str]]:
        names, signs = list(self.random), tuple(_SIGNS[kind] for kind in self.random.values())
        family = MixedFamily(tuple(map(coding.names.index, names)), signs, self.correlated, self.draws)
        return family, _factor_names(names, family.places) if self.correlated else [f"sd:{name}" for name in names]

    def _probit(self, coding: Coding) -> tuple[Family, list[str]]:
        points = self.draws or _PROBIT_POINTS
        family = ProbitFamily(len(coding.alternatives), coding.base, self.independent_errors, points)
        return family, _factor_names(list(coding.alternatives.delete(coding.base)), family.places)


def _factor_names(labels: list[Any], places: tuple[np.ndarray, np.ndarray]) -> list[str]:
    return [f"chol:{labels[row]}:{labels[column]}" for row, column in zip(*places, strict=True)]


def _checked_nests(nests: Any, coding: Coding, model: str) -> dict[str, list[int]]:
    if not isinstance(nests, Mapping) or any(
        isinstance(members, str | Mapping) or not isinstance(members, Iterable) for members in nests.values()
    ):
        raise InputError(f"model {model!r} needs a list for each nest, such as nests={{'public': ['bus', 'rail']}}")
    placed = {
        str(name): sorted({position_of(member, coding.alternatives) for member in members})
        for name, members in nests.items()
    }
    for name, members in placed.items():
        if not members:
            raise InputError(f"nest {name!r} is empty")
        if len(members) == len(coding.alternatives):
            raise InputError(f"nest {name!r} holds every alternative, so its scale would only rescale the coefficients")
    if all(len(members) < 2 for members in placed.values()):
        raise InputError("no nest holds two alternatives, which leaves the plain logit")
    member, count = Counter(j for members in placed.values() for j in members).most_common(1)[0]
    if count > 1 and model == "nested":
        raise InputError(f"{quoted(coding.alternatives[member])} is in {count} nests, which needs model 'cross_nested'")
    return placed


def _checked_random(random: Any, sample: Sample) -> dict[str, str]:
    if not isinstance(random, Mapping) or not random:
        raise InputError("model 'mixed' needs the terms that vary between people, such as random={'time': 'normal'}")
    kinds: dict[int, str] = {}
    for name, kind in random.items():
        if not isinstance(kind, str) or kind not in _SIGNS:
            raise cells.unknown("distribution", kind, _SIGNS)
        kinds |= dict.fromkeys(np.flatnonzero(sample.coding.named([name])).tolist(), kind)
    if len(kinds) > MOST_RANDOM:
        raise InputError(f"{len(kinds)} coefficients would be random; the limit is {MOST_RANDOM}")
    return {sample.design.names[position]: kinds[position] for position in sorted(kinds)}
