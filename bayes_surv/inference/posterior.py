"""A posterior that is ready to be sampled, by any method."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.cores import cores
from bayes_surv.core.errors import ModelError
from bayes_surv.data.counts import merged
from bayes_surv.data.covariate_model import CovariateModel
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.additions import ExtendedModel
from bayes_surv.inference.convergence import Diagnostics, diagnose
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.density import Density, summed
from bayes_surv.inference.draws import as_dataset, select_draws
from bayes_surv.inference.mixing import within_imputations
from bayes_surv.inference.nutpie_interface import Target
from bayes_surv.inference.targets import compile_parts
from bayes_surv.inference.trace import Trace
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.spec.parameters import OFFSET

# Below this many rows, handing a gradient to another thread costs more than the gradient.
_ROWS_FOR_THREADS = 2_000
_CELLS_AT_ONCE = 2_000_000
# A dense curvature takes a gradient for each coordinate, and the square of their number in memory.
_MOST_SHARED = 4_000


@dataclass(frozen=True, eq=False)
class Sampled:
    """The draws of one attempt, and the verdict on them.

    If blanks were imputed, `covariate_model` is what the attempt learned of the covariates.
    """

    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Diagnostics
    covariate_model: CovariateModel | None = None

    def noting(self, **facts: Any) -> Self:
        """Return the attempt with further `facts`, which are fields of its diagnostics."""
        return replace(self, diagnostics=replace(self.diagnostics, **facts))


@dataclass(frozen=True, eq=False)
class Posterior:
    """A compiled log posterior, in the sampler's coordinates.

    Attributes
    ----------
    resolved, counts, extended
    target : Target
    parts : list of Target
        Their sum is the `target`, and each can have a core of its own.
    rows : int
        The distinct subjects and their changes, to which a gradient's cost is proportional.
    """

    resolved: ResolvedModel
    counts: EventCounts
    extended: ExtendedModel | None
    target: Target
    parts: list[Target]
    rows: int

    @classmethod
    def of(
        cls,
        resolved: ResolvedModel,
        subjects: Subjects,
        backend: str,
        extended: ExtendedModel | None = None,
    ) -> Self:
        """Compile the model of the subjects, unless the user's `extended` version of it is."""
        counts = EventCounts.of(resolved, subjects)
        if extended is not None:
            return cls(
                resolved, counts, extended, extended.target, [extended.target], len(subjects)
            )
        if resolved.in_pymc:
            raise ModelError(
                "This needs another fit, which would lack your expression for "
                f"{resolved.in_pymc[0]}. Make that fit with bs.build."
            )
        distinct = merged(subjects)
        changes = distinct.covariates.changes
        rows = len(distinct) + (0 if changes is None else changes.time.shape[1])
        return cls(
            resolved, counts, None, *compile_parts(resolved, distinct, counts, backend), rows
        )

    @property
    def origin(self) -> Floats:
        """A plausible point."""
        return np.zeros(self.target.size) if self.extended is None else self.extended.origin

    @cached_property
    def coordinates(self) -> Coordinates:
        """The map from the library's own coordinates to the parameters."""
        return Coordinates(self.resolved, self.counts)

    @cached_property
    def per_cluster(self) -> Bools:
        """Marks the coordinates that each belong to one cluster or group."""
        marks = np.zeros(self.target.size, bool)
        for name, slot in self.coordinates.slots.items():
            marks[slot] = name in self.resolved.per_group
        return marks

    @cached_property
    def paces(self) -> Floats:
        """Each coordinate's rough posterior SD, for the climb to the mode.

        It is 1 by design. But tau's coordinate is left unscaled, as near 0 it is wide at any size.
        """
        paces = np.ones(self.target.size)
        if slot := self.coordinates.slots.get("tau"):
            paces[slot] = (1 + min(self.resolved.events) / 10) ** -0.5
        return paces

    @property
    def has_curvature(self) -> bool:
        """Whether the curvature is small enough to work out."""
        return int((~self.per_cluster).sum()) <= _MOST_SHARED

    @property
    def threads(self) -> int:
        """How many threads are worth sharing the gradients among."""
        return cores() if self.rows >= _ROWS_FOR_THREADS else 1

    @contextmanager
    def density(self) -> Iterator[Density]:
        """Give the log density at many points at once."""
        # Threads of the linear algebra would spin while ours work, and change the last digits.
        with threadpool_limits(1, "blas"), summed(self.parts, self.threads) as density:
            yield density

    def judged(self, trace: Trace) -> Sampled:
        """Return the parameters at a trace's coordinates, with the verdict on them."""
        statistics = dict(trace)
        x = statistics.pop("x")
        users = self.extended.read(x) if self.extended else xr.Dataset()
        posterior = judged = self._parameters(x, users)
        added: tuple[str, ...] = ()
        if self.extended is not None:
            posterior = posterior.merge(users.drop_vars(self.resolved.in_pymc))
            # A function of the parameters may be constant, and then has no R-hat.
            slots = self.coordinates.slots
            derived = (name for name in map(str, judged) if name not in slots)
            added = (*self.extended.free, *(n for n in derived if not n.startswith(f"{OFFSET}_")))
            judged = posterior[[name for name in posterior if name in {*slots, *added}]]
        count, error = 0, 0.0
        if (imputation := statistics.get("imputation")) is not None:
            centred, error = within_imputations(x, imputation[0])
            judged, count = self._parameters(centred, users), len(np.unique(imputation))
        sample_stats = xr.Dataset(
            {name: (("chain", "draw"), value) for name, value in statistics.items()},
            {axis: posterior[axis] for axis in ("chain", "draw")},
        )
        sampled = Sampled(posterior, sample_stats, diagnose(judged, sample_stats, added))
        return sampled.noting(imputations=count, imputation_error=error)

    def _parameters(self, x: Floats, users: xr.Dataset) -> xr.Dataset:
        flat = x.reshape(-1, x.shape[-1])
        stated = {}
        for name in self.resolved.in_pymc:  # One number may stand for all elements.
            shape = self.resolved.shape(self.resolved.parameters[name])
            elements = users[name].to_numpy().reshape(len(flat), -1)
            stated[name] = (elements * np.ones(prod(shape))).reshape(-1, *shape)
        values: dict[str, Floats] = {}
        size = max(2, _CELLS_AT_ONCE // x.shape[-1])
        for start in range(0, len(flat), size):
            some = slice(start, start + size)
            drawn = self.coordinates.at(flat[some], select_draws(stated, some))
            for name, part in drawn.values.items():
                if name not in values:
                    values[name] = np.empty((len(flat), *part.shape[1:]))
                values[name][some] = part
        drawn.values = values
        return as_dataset(self.resolved, drawn, len(x))
