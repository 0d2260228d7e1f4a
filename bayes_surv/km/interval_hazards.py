"""The hazards that maximise the likelihood of interval-censored times, and their variance.

Time is cut into cells, and cell j adds a_j >= 0 to the cumulative hazard H. With c_j subjects known
to have outlasted cell j, and w_i whose event came in the cells from start_i up to stop_i,

    log L = sum over i of w_i log(1 - exp(H[start_i] - H[stop_i])) - sum over j of c_j a_j

This is concave with or without delayed entry, so the Kuhn-Tucker conditions identify the maximum.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.errors import DataError
from bayes_surv.km.risk_table import sum_at_risk

# How far a gradient, as a share of its cell's survivors, may be from the Kuhn-Tucker conditions.
_TOLERANCE = 1e-9
# A gradient, or a hazard's effect on it, below this share cannot be told from 0.
_NEGLIGIBLE = 1e-6
_MOST_ROUNDS = 500
_MOST_KNOTS = 2000


@dataclass(frozen=True, eq=False)
class IntervalLikelihood:
    """The counts in the likelihood.

    Attributes
    ----------
    survivors : ndarray
        c, which is positive in every cell.
    start, stop, weight : ndarray
        For each distinct interval, its first cell, the cell after its last, and w.
    """

    survivors: Floats
    start: Ints
    stop: Ints
    weight: Floats

    @classmethod
    def of(cls, survivors: Floats, start: Ints, stop: Ints, weight: Floats) -> Self:
        """Count the intervals that hold the same cells together."""
        edges = len(survivors) + 1
        pairs, which = np.unique(start * edges + stop, return_inverse=True)
        return cls(survivors, pairs // edges, pairs % edges, np.bincount(which, weight))

    def only(self, kept: Bools) -> Self:
        """Return the likelihood in which the other cells have no hazard."""
        position = np.cumulative_sum(kept, include_initial=True)
        return self.of(self.survivors[kept], position[self.start], position[self.stop], self.weight)

    def by_interval(self, values: Floats) -> Floats:
        """Sum the cells' `values` over each interval."""
        total = np.cumulative_sum(values, include_initial=True)
        # A difference of sums would lose the digits of one small cell.
        single = self.stop == self.start + 1
        return np.where(single, values[self.start], total[self.stop] - total[self.start])

    def by_cell(self, values: Floats) -> Floats:
        """Sum the intervals' `values` over those that hold each cell."""
        return sum_at_risk(self.start, self.stop, values, len(self.survivors))

    def derivatives(self, a: Floats) -> tuple[Floats, Floats]:
        """Return the gradient of log L in each cell, and the curvature of each interval's term."""
        odds = _odds_of_surviving(self.by_interval(a))
        return self.by_cell(self.weight * odds) - self.survivors, self.weight * odds * (1 + odds)

    def gain(self, a: Floats, step: Floats) -> float:
        """Return the rise of log L from `a` to `a + step`, exact however small it is."""
        if (self.by_interval(a + step) <= 0).any():
            return -np.inf
        odds = _odds_of_surviving(self.by_interval(a))
        with np.errstate(all="ignore"):
            terms = np.log1p(-np.expm1(-self.by_interval(step)) * odds)
        return float(self.weight @ terms - self.survivors @ step)

    def information(self, curvature: Floats) -> Any:
        """Return the sparse information matrix of H at the cells' edges, the first edge too."""
        edges = len(self.survivors) + 1
        links = scipy.sparse.coo_array((curvature, (self.start, self.stop)), (edges, edges))
        return scipy.sparse.csgraph.laplacian(links + links.T).tocsr()


def maximise(cells: IntervalLikelihood) -> Floats:
    """Return the hazard a of each cell.

    Each round takes a step of the iterative convex minorant algorithm, which finds the cells that
    have any hazard, and then a Newton step among those cells.
    """
    if not len(cells.survivors):
        return np.empty(0)
    # Spread each event evenly over its cells. For exact times that is Kaplan-Meier already.
    events = cells.by_cell(cells.weight / (cells.stop - cells.start))
    later = cells.by_cell(cells.weight) - events
    a = np.log1p(events / (cells.survivors + later / 2))
    for _ in range(_MOST_ROUNDS):
        gradient, curvature = cells.derivatives(a)
        violation = np.where(a > 0, abs(gradient), gradient) / cells.survivors
        if violation.max() < _TOLERANCE:
            return np.where(a * cells.by_cell(curvature) > _NEGLIGIBLE * cells.survivors, a, 0)
        a = _climb(cells, a, _minorant_step(cells, a, gradient, curvature))
        active = a > 0
        support = cells.only(active)
        a[active] = _climb(support, a[active], _newton_step(support, a[active]))
    raise DataError(
        "Turnbull's estimate did not converge. Round the times to fewer digits, and try again."
    )


def undecided(cells: IntervalLikelihood, a: Floats) -> tuple[Bools, Bools]:
    """Return the cells that may have a hazard at a maximum, and those after which H is not unique.

    Only delayed entry gives the latter: where no chain of intervals leads back to time 0, H can
    shift at no cost to the likelihood.
    """
    gradient, _ = cells.derivatives(a)
    possible = (a > 0) | (gradient > -_NEGLIGIBLE * cells.survivors)
    support = cells.only(possible)
    links = support.information(support.weight)
    _, part = scipy.sparse.csgraph.connected_components(links)
    return possible, part[1:] != part[0]


def variance(cells: IntervalLikelihood, a: Floats) -> Floats:
    """Return the variance of H after each cell: the inverse of the observed information.

    Cells without a hazard are held at 0. Past `_MOST_KNOTS` cells, the matrix is inverted at that
    many knots and interpolated, on a scale that still gives Greenwood's sum for exact times.
    """
    active = a > 0
    if not active.any():
        return np.zeros(len(a))
    support = cells.only(active)
    _, curvature = support.derivatives(a[active])
    precision = support.by_cell(curvature)
    information = support.information(curvature)
    scale: Floats = np.cumulative_sum(1 / precision, include_initial=True)
    chosen = np.linspace(0, len(precision), min(len(scale), _MOST_KNOTS)).round().astype(int)
    knots: Floats = scale[chosen]
    basis = scipy.interpolate.BSpline.design_matrix(scale, np.r_[0, knots, knots[-1]], 1)
    coarse = (basis.T @ information @ basis).toarray()[1:, 1:]
    # The ridge keeps the matrix invertible where H is not unique.
    np.fill_diagonal(coarse, coarse.diagonal() * (1 + 1e-14) + 1e-14)
    result: Floats = np.interp(scale, knots, np.r_[0, abs(np.linalg.inv(coarse).diagonal())])
    if len(knots) < len(scale):
        # Interpolation misses how freely hazard moves between two cells that intervals share.
        alone = np.maximum(information.diagonal()[1:], 1e-14)
        result[1:] += 1 / alone - 1 / (precision + np.r_[precision[1:], 0])
    return result[np.cumsum(active)]


def _odds_of_surviving(H: Floats) -> Floats:
    return np.exp(-H) / -np.expm1(-H)


def _minorant_step(
    cells: IntervalLikelihood, a: Floats, gradient: Floats, curvature: Floats
) -> Floats:
    """Return Newton's step in H with a diagonal Hessian, projected so that H never falls."""
    edges = len(a) + 1
    diagonal = np.bincount(cells.start, curvature, edges)
    diagonal += np.bincount(cells.stop, curvature, edges)
    # With delayed entry, log L can be linear in H at an edge.
    diagonal = diagonal[1:] + 1e-3 * cells.survivors
    target = np.cumsum(a) - np.diff(gradient, append=0) / diagonal
    H = np.maximum(scipy.optimize.isotonic_regression(target, weights=diagonal).x, 0)
    return np.diff(H, prepend=0) - a


def _newton_step(cells: IntervalLikelihood, a: Floats) -> Floats:
    """Return Newton's step by conjugate gradients, which need no matrix."""
    gradient, curvature = cells.derivatives(a)
    # A cell that is falling fast for its size gets a shorter step, and so stays near its bound.
    damping = abs(gradient) / a
    shape = (len(a), len(a))
    hessian = scipy.sparse.linalg.LinearOperator(
        shape, lambda v: cells.by_cell(curvature * cells.by_interval(v)) + damping * v, dtype=float
    )
    scaling = scipy.sparse.diags_array(1 / (cells.by_cell(curvature) + damping))
    with np.errstate(all="ignore"):
        step, _ = scipy.sparse.linalg.cg(hessian, gradient, rtol=1e-4, maxiter=50, M=scaling)
    return np.nan_to_num(step)


def _climb(cells: IntervalLikelihood, a: Floats, step: Floats) -> Floats:
    """Return `a` moved by `step`, halved until the likelihood rises, and kept from below 0."""
    for _ in range(30):
        allowed = np.maximum(step, -a)
        if cells.gain(a, allowed) > 0:
            return a + allowed
        step = step / 2
    return a
