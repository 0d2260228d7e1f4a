"""A number that the kernel and the readable likelihood share, and that needs no compiler."""

# A signed sum of terms has lost its digits below this share of their size, and is held there.
LEAST_SHARE = 1e-12
