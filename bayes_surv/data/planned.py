"""The rows that subjects would have if they lasted, from which a simulation starts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column, find_columns, require_columns
from bayes_surv.core.histories import Histories, read_subjects
from bayes_surv.core.pieces import Pieces, cut_at
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_times
from bayes_surv.data.changing import by_subject, check_constant
from bayes_surv.data.new_rows import read_covariates
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model


def with_recurrence_columns(model: Model, frame: pd.DataFrame, events: Ints | int) -> pd.DataFrame:
    """Return rows after so many `events`. Without the columns for that, each is a whole subject."""
    lacking = {model.subject: np.arange(len(frame)), model.start: 0.0}
    columns = {name: value for name, value in lacking.items() if not find_columns(frame, name)}
    columns |= {model.earlier_events: events} if model.earlier_events else {}
    return frame.assign(**{str(name): value for name, value in columns.items()})


@dataclass(frozen=True, eq=False)
class PlannedRows:
    """Rows each of which holds from its start until that of its subject's next one."""

    model: Model
    rows: pd.DataFrame
    histories: Histories

    @classmethod
    def of(cls, model: Model, frame: pd.DataFrame) -> Self:
        """Find the subjects of a table that has the model's `subject` and `start`."""
        require_columns(frame, filter(None, (model.subject, model.start)))
        problems = Problems(frame.index)
        subject = read_subjects(column(frame, model.subject), problems)
        start = read_times(column(frame, model.start), problems, model.time_unit)
        histories = Histories(subject, start)
        repeated = histories.follows & ~histories.changes(start)
        problems.add(model.start, repeated, "a subject with two rows of one start", "Keep one.")
        if model.entry is None:
            late = ~histories.follows & (start > 0)
            advice = "For a delayed entry, pass its column as `entry`."
            problems.add(model.start, late, "a first start above 0", advice, options=["entry"])
        problems.refuse()
        return cls(model, frame, histories)

    @property
    def first_rows(self) -> pd.DataFrame:
        """Each subject's first row."""
        return self.rows.iloc[self.histories.first]

    def covariates(self, resolved: ResolvedModel) -> Covariates:
        """Return the subjects' covariates, with their changes."""
        x = read_covariates(resolved, self.rows)
        problems = Problems(self.rows.index)
        check_constant(self.model, x, self.histories, problems)
        problems.refuse()
        return by_subject(resolved, x, self.rows, self.histories)

    def lived(self, owner: Ints, start: Floats, stop: Floats) -> tuple[pd.DataFrame, Pieces]:
        """Cut spans of the subjects `owner` where rows begin. Return each piece, after its row."""
        histories = self.histories
        later = histories.in_order(histories.follows)
        pieces = cut_at(histories.start[later], start, stop, histories.owner[later], owner)
        return self.rows.iloc[histories.order[pieces.passed + owner[pieces.span]]], pieces
