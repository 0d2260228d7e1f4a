"""Labels of the time since a cohort's start, such as "Month 3", "M3" or 3."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from bayes_surv.core.columns import fold
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import parse_number

_WORDS = {
    "days": "d day days tag tage jour jours día días dia dias",
    "weeks": "w wk wks week weeks woche wochen semaine semaines semana semanas",
    "months": "m mo mos mth mths month months monat monate mois mes meses",
    "quarters": "q qtr quarter quarters quartal trimestre",
    "years": "y yr yrs year years jahr jahre an ans année año años",
    "": "p t period periods periode période periodo cycle cycles renewal renewals tenure time age",
}
_UNITS = {word: unit for unit, words in _WORDS.items() for word in words.split()}
_LABEL = re.compile(r"(?:after )?(?:([^\W\d_]+)[ _.#+-]*)?\+?(\d{1,4})(?:[.,]0+)?[ _-]?([^\W\d_]*)")
# Words that say only that a heading's cells count those who remain, as in "month_1_pct".
_RETAINED = re.compile(
    r"[ _(]*(\(%|(?<![a-z])(pct|percent|retention|retained|active|remaining)(?![a-z]))[ _)]*"
)
# From here on a number is a calendar year.
_LONGEST = 1900


class Period(NamedTuple):
    """A number of periods, their unit or else "", and whether a word says that they are periods."""

    number: int
    unit: str
    worded: bool


def read_period(label: str) -> Period | None:
    """Return the period that `label` names, or None if it names none."""
    if (number := parse_number(label)) is not None:  # in any notation, such as 1.2E+01
        label = label_text(number)
    found = _LABEL.fullmatch(_RETAINED.sub("", fold(label)))
    if not found or int(found[2]) >= _LONGEST:
        return None
    word = (found[1] or "") + found[3]
    if word and word not in _UNITS:
        return None
    return Period(int(found[2]), _UNITS.get(word, ""), bool(word))


def are_periods(labels: Iterable[str]) -> bool:
    """Tell whether two or more of the `labels` are periods. Bare numbers must rise for that."""
    periods = [period for period in map(read_period, labels) if period]
    numbers = [period.number for period in periods]
    # A pivot puts "Month 10" before "Month 2".
    if all(period.worded for period in periods):
        numbers.sort()
    return len(numbers) > 1 and all(earlier < later for earlier, later in pairwise(numbers))


def heading_unit(heading: str) -> str | None:
    """Return the unit of a heading such as "Months since signup"; None if it is not of periods."""
    words = re.findall(r"[^\W\d_]{2,}", fold(heading))
    return max((_UNITS[word] for word in words if word in _UNITS), default=None)
