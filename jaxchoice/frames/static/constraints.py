"""Fixed parameters, start values and the penalty."""

from numbers import Real
from typing import Any

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.estimation.likelihood import Family
from jaxchoice.estimation.mixed import MixedFamily
from jaxchoice.estimation.search import Bounds
from jaxchoice.frames import cells


def by_position(option: str, values: Any, names: list[str]) -> np.ndarray:
    """A number for each of `names` that `values` mentions, and NaN for the others."""
    placed = np.full(len(names), np.nan)
    if values is None:
        return placed
    if not hasattr(values, "items"):
        raise InputError(f"{option} must map parameters to numbers, such as {{{names[-1]!r}: 0.5}}")
    for name, value in values.items():
        if name not in names:
            raise cells.unknown("parameter", name, names)
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"{option} gives {value!r} for {name}, which is not a finite number")
        placed[names.index(name)] = value
    return placed


def starting_point(
    family: Family, guess: np.ndarray, start: np.ndarray, fixed: np.ndarray, names: list[str]
) -> tuple[np.ndarray, Bounds]:
    """`guess` with the user's values in it, and the bounds that hold the fixed ones."""
    given, held = np.where(np.isnan(fixed), start, fixed), ~np.isnan(fixed)
    padding = len(guess) - len(family.shape_bounds.lower), 0
    lower = np.pad(family.shape_bounds.lower, padding, constant_values=-np.inf)
    upper = np.pad(family.shape_bounds.upper, padding, constant_values=np.inf)
    if isinstance(family, MixedFamily):
        # A column's sign is free only while none of its entries is fixed.
        (rows, columns), signed = family.places, np.nan_to_num(fixed[padding[0] :]) != 0
        lower[padding[0] :][(rows == columns) & np.isin(columns, columns[signed])] = 0
    if (outside := (given < lower.round(4)) | (given > upper.round(4))).any():
        k = outside.argmax()
        raise InputError(f"{names[k]} must be from {lower[k].round(4):g} to {upper[k].round(4):g}, not {given[k]:g}")
    wanted = np.where(np.isnan(given), family.reported(guess)[0], given).clip(lower, upper)
    point = np.where(np.isnan(given), guess, family.searched(wanted))
    if (outside := (point < lower) | (point > upper + 1e-3)).any():
        raise InputError(f"{names[outside.argmax()]} and the alternative's other shares add up to more than 1")
    point = point.clip(lower, upper)
    if (loose := held & family.reported(point)[1][:, ~held].any(1)).any():
        raise InputError(f"to fix {names[loose.argmax()]}, fix the alternative's shares in the earlier nests too")
    return point, Bounds(np.where(held, point, lower), np.where(held, point, upper))


def checked_penalty(penalty: Any) -> float:
    if not isinstance(penalty, Real) or not 0 <= float(penalty) < np.inf:
        raise InputError(f"penalty must be a number from 0 up, not {penalty!r}")
    return float(penalty)
