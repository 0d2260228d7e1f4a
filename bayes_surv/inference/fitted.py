"""Everything that a fit consists of, as a plain value."""

import platform
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from hashlib import sha256
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv import __version__
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.note import Note
from bayes_surv.data.audit import Audit
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.completion import completed
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.draws import as_values
from bayes_surv.inference.settings import Settings
from bayes_surv.model.outcome import OUTCOME, outcome_array, outcome_fields
from bayes_surv.spec.model import Model

#: The most single subjects that a table of counts is spelt out to, for checks and figures.
MOST_SHOWN = 1_000_000
_LIBRARIES = (
    "pymc",
    "pytensor",
    "nutpie",
    "numba",
    "arviz",
    "numpy",
    "scipy",
    "pandas",
    "formulaic",
)


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The fitted rows. `subjects` and `table` show them as one row for each single subject.

    Attributes
    ----------
    fitted : Subjects
        The arrays that the likelihood read, where one may stand for many.
    given : pandas.DataFrame
        The rows as they were given.
    keep : tuple of str
        Further columns that a save holds.
    layout : tuple of str
        The columns that only say how rows make up subjects.
    imputed : pandas.DataFrame or None
        The rows with any blanks filled in, as they are in `fitted`.
    """

    fitted: Subjects
    given: pd.DataFrame
    keep: tuple[str, ...] = ()
    layout: tuple[str, ...] = ()
    imputed: pd.DataFrame | None = None

    @classmethod
    def of(
        cls, model: Model, fitted: Subjects, given: pd.DataFrame, keep: tuple[str, ...] = ()
    ) -> Self:
        """Return the rows that `model` was fitted to."""
        return cls(fitted, given, keep, tuple(filter(None, (model.start, model.weights))))

    @cached_property
    def positions(self) -> Ints:
        """Each single subject's position in `fitted`. Of very many, a random sample is shown."""
        counts = self.fitted.count.astype(np.int64)
        if counts.sum() > max(MOST_SHOWN, len(counts)):
            counts = np.random.default_rng(0).binomial(counts, MOST_SHOWN / counts.sum())
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def subjects(self) -> Subjects:
        """The single subjects' arrays."""
        if self.fitted.covariates.count is None:
            return self.fitted
        single = self.fitted.take(self.positions)
        return replace(single, covariates=replace(single.covariates, count=None))

    @property
    def completed(self) -> pd.DataFrame:
        """The rows, with any blanks at one imputation that knows their outcomes."""
        return self.given if self.imputed is None else self.imputed

    @property
    def first_rows(self) -> pd.DataFrame:
        """A row for each entry of `fitted`: its first, if it has several."""
        return self.given if self.fitted.head is None else self.given.iloc[self.fitted.head]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The single subjects' first rows."""
        if not self.layout:
            return self.given
        rows = self.first_rows.iloc[self.positions]
        return rows.drop(columns=[column(rows, name).name for name in self.layout])


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A resolved model, its draws and their verdict. `rows` is None if saved without data.

    `alone` keeps the coefficients' draws of each endpoint that has been fitted by itself so far.
    `calendar` is what a saved fit keeps of its rows' dates: their events by month.
    """

    resolved: ResolvedModel
    idata: xr.DataTree
    diagnostics: Diagnostics
    settings: Settings
    audit: Audit
    versions: dict[str, str]
    rows: FittedRows | None
    additions: Additions | None = None
    alone: dict[str, xr.Dataset] = field(default_factory=dict)
    calendar: dict[str, Any] | None = None

    @property
    def model(self) -> Model:
        """The model, with its cut points filled in."""
        return self.resolved.model

    @property
    def posterior(self) -> xr.Dataset:
        """The draws, by chain."""
        return self.idata["posterior"].to_dataset()

    @cached_property
    def data(self) -> FittedRows:
        """The fitted rows, with any blanks imputed; a `DataError` if the fit has none."""
        if self.rows is None:
            raise DataError(
                "This needs the fitted rows, and the fit was saved with include_data=False. "
                "Use a file that was saved with its data."
            )
        if self.model.missing != "impute":
            return self.rows
        subjects, table = completed(self.resolved, self.values(), self.rows.fitted, self.rows.given)
        return replace(self.rows, fitted=subjects, imputed=table)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What every result that rests on these draws must say."""
        in_brief = "The data may hold a mistake that would change the results."
        doubts = tuple(Note(doubt, "doubt", unnamed=in_brief) for doubt in self.audit.doubts)
        if self.diagnostics.passed:
            return doubts
        unnamed = "NOT CONVERGED, do not rely on these results."
        return (Note(self.diagnostics.verdict, "convergence", unnamed=unnamed), *doubts)

    @property
    def digest(self) -> str:
        """What tells these draws from another fit's, and survives saving."""
        # A save without data drops the small groups, and reorders the small clusters.
        groups = [effects.name for *_, effects in self.resolved.group_terms]
        first = np.hstack([np.ravel(v) for name, v in self.values(1).items() if name not in groups])
        return sha256(np.sort(first)).hexdigest()

    def values(self, most: int | None = None) -> dict[str, Floats]:
        """Return at most `most` draws of every parameter, along one axis."""
        return as_values(self.model, self.posterior, most)


def as_tree(
    model: Model, posterior: xr.Dataset, sample_stats: xr.Dataset, rows: FittedRows | None
) -> xr.DataTree:
    """Return the groups that ArviZ and PyMC take."""
    groups = {"posterior": posterior, "sample_stats": sample_stats}
    if rows is not None:
        outcome = outcome_array(rows.fitted.time, rows.fitted.event)
        labels = {"subject": np.arange(len(outcome)), "field": outcome_fields(model)}
        groups["observed_data"] = xr.Dataset({OUTCOME: (tuple(labels), outcome)}, labels)
    return xr.DataTree.from_dict(groups)


@cache
def library_versions() -> dict[str, str]:
    """Return the versions on which the draws depend."""
    base = {"bayes_surv": __version__, "python": platform.python_version()}
    return base | {name: version(name) for name in _LIBRARIES}
