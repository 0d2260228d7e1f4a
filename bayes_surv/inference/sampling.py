"""Drawing from the posterior with nutpie's No-U-Turn sampler."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow
import xarray as xr

from bayes_surv.core.arrays import Floats
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.convergence import Diagnostics, diagnose
from bayes_surv.inference.draws import as_dataset
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import find_starts
from bayes_surv.inference.targets import compile_target
from bayes_surv.model.coordinates import read_coordinates
from bayes_surv.model.guide import Guide

# Past this size, updating the low-rank mass matrix within a window costs more than all gradients.
_MANY_DIMENSIONS = 80

# nutpie's statistics under the names that ArviZ looks for.
_STATISTICS = {
    "diverging": "diverging",
    "maxdepth_reached": "reached_max_treedepth",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "energy": "energy",
    "logp": "lp",
}


@dataclass(frozen=True, eq=False)
class Sampled:
    """The draws of the last attempt, and the verdict on them."""

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Diagnostics


def sample(
    frozen: Frozen,
    subjects: Subjects,
    settings: Settings,
    progress: bool = False,
    retry: bool = True,
) -> Sampled:
    """Sample the posterior, and retry once with safer settings if the verdict fails."""
    guide = Guide.of(frozen, subjects)
    target = compile_target(frozen, subjects, guide, settings.backend)
    starts = find_starts(target, frozen, guide)[: settings.chains]

    def attempt(settings: Settings, retried_for: tuple[str, ...]) -> Sampled:
        shares = np.array_split(np.arange(settings.chains), len(starts))
        runs = [
            run_chains(
                _Adapted(target, start), replace(settings.reseeded(k), chains=len(own)), progress
            )
            for k, (start, own) in enumerate(zip(starts, shares, strict=True))
        ]
        x = np.concatenate([run[0] for run in runs])
        statistics = {name: np.concatenate([run[1][name] for run in runs]) for name in runs[0][1]}
        scope = read_coordinates(frozen, guide, x.reshape(-1, target.n_dim))
        posterior = as_dataset(scope.values, scope.axes, settings.chains)
        sample_stats = xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in statistics.items()},
            {axis: posterior[axis] for axis in ("chain", "draw")},
        )
        return Sampled(posterior, sample_stats, diagnose(posterior, sample_stats, retried_for))

    first = attempt(settings, ())
    if first.diagnostics.passed or not retry:
        return first
    return attempt(settings.safer(not first.diagnostics.mixed), first.diagnostics.failures)


def run_chains(target: Any, settings: Settings, progress: bool) -> tuple[Floats, dict[str, Any]]:
    """Return the (chains, draws, size) coordinates and the sampler's statistics."""
    import nutpie

    # Left to block, nutpie would swallow Ctrl-C and return the draws that it has so far.
    sampler = nutpie.sample(
        target,
        chains=settings.chains,
        draws=settings.draws * settings.thin,
        tune=settings.tune,
        seed=settings.seed,
        target_accept=settings.target_accept,
        maxdepth=settings.max_depth,
        adaptation="low_rank",
        progress_bar=progress,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        draws, statistics = sampler.wait().get_arrow_trace()
    except KeyboardInterrupt:
        sampler.cancel()
        raise

    def kept(batches: Any, column: str) -> Any:
        columns = (pyarrow.array(batch.column(column)).slice(settings.tune) for batch in batches)
        flat = [
            (c.flatten() if column == "x" else c).to_numpy(zero_copy_only=False) for c in columns
        ]
        return np.stack(flat).reshape(settings.chains, settings.draws, settings.thin, -1)

    table = {ours: kept(statistics, theirs)[..., 0] for theirs, ours in _STATISTICS.items()}
    # Trouble in a draw that thinning drops still counts.
    table = {name: v.any(axis=2) if v.dtype == bool else v[:, :, -1] for name, v in table.items()}
    return kept(draws, "x")[:, :, -1], table


@dataclass(frozen=True)
class _Adapted:
    """A compiled model, with the settings that `nutpie.sample` has no argument for."""

    target: Any
    start: Floats

    @property
    def n_dim(self) -> int:
        return self.target.n_dim

    def _first_point(self, seed: int) -> Floats:
        return self.start + np.random.default_rng(seed).uniform(-0.5, 0.5, self.n_dim)

    def _make_sampler(self, settings: Any, *others: Any) -> Any:
        if self.n_dim > _MANY_DIMENSIONS:
            nested = settings.as_dict()["settings"]
            nested["adapt_options"]["mass_matrix_update_freq"] = nested["num_tune"]
            settings.update_settings(nested)
        numba = hasattr(self.target, "initial_point_func")
        start = {"initial_point_func" if numba else "_make_initial_points": self._first_point}
        return replace(self.target, **start)._make_sampler(settings, *others)
