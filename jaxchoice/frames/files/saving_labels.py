"""Labels and a formula's coding as JSON values, and back with their types."""

import datetime
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jaxchoice.errors import InputError
from jaxchoice.frames.coding import Coding
from jaxchoice.frames.formula import Formula

# A label that JSON lacks is written as {tag: text}. A subclass comes before its base.
_TEXTUAL: dict[str, tuple[type, Any, Any]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (datetime.datetime, lambda label: label.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda label: str(pd.Timedelta(label)), pd.Timedelta),
}


def encode_label(label: Any) -> Any:
    if isinstance(label, np.generic):
        label = pd.Index([label]).tolist()[0]
    if label is None or isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    if isinstance(label, tuple):
        return [encode_label(part) for part in label]
    if isinstance(label, pd.Period):
        return {"period": [label.start_time.isoformat(), label.freqstr]}
    if isinstance(label, pd.Interval):
        return {"interval": encode_label((label.left, label.right, label.closed))}
    for tag, (kind, spell, _) in _TEXTUAL.items():
        if isinstance(label, kind):
            return {tag: spell(label)}
    raise InputError(f"the label {label!r} is a {type(label).__name__}, which cannot be saved: make such labels text")


def decode_label(written: Any) -> Any:
    if isinstance(written, list):
        return tuple(decode_label(part) for part in written)
    if not isinstance(written, dict):
        return written
    ((tag, content),) = written.items()
    if tag == "period":
        return pd.Period(*content)
    return pd.Interval(*decode_label(content)) if tag == "interval" else _TEXTUAL[tag][2](content)


def encode_labels(labels: pd.Index) -> dict[str, Any]:
    values = [encode_label(label) for label in labels]
    return {"name": encode_label(labels.name), "dtype": str(labels.dtype), "values": values}


def decode_labels(written: dict[str, Any]) -> pd.Index:
    values = [decode_label(value) for value in written["values"]]
    labels = pd.Index(values, object, name=decode_label(written["name"]), tupleize_cols=False)
    # The values are right without their dtype, which another pandas may not know by that name.
    with suppress(TypeError, ValueError, LookupError, ImportError):
        return (labels.infer_objects() if written["dtype"] == "category" else labels).astype(written["dtype"])
    return labels.infer_objects()


def encode_coding(coding: Coding) -> dict[str, Any]:
    alternatives = encode_labels(coding.alternatives)
    return {"formula": coding.formula.text, "alternatives": alternatives, "base": coding.base, "levels": coding.levels}


def decode_coding(written: dict[str, Any]) -> Coding:
    alternatives, base = decode_labels(written["alternatives"]), written["base"]
    if not isinstance(base, int) or not 0 <= base < len(alternatives):
        raise ValueError("the base is not among the alternatives")
    levels = {factor: [str(level) for level in names] for factor, names in written["levels"].items()}
    return Coding(Formula.parse(written["formula"]), alternatives, base, levels)
