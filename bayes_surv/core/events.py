"""Read which rows are events, and refuse any coding that could be read two ways."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import as_list, fold, name_words
from bayes_surv.core.errors import ModelError
from bayes_surv.core.labels import label_text, natural_order
from bayes_surv.core.numbers import FILL_IN, distinct, is_missing, parse_number
from bayes_surv.core.problems import Problems, listing

_LISTED = 30
_CODE_OPTIONS = ("event_value", "censored_value")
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


def read_status(
    series: pd.Series,
    problems: Problems,
    event_value: object = None,
    censored_value: object = None,
    *,
    known: Collection[str] = (),
    elsewhere: Collection[object] = (),
) -> Floats:
    """Return 1 for each event, 0 for each censored row, and NaN where a problem leaves it open.

    Parameters
    ----------
    series : pandas.Series
        Without either value: 1 and 0, true and false, or yes and no, as such or as text.
    problems : Problems
    event_value, censored_value : optional
        The value that marks an event, and the one that marks censoring, or lists of them. They are
        matched after trimming and ignoring case. Given both, they must cover the column. Given
        one, it must occur, unless the column is a plain yes or no, and what remains means the
        opposite if it is a single code or only numbers.
    known : collection of str
        The `event_codes` of the data that a model was fitted to, which keep their meaning. A
        column that holds only these need not hold `event_value`, as when predicting for one
        subject, and the fit has settled what its name means.
    elsewhere : collection
        Values that another endpoint accounts for. They mean censored, unless `event_value` has
        them.
    """
    events = _values(event_value)
    censored = _values(censored_value)
    check_distinct(events, censored)
    stated = {fold(value) for value in (*events, *censored, *elsewhere)}
    coding = _Coding(series, problems, set(known), stated)
    others = {coding.code(value) for value in elsewhere}
    if event_value is not None:
        found = coding.matching(events, "event_value")
        if events and censored:
            coding.refuse_unplaced(coding.seen - found - coding.matching(censored) - others)
        else:
            coding.check_rest(found | others, events)
    elif censored:
        others |= coding.matching(censored, "censored_value")
        coding.check_rest(others, censored)
        found = coding.seen - others
    else:
        found = coding.plain_events()
    return coding.status(found)


def plain_flags(series: pd.Series) -> Bools | None:
    """Return the events of a column that plainly holds 0 and 1, without hashing it; else None."""
    codes = series.to_numpy()
    if codes.dtype.kind not in "biuf" or _looks_reversed(series.name):
        return None
    ones = codes == codes.dtype.type(1)
    return ones if np.count_nonzero(codes) == np.count_nonzero(ones) else None


def check_distinct(event_value: object, censored_value: object) -> None:
    """Raise `ModelError` if one value is said to mark both an event and censoring."""
    events = {_code(value) or fold(value) for value in _values(event_value)}
    for value in _values(censored_value):
        if (_code(value) or fold(value)) in events:
            raise ModelError(
                f"{value!r} cannot be in both `event_value` and `censored_value`.",
                options=_CODE_OPTIONS,
            )


def event_codes(series: pd.Series) -> tuple[str, ...]:
    """Return the distinct values of an event column, in the form in which they are compared."""
    return tuple(natural_order({*filter(None, map(_code, distinct(series)[1]))}))


class _Coding:
    """The codes of one event column. Its methods record what keeps them from being placed."""

    def __init__(
        self, series: pd.Series, problems: Problems, known: set[str], stated: set[str]
    ) -> None:
        self.name = series.name
        self.problems = problems
        self.known = known
        self.refused = False
        # A word for "missing" is a code like any other once the user or a fit has placed it.
        self.placed = known | stated
        self.rows, self.cells = distinct(series)
        self.codes = [*map(self.code, self.cells), None]
        self.seen = {code for code in self.codes if code is not None}
        self.truth = _truth_table(self.seen)
        self.plain = self.seen.issubset(self.truth)
        problems.add(self.name, ~self.mask(self.seen), "a missing value", FILL_IN)

    def code(self, cell: object) -> str | None:
        return _code(cell) or (fold(cell) if fold(cell) in self.placed else None)

    def mask(self, codes: Set[str | None]) -> Bools:
        return np.array([code in codes for code in self.codes])[self.rows]

    def status(self, events: set[str]) -> Floats:
        readable = [code is not None and not self.refused for code in self.codes]
        return np.where(readable, [code in events for code in self.codes], np.nan)[self.rows]

    def plain_events(self) -> set[str]:
        if not self.plain:
            way_out = "Say which value marks an event with `event_value`."
            others = self.seen - self.truth.keys()
            self.refuse(others, "an event code other than 0 and 1", way_out, ["event_value"])
        elif not self.known and _looks_reversed(self.name):
            way_out = "Pass `event_value=0` if 0 marks an event, or `event_value=1` if 1 does."
            self.refuse(
                self.seen, "a name that suggests that 1 means censored", way_out, ["event_value"]
            )
        return {code for code in self.seen if self.truth.get(code)}

    def matching(self, values: list[Any], option: str | None = None) -> set[str]:
        """Return the codes that `values` stand for. Those of an `option` must occur."""
        found = set()
        for value in values:
            wanted = self.code(value)
            if wanted in self.truth and self.plain:
                found |= {code for code in self.seen if self.truth[code] == self.truth[wanted]}
            elif wanted in self.seen:
                found.add(wanted)
            elif option and not self.seen <= self.known:
                way_out = f"Pass one of them as `{option}`."
                self.refuse(self.seen, f"no value {value!r}", way_out, [option])
        return found

    def check_rest(self, placed: Set[str | None], stated: list[Any]) -> None:
        """Refuse several words that are left to mean one thing, as "Alive" and "Died" would be."""
        rest = (self.seen | self.known).difference(placed, map(self.code, stated))
        numbers = all(parse_number(code) is not None and not is_missing(code) for code in rest)
        if len(rest) > 1 and not numbers and not self.plain:
            self.refuse_unplaced((rest & self.seen) - self.known)

    def refuse_unplaced(self, codes: set[str]) -> None:
        way_out = "List those that mark an event in `event_value`, the rest in `censored_value`."
        if not self.refused:
            what = "codes that may mean an event or censoring"
            self.refuse(codes, what, way_out, _CODE_OPTIONS)

    def refuse(self, codes: set[str], what: str, way_out: str, options: Sequence[str]) -> None:
        """Record a problem in the rows of `codes`. Once a fit has settled them, no option helps."""
        if self.known:
            way_out = f"The model was fitted to {listing(natural_order(self.known))}: use those."
            options = ()
        if codes:
            self.refused = True
            way_out = f"Its values are {self.tally()}. {way_out}"
            self.problems.add(
                self.name, self.mask(codes), what, way_out, droppable=False, options=options
            )

    def tally(self) -> str:
        """List each code as it is first spelt, with its number of rows."""
        counts: Counter[str] = Counter()
        spelt: dict[str, str] = {}
        sizes = np.bincount(self.rows[self.rows >= 0]).tolist()
        for code, cell, size in zip(self.codes, self.cells, sizes, strict=False):
            if code is not None:
                counts[spelt.setdefault(code, label_text(cell))] += size
        listed = [
            f"{listing([text])} ({counts[text]:,})" for text in natural_order(counts)[:_LISTED]
        ]
        return ", ".join(listed) + (", ..." if len(counts) > _LISTED else "")


def _values(option: object) -> list[Any]:
    return [] if option is None else as_list(option)


def _looks_reversed(name: object) -> bool:
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))
    return bool(_REVERSED.search(spaced) or _STATUS.search(name_words(name)))


def _code(cell: object) -> str | None:
    number = parse_number(cell)
    # In a status column, "none" says that nothing happened.
    if number is None or fold(cell) == "none":
        return fold(cell)
    return label_text(number) if math.isfinite(number) else None


def _truth_table(seen: set[str]) -> dict[str, bool]:
    for letters in _LETTERS:
        if seen.issubset(words := _WORDS | letters):
            return words
    return _WORDS
