"""Everything that the report says about one fit, computed once for the page and the CSV files."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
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
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.margins import Margin
from bayes_surv.report.privacy import Privacy
from bayes_surv.report.wording import term_names

_NEEDS_DATA = "This part needs the data, and the fit was saved without them."
_LEVEL = 0.95
_REPLICATES = 1000
_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit with its results. Where `check` or `priors` is text, it says why there is none.

    The fields hold everything. The page takes the `shown_` ones, which leave out small groups.
    """

    name: str
    fitted: FittedModel
    summary: TableResult
    check: Check | str
    priors: PriorSensitivity | str
    frailties: pd.DataFrame
    baselines: pd.DataFrame

    @classmethod
    def of(
        cls, name: str, fitted: FittedModel, checks: bool | Check, by: Any, progress: bool
    ) -> Self:
        """Compute the results. `checks` says whether to check, or is a finished check."""
        return cls(
            name,
            fitted,
            summary(fitted, _LEVEL),
            checks if isinstance(checks, Check) else _check(fitted, checks, by, progress),
            _priors(fitted),
            _frailties(fitted),
            _baselines(fitted),
        )

    @property
    def sound(self) -> bool:
        """Whether the fit converged, and failed no check."""
        return self.fitted.diagnostics.passed and (isinstance(self.check, str) or self.check.passed)

    @cached_property
    def privacy(self) -> Privacy:
        """What the page may show of this fit."""
        return Privacy(self.fitted)

    @cached_property
    def shown_summary(self) -> pd.DataFrame:
        """The summary."""
        return self.summary[~self.summary.index.isin(self.privacy.hidden_parameters)]

    @cached_property
    def shown_priors(self) -> PriorSensitivity | str:
        """The prior sensitivity."""
        if isinstance(self.priors, str):
            return self.priors
        table = self.priors.table
        hidden = table["parameter"].isin(self.privacy.hidden_parameters)
        return replace(self.priors, table=table[~hidden], scope=())

    def shown_ratios(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of a table whose `endpoint` and `term` the page may show."""
        keys = ["endpoint", "term"]
        shown = pd.MultiIndex.from_frame(self.shown_summary[keys])
        return table[pd.MultiIndex.from_frame(table[keys]).isin(shown)]

    @cached_property
    def term_names(self) -> dict[str, str]:
        """Words such as "arm: B against A" for each term that compares two levels."""
        return term_names(self.fitted.resolved)

    def term(self, label: str) -> str:
        """Return a term as the page names it."""
        return self.privacy.conceal(self.term_names.get(label, label))

    def reword(self, text: str) -> str:
        """Return text about this fit with no small group, and progression under its own name."""
        text = self.privacy.conceal(text)
        model = self.fitted.model
        first = model.endpoints[0]
        if first.composite:
            own = (p.symbol for p in model.parameters.values() if p.endpoint == first.name)
            kinds = "|".join(own)
            raw = rf"(?:\b|(?<=_))({kinds})_{re.escape(first.name)}(?!\w)"
            text = re.sub(raw, rf"\1_{model.labels[0]}", text)
        return text

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables behind the page, in full and by name. These do name small groups."""
        tables = {
            "summary": self.summary.table,
            "diagnostics": self.fitted.diagnostics.table,
            "counts": self.fitted.audit.table,
            "frailties": self.frailties,
            "baselines": self.baselines,
        }
        if isinstance(self.check, Check):
            tables["checks"] = self.check.table
            tables["check-curves"] = self.check.curves
            tables["hazard-ratios"] = self.check.hazard_ratios
        if isinstance(self.priors, PriorSensitivity):
            tables["prior-sensitivity"] = self.priors.table
        return {name: table for name, table in tables.items() if len(table)}


def _check(fitted: FittedModel, wanted: bool, by: Any, progress: bool) -> Check | str:
    if fitted.rows is None:
        return _NEEDS_DATA
    if not wanted:
        return "The checks were switched off."
    groupings(fitted, by)  # A mistake in `by` is an error, and no footnote for the page.
    try:
        return check(fitted, by, None, _REPLICATES, None, progress)
    except DataError as error:
        return str(error)


def _priors(fitted: FittedModel) -> PriorSensitivity | str:
    if fitted.rows is None:
        return _NEEDS_DATA
    try:
        return prior_sensitivity(fitted)
    except ValueError as error:  # ArviZ refuses weights that do not vary, as from a stuck chain.
        return f"Power scaling is not possible for this fit ({error})."


def _limits(draws: Floats) -> dict[str, Floats]:
    limits = np.quantile(draws, [0.5, (1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=0)
    return dict(zip(("median", "lower", "upper"), limits, strict=True))


def _frailties(fitted: FittedModel) -> pd.DataFrame:
    if not fitted.resolved.clusters:
        return pd.DataFrame()
    return pd.DataFrame(
        {"cluster": fitted.resolved.clusters, **_limits(fitted.values()["frailty"])}
    )


def _baselines(fitted: FittedModel) -> pd.DataFrame:
    values = fitted.values(_DRAWS)
    end = fitted.resolved.follow_up
    tables = []
    for k, label in enumerate(fitted.model.labels):
        strata = fitted.resolved.strata[k] or ("",)
        margins = [Margin.of_baseline(fitted.model, k, values, i) for i in range(len(strata))]
        # Both sides of each break, so that a jump is drawn as one; and never 0, where a hazard
        # may be infinite.
        breaks = np.outer(margins[0].breaks(end), [1, 1 + 1e-9]).ravel()
        times = np.union1d(np.linspace(end / 500, end, 80), breaks)
        times = times[(times >= end / 500) & (times <= end)]
        for stratum, margin in zip(strata, margins, strict=True):
            limits = _limits(np.exp(margin.at(times).log_rate()))
            labels = {"endpoint": label, "stratum": stratum, "time": times}
            tables.append(pd.DataFrame(labels | limits))
    return pd.concat(tables, ignore_index=True)
