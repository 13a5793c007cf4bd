"""Results as readable text."""

import pandas as pd

from jaxchoice.errors import printable


class Summary(str):
    """Text that shows itself unquoted at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def tabulate(frame: pd.DataFrame, number_format: str) -> str:
    shown = frame.rename(index=printable, columns=printable).rename_axis(index=None, columns=None)
    return str(shown.to_string(float_format=number_format.format, na_rep=""))
