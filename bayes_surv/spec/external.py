"""Outside evidence: counts of survivors over periods, as from a registry or an expert."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_frame, column, find_columns, fold
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import label_text
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems

COUNTS = ("start", "stop", "at_risk", "survivors")
_MOST_ROWS = 1_000


@dataclass(frozen=True, init=False, repr=False)
class External:
    """In each row, survivors ~ Binomial(at_risk, S(stop) / S(start)), with S of all causes.

    For a first endpoint, a survivor is free of both events.

    Parameters
    ----------
    table : DataFrame
        With the columns `start` and `stop`, in the model's unit and from its time 0, `at_risk` at
        the start and `survivors` at the stop. Further columns are the covariates of those counted.
        One that the table lacks is taken at its average over the fitted rows.
    """

    cells: tuple[tuple[str, tuple[Any, ...]], ...]

    def __init__(self, table: Any) -> None:
        frame = as_frame(table)
        if missing := [name for name in COUNTS if not find_columns(frame, name)]:
            raise DataError(f"Outside counts need the columns {list(COUNTS)}, and lack {missing}.")
        if len(frame) > _MOST_ROWS:
            raise DataError(f"Outside counts have at most {_MOST_ROWS:,} rows. Merge some periods.")
        problems = Problems(frame.index)
        counts = {name: read_numbers(column(frame, name), problems) for name in COUNTS}
        start, stop, at_risk, survivors = counts.values()
        problems.add("start", start < 0, "a negative time", "Count from the model's time 0.")
        problems.add("stop", stop <= start, "a stop that is not after its start", "Correct it.")
        problems.add("at_risk", at_risk <= 0, "nobody at risk", "Leave the row out.")
        beyond = (survivors < 0) | (survivors > at_risk)
        problems.add("survivors", beyond, "a count outside 0 to at_risk", "Correct it.")
        problems.refuse("These are faults of the outside counts.")
        cells = {name: tuple(values.tolist()) for name, values in counts.items()}
        for name in frame:
            if fold(name) not in COUNTS:
                cells[str(name)] = tuple(map(_plain, frame[name].tolist()))
        vars(self)["cells"] = tuple(cells.items())

    @property
    def table(self) -> pd.DataFrame:
        """The counts, and their covariates."""
        return pd.DataFrame(dict(self.cells))

    @property
    def counts(self) -> Floats:
        """The (4, rows) starts, stops, numbers at risk and survivors."""
        return np.array([values for _, values in self.cells[: len(COUNTS)]])

    def to_dict(self) -> dict[str, Any]:
        """Return the form that saved fits hold."""
        return {"table": {name: list(values) for name, values in self.cells}}

    @classmethod
    def of(cls, given: Any) -> Self:
        """Return outside counts as they are, or from the form that `to_dict` gives."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, Mapping) or given.keys() != {"table"}:
            raise ModelError("external must be a bs.External(table).")
        return cls(pd.DataFrame(given["table"]))

    def __repr__(self) -> str:
        start, stop, _, _ = self.counts
        return f"outside counts from time {start.min():g} to {stop.max():g}"


def _plain(cell: Any) -> Any:
    """Return a cell as JSON can hold it."""
    if pd.isna(cell) or cell in (np.inf, -np.inf):
        return None
    return cell if isinstance(cell, str | bool | int | float) else label_text(cell)
