"""Everything that the report says about one fit, computed once for the page and the CSV files."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.check import Check, check
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.checks.prior_sensitivity import PriorSensitivity, prior_sensitivity
from bayes_surv.analysis.summary import summary
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import DataError
from bayes_surv.core.table_result import TableResult
from bayes_surv.inference.record import Record
from bayes_surv.model.likelihood import baseline_parameters

_NEEDS_DATA = "This part needs the data, and the fit was saved without them."
_LEVEL = 0.95
_REPLICATES = _DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit with its results. Where `check` or `priors` is text, it says why there is none."""

    name: str
    record: Record
    summary: TableResult
    check: Check | str
    priors: PriorSensitivity | str
    frailties: pd.DataFrame
    baselines: pd.DataFrame

    @classmethod
    def of(cls, name: str, record: Record, checks: bool | Check, by: Any, progress: bool) -> Self:
        """Compute the results. `checks` says whether to check, or is a finished check."""
        return cls(
            name,
            record,
            summary(record, _LEVEL),
            checks if isinstance(checks, Check) else _check(record, checks, by, progress),
            _priors(record),
            _frailties(record),
            _baselines(record),
        )

    @property
    def sound(self) -> bool:
        """Whether the fit converged, and failed no check."""
        return self.record.diagnostics.passed and (isinstance(self.check, str) or self.check.passed)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables behind the page, in full and by name. These do name every cluster."""
        tables = {
            "summary": self.summary.table,
            "diagnostics": self.record.diagnostics.table,
            "counts": self.record.audit.table,
            "frailties": self.frailties,
            "baselines": self.baselines,
        }
        if isinstance(self.check, Check):
            tables["checks"], tables["check-curves"] = self.check.table, self.check.curves
            tables["hazard-ratios"] = self.check.hazard_ratios
        if isinstance(self.priors, PriorSensitivity):
            tables["prior-sensitivity"] = self.priors.table
        return {name: table for name, table in tables.items() if len(table)}


def _check(record: Record, wanted: bool, by: Any, progress: bool) -> Check | str:
    if record.rows is None:
        return _NEEDS_DATA
    if not wanted:
        return "The checks were switched off."
    groupings(record, by)  # A mistake in `by` is an error, and no remark for the page.
    try:
        return check(record, by, None, _REPLICATES, None, progress)
    except DataError as error:
        return str(error)


def _priors(record: Record) -> PriorSensitivity | str:
    if record.rows is None:
        return _NEEDS_DATA
    try:
        return prior_sensitivity(record)
    except ValueError as error:  # ArviZ refuses weights that do not vary, as from a stuck chain.
        return f"Power scaling is not possible for this fit ({error})."


def _limits(draws: Floats) -> dict[str, Floats]:
    limits = np.quantile(draws, [0.5, (1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0)
    return dict(zip(("median", "lower", "upper"), limits, strict=True))


def _frailties(record: Record) -> pd.DataFrame:
    if not record.frozen.clusters:
        return pd.DataFrame()
    return pd.DataFrame({"cluster": record.frozen.clusters, **_limits(record.values()["frailty"])})


def _baselines(record: Record) -> pd.DataFrame:
    values, end, tables = record.values(_DRAWS), record.frozen.follow_up, []
    for k, endpoint in enumerate(record.model.endpoints):
        baseline, parameters = endpoint.baseline, baseline_parameters(record.model, values, k)
        # Both sides of each break, so that a jump is drawn as one; and never 0, where a hazard
        # may be infinite.
        breaks = np.outer(baseline.breaks(end), [1, 1 + 1e-9]).ravel()
        times = np.union1d(np.linspace(end / 500, end, 80), breaks)
        times = times[(times >= end / 500) & (times <= end)]
        for index, stratum in enumerate(record.frozen.strata[k] or ("",)):
            basis = baseline.basis(times, np.full(len(times), index))
            limits = _limits(np.exp(baseline.log_hazard(parameters, basis)))
            labels = {"endpoint": endpoint.name, "stratum": stratum, "time": times}
            tables.append(pd.DataFrame(labels | limits))
    return pd.concat(tables, ignore_index=True)
