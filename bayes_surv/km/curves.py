"""What the results that hold step curves share: tables by group, look-ups and figures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.result import Result
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import read_moments
from bayes_surv.km.risk_table import RiskTable, just_after
from bayes_surv.km.sample import Sample
from bayes_surv.plots import curves as figures
from bayes_surv.plots.style import finish, literal, time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: With more curves than this, notes and figures leave out what they would give for each.
FEW = 8


@dataclass(frozen=True, eq=False)
class StepCurve:
    """One right-continuous step function, with a value at each row of its risk table."""

    group: str | None
    risk: RiskTable
    value: Floats
    std_error: Floats
    lower: Floats
    upper: Floats
    cause: str | None = None

    @property
    def label(self) -> str:
        """The group and the cause, as far as the curve has them."""
        return ": ".join(part for part in (self.group, self.cause) if part is not None)


class Curves(Result):
    """Step curves estimated from one sample.

    Attributes
    ----------
    table : pandas.DataFrame
    curves : list of StepCurve
        The arrays behind `table`, in its order.
    time_unit : str or None
    dropped : int
        How many invalid rows were left out.
    """

    #: What the title calls the estimate.
    name: str
    #: The column that holds the estimate, and the estimate before the first time.
    quantity: ClassVar[str]
    initial: ClassVar[float] = 0.0

    def __init__(self, sample: Sample, curves: list[Any], limits: Limits) -> None:
        self.sample = sample
        self.curves = curves
        self.limits = limits
        self.time_unit = sample.unit
        self.dropped = sample.dropped
        self.table = self._stack([self._columns(curve) for curve in curves])

    @property
    def title(self) -> str:
        return f"{self.name}: {self.sample.describe()}"

    @property
    def std_error(self) -> pd.Series:
        """The standard error of the estimate in each row of `table`."""
        return pd.Series(np.concatenate([c.std_error for c in self.curves]), name="std_error")

    @property
    def doubts(self) -> tuple[str, ...]:
        """What may be a mistake in the data that would change the results, in sentences."""
        return self.sample.doubts

    @property
    def notes(self) -> list[str]:
        unit = f" Times are in {self.time_unit}." if self.time_unit else ""
        return [
            f"For the population, with pointwise {self.limits} limits on the {self.limits.scale} "
            f"scale.{unit}",
            *self.sample.notes,
            *self.doubts,
            *self._late_entry_notes()[:FEW],
        ]

    def at(self, times: Any, *, extend: bool = False) -> pd.DataFrame:
        """Return the estimate, its standard error and limits, and the number at risk at `times`.

        Parameters
        ----------
        times : float or array-like
            In the unit of the curve; kept in their order.
        extend : bool
            After the end of follow-up the data say nothing, so the estimate is NaN there, unless
            everyone has had the event. If True, the last value is carried forward.
        """
        times = read_moments(times, "times", self.time_unit)
        return self._stack([self._look_up(curve, times, extend) for curve in self.curves])

    def _look_up(self, curve: Any, times: Floats, extend: bool) -> dict[str, np.ndarray]:
        row = np.searchsorted(curve.risk.time, just_after(times), "right") - 1
        known = (times <= just_after(curve.risk.end)) | extend | self._complete(curve)

        def pick(values: Floats, initial: float) -> Floats:
            return np.where(known, np.where(row < 0, initial, values[row]), np.nan)

        return {
            "time": times,
            "at_risk": curve.risk.at_risk_at(times),
            self.quantity: pick(curve.value, self.initial),
            "std_error": pick(curve.std_error, 0),
            "lower": pick(curve.lower, self.initial),
            "upper": pick(curve.upper, self.initial),
        }

    def _complete(self, curve: StepCurve) -> bool:
        """Tell whether the curve can move no further after the end of follow-up."""
        return False

    def _columns(self, curve: Any) -> dict[str, np.ndarray]:
        """Return one curve's rows of `table`."""
        risk = curve.risk
        return {
            "time": risk.time,
            "at_risk": risk.at_risk,
            "events": risk.events,
            "censored": risk.censored,
            "hazard": risk.hazard,
            self.quantity: curve.value,
            "std_error": curve.std_error,
            "lower": curve.lower,
            "upper": curve.upper,
        }

    def _stack(self, blocks: Sequence[Any]) -> pd.DataFrame:
        """Join one block of columns a curve into a table that starts with the curves' labels."""
        names = list(blocks[0])
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in names}
        sizes = [len(block[names[0]]) for block in blocks]
        leading = {}
        for key in ("group", "cause"):
            labels = [getattr(curve, key) for curve in self.curves]
            if labels[0] is not None:
                codes, distinct = pd.Index(labels).factorize()
                leading[key] = pd.Categorical.from_codes(np.repeat(codes, sizes), distinct)
        return pd.DataFrame(leading | columns, copy=False)

    def _risk_tables(self) -> dict[str | None, RiskTable]:
        return {curve.group: curve.risk for curve in self.curves}

    def _late_entry_notes(self) -> list[str]:
        notes = []
        for group, risk in self._risk_tables().items():
            if (entry := risk.sample.entry) is None:
                continue
            left = risk.at_risk - (risk.events + risk.censored)
            emptied = (left <= 0) & (risk.at_risk > 0) & (risk.time < risk.end)
            # Whoever enters at a time is at risk just after it, as in the rows of start-stop data.
            relieved = np.isin(risk.time, entry[(entry > 0) & (risk.sample.weights > 0)])
            for row in np.flatnonzero(emptied & (~relieved | (risk.hazard == 1)))[:1]:
                time = risk.time[row]
                whose = "" if group is None else f"{self.sample.named(group)}: "
                what = f"Nobody is at risk just after time {time:g}"
                if relieved[row]:
                    what = f"Everyone at risk at time {time:g} has the event"
                notes.append(
                    f"{whose}{what}, before others enter, so the estimate is unreliable from "
                    "there on. Start later, by raising the early entry times."
                )
        return notes

    def _draw(
        self,
        ax: Axes | None,
        steps: Sequence[figures.StepLine],
        y_label: str,
        *,
        bands: bool | None,
        at_risk: bool | None,
        ticks: Any,
        **options: Any,
    ) -> Axes:
        """Draw `steps`, with bands and numbers at risk by default where they stay readable."""
        alone = ax is None or not ax.lines
        if bands is None:
            bands = len(steps) <= 4
        if at_risk is None:
            at_risk = len(self._risk_tables()) <= FEW
        if ticks is not None:
            ticks = np.unique(read_moments(ticks, "ticks", self.time_unit))
        ax = figures.draw_steps(
            steps,
            ax,
            x_label=time_label(self.time_unit),
            y_label=y_label,
            bands=bands,
            ticks=ticks,
            at_risk={curve.group or "": curve.risk.at_risk_at for curve in self.curves if at_risk},
            **options,
        )
        legend = ax.get_legend()
        # A legend that several results share has no one grouping column.
        if self.sample.by and alone and legend:
            legend.set_title(literal(self.sample.by))
        return finish(ax)

    @cached_property
    def _few_marks(self) -> bool:
        return sum(int(np.count_nonzero(curve.risk.censored)) for curve in self.curves) <= 600

    def _steps(self, curve: Any, censoring: bool | None = False) -> figures.StepLine:
        """Return a curve from time 0 on, with marks by default where they can be told apart."""
        marked = (curve.risk.censored > 0) & (self._few_marks if censoring is None else censoring)
        value, lower, upper = (
            np.r_[self.initial, y] for y in (curve.value, curve.lower, curve.upper)
        )
        return figures.StepLine(
            curve.label, np.r_[0, curve.risk.time], value, lower, upper, np.r_[False, marked]
        )
