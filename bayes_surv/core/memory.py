"""Keeping the temporaries of chunked NumPy work cheap."""

import numpy as np


def keep_freed_blocks() -> None:
    """Have the allocator reuse blocks of a few megabytes, instead of returning them to the system.

    glibc hands such blocks back at once, and faulting them in again can cost as much as the
    arithmetic on them. Once it has seen a larger block freed, it keeps up to twice that size.
    """
    np.empty(30_000_000, np.uint8)
