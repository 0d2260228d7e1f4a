"""Where the chains start.

With alpha free the posterior can have two modes: the clusters that are frail for the second
endpoint are frail for the first too, or robust. To cross from one to the other, alpha must pass 0
while the frailties change sign, which a chain rarely does. Chains that all start on the wrong side
agree with each other, and pass every diagnostic. So both sides are climbed first.
"""

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.curvature import climb
from bayes_surv.inference.density import Density, summed
from bayes_surv.inference.posterior import Posterior
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.spec.parameters import powers

# A mode within this log density of the best may hold a fair share of the posterior. Chains then
# start on both, so that R-hat shows whether they mix.
_RIVAL = 3.0
_MANY_CLUSTERS = 100


def nuts_starts(posterior: Posterior) -> Floats:
    """Return the points among which to share the chains: the best mode, and any rival of it."""
    if _opposite(posterior.resolved, posterior.counts) is None:
        return posterior.origin[None]
    with summed([posterior.target], threads=1) as density:
        modes = high_modes(posterior, density, np.random.default_rng(0), most_steps=300)
    if not len(modes):
        return posterior.origin[None]
    return modes if np.ptp(modes, axis=0).max() > 1 else modes[:1]


def typical_start(
    posterior: Posterior, density: Density, rng: np.random.Generator
) -> Floats | None:
    """Return a point near the best mode, or None if one with alpha's other sign is its rival."""
    modes = high_modes(posterior, density, rng, most_steps=50)
    if not len(modes):
        return None
    values = Coordinates(posterior.resolved, posterior.counts, modes).with_fixed
    rival = any(np.ptp(np.sign(values[alpha.name])) for alpha in powers(posterior.resolved.model))
    return None if rival else modes[0]


def best_start(resolved: ResolvedModel, subjects: Subjects) -> dict[str, Floats]:
    """Return each parameter's coordinates at the higher mode; none if there is only one."""
    counts = EventCounts.of(resolved, subjects)
    if _opposite(resolved, counts) is None:
        return {}
    best = nuts_starts(Posterior.of(resolved, subjects, "auto"))[0]
    return {name: best[slot] for name, slot in Coordinates(resolved, counts).slots.items()}


def high_modes(
    posterior: Posterior, density: Density, rng: np.random.Generator, most_steps: int
) -> Floats:
    """Climb from each side of alpha, and return the ends within `_RIVAL` of the best, best first.

    There is none if the density is 0 on both sides. Many clusters are held at random values
    meanwhile. Free to move, small ones would all shrink to their modes, and take the frailty's
    variance and alpha's sign with them.
    """
    held = posterior.per_cluster & (posterior.per_cluster.sum() > _MANY_CLUSTERS)
    point = np.where(held, rng.normal(size=len(held)), posterior.origin)

    def placed(free: Floats) -> Floats:
        points = np.tile(point, (len(free), 1))
        points[:, ~held] = free
        return points

    def of_the_free(free: Floats) -> tuple[Floats, Floats]:
        values, gradients = density(placed(free))
        return values, gradients[:, ~held]

    starts = [posterior.origin]
    if (opposite := _opposite(posterior.resolved, posterior.counts)) is not None:
        starts.append(np.append(opposite, posterior.origin[len(opposite) :]))
    climbed = (climb(of_the_free, start[~held], most_steps) for start in starts)
    ends, heights = map(np.array, zip(*sorted(climbed, key=lambda end: -end[1]), strict=True))
    return placed(ends[heights > heights[0] - _RIVAL])


def _opposite(resolved: ResolvedModel, counts: EventCounts) -> Floats | None:
    """Return a point with a negative alpha and frailties to match; None if alpha cannot be so."""
    origin = Coordinates(resolved, counts)
    free = [alpha.name for alpha in powers(resolved.model) if alpha.name in origin.slots]
    if not free:
        return None
    tried = np.zeros((129, origin.size))
    for name in free:
        tried[:, origin.slots[name].start] = np.sinh(np.linspace(-8, 8, len(tried)))
    values = Coordinates(resolved, counts, tried).values
    point = tried[0].copy()
    for name in free:
        nearest = np.nanargmin(abs(values[name] + 0.8))
        if values[name][nearest] >= 0:
            return None
        point[origin.slots[name]] = tried[nearest, origin.slots[name]]
    return point
