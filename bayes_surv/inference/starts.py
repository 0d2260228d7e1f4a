"""Where the chains start.

With alpha free the posterior can have two modes: the clusters that are frail for the second
endpoint are frail for the first too, or robust. To cross from one to the other, alpha must pass 0
while the frailties change sign, which a chain rarely does. Chains that all start on the wrong side
agree with each other, and pass every diagnostic. So both sides are climbed first.

A mixture prior that the data contradict does the same: one mode borrows, and the other does not.
"""

from collections.abc import Iterable

import numpy as np

from bayes_surv.components.prior import Prior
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
# Coordinates from far below the origin to far above it.
_GRID = np.sinh(np.linspace(-8, 8, 129))


def nuts_starts(posterior: Posterior) -> Floats:
    """Return the points among which to share the chains: the best mode, and any rival of it."""
    if _opposite(posterior.coordinates) is None and not _components(posterior.coordinates):
        return posterior.origin[None]
    with summed([posterior.target], threads=1) as density:
        modes = high_modes(posterior, density, np.random.default_rng(0), most_steps=300)
        if not len(modes):
            return posterior.origin[None]
        modes = modes if np.ptp(modes, axis=0).max() > 1 else modes[:1]
        return np.vstack([_under_mixtures(posterior, density, mode) for mode in modes])


def typical_start(
    posterior: Posterior, density: Density, rng: np.random.Generator
) -> Floats | None:
    """Return a point near the best mode, or None if it has a rival."""
    for most_steps in (50, 300):  # Short climbs may end apart on their way to one mode.
        modes = high_modes(posterior, density, rng, most_steps)
        if not len(modes):
            return None
        values = posterior.coordinates.at(modes).with_fixed
        alphas = powers(posterior.resolved.model)
        if not any(np.ptp(np.sign(values[alpha.name])) for alpha in alphas):
            modes = _under_mixtures(posterior, density, modes[0])
            return modes[0] if len(modes) == 1 else None
    return None


def best_start(resolved: ResolvedModel, subjects: Subjects) -> dict[str, Floats]:
    """Return each parameter's coordinates at the higher mode; none if there is only one."""
    origin = Coordinates(resolved, EventCounts.of(resolved, subjects))
    if _opposite(origin) is None:
        return {}
    best = nuts_starts(Posterior.of(resolved, subjects, "auto"))[0]
    return {name: best[slot] for name, slot in origin.slots.items()}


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
    starts = [posterior.origin]
    if (opposite := _opposite(posterior.coordinates)) is not None:
        starts.append(np.append(opposite, posterior.origin[len(opposite) :]))
    paces = posterior.paces * ~held
    climbed = (climb(density, np.where(held, point, start), most_steps, paces) for start in starts)
    ends, heights = map(np.array, zip(*sorted(climbed, key=lambda end: -end[1]), strict=True))
    return ends[heights > heights[0] - _RIVAL]


def _under_mixtures(posterior: Posterior, density: Density, mode: Floats) -> Floats:
    """Climb from a mode's move to each component of a mixture prior. Return the best and rivals.

    A narrow component's mode is high but thin, so each counts by its height times its widths.
    """
    components = _components(posterior.coordinates)
    if not components:
        return mode[None]
    mixed = list(components)
    axes = np.equal.outer(mixed, np.arange(len(mode)))
    found, paces = [], posterior.paces * ~posterior.per_cluster
    for axis, places in zip(axes, components.values(), strict=True):
        for place in places:
            end, height = climb(density, np.where(axis, place, mode), 50, paces)
            fall = density(end[None])[1] - density(end + 1e-6 * axes)[1]
            widths = np.fmax(fall[:, mixed].diagonal() / 1e-6, 1e-6) ** -0.5
            found.append((height + np.log(widths).sum(), end, widths))
    found.sort(key=lambda each: -each[0])
    kept = [found[0][1]]
    for log_mass, end, widths in found:
        apart = all((abs(end - other)[mixed] > widths).any() for other in kept)
        kept += [end] if apart and log_mass > found[0][0] - _RIVAL else []
    return np.array(kept)


def _components(origin: Coordinates) -> dict[int, Floats]:
    """Return, for each coordinate with a mixture prior, each component's mean and its two sides."""
    found: dict[int, Floats] = {}
    for name in origin.slots:
        prior = origin.declared[name].prior
        if isinstance(prior, Prior) and prior.is_mixture:
            _, mu, sigma = prior.parameters.values()
            places = np.unique(mu + np.outer([-1, 0, 1], sigma))
            found |= {j: np.interp(places, values, _GRID) for j, values in _on_grid(origin, name)}
    return found


def _opposite(origin: Coordinates) -> Floats | None:
    """Return a point with a negative alpha and frailties to match; None if alpha cannot be so."""
    free = [alpha.name for alpha in powers(origin.resolved.model) if alpha.name in origin.slots]
    point = np.zeros(origin.size)
    for name in free:
        ((j, values),) = _on_grid(origin, name)
        nearest = np.nanargmin(abs(values + 0.8))
        if values[nearest] >= 0:
            return None
        point[j] = _GRID[nearest]
    return point if free else None


def _on_grid(origin: Coordinates, name: str) -> Iterable[tuple[int, Floats]]:
    """Return each of a parameter's coordinates, with the values that it gives along `_GRID`."""
    slot = origin.slots[name]
    tried = np.zeros((len(_GRID), origin.size))
    tried[:, slot] = _GRID[:, None]
    return enumerate(origin.at(tried).values[name].reshape(len(_GRID), -1).T, slot.start)
