"""A result that is itself a DataFrame."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import pandas as pd

from bayes_surv.core.result import as_html, as_text, as_text_cell, trimmed, without_formulas


class TableResult(pd.DataFrame):
    """A DataFrame that displays with its notes and has a figure. What derives from it is plain."""

    _metadata: ClassVar[list[str]] = ["title", "notes", "figure"]  # type: ignore[misc]
    title: str
    notes: Sequence[str]
    figure: Callable[..., Any]

    @classmethod
    def of(
        cls, table: pd.DataFrame, title: str, notes: Sequence[str], figure: Callable[..., Any]
    ) -> Self:
        """Return `table` with what a result has."""
        result = cls(table)
        result.title = title
        result.notes = tuple(notes)
        result.figure = figure
        return result

    @property
    def table(self) -> pd.DataFrame:
        """A plain, tidy DataFrame, with the index as its first column."""
        return pd.DataFrame(self).reset_index()

    def plot(self, ax: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Draw the result's figure, on `ax` if one is given."""
        return self.figure(ax=ax, **options)

    def to_csv(self, path_or_buf: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Write CSV as pandas does, with an apostrophe before text that would start a formula."""
        if options.get("columns") is not None:
            options["columns"] = [as_text_cell(name) for name in options["columns"]]
        return without_formulas(self).to_csv(path_or_buf, **options)

    def __repr__(self) -> str:
        return as_text(*trimmed(self.title, self.notes, pd.DataFrame(self)), index=True)

    def _repr_html_(self) -> str:
        return as_html(*trimmed(self.title, self.notes, pd.DataFrame(self)), index=True)
