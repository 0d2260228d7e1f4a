"""What a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_surv.analysis.forecasting.outlook import Outlook
from bayes_surv.analysis.prediction.families import Families
from bayes_surv.analysis.prediction.result import SHARE, Prediction
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.core.note import of_kind
from bayes_surv.core.table_result import TableResult
from bayes_surv.report.findings import Findings


@dataclass(frozen=True, eq=False)
class RevenueAtRisk:
    """What those who will leave within a forecast bring in now, `per` a length of time.

    `total` and each row of `segments` have the `mean`, `lower` and `upper`.
    """

    total: pd.Series
    segments: pd.DataFrame
    per: str


@dataclass(frozen=True, eq=False)
class Contents:
    """What a report is about.

    Attributes
    ----------
    fits : sequence of Findings
        The first leads the page, and the others follow it in full.
    title : str, optional
    comparison : TableResult, optional
    not_compared : sequence of str
        Why models are missing from the comparison.
    predictions : sequence of Prediction
        Those of the leading section.
    predicted_for : str
        A sentence on which model predicted, and for whom.
    sensitivity : Sensitivity, optional
    varied : Findings, optional
        The model that `sensitivity` varies, if that is not the first.
    further : sequence of Prediction
        Those of the other models, each of which is shown with its model.
    contrasts : sequence of sequence of Prediction
        Each contrast that several models gave, to set side by side.
    families : Families, optional
    families_of : str
        The name of the model that was fitted under each family.
    subgroups : sequence of Subgroups
    outlook : Outlook
    at_risk : dict
        The revenue at risk in each model's forecast, where it is known.
    """

    fits: Sequence[Findings]
    title: str | None = None
    comparison: TableResult | None = None
    not_compared: Sequence[str] = ()
    predictions: Sequence[Prediction] = ()
    predicted_for: str = ""
    sensitivity: Sensitivity | None = None
    varied: Findings | None = None
    further: Sequence[Prediction] = ()
    contrasts: Sequence[Sequence[Prediction]] = ()
    families: Families | None = None
    families_of: str = ""
    subgroups: Sequence[Subgroups] = ()
    outlook: Outlook = field(default_factory=Outlook)
    at_risk: dict[str, RevenueAtRisk] = field(default_factory=dict)

    @property
    def main(self) -> Findings:
        """The fit that leads the page."""
        return self.fits[0]

    @property
    def others(self) -> Sequence[Findings]:
        """The fits that follow it."""
        return self.fits[1:]

    @cached_property
    def by_digest(self) -> dict[str, Findings]:
        """Each fit, and that of its stated model where it was refined, by its digest."""
        return {one.fitted.digest: one for found in self.fits for one in found.with_stated}

    @property
    def past_the_follow_up(self) -> list[int]:
        """The numbers, from 1, of the leading predictions that reach past the follow-up."""
        return [
            number
            for number, result in enumerate(self.predictions, 1)
            if of_kind(result.notes, "beyond") or np.any(result.total.get(SHARE))
        ]

    @property
    def extrapolates(self) -> bool:
        """Whether any result may reach past the follow-up."""
        return bool(self.past_the_follow_up or self.families or self.outlook.forecasts)

    def predicted_by(self, found: Findings) -> list[Prediction]:
        """Return the predictions of one fit."""
        digest = found.fitted.digest
        return [one for one in (*self.predictions, *self.further) if one.fit_digest == digest]
