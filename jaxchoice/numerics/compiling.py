"""`jit` for the long-running programs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

# XLA leaves half of an AVX-512 register unused by default. Other processors and devices ignore this.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}

with jax.core.eval_context():
    _EAGER = get_opaque_trace_state()


def compiled(static_argnames: tuple[str, ...] = ()) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit` with XLA options, which only an outermost call can have. Under a transformation it is plain `jit`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        outermost = jax.jit(function, static_argnames=static_argnames, compiler_options=_OPTIONS)
        nested = jax.jit(function, static_argnames=static_argnames)

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return (outermost if get_opaque_trace_state() == _EAGER else nested)(*arguments, **keywords)

        return call

    return decorate
