"""Compiling with numba's disk cache, which only saves time, so that no fault in it stops a run."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache


class _Announcer(event.Listener):
    def on_start(self, started: Any) -> None:
        _announce()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("bayes_surv").warning(
        "Compiling, once for this machine. It may take a minute."
    )


def compile_cached(
    decorator: Callable[..., Any], function: Callable[..., Any], signature: Any, **options: Any
) -> Any:
    """Compile `function` at once with `njit` or `cfunc`, from the cache on disk if that works."""
    cached = decorator(signature, cache=True, **options)
    with event.install_listener("numba:compile", _Announcer()):
        with suppress(Exception):  # no folder can be written to, or a file in the cache is damaged
            return cached(function)
        with suppress(Exception):
            FunctionCache(function).flush()
            return cached(function)
        return decorator(signature, **options)(function)
