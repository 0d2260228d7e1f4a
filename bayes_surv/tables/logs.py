"""Read a log of subjects' changes, or a calendar series, as the steps of each variable."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints, is_first, ranges
from bayes_surv.core.columns import column, find_columns, fold
from bayes_surv.core.errors import DataError
from bayes_surv.core.histories import name_subjects, read_subjects
from bayes_surv.core.labels import match_labels, read_labels
from bayes_surv.core.limits import check_rows
from bayes_surv.core.numbers import BLANKS, distinct, parse_number
from bayes_surv.core.problems import Problems, listing
from bayes_surv.tables.notes import list_rows
from bayes_surv.tables.spans import Spans, Variable, acts
from bayes_surv.tables.timelines import SubjectTimeline

_CONFLICT = "different values for one date"


class Log:
    """One table of changes, with a column for each variable or a row for each.

    Parameters
    ----------
    frame : pandas.DataFrame
    keys : sequence of str
        The columns that say whose changes they are.
    date : str
    long : tuple of str, optional
        The columns of the variables' names and of their values, which the table may lack.
    timeline : SubjectTimeline

    Attributes
    ----------
    values : dict of str to pandas.Series
        Each variable's filled cells, indexed by the position of their row.
    notes, counts : list of str
        What deserves a warning, and what was left out as a matter of course.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        keys: Sequence[str],
        date: str,
        long: tuple[str, str] | None,
        timeline: SubjectTimeline,
    ) -> None:
        self.problems = problems = Problems(frame.index)
        self.timeline = timeline
        self.keys = [column(frame, name) for name in keys]
        dates = column(frame, date)
        self.moments = moments = timeline.read(dates, problems)
        self.instant = moments.clock - np.nan_to_num(moments.offset)
        if long and find_columns(frame, long[0]):
            variable, value = long
            names = read_labels(column(frame, variable), problems)
            cells = _filled(column(frame, value))
            values = {name: _typed(cells[names[cells.index] == name]) for name in names.categories}
        else:
            used = {series.name for series in (*self.keys, dates)}
            values = {str(name): _filled(column(frame, name)) for name in frame if name not in used}
        problems.refuse()
        if not values:
            raise DataError(f"There is no column of values beside {listing(frame)}.")
        self.values = values
        self.notes = [*frame.attrs.get("doubts", ()), *filter(None, [moments.note])]
        self.counts = list(frame.attrs.get("notes", ()))
        blank = np.ones(len(frame), bool)
        for cells in values.values():
            blank[cells.index] = False
        if blank.any():
            self.notes.append(
                f"Changes without a value leave the old one: {list_rows(frame.index[blank])}."
            )

    def of_subjects(
        self, names: pd.Categorical, spans: Spans, initial: Mapping[str, pd.Series]
    ) -> dict[str, Variable]:
        """Return the steps in `spans`, of which each subject in `names` has one.

        `initial` holds, for some variables, every subject's value before its first change.
        """
        named = read_subjects(self.keys[0], self.problems)
        self.problems.refuse()
        subject = pd.Index(np.asarray(names)).get_indexer(named.categories)[named.codes]
        known = subject >= 0
        if len(known) and not known.any():
            raise DataError(
                f"None of its subjects ({listing(named.categories, 3)}) is in the table of "
                f"subjects ({listing(names.categories, 3)}). Write them alike in both."
            )
        time = self.timeline.times(self.moments, subject)
        used = known & acts(spans, subject, time)
        if not known.all():
            lost = list_rows(self.problems.index[~known])
            self.notes.append(f"Left out the changes of subjects who are not in the table: {lost}.")
        if late := int((known & ~used).sum()):
            self.counts.append(
                f"Ignored {late:,} of {len(used):,} changes of {listing(self.values)}, dated at or "
                "after the end of their subject's follow-up."
            )
        found = {}
        for name, cells in self.values.items():
            before = _filled(initial[name]) if name in initial else cells[:0]
            rows, codes, values, clash = self._coded(cells[used[cells.index]], subject, before)
            if clash.any():
                way_out = f"{name_subjects(named, clash)} Keep one, or add the times of day."
                self.problems.add(name, clash, _CONFLICT, way_out)
            span = np.r_[before.index, subject[rows]]
            found[name] = Variable(span, np.r_[np.zeros(len(before)), time[rows]], codes, values)
        self.problems.refuse()
        return found

    def of_calendar(self, spans: Spans, keys: Sequence[pd.Series]) -> dict[str, Variable]:
        """Return the steps in `spans`, whose own values of the calendar's keys are `keys`."""
        series, wanted = self._match(keys, len(spans.start))
        earliest, latest = self.timeline.window(
            self.moments, spans.subject, spans.start, spans.stop
        )
        found = {}
        for name, cells in self.values.items():
            rows, codes, values, clash = self._coded(cells, series, cells[:0])
            way_out = "Keep one. If they are for different plans or regions, name that as `by`."
            self.problems.add(name, clash, _CONFLICT, way_out)
            # A daily series that seldom moves must not cost a row for each subject and day.
            moves = is_first(series[rows]) | (codes != np.roll(codes, 1))
            rows = rows[moves]
            span, picks = _overlaps(series[rows], self.instant[rows], wanted, earliest, latest)
            time = self.timeline.times(self.moments, spans.subject[span], rows[picks])
            found[name] = Variable(span, time, codes[moves][picks], values)
        self.problems.refuse()
        return found

    def _coded(
        self, cells: pd.Series, owner: Ints, before: pd.Series
    ) -> tuple[Ints, Ints, pd.Index, Bools]:
        """Put a variable's `cells` in order of `owner` and time, after its values from `before`.

        Returns
        -------
        rows : ndarray
            The position of each cell in the log.
        codes, values
            The code of each value from before and of each cell, and what the codes stand for.
        clash : ndarray
            Which rows of the log differ from another in nothing but their value.
        """
        cells = cells.iloc[np.lexsort((self.instant[cells.index], owner[cells.index]))]
        rows = cells.index.to_numpy()
        every = pd.concat(
            [part for part in (before, cells) if len(part)] or [cells]
        ).infer_objects()
        # The order of categories decides a model's reference level.
        if before.dtype == "category" and every.isin(before.cat.categories).all():
            every = every.astype(before.dtype)
        codes, values = pd.factorize(every)
        tied = (np.diff(owner[rows]) == 0) & (np.diff(self.instant[rows]) == 0)
        pairs = np.flatnonzero(tied & (np.diff(codes[len(before) :]) != 0))
        clash = np.zeros(len(owner), bool)
        clash[rows[np.r_[pairs, pairs + 1]]] = True
        return rows, codes, values, clash

    def _match(self, keys: Sequence[pd.Series], spans: int) -> tuple[Ints, Ints]:
        """Return the series of each row of a calendar, and of each span or else -1."""
        if not keys:
            return np.zeros(len(self.instant), np.intp), np.zeros(spans, np.intp)
        listed = [read_labels(key, self.problems) for key in self.keys]
        self.problems.refuse()
        theirs = []
        for key, labels in zip(keys, listed, strict=True):
            known = labels.categories.tolist()
            theirs.append(match_labels(read_labels(key, Problems(key.index), known=known), known))
        series, names = pd.MultiIndex.from_arrays([labels.codes for labels in listed]).factorize()
        return series, names.get_indexer(pd.MultiIndex.from_arrays(theirs))


def _filled(series: pd.Series) -> pd.Series:
    """Return the cells that hold a value, indexed by their position."""
    cells = series.reset_index(drop=True).dropna()
    cells.attrs = {}
    return _typed(cells)


def _typed(cells: pd.Series) -> pd.Series:
    """Drop text that means a blank, and read numbers that came as text beside labels or "n/a"."""
    cells = cells.infer_objects()
    if cells.dtype.kind != "O" or cells.dtype == "category":
        return cells
    codes, values = distinct(cells)
    numbers = [parse_number(value) for value in values]
    # "007" is a label, and so are "None" and "unknown" unless they stand among numbers.
    padded = any(re.match(r"0\d", str(value)) for value in values)
    if None in numbers or padded or np.isnan(np.array(numbers, float)).all():
        return cells[np.array([fold(value) not in BLANKS for value in values], bool)[codes]]
    return pd.Series(np.array(numbers, float)[codes], cells.index).dropna()


def _overlaps(
    series: Ints, instant: Floats, wanted: Ints, earliest: Floats, latest: Floats
) -> tuple[Ints, Ints]:
    """Pair each span with its series' entries, from the last by `earliest` up to `latest`."""
    # NumPy orders complex numbers by their real part and then their imaginary one.
    entries = series + 1j * instant
    begun, after = np.searchsorted(entries, wanted + 1j * np.array([earliest, latest]), "right")
    first = np.maximum(begun - 1, np.searchsorted(series, wanted))
    counts = after - first
    check_rows(max(int(counts.sum()), 1))
    return ranges(first, counts)
