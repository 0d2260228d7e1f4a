"""The predictions of the command line for a Parquet folder, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import add
from pathlib import Path

import pandas as pd

from bayes_surv.analysis.prediction.subject_keys import SeenSubjects, subject_keys
from bayes_surv.analysis.prediction.tally import Tally
from bayes_surv.api.fit import Fit
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import PredictionsQuestion
from bayes_surv.tables.batches import read_batches
from bayes_surv.tables.notes import warn
from bayes_surv.workflow.analysis_file import Analysis
from bayes_surv.workflow.asked_rows import (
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
    """What `RowsToPredict` gives for a file, without ever holding all of its rows.

    Attributes
    ----------
    tallies : list of Tally
        Each quantity's totals and notes, over the batches so far.
    flags : Counter
        How many rows had each flag for their dates.
    scored, ended : int
        How many subjects were predicted for, and how many had ended.
    """

    asked: PredictionsQuestion
    fit: Fit
    analysis: Analysis | None
    tallies: list[Tally] = field(default_factory=list)
    flags: Counter[str] = field(default_factory=Counter)
    scored: int = 0
    ended: int = 0

    def tables(self, file: Path) -> Iterator[pd.DataFrame]:
        """Yield the long table of each batch."""
        fit, analysis = self.fit, self.analysis
        model = fit.model
        asked = from_tenure(self.asked, model, analysis)
        batches = read_batches(file, wanted_columns(asked.columns, fit, analysis))
        # Rows with invalid dates are written beside predictions, which a batch may not have.
        waiting: list[tuple[pd.DataFrame, pd.Series]] = []

        def with_waiting(rows: pd.DataFrame) -> RowsToPredict:
            given, flags = map(pd.concat, zip(*waiting, strict=True))
            return RowsToPredict(asked, model, rows, given, flags, "")

        for given in _whole_subjects(batches, model):
            rows, flags, ended = still_active(given, asked, model, analysis)
            self.scored += count_subjects(rows, model)
            self.ended += ended
            self.flags.update(flags.value_counts().to_dict())
            if as_of_notes(rows):
                warn(
                    "Some events came after the as-of date. To include them, give a later --as-of."
                )
            if rows.empty:
                invalid = flags != ""
                waiting.append((given[invalid], flags[invalid]))
                continue
            waiting.append((given, flags))
            batch = with_waiting(rows)
            waiting = []
            results = batch.predict(fit, progress=False)
            tallies = list(map(Tally.of, results))
            self.tallies = list(map(add, self.tallies, tallies)) or tallies
            yield batch.table(results)
        if not self.tallies:
            raise DataError("There is no row to predict for: every row has ended, or is invalid.")
        if any(len(flags) for _, flags in waiting):
            blank = with_waiting(rows)
            yield blank.table([replace(result, table=result.table[:0]) for result in results])

    def lines(self) -> Iterator[str]:
        """Yield who the rows were, and each quantity's title and notes, once all have been read."""
        yield for_whom(self.asked, self.scored, new_subjects(self.ended), pd.Series(self.flags))
        for tally in self.tallies:
            yield from (tally.title, *tally.notes)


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
