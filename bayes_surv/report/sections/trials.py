"""Effects that vary by cluster: the lines and figures of the trials that the page may show."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.trials.heterogeneity import (
    BETWEEN,
    NEW_TRIAL,
    POOLED,
    TRIAL,
    Heterogeneity,
)
from bayes_surv.analysis.trials.surrogacy import GOOD as GOOD
from bayes_surv.analysis.trials.surrogacy import RULE as RULE
from bayes_surv.core.tidy import MEAN
from bayes_surv.report.ratios import is_among as is_among
from bayes_surv.report.trials import AcrossTrials
from bayes_surv.report.wording import records


def overall(result: Heterogeneity) -> list[tuple[dict[str, Any], ...]]:
    """Return each endpoint's rows: the pooled effect, its SD between trials, and a new trial's."""
    kinds = (result.table[result.table["kind"] == kind] for kind in (POOLED, BETWEEN, NEW_TRIAL))
    return list(zip(*map(records, kinds), strict=True))


def left_out(across: AcrossTrials, named: pd.Series) -> pd.DataFrame:
    """Return the `named` trials as the others predict them, in hazard ratios."""
    if across.left_out.empty:
        return across.left_out
    table = across.left_out[across.left_out["cluster"].isin(named.index[named])]
    return table.assign(**np.exp(table[["surrogate", "observed", *MEAN]]))


def plot_each(result: Heterogeneity, named: pd.Series) -> Any:
    """Draw the effect in each of the `named` trials."""
    table = result.table
    shown = table["cluster"].isin(named.index[named]) | (table["kind"] != TRIAL)
    return replace(result, table=table[shown]).plot()
