"""mlogit's three-part formula: `outcome ~ generic | person | alternative-specific`."""

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize

from jaxchoice.errors import InputError
from jaxchoice.frames.expressions import Factor


class Part(Enum):
    GENERIC = "one coefficient for all alternatives"
    PERSON = "a coefficient for each alternative but the base"
    SPECIFIC = "a coefficient for each alternative"


@dataclass(frozen=True)
class Term:
    """A product of factors. With none, it is the constants."""

    part: Part
    factors: tuple[Factor, ...]

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors) or "Intercept"


@dataclass(frozen=True)
class Formula:
    """A checked formula. formulaic splits it into terms, and evaluates nothing."""

    text: str
    outcome: str
    terms: tuple[Term, ...]  # the constants come first

    @classmethod
    def parse(cls, text: str) -> Self:
        if not isinstance(text, str):
            raise InputError(f"the formula must be text, such as 'chosen ~ cost | income', not {type(text).__name__}")
        return cls._parse(text)

    @classmethod
    @lru_cache
    def _parse(cls, text: str) -> Self:
        try:
            _refuse_misleading_operators(text)
            parsed: Any = formulaic.Formula(text, _ordering="none")
        except (FormulaicError, SyntaxError, RecursionError) as error:
            raise InputError(f"the formula {text!r} cannot be read: {str(error).splitlines()[0]}") from None
        left = getattr(parsed, "lhs", ())
        if isinstance(left, tuple) or [[_kind(factor) for factor in term.factors] for term in left] != [["lookup"]]:
            raise InputError(f"the formula {text!r} needs one column to the left of ~, as in 'chosen ~ cost'")
        parts = parsed.rhs if isinstance(parsed.rhs, tuple) else (parsed.rhs,)
        if len(parts) > len(Part):
            raise InputError(f"the formula {text!r} has {len(parts)} parts; it may have generic | person | specific")
        terms = [
            Term(kind, tuple(map(_factor, term.factors)))
            for kind, part in zip(Part, parts, strict=False)
            for term in part
            if term != "1"
        ]
        has_constants = len(parts) == 1 or "1" in list(parts[1])
        if has_constants and "1" not in list(parts[0]) and (len(parts) == 1 or len(parts[0])):
            raise InputError(f"to drop the constants from {text!r}, put 0 in the second part: 'chosen ~ cost | 0'")
        if has_constants:
            terms.insert(0, Term(Part.PERSON, ()))
        if not terms:
            raise InputError(f"the formula {text!r} has no coefficient to fit")
        if any(term.part is Part.PERSON and factor.alternatives for term in terms for factor in term.factors):
            raise InputError("on(...) belongs in the first part, for one coefficient, or the third, for one each")
        formula = cls(text, left[0].factors[0].expr, tuple(terms))
        if formula.outcome in formula.columns:
            raise InputError(f"the outcome {formula.outcome!r} cannot explain itself")
        return formula

    @property
    def has_constants(self) -> bool:
        return not self.terms[0].factors

    @property
    def columns(self) -> list[str]:
        """Those on the right of `~`."""
        return list(dict.fromkeys(name for term in self.terms for factor in term.factors for name in factor.columns))


def _kind(factor: Any) -> str:
    return str(factor.eval_method.value)


def _factor(factor: Any) -> Factor:
    if _kind(factor) == "literal":
        raise InputError(f"a bare number such as {factor.expr} is no term; write arithmetic as I({factor.expr} * x)")
    return Factor(factor.expr, factor.expr) if _kind(factor) == "lookup" else Factor.parse(factor.expr)


def _refuse_misleading_operators(text: str) -> None:
    """In formula algebra `x^2` is just `x`, and `cost/income` is no ratio. Nobody means that."""
    for token, following in pairwise([*tokenize(text), None]):
        if token is None or token.kind is not token.Kind.OPERATOR:
            continue
        symbols = set(token.token) - set("~|+:")
        if symbols - {"-", "*"} or "**" in token.token or ("-" in symbols and following != "1"):
            raise InputError(f"in the formula {text!r}, arithmetic goes inside I(...), as in I(x ** 2) or I(a / b)")
