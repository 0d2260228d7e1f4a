"""The hazard ratios: as single numbers, over time and along a covariate."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.effects import Outcome
from bayes_surv.analysis.effects import outcomes as outcomes
from bayes_surv.analysis.intervals import ratio_of
from bayes_surv.analysis.summary import first_event_notes as first_event_notes
from bayes_surv.core.tidy import HAZARD_RATIO
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.ratios import RatioPanel
from bayes_surv.plots.ratios import plot_ratio_panels as plot_ratio_panels
from bayes_surv.report.findings import Findings
from bayes_surv.report.interactions import by_group
from bayes_surv.report.ratios import is_among, limits_of
from bayes_surv.report.ratios import rows_of as rows_of
from bayes_surv.report.wording import estimate, records, time_axis

_MOST_PANELS = 12

# A row of `Findings.ratios`, or an effect in one group.
type Ratio = dict[str, Any]


def every_ratio(found: Findings) -> list[Ratio]:
    """Return the ratios by outcome. An effect in one group takes the place of an equal term."""
    in_groups, rows = list(by_group(found)), records(found.ratios)
    _compare_with_the_reference(found, rows)
    rows = in_groups + [
        row for row in rows if row["whole"] or not is_among(limits_of(row), in_groups)
    ]
    return [row for outcome in outcomes(found.model) for row in rows if row["outcome"] == outcome]


def hidden_ratios(found: Findings) -> int:
    """Return how many ratios the page withholds."""
    hidden = found.privacy.ratio_rows.index.intersection(list(found.privacy.hidden_parameters))
    return (found.summary["period"].reindex(hidden) == "").sum()


def plot_ratios(ratios: list[Ratio], headings: list[str], label: str) -> None:
    """Draw a forest plot with its numbers. A star marks a ratio that has a caution."""
    names, limits = [row["name"] for row in ratios], list(map(limits_of, ratios))
    numbers = [estimate(row, "hr") + "*" * bool(row.get("caution")) for row in ratios]
    plot_forest(names, limits, label, 1, headings=headings, cells={"": numbers})


def over_time(found: Findings, outcome: Outcome) -> Iterator[RatioPanel]:
    """Yield a panel for each of those of an outcome's effects that change most with time."""
    averages = rows_of(found.ratios, outcome).query("varies").set_index("term")["hr"]
    table = rows_of(found.shown_over_time, outcome)
    table = table[table["term"].isin(averages.index)]
    change = np.log(table["hr"].astype(float)).groupby(table["term"]).agg(np.ptp)
    table = table[table["term"].isin(change.nlargest(_MOST_PANELS).index)]
    xlabel = time_axis(found.fitted.resolved, outcome.k)
    for term, rows in table.groupby("term", sort=False):
        corners = rows[["start", "end"]].to_numpy().ravel()
        limits = rows[HAZARD_RATIO].to_numpy().repeat(2, axis=0)
        yield RatioPanel(found.term(str(term)), xlabel, corners, limits, averages[term])


def three_periods(found: Findings, outcome: Outcome) -> pd.DataFrame:
    """Return an outcome's changing ratios in the first, a middle and the last period."""
    table = rows_of(found.shown_over_time, outcome)
    starts = table["start"].unique()
    return table[table["start"].isin(starts[[0, len(starts) // 2, -1]])]


def along(found: Findings, outcome: Outcome) -> Iterator[RatioPanel]:
    """Yield a panel for each of an outcome's first splines."""
    table = rows_of(found.along, outcome)
    for curve in (
        rows_of(found.ratios, outcome).query("curve != ''")["curve"].unique()[:_MOST_PANELS]
    ):
        rows = table[table["term"] == curve]
        name = found.names.with_unit(rows["covariate"].iloc[0])
        title = f"Against {name} {rows['against'].iloc[0]:g}"
        yield RatioPanel(title, name, rows["value"], rows[HAZARD_RATIO])


def _compare_with_the_reference(found: Findings, rows: list[Ratio]) -> None:
    """Compare all of a covariate's levels with the page's reference, if that is not the model's.

    A ratio that changes with time, or that has a caution, stays as it was checked.
    """
    plain = [row for row in rows if row["whole"] and not (row["varies"] or row["caution"])]
    whose = itemgetter("outcome", "reads")
    turned = {whose(row): row for row in plain if row["term"] in found.names.turned}
    for row in plain:
        if (reference := turned.get(whose(row), row)) is not row:
            logs = row["draws"] - reference["draws"]
            row |= ratio_of(logs) | found.names.against_the_reference(row["term"])._asdict()
