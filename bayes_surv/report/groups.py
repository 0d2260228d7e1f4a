"""The hazard ratio of each group in a term such as (1 | site), against a typical one."""

import numpy as np
import pandas as pd

from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.sharing import large_groups
from bayes_surv.report.ratios import median_and_limits
from bayes_surv.spec.parameters import OFFSET


def group_ratios(fitted: FittedModel) -> pd.DataFrame:
    """Return each group's hazard ratio, and whether it is `large` enough for the page to name."""
    model, large, tables = fitted.model, large_groups(fitted), []
    for k, encoding in enumerate(fitted.resolved.encodings):
        for term in encoding.groups:
            name = f"{term.symbol}_{model.hazards[k].name}"
            if term.symbol != OFFSET and term.labels:
                logs = fitted.posterior[name].to_numpy().reshape(-1, len(term.labels))
                ratios = median_and_limits(np.exp(logs))
                about = {
                    "endpoint": model.hazard_labels[k],
                    "term": term.name,
                    "group": term.labels,
                }
                tables.append(pd.DataFrame(about | ratios).assign(large=large[f"level_{name}"]))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
