"""The joint distribution of the covariates, from which blanks take their values.

Each column is reduced to a few nodes: its levels, or the means of up to 20 bins of its numbers.
Given the other columns, whose scores are f, a column is at node k with a probability

    P(k | f) proportional to share_k exp(a_k + s_k' B f).

A number's scores s_k are its standard and its normal score, which differ if it is skewed. A
category's are its centred indicators. That is logistic regression for a flag, and multinomial
regression for a category. For a number it includes linear regression, but leaves the shape of the
distribution free. No value is ever imputed outside the range of those that were seen.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import pandas as pd
import scipy

from bayes_surv.core.arrays import Bools, Floats, Ints, ranges
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import match_labels, read_labels
from bayes_surv.core.limits import MAX_IMPUTING_COEFFICIENTS, SMALLEST_GROUP, check_candidates
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.factors import from_words, holds_labels

#: The node of a cell that has no value.
BLANK = -1
_BINS = 20
# The prior SDs of a and of B. Two numbers can be nearly collinear, which takes a large slope. With
# a category or a flag the prior is firmer, as it is all that is known of a group that never
# measured a column.
_LEVEL_SD, _NUMBERS_SD, _CATEGORY_SD = 10.0, 3.0, 1.0
_FITTED_ROWS = 5_000
# The size of the sample that stands for a row's several blanks. A large fit shares a total out.
_SAMPLE, _LEAST_SAMPLE, _ALL_SAMPLES = 160, 20, 200_000
_GIBBS_SCANS = 4
_ROWS_AT_ONCE = 4096  # whose odds fit in the processor's cache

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

    The columns of `groups`, such as clusters, come last. They only inform the others.
    Rows of a table are (rows, columns) matrices of nodes.
    """

    columns: tuple[Nodes, ...]
    groups: tuple[str, ...] = ()
    coefficients: tuple[tuple[float, ...], ...] = ()

    @property
    def fillable(self) -> list[Nodes]:
        """The columns that may have blanks."""
        return [column for column in self.columns if column.name not in self.groups]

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
        node = nodes[:, j]
        counts = counts * (node != BLANK)
        its = self._column_of_score == j
        others = scores[~its]
        seen = np.append(np.bincount(node % size, counts, size), (scores[its] * counts) @ others.T)
        ordered = np.array([one.ordered and len(one.values) > 2 for one in self.columns])
        ordered = ordered[self._column_of_score]
        slope_sds = np.where(np.outer(ordered[its], ordered[~its]), _NUMBERS_SD, _CATEGORY_SD)
        precision = np.append(np.full(size, _LEVEL_SD), slope_sds) ** -2

        def at(coefficients: Floats) -> tuple[float, Floats]:
            pull = precision * coefficients
            value, gradient = (seen - pull / 2) @ coefficients, seen - pull
            for part in _parts(len(nodes)):
                given, count = others[:, part], counts[part]
                top, odds = self._odds(j, coefficients, given)
                total = odds.sum(axis=0)
                weights = count / total
                value -= count @ (top + np.log(total))
                means = column.scores[:-1].T @ odds * weights
                gradient -= np.append(odds @ weights, means @ given.T)
            return value, gradient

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

    def check_size(self, nodes: Ints) -> None:
        """Refuse a column with blanks among the `nodes`, if it has too many coefficients."""
        for j, column in enumerate(self.fillable):
            if (size := self.size(j)) > MAX_IMPUTING_COEFFICIENTS and BLANK in nodes[:, j]:
                raise DataError(
                    f"Imputing {column.name!r} takes {size:,} coefficients, and the limit is "
                    f"{MAX_IMPUTING_COEFFICIENTS:,}. Merge some levels of the categories."
                )

    def with_coefficients(self, changed: dict[int, Floats]) -> Self:
        """Return the model with other coefficients for some columns."""
        every = dict(enumerate(self.coefficients)) | {j: c.tolist() for j, c in changed.items()}
        return replace(self, coefficients=tuple(tuple(every[j]) for j in sorted(every)))

    def log_odds_of(
        self, nodes: Ints, blank: Bools, dtype: type = float
    ) -> Callable[[Mapping[int, Floats]], Floats]:
        """Return the log probability of the `blank` cells' nodes, up to a constant for each row.

        It is a function of the coefficients of the columns that are to count.
        """
        # Two blanks of one row each have a coefficient for the other, so each counts by half.
        halves: Floats = self.scores(nodes).astype(dtype)
        np.divide(halves, 2, out=halves, where=blank.T[self._column_of_score])
        imputed = np.where(blank, nodes, BLANK).T.copy()

        def at(coefficients: Mapping[int, Floats]) -> Floats:
            total = np.zeros(len(nodes))
            for j, of_column in coefficients.items():
                its = self._column_of_score == j
                levels, slopes = self._split(j, of_column)
                padded: Floats = np.zeros((len(slopes), len(its)), dtype)
                padded[:, ~its] = 2 * slopes
                for part in _parts(len(nodes)):
                    tilt = (halves[its, part] * (padded @ halves[:, part])).sum(axis=0)
                    node = imputed[j, part]
                    total[part] += (levels[node] + tilt) * (node != BLANK)
            return total

        return at

    def candidates(self, known: Ints, lacking: Bools, fitting: bool) -> tuple[Ints, Ints, Floats]:
        """Return the ways to complete some rows: each one's row, nodes and log weight.

        A `lacking` row gets every combination of nodes, or a sample if it has several blanks that
        make too many. For `fitting`, each row has a sample of its own, so that the errors average
        out. For a prediction, the sample depends on nothing but the row.
        """
        blank = (known == BLANK) & lacking[:, None]
        sharing = fitting * (blank.sum(axis=1) > 1).sum() + 1
        most = np.clip(_ALL_SAMPLES // sharing, _LEAST_SAMPLE, _SAMPLE)
        choices = np.where(blank, [len(column.shares) for column in self.columns], 1)
        ways = choices.prod(axis=1, dtype=float)
        sampled = ways > np.maximum(most, choices.max(axis=1))
        sizes = np.where(sampled, most, ways).astype(int)
        check_candidates(sizes.sum())
        row, rank = ranges(0, sizes)
        nodes, drawn = known[row], np.flatnonzero(sampled[row])
        for part in _parts(len(drawn)):
            some = drawn[part]
            nodes[some] = self._gibbs(nodes[some], row[some] * fitting + 1, rank[some], most)
        listed = (blank & ~sampled[:, None])[row]
        coefficients = {}
        for j in np.flatnonzero(listed.any(axis=0)).tolist():
            coefficients[j] = np.array(self.coefficients[j])
            rank, digit = np.divmod(rank, choices[row, j])
            np.copyto(nodes[:, j], digit, where=listed[:, j])
        return row, nodes, self.log_odds_of(nodes, listed)(coefficients)

    def _gibbs(self, nodes: Ints, stream: Ints, rank: Ints, most: int) -> Ints:
        """Draw the blanks in turn, each given all else. Every row's `most` draws are stratified."""
        blank = nodes == BLANK
        scores = self.scores(nodes)
        for scan, j in product(range(_GIBBS_SCANS), np.flatnonzero(blank.any(axis=0)).tolist()):
            rng = np.random.default_rng([scan, j])
            node = nodes[:, j]
            its = self._column_of_score == j
            _, odds = self._odds(j, np.array(self.coefficients[j]), scores[~its])
            reached = np.tri(len(odds)) @ odds
            uniform = (rng.permutation(most)[rank] / most + stream * rng.random()) % 1
            np.copyto(node, (reached < uniform * reached[-1]).sum(axis=0), where=blank[:, j])
            scores[its] = self.columns[j].scores[node].T
        return nodes

    def _split(self, j: int, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return column j's log share + a, and its B."""
        column = self.columns[j]
        size = len(column.shares)
        levels, slopes = coefficients[:size], coefficients[size:]
        return levels + np.log(column.shares), slopes.reshape(column.scores.shape[1], -1)

    def _odds(self, j: int, coefficients: Floats, others: Floats) -> tuple[Floats, Floats]:
        """Return each row's greatest log odds in column j, and all (nodes, rows) odds against it.

        `others` are the other columns' scores.
        """
        levels, slopes = self._split(j, coefficients)
        odds = self.columns[j].scores[:-1] @ (slopes @ others)
        odds += levels[:, None]
        top = odds.max(axis=0)
        odds -= top
        return top, np.exp(odds, out=odds)


def _parts(rows: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]


def _mode(density: LogDensity, size: int) -> Floats:
    def depth(point: Floats) -> tuple[float, Floats]:
        value, gradient = density(point)
        return -value, -gradient

    options = {"ftol": 1e-6}
    return scipy.optimize.minimize(
        depth, np.zeros(size), jac=True, method="L-BFGS-B", options=options
    ).x
