"""The working rows of the kernel, each with one number for every subject of a block.

The rows share one array. Their constant offsets tell the compiler that they do not overlap, so
that it vectorises the loops over them. A name that starts with BY_ is the slope of the
log-likelihood with respect to the rest of the name.
"""

from numba import njit

BLOCK = 256
# A processor confuses addresses that are a multiple of 4,096 bytes apart, so rows are not.
ROW = BLOCK + 8

# These belong to the subjects. A row that ends in 2 comes straight after the one that ends in 1.
LINEAR1, LINEAR2, LINK, BY_LINEAR1, BY_LINEAR2, BY_LINK = range(0, 6 * ROW, ROW)
RATIO1, RATIO2, THETA, THETA_SLOPE, WEIGHT, TOTAL, SUM, SIZE = range(6 * ROW, 14 * ROW, ROW)
# These belong to the term at hand, which is that SHARE of its subject's likelihood.
SHARE, BY_BASE, SPARE, H1, H2 = range(14 * ROW, 19 * ROW, ROW)
# These are the term's results, which a sum of several terms sets aside for each.
VALUE, BASE1, BASE2, BY_H1, BY_H2, BY_THETA, END = range(19 * ROW, 26 * ROW, ROW)

# Without numba's runtime a function cannot allocate, and does not count references to arrays.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# "contract" allows fused multiply-adds, and "reassoc" lets a sum run in several lanes.
compiled = njit(fastmath={"contract"}, _nrt=False, **_OPTIONS)
summing = njit(fastmath={"contract", "reassoc"}, _nrt=False, **_OPTIONS)
# Passing a dozen arrays costs more than a block's cheaper loops.
inlined = njit(fastmath={"contract"}, _nrt=False, forceinline=True, **_OPTIONS)
