"""The groups of terms such as (1 | site): how far each one's hazard lies from the others'."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bayes_surv.core.tidy import MEDIAN
from bayes_surv.plots.forest import plot_forest

_EACH_END = 10


class Shown(NamedTuple):
    """The `drawn` groups of a term: the lowest and highest of the `large` ones among `total`."""

    event: str
    term: str
    drawn: pd.DataFrame
    large: int
    total: int


def shown(ratios: pd.DataFrame) -> Iterator[Shown]:
    """Yield what to draw of each term that has a large group."""
    for (event, term), rows in ratios.groupby(["endpoint", "term"], sort=False):
        large = rows[rows["large"]].sort_values("median", kind="stable")
        if len(large):
            drawn = large.drop(large.index[_EACH_END:-_EACH_END])
            yield Shown(event, term, drawn, len(large), len(rows))


def plot(table: pd.DataFrame, name: str, label: str) -> None:
    """Draw the ratios of some groups or clusters, which the column `name` names."""
    plot_forest(table[name], table[MEDIAN], label, 1)
