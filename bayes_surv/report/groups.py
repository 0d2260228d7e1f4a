"""The hazard ratio of each group in a term such as (1 | site), against a typical one."""

import numpy as np
import pandas as pd

from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.sharing import large_groups
from bayes_surv.report.ratios import median_and_limits
from bayes_surv.spec.parameters import OFFSET


def group_ratios(fitted: FittedModel) -> pd.DataFrame:
    """Return each group's hazard ratio, and whether it is `large` enough for the page to name."""
    large, tables = large_groups(fitted), []
    for k, term, effects in fitted.resolved.group_terms:
        if term.symbol != OFFSET and term.labels:
            logs = fitted.posterior[effects.name].to_numpy().reshape(-1, len(term.labels))
            ratios = median_and_limits(np.exp(logs))
            about = {
                "endpoint": fitted.model.hazard_labels[k],
                "term": term.name,
                "group": term.labels,
            }
            tables.append(pd.DataFrame(about | ratios).assign(large=large[effects.axes[0]]))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
