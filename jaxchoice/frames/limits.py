"""How large a table may be. Past these sizes, a column has usually been given the wrong role."""

from jaxchoice.errors import InputError

MOST_ALTERNATIVES = 1_000
# Models hold every alternative for every case, on offer or not.
MOST_ADDED_CELLS = 50_000_000


def require_few_alternatives(count: int, origin: str) -> None:
    if count > MOST_ALTERNATIVES:
        raise InputError(
            f"{origin} has {count:,} alternatives, and the limit is {MOST_ALTERNATIVES:,}: is it an id or a"
            " measurement? Labels that recur from case to case are expected, such as bus and car"
        )


def require_dense(cases: int, alternatives: int, given: int, origin: str) -> None:
    """`given` is how many pairs of a case and an alternative the user's data mention."""
    if cases * alternatives - given > MOST_ADDED_CELLS:
        raise InputError(
            f"{origin} has {alternatives:,} alternatives, but the {cases:,} cases have {given / cases:.1f} each on"
            f" average, and the limit is {MOST_ADDED_CELLS:,} unused pairs of case and alternative. If the labels are"
            " ids, number the alternatives within each case instead"
        )
