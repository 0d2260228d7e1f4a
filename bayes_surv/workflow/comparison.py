"""Comparing fits."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayes_surv.analysis.ranking import comparison, require_comparable
from bayes_surv.api.fit import Fit
from bayes_surv.core.errors import ModelError
from bayes_surv.core.table_result import TableResult


def compare(
    fits: Mapping[str, Fit],
    unit: str = "subject",
    *,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
) -> TableResult:
    """Rank fits of the same data by leave-one-out cross-validation.

    Parameters
    ----------
    fits : dict
        From names to fits. Their data, endpoint coding and time unit must be the same.
    unit, executor, folder, progress
        As for `Fit.loo`.

    Returns
    -------
    DataFrame
        ArviZ's table, best first, with `km_distance`: the largest gap between a model's curves and
        the observed ones, in percentage points. `.plot()` draws all models over those curves.
    """
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise ModelError(
            'compare takes a dict of two or more fits, such as {"a": fit, "b": other}.'
        )
    fitted_models = {name: fit.fitted for name, fit in fits.items()}
    require_comparable(fitted_models)
    cluster = None
    if unit == "cluster":
        clusters = {name for fit in fits.values() for name in fit.model.group_columns[:1]}
        if len(clusters) != 1:
            raise ModelError(
                "To compare by cluster, the models that have clusters must share one column."
            )
        (cluster,) = clusters
    scores = {
        name: fit.loo(unit, cluster=cluster, executor=executor, folder=folder, progress=progress)
        for name, fit in fits.items()
    }
    return comparison(fitted_models, scores)
