"""Checked subjects as plain arrays: all that the model layers see of a user's table."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Covariates:
    """What is known of n subjects before any event, encoded by a resolved model.

    Attributes
    ----------
    index : pandas.Index
        The rows' labels in the user's table.
    design : tuple of ndarray
        Per endpoint, an (n, terms) matrix in original units, less the resolved column means.
    dependence : ndarray
        The same for the dependence, (n, terms).
    stratum : ndarray
        (endpoints, n) positions in the resolved strata; 0 where a baseline is not stratified.
    cluster : ndarray
        (n,) positions in the resolved clusters; -1 for an unseen or absent cluster, and for every
        row of a model without clusters.
    """

    index: pd.Index
    design: tuple[Floats, ...]
    dependence: Floats
    stratum: Ints
    cluster: Ints

    def __len__(self) -> int:
        return len(self.cluster)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the given rows, by position."""
        return type(self)(
            self.index[rows],
            tuple(matrix[rows] for matrix in self.design),
            self.dependence[rows],
            self.stratum[:, rows],
            self.cluster[rows],
        )


@dataclass(frozen=True, eq=False)
class Subjects:
    """The covariates and outcomes of n subjects. Times are in the model's unit.

    Attributes
    ----------
    covariates : Covariates
    recorded : ndarray
        (endpoints, n) times as the table gives them.
    time : ndarray
        (endpoints, n) times as the likelihood reads them. They differ from `recorded` only where
        an event is placed inside its period, or moved off time zero.
    event : ndarray
        (endpoints, n), True for an event. A composite endpoint's deaths are already taken out.
    entry : ndarray
        (n,) times at which observation began; 0 without delayed entry.
    follow_up : ndarray
        (n,) times at which observation would have ended had the subject lived (the as-of date
        less the start); NaN where that is unknown.
    """

    covariates: Covariates
    recorded: Floats
    time: Floats
    event: Bools
    entry: Floats
    follow_up: Floats

    def __len__(self) -> int:
        return len(self.entry)

    def take(self, rows: Ints | Bools | slice) -> Self:
        """Return the given rows, by position."""
        return type(self)(
            self.covariates.take(rows),
            self.recorded[:, rows],
            self.time[:, rows],
            self.event[:, rows],
            self.entry[rows],
            self.follow_up[rows],
        )
