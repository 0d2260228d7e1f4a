"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bayes_surv.core.errors import ModelError


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a client of the Dask scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "A scheduler needs Dask. Install it with: pip install 'bayes-surv[dask]'"
        ) from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        yield client
