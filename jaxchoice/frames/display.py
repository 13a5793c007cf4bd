"""Results as HTML, which a notebook shows in place of their text."""

from collections.abc import Iterable
from html import escape
from itertools import groupby
from typing import Any

import pandas as pd

from jaxchoice.errors import printable
from jaxchoice.frames.text import Table, tabulate


def page(parts: Iterable[str]) -> str:
    """Lines of text and the tables of `tabulate`, all escaped."""
    blocks: list[str] = []
    for is_table, run in groupby(parts, lambda part: isinstance(part, Table)):
        if is_table:
            blocks += map(_table, run)
        elif text := "\n".join(run).strip("\n"):
            blocks.append(f'<pre style="white-space: pre-wrap">{escape(text)}</pre>')
    # These classes keep MathJax from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def fit_page(fit: Any) -> str:
    """Short, like its `repr`: the estimates and any cautions."""
    table = tabulate(pd.DataFrame({"estimate": fit.params, "sd": fit.bse}), "{:.4g}")
    return page([printable(repr(fit)[1:-1]), table, *(f"Note: {printable(note)}" for note in fit.notes)])


def rationed_page(shares: pd.DataFrame, ranks: pd.DataFrame, unserved: float) -> str:
    return page(
        [
            f"Shares of all people; {unserved:.1%} find nothing left",
            tabulate(shares, "{:.3f}"),
            "The share who get each alternative, by the rank that they gave it",
            tabulate(ranks, "{:.3f}"),
        ]
    )


def _table(table: Any) -> str:
    return str(table.cells.to_html(float_format=table.number_format.format, na_rep="", border=0, escape=True))
