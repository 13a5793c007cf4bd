"""What can go wrong: exceptions for eager calls, and a status for code under `jit`, where nothing can raise."""

from enum import IntEnum


class InputError(ValueError):
    """A fault in the user's data or model. The message names the cause and the place."""


class ConvergenceError(RuntimeError):
    """An iteration stopped before it reached its answer."""


class Status(IntEnum):
    """How a computation ended. The worse outcome has the larger number."""

    OK = 0
    COLLAPSED = 1  # too few draws carry the weight; the numbers are there, but are not to be trusted
    NOT_CONVERGED = 2
    INVALID_INPUT = 3


def printable(text: object) -> str:
    """`text` with control characters spelt out, so that a label cannot steer a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
