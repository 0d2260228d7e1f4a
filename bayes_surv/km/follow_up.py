"""How long subjects were followed: the reverse Kaplan-Meier curve, and a line per subject."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import FILL_IN, read_numbers
from bayes_surv.core.times import holds_dates, unit_name
from bayes_surv.km.kaplan_meier import KaplanMeier
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, risk_table
from bayes_surv.km.sample import Sample
from bayes_surv.plots.follow_up import draw_follow_up
from bayes_surv.plots.style import time_label
from bayes_surv.tables.date_parsing import DAY
from bayes_surv.tables.months import time_to_days

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def reverse_kaplan_meier(
    time: Any,
    event: Any,
    *,
    data: Any = None,
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    by: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    level: float = 0.95,
    limits: str = "log-log",
    events_first: bool = False,
) -> ReverseKaplanMeier:
    """Estimate the probability of still being followed: Kaplan-Meier with the roles swapped.

    Parameters
    ----------
    time, event, data, entry, subject, start, weights, by
    event_value, censored_value, censored_time, invalid, time_unit, level, limits
        As for `kaplan_meier`; `event` is the real event, not its opposite.
    events_first : bool
        If True, a subject whose event ties with a censoring is no longer at risk of it. Then,
        without delayed entry, S(t) G(t) is exactly the share with time > t, as inverse
        probability of censoring weights need. The default simply swaps the indicator.

    Returns
    -------
    ReverseKaplanMeier
        In its table, `events` counts the censorings and `censored` the events.
    """
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        entry=entry,
        weights=weights,
        by=by,
        subject=subject,
        start=start,
    )
    sample = reader.sample(reader.status(event_value, censored_value))
    sample = replace(sample, event=~sample.event)
    if events_first:
        reader.refuse_fractional(sample, "`events_first`")
    return ReverseKaplanMeier(sample, Limits(level, limits), events_first)


class ReverseKaplanMeier(KaplanMeier):
    """The result of `reverse_kaplan_meier`. Its `median` is the median follow-up."""

    survival_label = "Probability of still being followed"

    def __init__(self, sample: Sample, limits: Limits, events_first: bool) -> None:
        self.events_first = events_first
        super().__init__(sample, limits)

    @property
    def title(self) -> str:
        actual = replace(self.sample, event=~self.sample.event)
        return f"Reverse Kaplan-Meier estimate of follow-up: {actual.describe()}"

    @property
    def notes(self) -> list[str]:
        return [*super().notes, "`events` counts the censorings here, and `censored` the events."]

    def _tabulate(self, sample: Sample) -> RiskTable:
        risk = risk_table(sample)
        return replace(risk, at_risk=risk.at_risk - risk.censored) if self.events_first else risk


def median_follow_up(time: Any, event: Any, **options: Any) -> Any:
    """Return the median of `reverse_kaplan_meier`, which takes the same arguments.

    Unlike the median of the observed times, it is not shortened by early events.

    Returns
    -------
    float, or pandas.Series with `by`
        In the unit of time. NaN means not reached.
    """
    return reverse_kaplan_meier(time, event, **options).median


def plot_follow_up(
    time: Any,
    event: Any,
    *,
    data: Any = None,
    start: Any = None,
    subject: Any = None,
    origin: Any = None,
    entry: Any = None,
    by: Any = None,
    labels: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    time_unit: str | None = None,
    sort: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line per subject, which ends in a dot for an event and a ring for censoring.

    Parameters
    ----------
    time, event, data, entry, by, event_value, censored_value, censored_time, time_unit
        As for `kaplan_meier`. A line begins at its `entry`.
    subject, start : array-like, optional
        Together, as for `kaplan_meier`. Without `subject`, `start` stands for `origin`.
    origin : array-like, optional
        When each subject's clock started, as numbers or dates, for a figure on calendar time.
        With dates, `time` is in `time_unit`, which defaults to the table's own, or else days.
    labels : array-like, optional
        The subjects' names, shown for up to 60 subjects.
    sort : bool
        Order the lines by group, and then by start or else by duration. If False, keep the rows'.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if subject is None and origin is None:
        origin = start
        start = None
    reader = SampleReader(
        data,
        None,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        subject=subject,
        start=start,
        origin=origin,
        entry=entry,
        by=by,
        labels=labels,
    )
    began = np.zeros(len(reader.problems.index)) if origin is None else _read_origin(reader)
    sample = reader.sample(reader.status(event_value, censored_value))
    began = began[reader.kept]
    begin = sample.entries
    end = sample.time
    x_label = time_label(sample.unit)
    if began.dtype.kind == "M":
        if not sample.unit and reader.attrs.get("time_unit", "days") != "days":
            raise DataError("The times may no longer be in their table's unit: pass `time_unit`.")
        seconds = began.astype(float)
        days = time_to_days(np.array([begin, end]), seconds, unit_name(sample.unit or "days"))
        begin, end = began + np.round(days * DAY).astype("m8[s]")
        x_label = "Date"
    elif origin is not None:
        begin, end = began + begin, began + end
        x_label = f"Calendar t{x_label[1:]}"

    group = pd.Categorical([""] * len(end))
    if sample.group is not None:
        group = sample.group.rename_categories(sample.named)
    order = np.lexsort((end, began, group.codes)) if sort else np.arange(len(end))
    names = None
    if labels is not None:
        names = [*map(label_text, reader.columns["labels"].iloc[reader.kept].iloc[order])]
    return draw_follow_up(
        begin[order], end[order], sample.event[order], group[order], names, x_label, ax
    )


def _read_origin(reader: SampleReader) -> np.ndarray:
    series = reader.columns["origin"]
    if not holds_dates(series):
        return read_numbers(series, reader.problems)
    dates = pd.to_datetime(series, format="ISO8601", errors="coerce", utc=True)
    reader.problems.add(series.name, series.isna().to_numpy(), "a missing value", FILL_IN)
    reader.problems.add(
        series.name,
        (dates.isna() & series.notna()).to_numpy(),
        "a date that is not written as year-month-day",
        "Convert the column with `pandas.to_datetime` and its `format`.",
        values=series,
    )
    return dates.dt.tz_localize(None).to_numpy("M8[s]")
