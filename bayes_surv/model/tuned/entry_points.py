"""The C functions that nutpie calls. numba keeps them on disk, so they compile once a machine."""

import math
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import carray, cfunc, float64, int64, types, uint32, uint64
from numba.extending import intrinsic

from bayes_surv.components.defaults import LEVEL_SD
from bayes_surv.model.laws import SHIFT_PRECISION
from bayes_surv.model.tuned.posterior_kernel import log_posterior

_DOUBLES = types.CPointer(float64)


@intrinsic
def _pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


@cache
def entry_points() -> tuple[Any, Any]:
    """Return the log density, and the function that copies a draw out."""
    # numba notices edits to this file only, but it does key its cache on a closure's contents.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    stamp = sha256(sources + repr((LEVEL_SD, SHIFT_PRECISION)).encode()).digest()
    version = int.from_bytes(stamp[:7]) + 1

    @cfunc(
        int64(uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.voidptr), cache=True, error_model="numpy"
    )
    def density(size: int, x: Any, out: Any, value: Any, data: Any) -> int:
        # A row of `t` is the address, rows and columns of one of the kernel's arrays.
        t, gradient = carray(data, (13, 3), int64), carray(out, size)
        value[0] = check = log_posterior(
            carray(x, size),
            gradient,
            carray(_pointer(t[0, 0]), t[0, 1], int64),
            carray(_pointer(t[1, 0]), t[1, 1], float64),
            carray(_pointer(t[2, 0]), (t[2, 1], t[2, 2]), float64),
            carray(_pointer(t[3, 0]), (t[3, 1], t[3, 2]), int64),
            carray(_pointer(t[4, 0]), (t[4, 1], t[4, 2]), float64),
            carray(_pointer(t[5, 0]), (t[5, 1], t[5, 2]), float64),
            carray(_pointer(t[6, 0]), (t[6, 1], t[6, 2]), float64),
            carray(_pointer(t[7, 0]), (t[7, 1], t[7, 2]), float64),
            carray(_pointer(t[8, 0]), (t[8, 1], t[8, 2]), uint32),
            carray(_pointer(t[9, 0]), (t[9, 1], t[9, 2]), float64),
            carray(_pointer(t[10, 0]), (t[10, 1], t[10, 2]), float64),
            carray(_pointer(t[11, 0]), (t[11, 1], t[11, 2]), int64),
            carray(_pointer(t[12, 0]), t[12, 1], float64),
        )
        for i in range(size):
            check += gradient[i]
        # nutpie treats a positive code as a divergence.
        return 0 if math.isfinite(check) and version else 4

    @cfunc(int64(uint64, uint64, _DOUBLES, _DOUBLES, types.voidptr), cache=True)
    def copy(size: int, _: int, x: Any, out: Any, data: Any) -> int:
        for i in range(size):
            out[i] = x[i]
        return 0

    return density, copy
