"""The joint distribution of the covariates, from which blanks take their values.

Each column is reduced to a few nodes: its levels, or the means of up to 20 bins of its numbers.
Given the other columns, whose scores are f, a column is at node k with a probability

    P(k | f) proportional to share_k exp(a_k + s_k' B f).

A number's scores s_k are its standard and its normal score, which differ if it is skewed. A
category's are its centred indicators. That is logistic regression for a flag, and multinomial
regression for a category. For a number it includes linear regression, but leaves the shape of the
distribution free. No value is ever imputed outside the range of those that were seen.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
import scipy

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.labels import match_labels, read_labels
from bayes_surv.core.limits import SMALLEST_GROUP, check_candidates
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.factors import from_words, holds_labels

#: The node of a cell that has no value.
BLANK = -1
_BINS = 20
# The prior SDs of a and B. They only keep an empty cell from making a coefficient infinite.
_LEVEL_SD = 10.0
_SLOPE_SD = 3.0
_FITTED_ROWS = 10_000
_GIBBS_SCANS = 5

type LogDensity = Callable[[Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class Nodes:
    """The `values` that one column can take, their `shares`, and whether they are `ordered`."""

    name: str
    values: tuple[float, ...] | tuple[str, ...]
    shares: tuple[float, ...]
    ordered: bool

    @classmethod
    def learn(cls, series: pd.Series, category: bool) -> Self:
        """Return the nodes of a column's known cells. Numbers may be the levels of a `category`."""
        ignored = Problems(series.index)
        text = holds_labels(series)
        if text:
            labels = read_labels(series, ignored).dropna()
            values = labels.categories
            sizes = np.bincount(labels.codes)
        else:
            known = pd.Series(read_numbers(from_words(series), ignored)).dropna().to_numpy()
            values, bins = np.unique(known, return_inverse=True)
            # A saved fit holds the nodes, so none may be the value of a single subject.
            most = min(_BINS, max(len(known) // SMALLEST_GROUP, 2))
            if len(values) > most and not category:
                reach = scipy.special.ndtri(np.clip(SMALLEST_GROUP / len(known), 0.005, 0.4))
                shares = scipy.special.ndtr(np.linspace(reach, -reach, most - 1))
                groups = np.maximum(shares * len(known) // SMALLEST_GROUP, 1).astype(int)
                edges = np.sort(known).take(SMALLEST_GROUP * groups - 1, mode="clip")
                bins = np.unique(np.searchsorted(edges, known), return_inverse=True)[1]
                values = np.bincount(bins, known) / np.bincount(bins)
            sizes = np.bincount(bins)
        shares = tuple((sizes / sizes.sum()).tolist())
        return cls(str(series.name), tuple(values.tolist()), shares, not (text or category))

    @cached_property
    def scores(self) -> Floats:
        """The (nodes + 1, any) scores. The last row is that of a blank, and is 0."""
        shares = np.array(self.shares)
        scores = np.eye(len(shares))
        if self.ordered:
            centred = self.values - shares @ np.array(self.values)
            standard = centred / (np.sqrt(shares @ centred**2) or 1)
            scores = np.column_stack([standard, scipy.special.ndtri(shares.cumsum() - shares / 2)])
        return np.pad(scores - shares @ scores, ((0, 1), (0, 0)))

    @property
    def text(self) -> bool:
        """Whether the values are labels."""
        return isinstance(self.values[0], str)

    def cells(self, series: pd.Series, problems: Problems) -> pd.Categorical | Floats:
        """Return a column's labels or numbers, missing where a cell is blank or invalid."""
        if self.text:
            return read_labels(series, problems, required=False, known=map(str, self.values))
        return read_numbers(from_words(series), problems, required=False)

    def nearest(self, cells: pd.Categorical | Floats) -> Ints:
        """Return each cell's node. That of a label which has none is `BLANK`."""
        if isinstance(cells, pd.Categorical):
            return match_labels(cells, [*map(str, self.values)])
        edges = np.add(self.values[:-1], self.values[1:]) / 2
        return np.where(np.isnan(cells), BLANK, np.searchsorted(edges, cells))


@dataclass(frozen=True)
class CovariateModel:
    """The `columns`, and for each its `coefficients`: a, and then the rows of B.

    The `cluster` may be the last column. It informs the others, and is never filled in itself.
    Rows of a table are (rows, columns) matrices of nodes.
    """

    columns: tuple[Nodes, ...]
    cluster: str | None = None
    coefficients: tuple[tuple[float, ...], ...] = ()

    @property
    def fillable(self) -> list[Nodes]:
        """The columns that may have blanks."""
        return [column for column in self.columns if column.name != self.cluster]

    @cached_property
    def _column_of_score(self) -> Ints:
        widths = [column.scores.shape[1] for column in self.columns]
        return np.repeat(np.arange(len(widths)), widths)

    def scores(self, nodes: Ints) -> Floats:
        """Return the (scores, rows) scores of all the columns."""
        each = zip(self.columns, nodes.T, strict=True)
        return np.vstack([column.scores.T.take(at, axis=1) for column, at in each])

    def log_posterior(self, j: int, nodes: Ints, scores: Floats, counts: Floats) -> LogDensity:
        """Return the log posterior of column j's coefficients, with its gradient."""
        column = self.columns[j]
        size = len(column.shares)
        counts = counts * (nodes[:, j] != BLANK)
        others = scores[self._column_of_score != j]
        seen = np.append(
            np.bincount(nodes[:, j] % size, counts, size),
            (scores[self._column_of_score == j] * counts) @ others.T,
        )
        precision = np.where(np.arange(len(seen)) < size, _LEVEL_SD, _SLOPE_SD) ** -2

        def at(coefficients: Floats) -> tuple[float, Floats]:
            odds = self._log_odds(j, coefficients, others)
            top = odds.max(axis=0)
            np.exp(np.subtract(odds, top, out=odds), out=odds)
            total = odds.sum(axis=0)
            weights = counts / total
            expected = np.append(odds @ weights, (column.scores[:-1].T @ odds * weights) @ others.T)
            pull = precision * coefficients
            value = (seen - pull / 2) @ coefficients - counts @ (top + np.log(total))
            return value, seen - expected - pull

        return at

    def fitted(self, nodes: Ints, counts: Floats, which: Iterable[int]) -> Self:
        """Return the model with the coefficients of the columns `which` at their modes."""
        # Evenly spaced rows of the sorted table, so that its own order does not matter.
        kept = np.lexsort(nodes.T)[:: -(-len(nodes) // _FITTED_ROWS)]
        scores = self.scores(nodes[kept])
        modes = {}
        for j in which:
            density = self.log_posterior(j, nodes[kept], scores, counts[kept])
            modes[j] = _mode(density, self.size(j))
        return self.with_coefficients(modes)

    def size(self, j: int) -> int:
        """Return the number of column j's coefficients."""
        its = self._column_of_score == j
        return len(self.columns[j].shares) + int(its.sum() * (~its).sum())

    def with_coefficients(self, changed: dict[int, Floats]) -> Self:
        """Return the model with other coefficients for some columns."""
        every = dict(enumerate(self.coefficients)) | {j: c.tolist() for j, c in changed.items()}
        return replace(self, coefficients=tuple(tuple(every[j]) for j in sorted(every)))

    def log_odds_of(self, nodes: Ints, blank: Bools) -> Callable[[dict[int, Floats]], Floats]:
        """Return the log probability of the `blank` cells' nodes, up to a constant for each row.

        It is a function of the coefficients of the columns that are to count.
        """
        # Two blanks of one row each have a coefficient for the other, so each counts by half.
        scores = self.scores(nodes) * np.where(blank.T[self._column_of_score], 0.5, 1)
        rows = [np.flatnonzero(cells) for cells in blank.T]
        others = [scores[np.ix_(self._column_of_score != j, some)] for j, some in enumerate(rows)]

        def at(coefficients: dict[int, Floats]) -> Floats:
            total = np.zeros(len(nodes))
            for j, of_column in coefficients.items():
                levels, slopes = self._split(j, of_column)
                node = nodes[rows[j], j]
                tilt = self.columns[j].scores.T.take(node, axis=1) * (slopes @ others[j])
                total[rows[j]] += levels[node] + tilt.sum(axis=0)
            return total

        return at

    def candidates(self, known: Ints, lacking: Bools, most: int) -> tuple[Ints, Ints, Floats]:
        """Return the ways to complete some rows: each one's row, nodes and log weight.

        A `lacking` row gets every combination of nodes, or a sample of `most` if it has several
        blanks that make more. Neither depends on the other rows. A complete row stays as it is.
        """
        blank = (known == BLANK) & lacking[:, None]
        choices = np.where(blank, [len(column.shares) for column in self.columns], 1)
        ways = choices.prod(axis=1, dtype=float)
        sampled = ways > np.maximum(most, choices.max(axis=1))
        sizes = np.where(sampled, most, ways).astype(int)
        check_candidates(sizes.sum())
        row = np.repeat(np.arange(len(known)), sizes)
        rank = np.arange(len(row)) - (np.cumsum(sizes) - sizes)[row]
        nodes, drawn = known[row], sampled[row]
        nodes[drawn] = self._gibbs(nodes[drawn], rank[drawn], most)
        listed = (blank & ~sampled[:, None])[row]
        for j in np.flatnonzero(listed.any(axis=0)):
            rank, digit = np.divmod(rank, choices[row, j])
            np.copyto(nodes[:, j], digit, where=listed[:, j])
        coefficients = dict(enumerate(map(np.array, self.coefficients)))
        return row, nodes, self.log_odds_of(nodes, listed)(coefficients)

    def _gibbs(self, nodes: Ints, rank: Ints, most: int) -> Ints:
        """Draw the blanks in turn, each given all else. Every row's `most` draws are stratified."""
        blank = nodes == BLANK
        shift = nodes @ np.random.default_rng(0).random(len(self.columns))
        scores = self.scores(nodes)
        for scan, j in product(range(_GIBBS_SCANS), np.flatnonzero(blank.any(axis=0)).tolist()):
            rng = np.random.default_rng([scan, j])
            its, rows = self._column_of_score == j, blank[:, j]
            odds = self._log_odds(j, np.array(self.coefficients[j]), scores[np.ix_(~its, rows)])
            reached = np.cumsum(np.exp(odds - odds.max(axis=0)), axis=0)
            uniform = (rng.permutation(most)[rank[rows]] / most + shift[rows] + rng.random()) % 1
            nodes[rows, j] = (reached < uniform * reached[-1]).sum(axis=0)
            scores[its] = self.columns[j].scores[nodes[:, j]].T
        return nodes

    def _split(self, j: int, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return column j's log share + a, and its B."""
        column = self.columns[j]
        levels, slopes = np.split(coefficients, [len(column.shares)])
        return levels + np.log(column.shares), slopes.reshape(column.scores.shape[1], -1)

    def _log_odds(self, j: int, coefficients: Floats, others: Floats) -> Floats:
        """Return column j's (nodes, rows) log odds, given the scores of the `others`."""
        levels, slopes = self._split(j, coefficients)
        odds = self.columns[j].scores[:-1] @ (slopes @ others)
        return np.add(odds, levels[:, None], out=odds)


def _mode(density: LogDensity, size: int) -> Floats:
    def depth(point: Floats) -> tuple[float, Floats]:
        value, gradient = density(point)
        return -value, -gradient

    options = {"ftol": 1e-7}
    return scipy.optimize.minimize(
        depth, np.zeros(size), jac=True, method="L-BFGS-B", options=options
    ).x
