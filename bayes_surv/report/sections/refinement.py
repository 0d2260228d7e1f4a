"""The stated model's effects beside those of the refined one."""

from typing import Any

import pandas as pd

from bayes_surv.report.findings import Findings
from bayes_surv.report.findings import starting_steps as starting_steps
from bayes_surv.report.ratios import is_time_ratio as is_time_ratio
from bayes_surv.report.ratios import plot_both as plot_both
from bayes_surv.report.ratios import side_by_side
from bayes_surv.report.wording import records


def both_models(stated: Findings, refined: Findings) -> pd.DataFrame:
    """Return the ratios of each `model`, under the page's names for terms and events."""
    tables = {
        name: found.ratios.assign(term=list(map(found.term, found.ratios["term"])))
        for name, found in (("stated", stated), ("refined", refined))
    }
    both = pd.concat(tables, names=["model"]).reset_index("model")
    alike = stated.model.illness_death == refined.model.illness_death
    return both.assign(endpoint=both["event"]) if alike else both


def pairs(both: pd.DataFrame) -> dict[tuple[str, str], dict[str, Any]]:
    """Return each model's row for each endpoint and term."""
    by_ratio: dict[tuple[str, str], dict[str, Any]] = {}
    for row in records(side_by_side(both)):
        by_ratio.setdefault((row["endpoint"], row["term"]), {})[row["model"]] = row
    return by_ratio
