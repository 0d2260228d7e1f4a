"""The predictions of the command line for a Parquet folder, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import pandas as pd

from bayes_surv.analysis.prediction.subject_keys import SeenSubjects, subject_keys
from bayes_surv.analysis.prediction.tally import Tally
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import PredictionsQuestion
from bayes_surv.tables.batches import read_batches
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.asked_rows import (
    as_analysed,
    count_subjects,
    for_whom,
    from_tenure,
    new_subjects,
    still_active,
    wanted_columns,
)
from bayes_surv.workflow.loading import as_of_notes
from bayes_surv.workflow.predictions import RowsToPredict


@dataclass
class Stream:
    """What `RowsToPredict` gives for `asked.file`, without ever holding all of its rows.

    Attributes
    ----------
    tallies : list of Tally
        Each quantity's totals and notes, over the batches so far.
    counts : Counter
        How many subjects were "scored", had "ended", or were "undated".
    late : bool
        Whether any row had an event after the as-of date.
    """

    asked: PredictionsQuestion
    fit: Fit
    analysis: Analysis | None
    tallies: list[Tally] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    late: bool = False

    def tables(self) -> Iterator[pd.DataFrame]:
        """Yield the long table of each batch."""
        model = self.fit.model
        asked = from_tenure(self.asked, model, self.analysis)
        assert asked.file is not None
        batches = read_batches(asked.file, wanted_columns(asked.columns, self.fit, self.analysis))
        waiting: list[tuple[pd.DataFrame, pd.Series]] = []

        def with_waiting(rows: pd.DataFrame) -> RowsToPredict:
            undated, flags = zip(*waiting, strict=True)
            return RowsToPredict.of_rows(asked, model, rows, pd.concat(undated), pd.concat(flags))

        for given in _whole_subjects(batches, model):
            dated, flags = as_analysed(given, self.analysis, asked.invalid or "refuse")
            rows = still_active(dated, asked, self.analysis)
            invalid = (flags != "").to_numpy()
            scored = count_subjects(rows, model)
            self.counts.update(scored=scored, ended=count_subjects(dated, model) - scored)
            self.counts.update(undated=int(invalid.sum()))
            self.late |= bool(as_of_notes(dated))
            # Rows with invalid dates are written beside predictions, which a batch may not have.
            waiting.append((given[invalid], flags[invalid]))
            if rows.empty:
                continue
            batch = with_waiting(rows)
            waiting = []
            results = batch.predict(self.fit, progress=False)
            tallies = list(map(Tally.of, results))
            earlier = zip(self.tallies, tallies, strict=False)
            self.tallies = [old + new for old, new in earlier] or tallies
            yield batch.table(results)
        if not self.tallies:
            raise DataError("There is no row to predict for: every row has ended, or is invalid.")
        if any(len(flags) for _, flags in waiting):
            blank = with_waiting(rows)
            yield blank.table([replace(result, table=result.table[:0]) for result in results])

    @property
    def about(self) -> str:
        """Who the rows are."""
        about = for_whom(self.asked, self.counts["scored"], new_subjects(self.counts["ended"]))
        if self.counts["undated"]:
            about += f" Another {self.counts['undated']:,} have invalid dates, and are flagged."
        return about


def _whole_subjects(batches: Iterator[pd.DataFrame], model: Model) -> Iterator[pd.DataFrame]:
    """Move the rows of each batch's last subject to the next, and refuse a subject who is split."""
    seen = SeenSubjects(f"Sort the table by {model.subject!r}.")
    batch = next(batches)
    if subject_keys(model, batch.iloc[:0]) is None:
        yield batch
        yield from batches
        return
    for following in chain(batches, [None]):
        whole = batch
        if following is not None:
            subject = column(batch, model.subject)
            last = subject.isin(subject.iloc[-1:]).to_numpy()
            whole, batch = batch[~last], pd.concat([batch[last], following])
        if len(whole):
            seen.add(subject_keys(model, whole), f"The batch from row {whole.index[0]:,}")
            yield whole
