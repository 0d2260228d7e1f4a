"""Where some rows start in a life table, and the hazard that they meet as they age."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints, RowRecord
from bayes_surv.core.columns import column
from bayes_surv.core.labels import read_known_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import UNITS, days_in
from bayes_surv.spec.life_table import OLDEST, LifeTable

# Survival is then exactly 0 in floating point, and differences of H stay finite.
_NOBODY_LEFT = 1e4
_YEARS = (1700, 2300)


def read_life(
    table: LifeTable, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> Floats:
    """Return the (n, 4) array from which `Life.of` starts."""
    if (days := days_in(unit)) is None:
        problems.add_refusal(
            "A life table counts in years, so the model needs the unit of its times, as in "
            "time_unit='days', 'months' or 'years'.",
            ["time_unit"],
        )
    years_per_unit = (days or 1) / UNITS["years"]
    age = read_numbers(column(frame, table.age), problems)
    problems.add(
        table.age,
        (age < table.ages[0]) | (age >= OLDEST),
        f"an age outside the life table, which runs from {table.ages[0]:g} to {OLDEST:g}",
        "Give the age in years at time 0, and neither centred nor scaled.",
    )
    year = np.zeros(len(frame))
    if table.year:
        year = _read_year(column(frame, table.year), problems)
    group = np.zeros(len(frame))
    for name, levels in zip(table.groups, table.levels, strict=True):
        group = group * len(levels) + read_known_labels(column(frame, name), problems, levels)
    return np.column_stack([group, age, year, np.full(len(frame), years_per_unit)])


def check_time_scale(table: LifeTable, start: Floats, entry: Floats, problems: Problems) -> None:
    """Record ages at time 0 that are the entry times, as age would then count twice.

    `start` is the array of `read_life`, for the rows that enter at `entry`.
    """
    _, age, _, years_per_unit = start.T
    # The age may be a rounded copy of the entry.
    if age.any() and np.allclose(entry * years_per_unit, age, rtol=0.1):
        problems.add_column(
            table.age,
            "the ages at entry, where the life table needs those at time 0",
            "With age as the time scale, time 0 is birth. Name a column of zeros as the life "
            "table's `age`, and give the year of birth as any `year`.",
        )


def _read_year(series: pd.Series, problems: Problems) -> Floats:
    if series.dtype.kind == "M":
        series = series.dt.year + (series.dt.dayofyear - 1) / (365 + series.dt.is_leap_year)
    year = read_numbers(series, problems)
    unlikely = (year < _YEARS[0]) | (year > _YEARS[1])
    problems.add(series.name, unlikely, "no calendar year", "Give all its digits, as in 1985.")
    return year


@dataclass(frozen=True, eq=False)
class Life(RowRecord):
    """The general population's hazard for some rows, with times in the model's unit."""

    table: LifeTable
    group: Ints
    age: Floats
    year: Floats
    years_per_unit: Floats

    @classmethod
    def of(cls, table: LifeTable, start: Floats) -> Self:
        """Return the hazard of the rows that `read_life` described."""
        group, age, year, years_per_unit = start.T
        return cls(table, group.astype(np.intp), age, year, years_per_unit)

    def over_time(self) -> Self:
        """Return the hazard with a last axis for several times in each row."""
        return self.take(np.newaxis)

    @property
    def longest(self) -> Floats:
        """The time at which each row would be 120."""
        return (OLDEST - self.age) / self.years_per_unit

    def cumulative(self, time: Floats) -> Floats:
        """Return the cumulative hazard since time 0."""
        years = np.minimum(time, self.longest) * self.years_per_unit
        H = np.zeros(years.shape)
        for band, begins, ends in self._calendar(years):
            H += self._reached(band, np.clip(years, begins, ends)) - self._reached(band, begins)
        return np.where(time < self.longest * (1 - 1e-12), H, _NOBODY_LEFT)

    def rate(self, time: Floats) -> Floats:
        """Return the hazard per unit of time. A birthday starts its new band."""
        years = time * self.years_per_unit
        year = _band(self.table.years, self.year + years)
        age = _band(self.table.ages, self.age + years)
        return self.table.rates[self.group, year, age] * self.years_per_unit

    def inverse(self, H: Floats) -> Floats:
        """Return the times at which the rows reach the cumulative hazards H."""
        years, left = np.zeros_like(H), H
        for band, begins, ends in self._calendar(OLDEST - self.age):
            target = left + self._reached(band, begins)
            found = np.interp(target, self._knots[band], self._lived) - self._origin
            years += np.clip(found, begins, ends) - begins
            left = target - self._reached(band, ends)
        return np.minimum(years / self.years_per_unit, self.longest)

    def _calendar(self, years: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield each band of calendar years that any row touches, with when it begins and ends."""
        edges = [-np.inf, *self.table.years[1:], np.inf]
        touched = _band(self.table.years, np.array([self.year.min(), (self.year + years).max()]))
        for band in range(touched[0], touched[1] + 1):
            begins, ends = (np.maximum(edge - self.year, 0) for edge in edges[band : band + 2])
            yield band, begins, ends

    def _reached(self, band: int, years: Floats) -> Floats:
        return np.interp(self._origin + years, self._lived, self._knots[band])

    @cached_property
    def _lived(self) -> Floats:
        """The years at each change of rate, on one line that holds each group's life in turn."""
        widths = np.diff(self.table.ages, append=OLDEST)
        return np.cumulative_sum(np.tile(widths, len(self.table.rates)), include_initial=True)

    @cached_property
    def _knots(self) -> Floats:
        """For each band of calendar years, the cumulative hazard at those years."""
        whole = np.hstack(list(self.table.rates)) * np.diff(self._lived)
        return np.cumulative_sum(whole, axis=1, include_initial=True)

    @cached_property
    def _origin(self) -> Floats:
        """Where each row starts on that line."""
        youngest = self.table.ages[0]
        return self.group * (OLDEST - youngest) + self.age - youngest


def _band(starts: tuple[float, ...], value: Floats) -> Ints:
    return np.searchsorted(starts[1:], value + 1e-12, "right")
