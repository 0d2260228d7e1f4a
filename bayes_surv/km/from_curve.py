"""From a digitised Kaplan-Meier curve and its numbers at risk to a row for each patient."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.components.component import count
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, column, fold
from bayes_surv.core.errors import DataError, ModelError, errors_led_by
from bayes_surv.core.labels import label_text, match_labels, read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.table_result import TableResult
from bayes_surv.km.inverse import Steps, invert
from bayes_surv.km.kaplan_meier import kaplan_meier
from bayes_surv.plots.digitised import plot_rebuilt
from bayes_surv.tables.notes import list_rows, with_notes

MOST_PATIENTS = 50_000
# A digitised time may be off by this share of the axis.
_TIME_ERROR = 0.01
# A point so far from the rebuilt curve gets a warning, and one so far from the others is a stray.
_OFF, _FAR = 0.03, 0.05
# Tables are refused if this share of the points is either.
_TOO_MANY = 0.25


def from_curve(
    points: Any,
    at_risk: Any,
    events: int | Mapping[Any, int] | None = None,
    by: str | None = None,
    *,
    censored: Any = None,
) -> TableResult:
    """Rebuild the patients' rows behind a published Kaplan-Meier curve.

    The rows meet the numbers at risk and the total of events exactly, and their own curve follows
    the points. The points may be out of order, repeat, rise a little or start before time 0.

    Parameters
    ----------
    points : DataFrame
        `time` and `survival`, as a share or in percent, at each step of the curve. After the last
        point, the curve counts as level.
    at_risk : DataFrame
        `time` and `at_risk`, from time 0 on.
    events : int or dict, optional
        The total of events, or with `by` each arm's.
    by : str, optional
        The column that names the arm in each of the tables.
    censored : DataFrame, optional
        The `time` of each censoring mark.

    Returns
    -------
    TableResult
        A DataFrame of any `by`, `time` and `event`, whose `plot` shows its curve over the points.

    Raises
    ------
    DataError
        If the tables contradict each other.

    Examples
    --------
    >>> points = pd.DataFrame({"time": [1, 3], "survival": [0.75, 0.375]})
    >>> rows = from_curve(points, pd.DataFrame({"time": [0, 2, 4], "at_risk": [4, 2, 0]}))
    >>> rows["event"].tolist()
    [1, 0, 1, 0]
    """
    if by and fold(by) in ("time", "event"):
        raise ModelError(f"The rebuilt rows have a column {by!r}, so rename that of the arms.")
    points = as_frame(points)
    problems = Problems(points.index)
    arms = list(read_labels(column(points, by), problems).categories) if by else [""]
    curves = _read(points, "the curve's points", ["time", "survival"], by, arms)
    tables = _read(at_risk, "the numbers at risk", ["time", "at_risk"], by, arms)
    marks = [pd.DataFrame({"time": []})] * len(arms)
    if censored is not None and np.shape(censored)[:1] != (0,):
        marks = _read(censored, "the censoring marks", ["time"], by, arms)
    rows, drawn, notes, doubts = [], {}, [], []
    for arm, curve, table, ticks, total in zip(
        arms, curves, tables, marks, _totals(events, by, arms), strict=True
    ):
        name = f"{by} = {arm}" if by else "rebuilt"
        whose = f" of {name}" if by else ""
        curve = curve.assign(survival=curve["survival"] / _whole(curve["survival"]))
        with errors_led_by(f"For {name}: " if by else ""):
            rebuilt, steps, gaps = _rebuild(curve, table, total, ticks["time"].to_numpy(float))
        if by:
            rebuilt.insert(0, by, pd.Series(arm, rebuilt.index, pd.CategoricalDtype(arms)))
        rows.append(rebuilt)
        drawn[name] = curve, steps
        notes.append(
            f"The {len(rebuilt):,} rows{whose}, with {rebuilt['event'].sum():,} events, were "
            f"rebuilt from a published curve, and follow its points within {gaps.max():.3f}."
        )
        if len(off := curve.index[gaps > _OFF]):
            doubts.append(f"The curve{whose} misses {list_rows(off)} by over {_OFF}.")
        if len(table) == 1 and total is None and ticks.empty:
            doubts.append(
                f"With one number at risk and no total of events, no row{whose} counts as "
                "censored before the end. If any were, the intervals will be too narrow."
            )
    table = pd.concat(rows, ignore_index=True)
    result = TableResult.of(table, "Rebuilt rows", [*notes, *doubts], partial(plot_rebuilt, drawn))
    with_notes(with_notes(result, notes, quiet=True), doubts)
    return result


def _rebuild(
    points: pd.DataFrame, table: pd.DataFrame, events: int | None, marks: Floats
) -> tuple[pd.DataFrame, Steps, Floats]:
    """Return one arm's rows, their curve, and how far each point lies from that."""
    times, at_risk = table.to_numpy().T
    _check_at_risk(times, at_risk)
    clicked, heights = points["time"].to_numpy().clip(0), points["survival"].to_numpy()
    if not clicked.any():
        raise DataError("The curve has no point after time 0.")
    strays = _gaps(_falling(clicked, heights), clicked, heights) > _FAR
    if strays.mean() > _TOO_MANY:
        raise DataError(
            "The points are not those of one falling curve. Name the column of arms as `by`, or "
            "subtract a cumulative incidence from 1.",
            options=["by"],
        )
    curve = _falling(clicked[~strays], heights[~strays])
    time, event = invert(curve, times, at_risk.astype(int), events, marks.clip(0))
    moments = np.union1d(0, time)
    steps = Steps(moments, kaplan_meier(time, event).at(moments)["survival"].to_numpy())
    gaps, left = _gaps(steps, *curve), len(time) - np.searchsorted(time, curve.times)
    # Where few are left, one patient more or less moves the curve far.
    one_event = np.where(left, steps.at(curve.times - 1e-9) / np.maximum(left, 1), 0)
    if (gaps > _FAR + one_event).any() or (gaps > _OFF).mean() > _TOO_MANY:
        when = curve.times[gaps.argmax()]
        raise DataError(
            f"The curve and the numbers at risk contradict each other. At time {when:.4g}"
            f" the curve is {curve.at(when):.2f}, and the closest rows give "
            f"{steps.at(when):.2f}. Check that they have one arm and one unit of time."
        )
    rows = pd.DataFrame({"time": time, "event": event.astype(int)})
    return rows, steps, _gaps(steps, clicked, heights)


def _falling(times: Floats, heights: Floats) -> Steps:
    """Return the curve through some points. Sorting mends rises, and corners in the wrong order."""
    last = np.diff(times, append=np.inf) > 0
    return Steps(times[last], np.sort(heights)[::-1][last].clip(0, 1))


def _gaps(curve: Steps, times: Floats, heights: Floats) -> Floats:
    """Return how far some points lie above or below a curve, if their times may be a little off."""
    error = _TIME_ERROR * times.max()
    return abs(heights - heights.clip(curve.at(times + error), curve.at(times - error)))


def _check_at_risk(times: Floats, at_risk: Floats) -> None:
    if not len(times) or times[0] != 0 or not 1 <= at_risk[0] <= MOST_PATIENTS:
        raise DataError(
            f"The numbers at risk must start at time 0, with 1 to {MOST_PATIENTS:,} patients."
        )
    if (np.diff(times) == 0).any():
        raise DataError(
            "A time has several numbers at risk. Name the column of arms as `by`.", options=["by"]
        )
    wrong = (np.diff(at_risk, prepend=np.inf) > 0) | (at_risk < 0) | (at_risk % 1 != 0)
    if wrong.any():
        raise DataError(
            "Numbers at risk are whole numbers that never rise, unlike the "
            f"{at_risk[wrong][0]:g} at time {times[wrong][0]:g}."
        )


def _whole(survival: pd.Series) -> float:
    """Return what stands for everyone: 1, or 100 in percent."""
    whole = 100 if survival.median() > 1 + _FAR else 1
    if len(rows := survival.index[abs(survival / whole - 0.5) > 0.5 + _FAR]):
        raise DataError(f"`survival` lies outside 0 to {whole} in {list_rows(rows)}.")
    return whole


def _read(
    table: Any, what: str, names: list[str], by: str | None, arms: list[str]
) -> list[pd.DataFrame]:
    """Return each arm's numbers, by rising time and then falling value."""
    with errors_led_by(f"In {what}: "):
        frame = as_frame(table)
        problems = Problems(frame.index)
        numbers = {name: read_numbers(column(frame, name), problems) for name in names}
        arm = np.zeros(len(frame), np.intp)
        if by:
            labels = read_labels(column(frame, by), problems)
            arm = match_labels(labels, arms)
            unknown = (arm < 0) & (labels.codes >= 0)
            problems.add(by, unknown, "an arm that has no points", f"The known arms are {arms}.")
        early = numbers["time"] < -_FAR * np.nanmax(numbers["time"], initial=0)
        problems.add("time", early, "a time well before 0", "Set the axis again in the digitiser.")
        problems.refuse()
    read = pd.DataFrame(numbers, frame.index)
    order = [name == "time" for name in names]
    return [read[arm == k].sort_values(names, ascending=order) for k in range(len(arms))]


def _totals(events: Any, by: str | None, arms: list[str]) -> list[int | None]:
    """Return each arm's total of events, where it is known."""
    if events is None:
        return [None] * len(arms)
    if not isinstance(events, Mapping | pd.Series):
        events = {arms[0]: events} if len(arms) == 1 else {None: events}
    totals = {label_text(arm): count("events", n, 0, MOST_PATIENTS) for arm, n in events.items()}
    if not totals.keys() <= set(arms):
        kind = f"a dict with a total for each arm, of {arms}" if by else "one number, without `by`"
        raise ModelError(f"`events` is {kind}.", options=["events"])
    return [totals.get(arm) for arm in arms]
