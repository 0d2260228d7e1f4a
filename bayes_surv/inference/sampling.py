"""Drawing from the posterior with the No-U-Turn sampler, and once more if the verdict fails."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.convergence import MIN_ESS, Diagnostics, diagnose
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import as_dataset
from bayes_surv.inference.nutpie_interface import Target
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import find_starts
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.event_counts import EventCounts

if TYPE_CHECKING:
    from bayes_surv.inference.extended import ExtendedModel

_LONGEST = 8


@dataclass(frozen=True, eq=False)
class Sampled:
    """The draws of the last attempt, and the verdict on them."""

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Diagnostics


def sample(
    resolved: ResolvedModel,
    subjects: Subjects,
    settings: Settings,
    progress: bool = False,
    retry: bool = True,
    extended: "ExtendedModel | None" = None,
) -> Sampled:
    """Sample the posterior of the model, or of the user's `extended` version of it."""
    counts = EventCounts.of(resolved, subjects)
    if extended is None:
        target = compile_target(resolved, subjects, counts, settings.backend)
        origin = np.zeros(target.size)
    else:
        target, origin = extended.target, extended.origin
    starts = find_starts(target, origin, resolved, counts)[: settings.chains]

    def attempt(settings: Settings, retried_for: tuple[str, ...]) -> Sampled:
        x, statistics = _run(target, starts, settings, progress)
        drawn = Coordinates(resolved, counts, x.reshape(-1, target.size))
        posterior = judged = as_dataset(resolved, drawn, settings.chains)
        if extended is not None:
            posterior = posterior.merge(extended.read(x))
            # A function of the parameters may be constant, and then has no R-hat.
            judged = posterior[[*judged, *extended.free]]
        sample_stats = xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in statistics.items()},
            {axis: posterior[axis] for axis in ("chain", "draw")},
        )
        added = extended.free if extended else ()
        return Sampled(posterior, sample_stats, diagnose(judged, sample_stats, retried_for, added))

    first = attempt(settings, ())
    if first.diagnostics.passed or not retry:
        return first
    return attempt(settings.safer(_how_much_longer(first.diagnostics)), first.diagnostics.failures)


def _how_much_longer(first: Diagnostics) -> int:
    """Return the factor on a retry's length that should give twice the effective draws needed."""
    if first.mixed:
        return 1
    least = first.table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=None)
    # Chains that have hardly moved tell nothing of how long would be enough.
    if least < MIN_ESS / _LONGEST:
        return 2
    return int(np.clip(np.ceil(2 * MIN_ESS / least), 2, _LONGEST))


def _run(
    target: Target, starts: list[Floats], settings: Settings, progress: bool
) -> tuple[Floats, dict[str, Array]]:
    """Share the chains among the starting points."""
    shares = np.array_split(np.arange(settings.chains), len(starts))
    coordinates, statistics = [], []
    for k, (start, share) in enumerate(zip(starts, shares, strict=True)):
        x, own = target.run_chains(
            start, replace(settings.reseeded(k), chains=len(share)), progress
        )
        coordinates.append(x)
        statistics.append(own)
    merged = {name: np.concatenate([own[name] for own in statistics]) for name in statistics[0]}
    return np.concatenate(coordinates), merged
