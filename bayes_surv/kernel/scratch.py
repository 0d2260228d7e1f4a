"""The working rows of the kernel, each with one number for every subject of a block.

The rows share one array. Their constant offsets tell the compiler that they do not overlap, so
that it vectorises the loops over them. A name that starts with BY_ is the gradient of the
log-likelihood with respect to the rest of the name.
"""

from numba import njit

BLOCK = 256
# A processor confuses addresses that are a multiple of 4,096 bytes apart, so rows are not.
ROW = BLOCK + 8

# These belong to the subjects. Rows that differ only in their number follow each other.
LINEAR1, LINEAR2, LINEAR3, LINK, CURE1, CURE2, CURE3 = range(0, 7 * ROW, ROW)
BY_LINEAR1, BY_LINEAR2, BY_LINEAR3, BY_LINK, BY_CURE1, _, _ = range(7 * ROW, 14 * ROW, ROW)
RATIO1, RATIO2, RATIO3, THETA, THETA_GRADIENT, ODDS1, _, _ = range(14 * ROW, 22 * ROW, ROW)
WEIGHT, TOTAL, PEAK, SUM, SIZE = range(22 * ROW, 27 * ROW, ROW)
# These belong to the leg that is being warped, which the first number of WARPING names.
LOG_H, WARPED, LOG_F, LOG_F_BY_Z, LOG_F_BY_Q, G_BY_Q, G_BY_C = range(27 * ROW, 34 * ROW, ROW)
WARPING, DISTANCE, SKEW, PULL, CURVATURE, LENGTH = range(34 * ROW, 40 * ROW, ROW)
PASSING = DISTANCE  # holds what one loop works out for the next
# These belong to the term at hand, which is that SHARE of its subject's likelihood. SCALE is the
# gradient of a cumulative hazard in its baseline's, and SHIFT what the term adds to the log hazard.
SHARE, BY_BASE, SPARE, SCALE, SHIFT, H1, H2, H3, H4 = range(40 * ROW, 49 * ROW, ROW)
# These are the term's results, which a sum of several terms sets aside for each. The last two
# serve the further legs of an illness-death model, or else a copula's shapes.
VALUE, BY_H1, BY_H2, BY_THETA, BASE1, BASE2, BASE3, BASE4, END = range(49 * ROW, 58 * ROW, ROW)
BY_SHAPE1, BY_SHAPE2 = BASE3, BASE4

#: True, or None to compile only what a plain model needs.
type Rich = bool | None

# Without numba's runtime a function cannot allocate, and does not count references to arrays.
_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# "contract" allows fused multiply-adds, and "reassoc" lets a sum run in several lanes.
compiled = njit(fastmath={"contract"}, _nrt=False, **_OPTIONS)
summing = njit(fastmath={"contract", "reassoc"}, _nrt=False, **_OPTIONS)
# Passing a dozen arrays costs more than a block's cheaper loops.
inlined = njit(fastmath={"contract"}, _nrt=False, forceinline=True, **_OPTIONS)
