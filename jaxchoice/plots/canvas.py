"""What all figures share."""

from matplotlib.axes import Axes

from jaxchoice.errors import printable

ACCENT = "#0072B2"
_LONGEST_LABEL = 32


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def literal(label: object) -> str:
    """A user's label as plain text, never as a formula, and shortened in the middle if it is long."""
    text, half = printable(label), _LONGEST_LABEL // 2
    return (text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}").replace("$", r"\$")
