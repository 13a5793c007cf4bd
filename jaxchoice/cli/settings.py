"""From options such as `NAME=VALUE` to the arguments of the library."""

import csv
from argparse import Namespace
from typing import Any

from jaxchoice.errors import InputError

_AS_GIVEN = (
    *("base", "ranked", "cluster", "seed", "robust", "penalty", "shared_scale", "correlated", "draws"),
    *("independent_errors", "method", "constant", "filter"),
)


def pairs(option: str, items: list[str] | None, example: str) -> dict[str, str]:
    """Split at the last `=`, since a term such as `I(age >= 65)` may hold one."""
    found: dict[str, str] = {}
    for item in items or []:
        name, _, value = (part.strip() for part in item.rpartition("="))
        if not name or not value:
            raise InputError(f"{option} has {item!r}, but must look like {example}")
        if name in found:
            raise InputError(f"{option} gives {name!r} twice")
        found[name] = value
    return found


def model_settings(options: Namespace) -> dict[str, Any]:
    model = options.model or ("logit" if options.time is None else "dynamic_probit")
    if model in ("nested", "cross_nested") and not options.nests:
        raise InputError(f"--model {model} needs nests, such as --nests public=bus,rail")
    if model == "mixed" and not options.random:
        raise InputError("--model mixed needs the terms that vary between people, such as --random time")
    if options.check and model != "dynamic_probit":
        raise InputError("--check belongs to --model dynamic_probit")
    if options.check and options.weights is not None:
        raise InputError("--check needs a likelihood, and sampling weights do not give one")
    random = [item if _names_distribution(item) else f"{item}=normal" for item in options.random or []]
    nests = pairs("--nests", options.nests, "public=bus,rail")
    structured = {
        "nests": {
            name: next(csv.reader(members.splitlines(), skipinitialspace=True)) for name, members in nests.items()
        },
        "random": pairs("--random", random, "cost=lognormal"),
        "fixed": _values("--fixed", options.fixed),
        "start": _values("--start", options.start),
    }
    given = {name: getattr(options, name) for name in _AS_GIVEN}
    return {"model": model} | given | {name: value for name, value in structured.items() if value}


def rules(items: list[str] | None) -> list[Any] | None:
    """Names stay, and `5,3,1` becomes points."""
    if items is None:
        return None
    return [item if item[:1].isalpha() else [_number("--rules", part) for part in item.split(",")] for item in items]


def _names_distribution(item: str) -> bool:
    return "=" in item and item.rpartition("=")[2].strip().replace("-", "_").isidentifier()


def _values(option: str, items: list[str] | None) -> dict[str, float]:
    return {name: _number(option, value) for name, value in pairs(option, items, "cost=-1").items()}


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} has {text!r}, which is not a number") from None
