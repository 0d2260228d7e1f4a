"""Functions with a removable singularity at zero, exact there in value and gradient."""

import numpy as np

from bayes_surv.core.arrays import Array, Namespace


def log_exprel(x: Array, xp: Namespace = np) -> Array:
    """Return log((exp(x) - 1) / x), without overflow."""
    small = abs(x) < 1e-3
    # The branch that is not taken must stay finite too, or it spoils the gradient.
    size = xp.where(small, 1.0, abs(x))
    direct = xp.where(x > 0, x, 0.0) + xp.log(-xp.expm1(-size) / size)
    return xp.where(small, x / 2 + x**2 / 24 - x**4 / 2880, direct)


def log1p_ratio(x: Array, xp: Namespace = np) -> Array:
    """Return log(1 + x) / x."""
    small = abs(x) < 1e-4
    safe = xp.where(small, 1.0, x)
    tiny = xp.where(small, x, 0.0)
    return xp.where(small, 1 - tiny / 2 + tiny**2 / 3 - tiny**3 / 4, xp.log1p(safe) / safe)
