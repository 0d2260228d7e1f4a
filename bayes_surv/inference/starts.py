"""Where the chains start.

With alpha free the posterior can have two modes: the clusters that are frail for the second
endpoint are frail for the first too, or robust. To cross from one to the other, alpha must pass 0
while the frailties change sign, which a chain rarely does. Chains that all start on the wrong side
agree with each other, and pass every diagnostic. So both sides are climbed first.
"""

from typing import Any

import numpy as np
import scipy

from bayes_surv.core.arrays import Floats
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.targets import compile_target, log_density
from bayes_surv.model.coordinates import read_coordinates
from bayes_surv.model.guide import Guide
from bayes_surv.model.laws import Frailties

# A mode within this log density of the best may hold a fair share of the posterior. Chains then
# start on both, so that R-hat shows whether they mix.
_RIVAL = 3.0


def find_starts(target: Any, frozen: Frozen, guide: Guide) -> list[Floats]:
    """Return one or two points, in the sampler's coordinates, among which to share the chains."""
    origin = np.zeros(target.n_dim)
    opposite = _opposite(frozen, guide)
    if opposite is None:
        return [origin]
    modes = (_climb(target, start) for start in (origin, opposite))
    (other, lower), (best, height) = sorted(modes, key=lambda mode: mode[1])
    if not np.isfinite(height):
        return [origin]
    return [best, other] if lower > height - _RIVAL and abs(best - other).max() > 1 else [best]


def best_start(frozen: Frozen, subjects: Subjects) -> dict[str, Floats]:
    """Return each parameter's coordinates at the higher mode; none if there is only one."""
    guide = Guide.of(frozen, subjects)
    if _opposite(frozen, guide) is None:
        return {}
    best = find_starts(compile_target(frozen, subjects, guide, "auto"), frozen, guide)[0]
    return {name: best[slot] for name, slot in read_coordinates(frozen, guide).slots.items()}


def _opposite(frozen: Frozen, guide: Guide) -> Floats | None:
    """Return a point with a negative alpha and frailties to match; None if alpha cannot be so."""
    layout = read_coordinates(frozen, guide)
    if "alpha" not in layout.slots:
        return None
    x, eta = np.zeros(layout.size), layout.values["eta"]
    (d1, d2), (e1, e2) = guide.observed, guide.expected
    frailty = (1 / eta + d1 + e2) / (1 / eta + e1 + d2)
    law, counts = Frailties(frozen.model.frailty), guide.frailty_counts(None)
    x[layout.slots["frailty"]] = law.unconstrain(np, frailty, eta, *counts)

    tried = np.tile(x, (129, 1))
    tried[:, layout.slots["alpha"].start] = np.sinh(np.linspace(-8, 8, len(tried)))
    with np.errstate(all="ignore"):
        alphas = read_coordinates(frozen, guide, tried).values["alpha"]
    nearest = np.nanargmin(abs(alphas + 0.8))
    return tried[nearest] if alphas[nearest] < 0 else None


def _climb(target: Any, start: Floats) -> tuple[Floats, float]:
    def depth(x: Floats) -> tuple[float, Floats]:
        value, gradient = log_density(target, x)
        # A finite wall lets the line search back off.
        return (-value, -gradient) if np.isfinite(value) else (1e100, np.zeros(len(x)))

    found = scipy.optimize.minimize(
        depth, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}
    )
    return found.x, -found.fun if found.fun < 1e100 else -np.inf
