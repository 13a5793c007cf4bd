"""From the cells of a column to numbers, with errors that name the place."""

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaxchoice.errors import InputError
from jaxchoice.frames import limits

# From a position in a column to words such as "case 7, alternative bus".
Place = Callable[[int], str]
# In a table that was wide, `attrs[ORIGINS][variable][row's index]` is the user's column, or None if there was none.
ORIGINS = "jaxchoice.origins"
# In a table from Stata, `attrs[CODES][column][label]` is the number that carries the label.
CODES = "jaxchoice.codes"

_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = ("na", "n/a", "#n/a", "nan", "null", ".")
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
_MEANT_AS_NUMBER = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'’\s]*[$€£¥%)-]?")


def quoted(value: Any) -> str:
    """A label as the user wrote it, without NumPy's type names."""
    return repr(str(value)) if isinstance(value, str) else str(value)


def row_place(index: pd.Index) -> Place:
    return lambda row: f"{'line' if index.name == 'line' else 'row'} {quoted(index[row])}"


def listed(values: Any) -> list[Any]:
    """One value, or several, as a list."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def label_text(value: Any) -> str:
    """Text, so that 2, 2.0 and "2" are one label."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _origin(cells: pd.Series, row: int) -> Any:
    """The user's own name for the column that a cell came from."""
    columns = cells.attrs.get(ORIGINS, {}).get(cells.name)
    return cells.name if columns is None else columns[cells.index[row]]


def unknown(kind: str, name: Any, known: Iterable[Any]) -> InputError:
    """An error for a name that is not among the `known`, with the nearest one."""
    names = {str(option).strip().casefold(): option for option in known}
    if near := difflib.get_close_matches(str(name).strip().casefold(), names, n=1):
        return InputError(f"there is no {kind} {quoted(name)}; did you mean {quoted(names[near[0]])}?")
    listed = ", ".join(map(quoted, list(names.values())[:20])) + (", ..." if len(names) > 20 else "")
    return InputError(f"there is no {kind} {quoted(name)}; there are {listed or 'none'}")


def column(frame: pd.DataFrame, name: Any) -> pd.Series:
    if not pd.api.types.is_hashable(name):
        raise InputError(f"one column's name is expected, not a {type(name).__name__}: put the values in a column")
    if name not in frame.columns:
        raise unknown("column", name, frame.columns)
    if isinstance(found := frame[name], pd.DataFrame):
        raise InputError(f"{found.shape[1]} columns are called {quoted(name)}")
    return found


def distinct(cells: pd.Series, place: Place) -> tuple[np.ndarray, pd.Index]:
    """Each cell's index among the distinct values, and those values. An empty cell is an error."""
    codes, values = pd.factorize(cells)
    if isinstance(values, pd.CategoricalIndex):
        values = values.astype(values.categories.dtype)
    blank = np.zeros(len(values), bool) if values.dtype.kind in "biufM" else values.astype(str).str.strip() == ""
    if (empty := np.append(blank, True)[codes]).any():
        if (name := _origin(cells, row := int(empty.argmax()))) is None and ORIGINS in cells.attrs:
            raise InputError(
                f"varying names no column of {quoted(cells.name)} for {place(row)}: name one, or limit the term to"
                f" the other alternatives with on({cells.name}, ...)"
            )
        raise InputError(f"column {quoted(name)} is empty for {place(row)}")
    if values.dtype.kind == "O" and (failed := values.isin(_SPREADSHEET_ERRORS)).any():
        require(~failed[codes], cells, place, "that marks a formula that failed in a spreadsheet")
    return codes, values


def labels(cells: pd.Series, place: Place, alternatives: bool = False) -> tuple[np.ndarray, pd.Index]:
    """As `distinct`, in an order that does not depend on the rows', and refusing two spellings of one label."""
    codes, values = distinct(cells, place)
    if alternatives:
        limits.require_few_alternatives(len(values), f"column {quoted(cells.name)}")
    text = values.astype(str)
    if (clash := (folded := _folded(values).str.rstrip(".")).duplicated()).any():
        first, second = np.flatnonzero(folded == folded[clash][0])[:2]
        raise InputError(
            f"column {quoted(cells.name)} has both {quoted(values[first])} and {quoted(values[second])}"
            f" ({place(int(np.argmax(codes == second)))}): spell them alike, or rename one"
        )
    if isinstance(cells.dtype, pd.CategoricalDtype):
        order = np.argsort(cells.cat.categories.get_indexer(values))
    else:
        numeric = parsed(values)
        order = np.lexsort((text.to_numpy(str), numeric if np.isfinite(numeric).all() else np.zeros(len(text))))
    return np.argsort(order)[codes], values[order]


def _folded(values: pd.Index) -> pd.Index:
    return values.astype(str).str.normalize("NFKC").str.strip().str.casefold()


def parsed(values: pd.Index | pd.Series) -> np.ndarray:
    """Floats, with NaN for what is neither a number nor a yes or no."""
    if (plain := _plain_numbers(values)) is not None:
        return plain
    codes, found = pd.factorize(values, use_na_sentinel=False)
    text = _folded(found).str.replace("−", "-")
    result = pd.to_numeric(text, errors="coerce").to_numpy(float, copy=True)
    result[np.isnan(result)] = text[np.isnan(result)].map(_FLAGS).to_numpy(float)
    return result[codes]


def _plain_numbers(values: pd.Index | pd.Series) -> np.ndarray | None:
    """The quick way, for numbers and for text that is all plainly written numbers."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, na_value=np.nan)
    if isinstance(values.dtype, pd.StringDtype):
        with contextlib.suppress(pa.ArrowInvalid):
            return np.array(pa.array(values).cast(pa.float64()))
    return None


def is_categorical(cells: pd.Series) -> bool:
    """Whether the cells are words. A single number among them makes the others stray words instead."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if cells.dtype.kind in "biufMm":
        return False
    if _plain_numbers(first := cells.iloc[:1]) is not None and np.isfinite(parsed(first)).any():
        return False
    text = _folded(pd.Index(cells.dropna().unique()))
    if text.isin([*_FLAGS, *_MISSING, ""]).all():
        return False
    return not (text.str.fullmatch(_MEANT_AS_NUMBER).any() or np.isfinite(parsed(text[~text.isin(_FLAGS)])).any())


def require_no_missing_marks(cells: pd.Series, place: Place) -> None:
    """R and spreadsheets write NA for an empty cell, which must not become a level unasked."""
    codes, values = distinct(cells, place)
    advice = f"that marks an empty cell; if it is a category, write C({cells.name})"
    require(~_folded(values).isin(_MISSING)[codes], cells, place, advice)


def numbers(cells: pd.Series, place: Place, hint: str = "") -> np.ndarray:
    """Finite floats; yes and true are 1, no and false are 0."""
    if (plain := _plain_numbers(cells)) is not None and np.isfinite(plain).all():
        return plain
    codes, values = distinct(cells, place)
    result = parsed(values)[codes]
    if (faulty := ~np.isfinite(result)).any():
        value = values[codes[row := int(faulty.argmax())]]
        if "," in str(value) and _MEANT_AS_NUMBER.fullmatch(str(value)):
            hint = "; if commas mark decimals, pass --decimal , (decimal=',' in Python), or else remove them"
        raise InputError(
            f"column {quoted(_origin(cells, row))} has {quoted(value)} for {place(row)},"
            f" which is not a finite number{hint}"
        )
    return result


def uncoded(cells: pd.Series) -> pd.Series:
    """For flags and ranks: Stata's numbers in place of labels such as "chosen" and "first", which say less."""
    codes = cells.attrs.get(CODES, {}).get(cells.name)
    if not codes or not isinstance(cells.dtype, pd.CategoricalDtype) or np.isfinite(parsed(pd.Index(codes))).all():
        return cells
    return cells.map(codes).astype(float)


def flags(cells: pd.Series, place: Place, advice: str = "") -> np.ndarray:
    values = numbers(uncoded(cells), place)
    require((values == 0) | (values == 1), cells, place, f"it must be 0 or 1{advice}")
    return values == 1


def require(holds: np.ndarray, cells: pd.Series, place: Place, wanted: str) -> None:
    """Raise for the first cell where `holds` is false."""
    if not holds.all():
        row = int(holds.argmin())
        name, value = quoted(_origin(cells, row)), quoted(cells.iloc[row])
        raise InputError(f"column {name} has {value} for {place(row)}, but {wanted}")
