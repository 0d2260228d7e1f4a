"""The shares that are cured, and what their odds depend on."""

from typing import Any

import pandas as pd

from bayes_surv.analysis.summary import cure_notes as cure_notes
from bayes_surv.report.findings import Findings
from bayes_surv.report.wording import records


def shares(found: Findings) -> list[dict[str, Any]]:
    """Return the summary's row of each cured share. It is `average` if it has covariates."""
    rows = found.summary.loc[found.elements(role="cure")]
    rows = rows[~rows["endpoint"].isin(found.privacy.hidden_baselines)]
    with_covariates = found.summary.loc[found.elements(role="cure effect"), "endpoint"]
    return records(rows.assign(average=rows["endpoint"].isin(with_covariates)))


def odds_ratios(summary: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of a summary that are odds ratios of cure."""
    return records(summary.dropna(subset="odds_ratio")) if "odds_ratio" in summary else []
