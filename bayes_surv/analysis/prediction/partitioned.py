"""A prediction for a Dask DataFrame, made partition by partition where the partitions lie."""

import operator
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from bayes_surv.analysis.forecasting.calendar import with_calendar
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.subject_keys import SeenSubjects, subject_keys
from bayes_surv.analysis.prediction.tally import Tally
from bayes_surv.core.errors import DataError
from bayes_surv.core.limits import check_rows
from bayes_surv.core.result import Printed
from bayes_surv.inference.fitted import FittedModel, as_tree
from bayes_surv.tables.write import write_parts

type Predict = Callable[[FittedModel, pd.DataFrame], Prediction]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PartitionedPrediction(Prediction):
    """A prediction whose `table` and `flags` are Dask collections. `total` is in this process.

    `head` is the table's first lines.
    """

    head: pd.DataFrame

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the first rows."""
        return Prediction.plot(replace(self, table=self.head), ax, **options)

    def to_csv(self, path: str | Path) -> None:
        """Write `table` as one CSV file, a partition at a time."""
        parts = (replace(self, table=part.compute()) for part in self.table.to_delayed())
        write_parts((part._lines() for part in parts), Path(path), ".csv")

    def _printed(self) -> Printed:
        return Prediction._printed(replace(self, table=self.head))


@dataclass(frozen=True, eq=False)
class _Part:
    table: pd.DataFrame
    flags: pd.Series
    tally: Tally
    steps: Any


def is_partitioned(table: Any) -> bool:
    """Tell whether `table` is a Dask DataFrame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(table, module.DataFrame)


def by_partition(fitted: FittedModel, new: Any, predict: Predict) -> Prediction:
    """Return what `predict` gives for all rows of the Dask DataFrame `new`.

    A partition's result depends only on its rows, so Dask can redo what a lost worker held.
    """
    import dask
    import dask.dataframe as dd

    frames = _labelled_partitions(new)
    if subject_keys(fitted.model, new._meta) is not None:
        seen = SeenSubjects(f"Gather them with `new.shuffle(on={fitted.model.subject!r})`.")
        keys = dask.compute(*(dask.delayed(subject_keys)(fitted.model, part) for part in frames))
        for number, subjects in enumerate(keys):
            seen.add(subjects, f"Partition {number}")
    shipped = dask.delayed(_without_rows(fitted), traverse=False)
    score = partial(dask.delayed(_score), predict, shipped, len(new))
    with warnings.catch_warnings():
        # The draws travel in the graph, because scattered data die with their worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        parts = dask.persist(*(score(frame, i) for i, frame in enumerate(frames)))
    briefs = dask.compute(*map(dask.delayed(_brief), parts))
    parts = [part for part, brief in zip(parts, briefs, strict=True) if brief]
    check_rows(len(parts))
    first = next(filter(None, briefs))
    tally = reduce(operator.add, (brief.tally for brief in briefs if brief))
    table = head = total = tally.total
    if "row" in first.table:
        tables, head = [part.table for part in parts], first.table
        table = dd.from_delayed(tables, meta=head.iloc[:0], verify_meta=False)
    flags = dd.from_delayed([part.flags for part in parts], meta=first.flags, verify_meta=False)
    return PartitionedPrediction(
        table,
        total,
        tally.label,
        tally.level,
        fitted.resolved.time_unit,
        tally.notes,
        fitted.digest,
        _no_draws,
        flags,
        steps=first.steps,
        make_total=lambda: tally.draws,
        head=head,
    )


def _labelled_partitions(new: Any) -> list[Any]:
    """Return the delayed partitions, with their rows numbered through if the index restarts."""
    import dask
    import dask.dataframe as dd

    frames = list(new.to_delayed())
    if new.known_divisions or new.index.name is not None:
        return frames
    # Through delayed objects, as Dask's optimiser fails on the index of a Parquet folder.
    labels = dd.from_delayed(
        [frame.index.to_series() for frame in frames],
        new._meta.index.to_series(),
        verify_meta=False,
    )
    lengths, distinct = dask.compute(labels.map_partitions(len), labels.nunique())
    if distinct == lengths.sum():
        return frames
    ends = lengths.cumsum()
    return [
        frame.set_axis(pd.RangeIndex(end - length, end))
        for frame, length, end in zip(frames, lengths, ends, strict=True)
    ]


def _score(
    predict: Predict, fitted: FittedModel, rows_in_all: int, frame: pd.DataFrame, number: int
) -> _Part | None:
    if not len(frame):
        return None
    frame = frame.copy(deep=False)
    frame.attrs["rows_in_all"] = rows_in_all
    try:
        result = predict(fitted, frame)
    except DataError as error:
        raise DataError(f"In partition {number}: {error}", options=error.options) from None
    return _Part(result.table, result.flags, Tally.of(result), result.steps)


def _brief(part: _Part | None) -> _Part | None:
    """Return a part with only its first rows, which is small enough to fetch."""
    if part is None:
        return None
    head = part.table.iloc[: 10 * len(part.tally.axes)].copy()
    return replace(part, table=head, flags=part.flags.iloc[:0].copy())


def _without_rows(fitted: FittedModel) -> FittedModel:
    stats = fitted.idata["sample_stats"].to_dataset()
    idata = as_tree(fitted.model, fitted.posterior, stats, None)
    return replace(with_calendar(fitted), idata=idata, rows=None)


def _no_draws() -> NoReturn:
    raise DataError(
        "The draws of a Dask DataFrame's rows are not kept. `total_draws` has those of the total. "
        "For some rows' own, predict for a pandas table of them."
    )
