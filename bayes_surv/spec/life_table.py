"""A life table: the general population's hazard of death."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.components.component import number
from bayes_surv.components.options import check_names
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, as_list, column, find_columns, fold, is_among
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems

type _Columns = str | Mapping[Any, str] | None

#: The age at which nobody is left.
OLDEST = 120.0
_YEAR = "year"
_STACKED = "the groups' mortality"
# No population dies at this rate, at which one in 20,000 would last a year.
_MOST_PER_YEAR = 10
_MOST_ROWS = 1_000_000
# The usual names of the columns. The first that a table has is read.
_RATES = ("hazard_per_year", "mx", "nmx", "m(x)")
_PROBABILITIES = ("qx", "nqx", "q(x)")
# What follows a band's first age, as in 110+, 1-4 and "85 and over".
_REST_OF_BAND = r"(?i)(?<=\d) ?(\+|[-–] ?\d+|to \d+)?( ?years?)?( (and|or) (over|older|above))?$"
_FIRST_YEAR_OF_LIFE = r"(?i)^(<|under) ?1( year)?$"


@dataclass(frozen=True, init=False, repr=False)
class LifeTable:
    """The hazard of death by attained age. The model's own hazard is then the excess over it.

    Parameters
    ----------
    table : DataFrame
        With the columns in `by`, a column of rates or of probabilities, and `age`: the age in
        years at which each band starts, or a band such as "1-4" or "110+". The last band lasts
        until the age of 120, at which nobody is left.
    age : str
        The data's column with the age in years at time 0.
    by : str or list of str
        Columns that the table and the data share, such as sex. One called "year" is the calendar
        year, which the data give for time 0, and which advances as age does. Years outside the
        table take its nearest one.
    hazard : str or dict, optional
        The table's column of deaths per person and year. By default "hazard_per_year" or "mx".
        If the groups stand side by side, it is each one's column, as in {"m": "Men", "f": "Women"}.
    probability : str or dict, optional
        Or its column with the probability q of dying in each band. By default "qx". The hazard in
        a band of n years is -log(1 - q) / n. A last q of 1 continues the hazard before it.
    multiplier : float
        A factor on the hazard at every age, such as a standardised mortality ratio.

    Raises
    ------
    DataError
        If the table is incomplete, or no population lives as long as it says.
    """

    age: str
    by: tuple[str, ...]
    ages: tuple[float, ...]
    years: tuple[float, ...]
    levels: tuple[tuple[str, ...], ...]
    hazards: tuple[float, ...]
    multiplier: float

    def __init__(
        self,
        table: Any,
        age: str = "age",
        by: str | Sequence[str] = (),
        *,
        hazard: _Columns = None,
        probability: _Columns = None,
        multiplier: float = 1.0,
    ) -> None:
        self._read(as_frame(table), age, by, multiplier, hazard, probability)
        self._check_meaning()

    @property
    def year(self) -> str | None:
        """The column with the calendar year, if there is one."""
        return next((name for name in self.by if fold(name) == _YEAR), None)

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns of `by` that hold labels."""
        return tuple(name for name in self.by if name != self.year)

    @property
    def columns(self) -> list[str]:
        """The data's columns that it reads."""
        return [self.age, *self.by]

    @cached_property
    def rates(self) -> Floats:
        """The (groups, years, ages) hazards per year. The last of the `groups` varies fastest."""
        return self.multiplier * np.reshape(self.hazards, (-1, len(self.years), len(self.ages)))

    def to_dict(self) -> dict[str, Any]:
        """Return the form that saved fits hold."""
        axes = dict(zip(self.groups, self.levels, strict=True))
        axes |= {self.year: self.years} if self.year else {}  # type: ignore[dict-item]
        cells = pd.MultiIndex.from_product([*axes.values(), self.ages], names=[*axes, "age"])
        table = cells.to_frame(index=False).assign(hazard_per_year=self.hazards)
        scaled = {"multiplier": self.multiplier} if self.multiplier != 1 else {}
        return {"table": table.to_dict("list"), "age": self.age, "by": list(self.by), **scaled}

    @classmethod
    def of(cls, given: Any) -> Self:
        """Return a life table as it is, or from the form that `to_dict` gives."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping) or "table" not in given:
            raise ModelError("background must be a bs.LifeTable(table, age=..., by=...).")
        check_names("A life table", given, ["table", "age", "by", "multiplier"])
        # A saved fit must open with the table that it was fitted to, however unlikely that is.
        life = cls.__new__(cls)
        columns = given.get("age", "age"), given.get("by", ())
        life._read(pd.DataFrame(given["table"]), *columns, given.get("multiplier", 1.0))
        return life

    def __repr__(self) -> str:
        last = f"whose last band starts at the age of {self.ages[-1]:g}"
        times = f", at {self.multiplier:g} times its mortality" * (self.multiplier != 1)
        return f"life table by {' and '.join(self.columns)}, {last}{times}"

    def _read(
        self,
        frame: pd.DataFrame,
        age_column: str,
        by: str | Sequence[str],
        multiplier: float,
        hazard: _Columns = None,
        probability: _Columns = None,
    ) -> None:
        names = [age_column, *([] if by is None else as_list(by))]
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise ModelError("A life table's `age` and `by` are names of columns.")
        by = tuple(dict.fromkeys(names[1:]))
        vars(self).update(age=age_column, by=by, multiplier=number("multiplier", multiplier, 0))
        source, is_rate = _mortality_column(frame, hazard, probability)
        if isinstance(source, Mapping):
            frame, source = self._stacked(frame, source), _STACKED
        needed = ["age", source, *self.by]
        if missing := [name for name in needed if not find_columns(frame, name)]:
            raise DataError(
                f"The life table lacks the columns {missing}, and has {list(frame.columns)}."
            )
        if len(frame) > _MOST_ROWS:
            raise DataError(f"A life table has at most {_MOST_ROWS:,} rows.")
        problems = Problems(frame.index)
        bands = column(frame, "age").replace({_FIRST_YEAR_OF_LIFE: "0"}, regex=True)
        age = read_numbers(bands.replace(_REST_OF_BAND, "", regex=True), problems)
        mortality = read_numbers(column(frame, source), problems)
        year = read_numbers(column(frame, self.year), problems) if self.year else 0 * age
        labels = [read_labels(column(frame, name), problems) for name in self.groups]
        problems.add(
            "age", (age < 0) | (age > OLDEST), "an age outside 0 to 120 years", "Correct it."
        )
        most = _MOST_PER_YEAR if is_rate else 1
        problems.add(
            source,
            (mortality < 0) | (mortality > most),
            f"a value outside 0 to {most}",
            "Give deaths per person, and not per 1,000 or 100,000.",
        )
        problems.refuse("These are faults of the life table.")

        cells = pd.Series(mortality, pd.MultiIndex.from_arrays([*labels, year, age]))
        *levels, years, ages = map(tuple, cells.index.levels)
        each = " and ".join(["age", *self.by])
        if cells.index.has_duplicates:
            others = [str(name) for name in frame if not is_among(name, needed)]
            hint = f" Name what tells them apart in `by`: it also has {others}." if others else ""
            raise DataError(f"The life table has several rows for one {each}.{hint}")
        if len(cells) < math.prod(cells.index.levshape):
            found = dict(zip(self.groups, map(list, levels), strict=True))
            hint = f" Its groups are {found}." if found else ""
            raise DataError(f"The life table needs a row for every combination of {each}.{hint}")
        by_age = cells.sort_index().to_numpy().reshape(-1, len(ages))
        hazards = by_age if is_rate else _hazards(by_age, np.array(ages))
        flat = tuple(hazards.ravel().tolist())
        vars(self).update(ages=ages, years=years, levels=tuple(levels), hazards=flat)

    def _stacked(self, frame: pd.DataFrame, columns: Mapping[Any, str]) -> pd.DataFrame:
        """Return a table whose groups stood side by side, with them one under the other."""
        absent = [name for name in self.groups if not find_columns(frame, name)]
        if len(absent) != 1:
            raise ModelError(
                "With a column for each group, `by` must name the data's column that holds those "
                "groups, as in by='sex'.",
                options=["by"],
            )
        problems = Problems(frame.index)
        parts = [
            frame.assign(
                **{absent[0]: level, _STACKED: read_numbers(column(frame, name), problems)}
            )
            for level, name in columns.items()
        ]
        problems.refuse("These are faults of the life table.")
        return pd.concat(parts)

    def _check_meaning(self) -> None:
        """Refuse years that would never advance, and rates for less than a year."""
        for name, levels in zip(self.groups, self.levels, strict=True):
            if all(re.match(r"(1[7-9]|2[0-2])\d\d\b", level) for level in levels):
                raise DataError(
                    f"The life table's {name!r} seems to hold years. If it is the calendar year, "
                    'which advances as a subject ages, call it "year" in the table and in the '
                    'data. If it stays the same for life, write it as a label, such as "born 1950".'
                )
        ages = np.array(self.ages)
        # About the lowest mortality of any country: 0.4% a year at 60, and 8% at 90.
        lowest = 1e-5 * np.exp(0.1 * ages)
        too_low = (self.rates.mean(axis=(0, 1)) / self.multiplier < lowest / 2)[ages >= 40]
        if len(too_low) and too_low.all():
            raise DataError(
                "No population lives as long as the life table says. It must give deaths per "
                "person and year, whatever the unit of your times: multiply a rate per day by "
                "365.25, and one per month by 12."
            )


def _mortality_column(
    frame: pd.DataFrame, hazard: _Columns, probability: _Columns
) -> tuple[str | Mapping[Any, str], bool]:
    """Return the name of the column to read, and whether it holds rates or else probabilities."""
    if hazard and probability:
        raise ModelError("Give a life table `hazard` or `probability`, not both.")
    if named := hazard or probability:
        return named, bool(hazard)
    for name in (*_RATES, *_PROBABILITIES):
        if find_columns(frame, name):
            return name, name in _RATES
    raise DataError(
        f"The life table has the columns {list(frame.columns)}. Name the one with deaths per "
        "person and year as `hazard`, or the one with the probability of death as `probability`. "
        "If groups stand side by side, name each one's, as in {'m': 'Men', 'f': 'Women'}.",
        options=["hazard", "probability"],
    )


def _hazards(dying: Floats, ages: Floats) -> Floats:
    """Return the (rows, ages) hazards per year, from the probability of `dying` in each band."""
    widths = np.diff(ages, append=ages[-1] + 1)
    # Only a table whose q are those of whole bands ends with everyone dying.
    closed = dying[:, -1] == 1
    if (widths != 1).any() and not closed.all():
        raise DataError(
            "The life table's bands are not single years, so each probability q could be for one "
            "year or for its whole band. Add a column `hazard_per_year`: -log(1 - q), divided by "
            "the years that q is for."
        )
    if (dying[:, :-1] == 1).any() or np.median(dying) > 0.5:
        raise DataError(
            "The life table's probabilities are 1 before its last age, or mostly above a half. "
            "End it at the first 1, or subtract them from 1 if they are those of survival."
        )
    hazards = -np.log1p(-np.where(dying < 1, dying, 0)) / widths
    hazards[closed, -1] = np.roll(hazards, 1, axis=1)[closed, -1]
    return hazards
