"""What was observed, without the model: curves, cumulative incidences and medians by group."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.km.incidence import AalenJohansen, aalen_johansen
from bayes_surv.km.kaplan_meier import KaplanMeier
from bayes_surv.km.limits import Limits
from bayes_surv.km.sample import Sample
from bayes_surv.plots.style import axes, literal, wrapped
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.cohort import Cohort
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.privacy import concealed
from bayes_surv.report.wording import ABSENT, moment

#: The name of the main endpoint's figure.
MAIN = "curves-1"
_LABEL_WIDTH = 20


class _Outcome(NamedTuple):
    """A time that Kaplan-Meier can estimate, and the `name` of its event.

    For the earlier of two events, `cause` is 1 or 2 for the one that it was, and 0 for none.
    """

    name: str
    time: Floats
    event: Bools
    cause: Ints | None = None


def curves(cohort: Cohort) -> Iterator[Block]:
    """Show each outcome's curves with the numbers at risk, and the medians."""
    found = cohort.found
    if found.fitted.rows is None:
        yield Text("The curves need the data, and the fit was saved without them.", "aside")
        return
    model = found.fitted.model
    visits = ""
    if any(own.time_lower for own in model.endpoints):
        visits = " An event between two visits is drawn at the later one, so the times run late."
    rows = []
    for number, outcome in enumerate(_outcomes(found), 1):
        sample, kept = _sample(cohort, outcome)
        if not kept.any():
            continue
        estimate = KaplanMeier(sample, Limits(0.95, "log-log"), robust=False)
        about = f"with 95% bands, not adjusted for anything.{cohort.about_groups}{visits}"
        yield picture(
            f"curves-{number}",
            partial(_plot, estimate, outcome.name),
            f"Kaplan-Meier curves for {outcome.name}, with the numbers at risk",
            f"Observed Kaplan-Meier curves for {outcome.name}, {about}",
        )
        if outcome.cause is not None:
            yield from _incidences(found, sample, outcome.cause[kept], about)
        groups = estimate.summary()
        # The page has the events of all subjects, so those of the groups left out would follow.
        hidden = concealed([*groups["subjects"], cohort.size(~kept)])
        for (_, group), out in zip(groups.iterrows(), hidden, strict=False):
            events = ABSENT if out else f"{group.events:,.0f}"
            rows.append(
                [outcome.name, group.group, f"{group.subjects:,.0f}", events, _median(group)]
            )
    if rows:
        unit = found.fitted.resolved.time_unit
        dash = ""
        if any(ABSENT in row for row in rows):
            dash = (
                f" A dash stands for a number that would tell of under {SMALLEST_GROUP} subjects."
            )
        yield Table(
            "The median is the time by which half have had the event. Brackets hold 95% "
            f"confidence intervals.{visits}{dash}",
            ["Event", "Group", "Subjects", "Events", f"Median ({unit})" if unit else "Median"],
            rows,
            labels=2,
        )


def _incidences(found: Findings, sample: Sample, cause: Ints, about: str) -> Iterator[Block]:
    """Show the cumulative incidence of each event that the other can forestall."""
    drawn = [k for k in (0, 1) if found.fitted.model.is_forestalled(k) and k + 1 in cause]
    if not drawn:
        return
    estimate = aalen_johansen(
        sample.time,
        cause,
        censored_value=0 if 0 in cause else [],
        entry=sample.entry,
        weights=sample.weight,
        by=sample.group,
        time_unit=sample.unit,
    )
    for k in drawn:
        event = found.names.hazard(k)
        yield picture(
            f"incidence-{k + 1}",
            partial(_plot_incidence, estimate, k + 1, event),
            f"Cumulative incidence of {event}, with the numbers at risk",
            f"Observed cumulative incidence of {event} (Aalen-Johansen), {about} It is the share "
            "who had this event first, so it is also higher where the other event is rarer.",
        )


def _outcomes(found: Findings) -> list[_Outcome]:
    """Return the outcomes, the main one first.

    Where one event ends the follow-up of another, that other's own curve would overstate its risk.
    The time to the earlier of the two takes its place.
    """
    model = found.fitted.model
    subjects = found.fitted.data.fitted
    time, event = subjects.recorded, subjects.event
    names = [found.names.of(own.name) for own in model.endpoints]
    outcomes = [_Outcome(*own) for own in zip(names, time, event, strict=True)]
    if model.joint and model.layout != "paired":
        earlier = time.min(axis=0)
        name = names[0] if model.endpoints[0].composite else " or ".join(names)
        cause = np.select(list(event & (time == earlier)), [1, 2])
        outcomes[0] = _Outcome(name, earlier, cause > 0, cause)
        if model.layout == "competing":
            return outcomes[:1]
    return outcomes[::-1] if found.focus.endpoint else outcomes


def _sample(cohort: Cohort, outcome: _Outcome) -> tuple[Sample, Bools]:
    """Return the follow-up of the groups that may be shown, and which entries those hold."""
    fitted = cohort.found.fitted
    entry = fitted.data.fitted.entry
    # Whoever had a first event before entry was never at risk of it.
    at_risk = ((outcome.time > entry) | (entry == 0)) & (cohort.counts > 0)
    labels: list[str] = []
    codes = np.full(len(entry), -1)
    for label, members in cohort.groups.items():
        if cohort.size(members & at_risk) >= SMALLEST_GROUP:
            codes[members & at_risk] = len(labels)
            labels.append(label)
    kept = codes >= 0
    sample = Sample(
        outcome.time[kept],
        outcome.event[kept],
        entry[kept] if entry.any() else None,
        cohort.counts[kept],
        pd.Categorical.from_codes(codes[kept], pd.Index(labels)),
        fitted.resolved.time_unit,
    )
    return sample, kept


def _plot(estimate: KaplanMeier, event: str) -> None:
    ax = _axes(estimate.sample, event)
    # A censoring mark would be one subject's own time.
    estimate.plot(ax, bands=True, censoring=False, median=False)
    # An endpoint may be named for its event or for survival, and these words suit both.
    _label(ax, estimate.sample, "Share with no event")


def _plot_incidence(estimate: AalenJohansen, cause: int, event: str) -> None:
    ax = _axes(estimate.sample, event)
    estimate.plot(ax, cause=cause, bands=True)
    _label(ax, estimate.sample, "Cumulative incidence")


def _axes(sample: Sample, event: str) -> Any:
    lines = sum(wrapped(name, _LABEL_WIDTH).count("\n") + 1 for name in _groups(sample))
    ax = axes(None, (5.4, 3.7 + 0.18 * lines))
    ax.locator_params(axis="x", nbins=6)
    ax.set_title(literal(wrapped(event[:1].upper() + event[1:])), fontsize="medium", loc="left")
    return ax


def _label(ax: Any, sample: Sample, quantity: str) -> None:
    ax.set_ylabel(quantity)
    legend = ax.get_legend()
    for text, name in zip(legend.get_texts(), _groups(sample), strict=True):
        text.set_text(literal(wrapped(name)))
    if len(_groups(sample)) == 1:
        legend.remove()


def _groups(sample: Sample) -> list[str]:
    assert sample.group is not None
    return sample.group.categories.tolist()


def _median(row: pd.Series) -> str:
    median, lower, upper = (
        "not reached" if np.isnan(own) else moment(own) for own in row[["median", "lower", "upper"]]
    )
    return median if np.isnan(row["lower"]) else f"{median} ({lower} to {upper})"
