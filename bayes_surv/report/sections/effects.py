"""The hazard ratios: as single numbers, over time and along a covariate."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from bayes_surv.analysis.effects import Outcome, outcomes
from bayes_surv.analysis.summary import first_event_notes, hazard_ratio_notes
from bayes_surv.plots.forest import plot_forest
from bayes_surv.plots.ratios import RatioPanel, plot_ratio_panels
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import SMALL_GROUP
from bayes_surv.report.ratios import rows_of
from bayes_surv.report.wording import (
    LIMITS,
    chance,
    counted,
    interval,
    joined,
    period,
    time_axis,
    whole_effects,
)

_MOST_PANELS = 12
# The summary's notes that say how to read a ratio.
_READING = ("Hazard", "Time", "Effects on", "Where a share")
_SIDES = {
    "time ratio": "Left of the dashed line the event comes sooner; right of it, later.",
    "ratio": "A hazard ratio below 1 and a time ratio above 1 both mean that events come later.",
}
_RATES = "Left of the dashed line the event comes at a lower rate; right of it, at a higher one."


def effects(found: Findings) -> Iterator[Block]:
    """Show the hazard ratios."""
    model = found.fitted.model
    if found.privacy.ratio_rows.empty:
        whose = "The hazards have" if found.fitted.resolved.cures else "The model has"
        yield Text(f"{whose} no covariates, so there are no hazard ratios.")
        return
    yield from left_out(found)
    yield from _without_a_ratio(found)
    ratios = found.ratios
    if ratios.empty:
        return
    notes = [own for own in hazard_ratio_notes(model) if own.startswith(_READING)]
    notes += first_event_notes(found.fitted)
    if any(own.by_cluster for own in found.fitted.resolved.encodings):
        notes.append("An effect that varies by cluster is given pooled.")
    if model.illness_death:
        notes.append("Each compares subjects who are in the same state at the time.")
    # Each term here says its own step.
    yield Text(re.sub(r" \(hr\)| are per unit of each term, and", "", " ".join(notes)))
    if any(set(own.terms) != whole_effects(own) for own in found.fitted.resolved.encodings):
        yield Text(
            "The terms of an interaction or a curve cannot be read one at a time. A covariate's "
            "own term holds where those it interacts with are 0, or at their reference level."
        )
    groups = ratios["group"]
    middle, lower, upper = (ratios[key] for key in LIMITS)
    name = found.ratio_name()
    if ratios["ratio"].nunique() > 1:
        groups = groups + ": " + ratios["ratio"]
    label = f"{name.capitalize()} with 95% interval"
    average = ""
    if ratios["varies"].any():
        average = " An effect that changes with time is given as its average over the events."
    yield picture(
        "effects",
        partial(
            plot_forest, ratios["name"], middle, lower, upper, label, 1, groups=groups, log=True
        ),
        f"Forest plot of the {name}s in the table below",
        f"{name.capitalize()}s. {_SIDES.get(name, _RATES)}{average}",
    )
    yield Table(
        "Posterior medians with 95% intervals, and the probability that the ratio is below 1.",
        [
            "Transition" if model.illness_death else "Endpoint",
            "Term",
            name.capitalize(),
            "P(below 1)",
        ],
        [
            [groups[key], row["name"], interval(*row[LIMITS]), chance(row["p_hr_below_1"])]
            for key, row in ratios.iterrows()
        ],
        labels=2,
    )
    for outcome in outcomes(model):
        rows = rows_of(ratios, outcome.event, outcome.kind)
        yield from _over_time(found, outcome, rows[rows["varies"]])
        yield from _along(found, outcome, rows[rows["curve"] != ""])


def left_out(found: Findings) -> Iterator[Block]:
    """Say how many hazard ratios the page withholds, and where they are."""
    rows = found.privacy.ratio_rows
    hidden = int((rows.index.isin(found.privacy.hidden_parameters) & (rows["period"] == "")).sum())
    if hidden:
        unknown = ""
        if found.fitted.rows is None:
            unknown = ", or on one whose size cannot be told without the data"
        yield Text(
            f"The page leaves out {counted(hidden, found.ratio_name())} resting on {SMALL_GROUP}"
            f"{unknown}. The fit's summary has them all. If a reference level is that small, "
            'choose another in the formula, as in C(column, "level").',
            "aside",
            "Small groups.",
        )


def _without_a_ratio(found: Findings) -> Iterator[Block]:
    rows = found.privacy.ratio_rows
    if len(basis := rows[rows["basis"]]):
        labels = [found.fitted.model.hazard_labels[k] for k in basis["hazard"].unique()]
        yield Text(
            f"For {joined(labels)}, a curve has coefficients that mean nothing one by one, as in "
            "an interaction, so they are not listed. fit.hazard_ratio compares chosen values.",
            "aside",
        )


def _over_time(found: Findings, outcome: Outcome, averages: pd.DataFrame) -> Iterator[Block]:
    if averages.empty:
        return
    ratio = averages["ratio"].iloc[0].capitalize()
    table = rows_of(found.shown_over_time, outcome.event, outcome.kind)
    label = found.names.outcome(outcome)
    periods = dict(list(table.groupby("term", sort=False)))
    caption = f"{ratio}s for {label} over time, with 95% bands. The dotted line is the average."
    if len(averages) > _MOST_PANELS:
        caption += f" These are the {_MOST_PANELS} of {len(averages)} that change most."
        change = averages["term"].map(lambda term: np.ptp(np.log(periods[term]["hr"])))
        averages = averages[averages.index.isin(change.nlargest(_MOST_PANELS).index)]
    xlabel = time_axis(found.fitted.resolved, outcome.k)
    panels = []
    rows = []
    for average in averages.itertuples():
        own = periods[average.term]
        name = found.term(average.term)
        corners = own[["start", "end"]].to_numpy().ravel()
        limits = own[LIMITS].to_numpy().repeat(2, axis=0)
        panels.append(RatioPanel(name, xlabel, corners, limits, average.hr))
        rows.append([name, *(interval(*own[LIMITS].iloc[i]) for i in _listed(len(own)))])
    yield picture(
        f"effects-over-time-{_number(outcome)}",
        partial(_plot_panels, panels, ratio),
        f"{ratio}s for {label} over time",
        caption,
    )
    yield Table(
        f"The same ratios in the first, a middle and the last period. {xlabel}:",
        ["Term", *(period(own, i).capitalize() for i in _listed(len(own)))],
        rows,
    )


def _number(outcome: Outcome) -> str:
    """Return what tells an outcome's figures from those of the others."""
    return f"{outcome.k + 1}-{outcome.kind}" if outcome.alone else str(outcome.k + 1)


def _plot_panels(panels: list[RatioPanel], ratio: str) -> None:
    plot_ratio_panels(panels)[0].figure.supylabel(ratio, fontsize="medium")


def _listed(periods: int) -> list[int]:
    return sorted({0, periods // 2, periods - 1})


def _along(found: Findings, outcome: Outcome, points: pd.DataFrame) -> Iterator[Block]:
    if points.empty:
        return
    ratio = points["ratio"].iloc[0].capitalize()
    table = rows_of(found.along, outcome.event, outcome.kind)
    label = found.names.outcome(outcome)
    panels = []
    for curve in points["curve"].unique()[:_MOST_PANELS]:
        own = table[table["term"] == curve]
        name, against = own[["covariate", "against"]].iloc[0]
        name = found.names.with_unit(name)
        title = f"Against {name} {against:g}"
        panels.append(RatioPanel(title, name, own["value"].to_numpy(), own[LIMITS].to_numpy()))
    average = " A curve that changes with time is averaged." if points["varies"].any() else ""
    yield picture(
        f"effects-along-{_number(outcome)}",
        partial(_plot_panels, panels, ratio),
        f"{ratio}s for {label} along a covariate",
        f"{ratio}s for {label} against the covariate's median, with 95% bands, over the "
        f"middle 80% of the subjects.{average}",
    )
