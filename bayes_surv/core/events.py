"""Read which rows are events, and refuse any coding that could be read two ways."""

import math
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Ints
from bayes_surv.core.columns import as_list, fold
from bayes_surv.core.labels import label_text, natural_order
from bayes_surv.core.numbers import FILL_IN, distinct, parse_number
from bayes_surv.core.problems import Problems, listing

_WORDS = {"1": True, "0": False, "true": True, "false": False, "yes": True, "no": False}
# One pair of letters at a time: in a column of "F" and "N", the F is no "false".
_LETTERS = ({"y": True, "n": False}, {"t": True, "f": False})
# Names under which 1 usually means that there was no event.
_REVERSED = re.compile(
    r"cnsr|(?<![a-z])(is)?(cens(?![a-z])|censor|censur|zensiert)"
    r"|(os|fs|dss|tt[a-z]|dor|right)cens(or|(?![a-z]))|중도 ?절단|검열|打ち?切|删失"
)
# The same, matched against a name's words. "active" is a status only beside these, unlike in
# "active_disease", and "relapse_free_status" is usually 1 for a relapse.
_BESIDE = (
    r"(is|still|now|current(ly)?|flag|flg|fl|ind|indicator|status|yn|yes|no|y|n|\d+[a-z]?|at|end"
    r"|last|fu|subscription|subscriber|customer|client|member(ship)?|account|user|contract|policy)"
)
_STATUS = re.compile(
    r"(?<!not )(?<!non )(?<!\b0 )\b(is|still|os)?(alive|survived|survivor)\b(?!.*\bevent$)"
    rf"|^({_BESIDE} ?){{0,6}}(active|retained|living)( ?{_BESIDE}){{0,6}}$"
    r"|^(is )?(event|disease|progression|relapse|recurrence) ?free( flag| yn| 1 yes.*)?$"
)


def read_events(
    series: pd.Series,
    problems: Problems,
    event_value: object = None,
    *,
    known: Collection[str] = (),
) -> Bools:
    """Return True for each event, and False for each censored row or row with a problem.

    Parameters
    ----------
    series : pandas.Series
        Without `event_value`: 1 and 0, true and false, or yes and no, as such or as text.
    problems : Problems
    event_value : optional
        The value that marks an event, or a list of them; any other means censored. It is matched
        after trimming and ignoring case, and must occur unless the column is a plain yes or no.
    known : collection of str
        The `event_codes` of the data that a model was fitted to. A column that holds only these
        need not hold `event_value`, as when predicting for one subject, and the fit has settled
        what its name means.
    """
    rows, codes = _read_codes(series)
    missing = np.array([code is None for code in codes])[rows]
    problems.add(series.name, missing, "a missing value", FILL_IN)
    seen = {code for code in codes if code is not None}
    truth = _truth_table(seen)

    def refuse(offending: set[str], what: str, way_out: str) -> None:
        mask = np.array([code in offending for code in codes])[rows]
        way_out = f"Its values are {listing(natural_order(seen))}. {way_out}"
        problems.add(series.name, mask, what, way_out, droppable=False)

    events: set[str] = set()
    if event_value is None:
        if not seen <= truth.keys():
            way_out = "Say which value marks an event with `event_value`."
            refuse(seen - truth.keys(), "an event code other than 0 and 1", way_out)
        elif not known and _looks_reversed(series.name):
            way_out = "Pass `event_value=0` if 0 marks an event, or `event_value=1` if 1 does."
            refuse(seen, "a name that suggests that 1 means censored", way_out)
        else:
            events = {code for code in seen if truth[code]}
    else:
        for value in as_list(event_value):
            wanted = _code(value)
            if wanted in truth and seen <= truth.keys():
                events |= {code for code in seen if truth[code] == truth[wanted]}
            elif wanted in seen:
                events.add(wanted)
            elif not seen <= set(known):
                refuse(seen, f"no value {value!r}", "Pass one of them as `event_value`.")
    return np.array([code in events for code in codes])[rows]


def event_codes(series: pd.Series) -> tuple[str, ...]:
    """Return the distinct values of an event column, in the form in which they are compared."""
    return tuple(natural_order({code for code in _read_codes(series)[1] if code is not None}))


def _looks_reversed(name: object) -> bool:
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))
    words = " ".join(re.findall(r"[^\W\d_]+|\d+[a-z]?", spaced))
    return bool(_REVERSED.search(spaced) or _STATUS.search(words))


def _read_codes(series: pd.Series) -> tuple[Ints, list[str | None]]:
    rows, cells = distinct(series)
    return rows, [*map(_code, cells), None]


def _code(cell: object) -> str | None:
    number = parse_number(cell)
    # In a status column, "none" says that nothing happened.
    if number is None or fold(cell) == "none":
        return fold(cell)
    return label_text(number) if math.isfinite(number) else None


def _truth_table(seen: set[str]) -> dict[str, bool]:
    return next(
        (_WORDS | letters for letters in _LETTERS if seen <= (_WORDS | letters).keys()), _WORDS
    )
