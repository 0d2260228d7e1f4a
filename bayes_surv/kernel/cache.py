"""Compiling with numba's disk cache, which only saves time, so that no fault in it stops a run."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


def compile_cached(
    decorator: Callable[..., Any], function: Callable[..., Any], signature: Any, **options: Any
) -> Any:
    """Compile `function` at once with `njit` or `cfunc`, from the cache on disk if that works."""
    cached = decorator(signature, cache=True, **options)
    with suppress(Exception):  # no folder can be written to, or a file in the cache is damaged
        return cached(function)
    with suppress(Exception):
        FunctionCache(function).flush()
        return cached(function)
    return decorator(signature, **options)(function)
