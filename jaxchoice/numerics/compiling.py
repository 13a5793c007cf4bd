"""`jit` for the long-running programs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

# XLA leaves half of an AVX-512 register unused by default. Other processors and devices ignore this.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# XLA would share out kernels of a few microseconds among threads, which take longer than that to wake.
_UNSPLIT = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}

with jax.core.eval_context():
    _EAGER = get_opaque_trace_state()


def compiled(
    static_argnames: tuple[str, ...] = (), small_kernels: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit` with XLA options, which only an outermost call can have. Under a transformation it is plain `jit`."""
    options = _OPTIONS | _UNSPLIT if small_kernels else _OPTIONS

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        outermost = jax.jit(function, static_argnames=static_argnames, compiler_options=options)
        nested = jax.jit(function, static_argnames=static_argnames)

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return (outermost if get_opaque_trace_state() == _EAGER else nested)(*arguments, **keywords)

        return call

    return decorate
