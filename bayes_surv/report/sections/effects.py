"""The hazard ratios: as single numbers, over time and along a covariate."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.effects import Outcome
from bayes_surv.analysis.effects import outcomes as outcomes
from bayes_surv.analysis.summary import first_event_notes as first_event_notes
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.ratios import RatioPanel
from bayes_surv.plots.ratios import plot_ratio_panels as plot_ratio_panels
from bayes_surv.report.findings import Findings
from bayes_surv.report.interactions import by_group as by_group
from bayes_surv.report.ratios import LIMITS, rows_of, whole_effects
from bayes_surv.report.wording import records, time_axis

_MOST_PANELS = 12


class OverTime(NamedTuple):
    """The `panels` of the effects that change most with time, of so many `effects` in all.

    `periods` has each one's rows for the first, a middle and the last period.
    """

    panels: list[RatioPanel]
    periods: list[list[dict[str, Any]]]
    effects: int


def hidden_ratios(found: Findings) -> int:
    """Return how many ratios the page withholds."""
    rows = found.summary[found.summary.index.isin(found.privacy.ratio_rows.index)]
    return (rows.index.isin(found.privacy.hidden_parameters) & (rows["period"] == "")).sum()


def with_bare_coefficients(found: Findings) -> list[str]:
    """Return the hazards that have a curve whose coefficients mean nothing one by one."""
    hazards = found.privacy.ratio_rows.query("basis")["hazard"].unique()
    return [found.model.hazard_labels[k] for k in hazards]


def has_interactions(found: Findings) -> bool:
    """Tell whether some term does not carry its covariate's whole effect."""
    return any(set(one.terms) != whole_effects(one) for one in found.fitted.resolved.encodings)


def listed(found: Findings) -> pd.DataFrame:
    """Return the ratios. If they are of several kinds, each `group` says which."""
    ratios = found.ratios
    if ratios["ratio"].nunique() == 1:
        return ratios
    return ratios.assign(group=ratios["group"] + ": " + ratios["ratio"])


def plot_ratios(ratios: pd.DataFrame, name: str) -> None:
    """Draw the ratios, which are called `name`, as a forest plot."""
    label = f"{name.capitalize()} with 95% interval"
    plot_forest(ratios["name"], ratios[LIMITS], label, 1, groups=ratios["group"], log=True)


def over_time(found: Findings, outcome: Outcome) -> OverTime:
    """Return an outcome's effects that change with time."""
    averages = rows_of(found.ratios, outcome).query("varies").set_index("term")["hr"]
    table = rows_of(found.shown_over_time, outcome)
    table = table[table["term"].isin(averages.index)]
    change = np.log(table["hr"].astype(float)).groupby(table["term"]).agg(np.ptp)
    table = table[table["term"].isin(change.nlargest(_MOST_PANELS).index)]
    xlabel = time_axis(found.fitted.resolved, outcome.k)
    panels, periods = [], []
    for term, rows in table.groupby("term", sort=False):
        corners = rows[["start", "end"]].to_numpy().ravel()
        limits = rows[LIMITS].to_numpy().repeat(2, axis=0)
        panels.append(RatioPanel(found.term(str(term)), xlabel, corners, limits, averages[term]))
        periods.append(records(rows.iloc[np.unique([0, len(rows) // 2, len(rows) - 1])]))
    return OverTime(panels, periods, len(averages))


def along(found: Findings, outcome: Outcome) -> Iterator[RatioPanel]:
    """Yield a panel for each of an outcome's first splines."""
    table = rows_of(found.along, outcome)
    for curve in (
        rows_of(found.ratios, outcome).query("curve != ''")["curve"].unique()[:_MOST_PANELS]
    ):
        rows = table[table["term"] == curve]
        name = found.names.with_unit(rows["covariate"].iloc[0])
        title = f"Against {name} {rows['against'].iloc[0]:g}"
        yield RatioPanel(title, name, rows["value"], rows[LIMITS])
