"""The mean number of events a subject has had by each time, where events recur."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_surv.core.arrays import Floats, is_first, is_last
from bayes_surv.core.columns import as_list
from bayes_surv.core.events import read_status
from bayes_surv.core.histories import Histories, check_joins
from bayes_surv.data.episodes import Episodes
from bayes_surv.km.curves import Curves, StepCurve
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table
from bayes_surv.km.sample import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mean_cumulative(
    time: Any,
    event: Any,
    *,
    subject: Any,
    start: Any,
    terminal: Any = None,
    data: Any = None,
    weights: Any = None,
    by: Any = None,
    event_value: object = None,
    terminal_value: object = None,
    censored_value: object = None,
    invalid: str = "refuse",
    time_unit: str | None = None,
    level: float = 0.95,
) -> MeanCumulative:
    """Estimate the mean number of events per subject, from a row for each stretch at risk.

    With d events among the n at risk at each time, the mean sums S d / n, where S is the chance of
    being alive just before (Ghosh and Lin). The variance sums the squares of the subjects'
    influences, so it assumes nothing about how one subject's events depend on each other (Lawless
    and Nadeau). The limits are mean exp(-+ z se / mean).

    Parameters
    ----------
    time, event, subject, start : array-like or str
        A row covers `start` < t <= `time`, and `event` says whether it ended in one. Between rows
        that do not join, the subject is alive but not at risk.
    terminal : array-like or str, optional
        Whether the row ended in a terminal event, such as death. An event at that very time counts.
        Without it, the dead are censored, which overstates the mean.
    event_value, terminal_value : optional
        The value or values that mean each event, as when one column holds both.
    data, weights, by, censored_value, invalid, time_unit, level
        As for `kaplan_meier`. The weights are counts of identical subjects.

    Returns
    -------
    MeanCumulative

    Examples
    --------
    >>> rows = {"subject": [1, 1, 2], "start": [0, 2, 0], "terminal": [0, 0, 1]}
    >>> mean_cumulative([2, 5, 1], [1, 1, 0], **rows).table["mean"].tolist()
    [0.0, 0.5, 1.0]
    """
    reader = _EpisodeReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        by=by,
        subject=subject,
        start=start,
        terminal=terminal,
        weights=weights,
    )
    reader.codes = {"event": event_value, "terminal": terminal_value}
    reader.censored_value = censored_value
    sample = reader.sample(reader.events("event"))
    reader.refuse_fractional(sample, "`mean_cumulative`")
    return MeanCumulative(sample, Episodes.of(reader.histories), Limits(level, "log"))


class MeanCumulative(Curves):
    """The result of `mean_cumulative`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per distinct time: `time, at_risk, events, mean, std_error, lower, upper`, after
        `group` if there are groups.
    """

    quantity = "mean"

    def __init__(self, terminal: Sample, episodes: Episodes, limits: Limits) -> None:
        groups = terminal.split()
        curves = [_curve(label, part, episodes.take(rows), limits) for label, rows, part in groups]
        super().__init__(terminal, curves, limits)

    @property
    def title(self) -> str:
        events = sum(int(curve.risk.events.sum()) for curve in self.curves)
        return f"Mean cumulative number of events: {self.sample.describe(events)}"

    def plot(
        self,
        ax: Axes | None = None,
        *,
        bands: bool | None = None,
        at_risk: bool | None = None,
        ticks: Any = None,
        label: str | None = None,
    ) -> Axes:
        """Draw the curves, with the options of `KaplanMeier.plot`, and return the axes."""
        steps = [self._steps(curve) for curve in self.curves]
        return self._draw(
            ax,
            steps,
            "Mean number of events",
            bands=bands,
            at_risk=at_risk,
            ticks=ticks,
            label=label,
        )

    def _columns(self, curve: StepCurve) -> dict[str, np.ndarray]:
        columns = super()._columns(curve)
        del columns["censored"], columns["hazard"]
        return columns

    def _late_entry_notes(self) -> list[str]:
        return []  # Every row after an event looks like a late entry.


class _EpisodeReader(SampleReader):
    """Reads rows into a sample of the terminal event, and keeps the subjects' `histories`."""

    codes: dict[str, object]
    censored_value: object
    histories: Histories

    def events(self, name: str) -> np.ndarray:
        """Return the status in the column of recurrences, or in that of terminal events."""
        series = self.columns[name]
        shared = [key for key in self.codes if key != name and series.equals(self.columns.get(key))]
        others = [code for key in shared for code in as_list(self.codes[key]) if code is not None]
        return read_status(
            series, self.problems, self.codes[name], self.censored_value, elsewhere=others
        )

    def _joined(self, histories: Histories, rows: Sample) -> Sample:
        ended = self.events("terminal") == 1 if "terminal" in self.columns else 0 * rows.event > 0
        self.histories, name = histories, self.columns["start"].name
        check_joins(histories, rows.time, ended, self.problems, name, recurs=rows.event)
        return replace(rows, event=ended)


def _curve(label: str | None, subjects: Sample, episodes: Episodes, limits: Limits) -> StepCurve:
    """Return the curve of some subjects, whose sample holds their terminal events."""
    owner = episodes.owner
    # An empty episode only marks its subject's end.
    weight = subjects.weights[owner] * ((episodes.start < episodes.stop) | (episodes.stop == 0))
    recurring = risk_table(Sample(episodes.stop, episodes.event, episodes.start, weight))
    ending = risk_table(subjects)
    alive = np.append(1.0, ending.survival)[np.searchsorted(ending.time, recurring.time)]
    mean = np.cumsum(alive * recurring.hazard)
    std_error = np.sqrt(_variance(recurring, ending, owner, ratio(alive, recurring.at_risk), mean))
    return StepCurve(label, recurring, mean, std_error, *limits.around_total(mean, std_error))


def _variance(
    recurring: RiskTable, ending: RiskTable, owner: np.ndarray, worth: Floats, mean: Floats
) -> Floats:
    """Return the sum of the subjects' squared influences on the `mean`, at each of its times.

    With M and D a subject's recurrences and terminal event less their expected numbers, that is

        sum over s <= t of  worth(s) dM(s) - (mean(t) - mean(s)) dD(s) / survivors(s).

    Between a subject's own times it is a fixed mix of four functions of t. So the sum of squares
    needs only the running sum of the products of the mixes, and takes O(n log n) time.
    """
    times = len(mean)
    began, stopped = recurring.entry_row, recurring.exit_row
    # Each subject's end is the stop of its last episode, and so is among the times.
    place = stopped[is_last(owner)]
    per_survivor = ending.per_survivor[ending.exit_row]
    dying = np.zeros(times)
    dying[place] = per_survivor * ending.hazard[ending.exit_row]
    # What one who is always at risk is expected to add, before each time and through the last.
    expected, of_mean, of_one = np.cumulative_sum(
        [worth * recurring.hazard, mean * dying, dying], axis=1, include_initial=True
    )
    functions = [np.ones(times), mean, -expected[1:], mean * of_one[1:] - of_mean[1:]]

    entered = began[is_first(owner)]
    death = ending.sample.event * per_survivor
    subjects = np.arange(len(place))
    # When a subject starts or stops being at risk of either event, its mix jumps.
    jumps = [
        (owner, began, [expected[began], 0, 1, 0]),
        (
            owner,
            stopped,
            [recurring.sample.event * worth[stopped] - expected[stopped + 1], 0, -1, 0],
        ),
        (subjects, entered, [of_mean[entered], -of_one[entered], 0, 1]),
        (
            subjects,
            place,
            [death * mean[place] - of_mean[place + 1], of_one[place + 1] - death, 0, -1],
        ),
    ]
    whose, when, *jump = np.hstack([np.broadcast_arrays(who, at, *by) for who, at, by in jumps])
    order = np.lexsort([when, whose])
    whose, when, steps = whose[order].astype(int), when[order].astype(int), np.array(jump)[:, order]
    after = np.cumsum(steps, axis=1)
    after -= (after - steps)[:, np.searchsorted(whose, whose)]
    before, weights = after - steps, ending.sample.weights[whose]
    variance = np.zeros(times)
    for j, k in np.ndindex(4, 4):
        change = weights * (after[j] * after[k] - before[j] * before[k])
        variance += (
            functions[j] * functions[k] * np.cumsum(np.bincount(when, change, times))[:times]
        )
    return np.maximum(variance, 0)
