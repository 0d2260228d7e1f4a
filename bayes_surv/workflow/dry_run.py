"""Stand-ins for fits, so that every step after sampling can be tried before it."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.api.fit import Fit
from bayes_surv.data.prepare import Prepared
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.draws import as_dataset
from bayes_surv.inference.fitted import FittedModel, FittedRows, as_tree
from bayes_surv.inference.refits import JobResult
from bayes_surv.inference.settings import Settings
from bayes_surv.model.event_counts import EventCounts


def stand_in(data: Prepared, settings: Settings) -> Fit:
    """Return a fit whose draws lie at the sampler's origin. Only the errors it raises matter."""
    rows = FittedRows.of(data.resolved.model, data.subjects, data.table)
    posterior = _origin(data.resolved, data.subjects)
    idata = as_tree(data.resolved.model, posterior, xr.Dataset(), None)
    unjudged = pd.DataFrame(columns=["parameter", "r_hat", "ess_bulk", "ess_tail"], dtype=float)
    return Fit(
        FittedModel(
            data.resolved, idata, Diagnostics(unjudged, 0, 0), settings, data.audit, {}, rows
        )
    )


class StandInExecutor(Executor):
    """Answers each refit at once, with the sampler's origin."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        (job,) = args
        future: Future[JobResult] = Future()
        future.set_result(JobResult(_origin(job.resolved, job.subjects)))
        return future


def _origin(resolved: ResolvedModel, subjects: Subjects) -> xr.Dataset:
    counts = EventCounts.of(resolved, subjects)
    # Two draws, so that each parameter has a spread.
    x = np.outer([0, 0.1], np.ones(Coordinates(resolved, counts).size))
    return as_dataset(resolved, Coordinates(resolved, counts, x), 1)
