"""The copula-graphic estimator: survival when a dependent event censors the one of interest."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.times import merge_near_ties, read_times
from bayes_surv.km.curves import StepCurve
from bayes_surv.km.limits import Limits
from bayes_surv.km.reader import SampleReader
from bayes_surv.km.risk_table import RiskTable, ratio, risk_table
from bayes_surv.km.sample import Sample
from bayes_surv.km.survival import SurvivalCurves

#: The logs of the running sums, from those of the terms.
_running = np.logaddexp.accumulate


def copula_graphic(
    time: Any,
    event: Any,
    terminal: Any = None,
    *,
    data: Any = None,
    tau: float,
    terminal_time: Any = None,
    entry: Any = None,
    subject: Any = None,
    start: Any = None,
    weights: Any = None,
    by: Any = None,
    event_value: object = None,
    censored_value: object = None,
    censored_time: Any = None,
    invalid: str = "refuse",
    terminal_value: object = None,
    terminal_censored_value: object = None,
    time_unit: str | None = None,
    level: float = 0.95,
    limits: str = "log-log",
) -> "CopulaGraphic":
    """Estimate net survival from an event that a dependent, terminal event censors.

    A Clayton copula with theta = 2 tau / (1 - tau) joins the two times. With P the Kaplan-Meier
    estimate of having had neither event, and d events of interest among the n at risk at time s,

        S(t)^-theta = 1 + sum over s <= t of P(s-)^-theta ((1 - d / n)^-theta - 1).

    At tau = 0 this is the Kaplan-Meier estimate. The limits come from the delta method and take
    tau as known.

    Parameters
    ----------
    time, event : array-like
        Follow-up for the event of interest, such as relapse.
    terminal : array-like, optional
        1 where the terminal event, such as death, was seen. It counts only in rows without the
        event of interest; the other censorings are independent. By default every censoring is
        taken to be the dependent event.
    tau : float
        Kendall's tau between the two times, from 0 up to but not including 1.
    terminal_time : array-like, optional
        When the terminal event happened. Give it if follow-up for the event of interest can stop
        before that: such a row is censored independently.
    data, entry, subject, start, by
    event_value, censored_value, censored_time, invalid, time_unit, level, limits
        As for `kaplan_meier`. Subjects enter free of both events.
    weights : array-like, optional
        Counts of identical rows.
    terminal_value, terminal_censored_value : optional
        What `event_value` and `censored_value` are for `event`.

    Returns
    -------
    CopulaGraphic
    """
    if not (isinstance(tau, Real) and 0 <= tau < 1):
        raise ModelError(f"`tau` must be at least 0 and below 1; got {tau!r}.")
    terminal_codes = (terminal_value, terminal_censored_value)
    if terminal is None and any(value is not None for value in (terminal_time, *terminal_codes)):
        raise ModelError("`terminal_time` and `terminal_value` need `terminal` too.")
    reader = SampleReader(
        data,
        invalid,
        time_unit,
        time=time,
        event=event,
        censored_time=censored_time,
        weights=weights,
        subject=subject,
        start=start,
        terminal=terminal,
        terminal_time=terminal_time,
        entry=entry,
        by=by,
    )
    first = reader.status(event_value, censored_value)
    ended = first == 0 if terminal is None else reader.status(*terminal_codes, "terminal") == 1
    if terminal_time is not None:
        ended &= _at_the_same_time(reader, first)
    sample = reader.sample(first)
    interval = Limits(level, limits)
    ended = ended[reader.kept]
    reader.refuse_fractional(sample, "The copula-graphic estimator")

    curves = []
    for label, rows, part in sample.split():
        risk = risk_table(part)
        either = risk_table(replace(part, event=part.event | ended[rows]))
        survival, std_error = _estimate(risk, either, 2 * tau / (1 - tau))
        curves.append(
            StepCurve(label, risk, survival, std_error, *interval.around(survival, std_error))
        )
    return CopulaGraphic(sample, curves, interval, tau)


class CopulaGraphic(SurvivalCurves):
    """The result of `copula_graphic`. `hazard` in its table is the crude one, events / at_risk."""

    def __init__(self, sample: Sample, curves: list[StepCurve], limits: Limits, tau: float) -> None:
        super().__init__(sample, curves, limits)
        self.tau = tau
        self.name = f"Copula-graphic estimate, Clayton tau {tau:.3g}"

    @property
    def notes(self) -> list[str]:
        return [
            *super().notes,
            "Net survival, as if nothing ended follow-up; tau is taken as known.",
        ]


def _at_the_same_time(reader: SampleReader, status: Floats) -> Bools:
    """Mark the rows whose follow-up ends at the terminal time, and record those that outlast it."""
    terminal = reader.columns["terminal_time"]
    first, last = merge_near_ties(
        reader.exits(status), read_times(terminal, reader.problems, reader.unit)
    )
    reader.problems.add(
        reader.columns["time"].name,
        first > last,
        f"a time later than that of {terminal.name!r}",
        "The terminal event ends follow-up: correct the times, or leave the row out.",
    )
    return first == last


def _estimate(risk: RiskTable, either: RiskTable, theta: float) -> tuple[Floats, Floats]:
    """Return survival and its standard error. All sums are of logs: P^-theta overflows."""
    hazard = risk.hazard
    with np.errstate(divide="ignore", invalid="ignore"):
        fall = -np.log1p(-hazard)
        before = _shifted(either.survival, 1)
        power = -theta * np.log(np.where(before > 0, before, 1))
        step = power + theta * fall + np.log(-np.expm1(-theta * fall))
        total = np.logaddexp(0, _running(step))
        survival = np.exp(-total / theta) if theta else risk.survival
        # Under late entry an event can come after P has reached 0, which makes its term infinite.
        infinite = (hazard == 1) | ((before == 0) & (hazard > 0) & (theta > 0))
        survival = np.where(np.logical_or.accumulate(infinite), 0, survival)

        # The delta method, over each time's multinomial counts. With G the sum in S^-theta and
        # D = G(t) - G(s), time s adds a^2 Var(hazard) + 2 a D hazard / n + D^2 greenwood(either).
        a = power + (theta + 1) * fall
        share = np.log(ratio(hazard, risk.at_risk))
        greenwood = _shifted(_running(np.log(ratio(either.hazard, risk.at_risk - either.events))))
        linear = _shifted(_running(step + greenwood))
        cross = _shifted(_running(a + share))
        terms = [
            2 * a + share - fall,
            np.log(2) + step + np.logaddexp(cross, linear),
            2 * step + greenwood,
        ]
        std_error = survival * np.exp(_running(np.logaddexp.reduce(terms)) / 2 - total)
    return survival, np.where(survival == 0, np.nan, std_error)


def _shifted(values: Floats, first: float = -np.inf) -> Floats:
    return np.r_[first, values[:-1]]
