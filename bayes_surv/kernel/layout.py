"""The data as the kernel reads them.

A term has a leg for each time at which it reads a margin. A copula's term has two, one for each
margin. An illness-death term has a third for the end of the stay after the first event, and on a
clock that runs forward a fourth for its start, which both read the third margin.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import float64, int64, uint32

from bayes_surv.core.arrays import Array

# The arrays of a record that compiled code reads, each with its type in numba.
Vector = Annotated[Array, float64[::1]]
Matrix = Annotated[Array, float64[:, ::1]]
IntVector = Annotated[Array, int64[::1]]
IntMatrix = Annotated[Array, int64[:, ::1]]
IndexVector = Annotated[Array, uint32[::1]]
IndexMatrix = Annotated[Array, uint32[:, ::1]]

# What a term says of a leg: nothing, that its event outlasts a time, or that it comes at one.
ABSENT, SURVIVES, EVENT = -1, 0, 1
# The predictors are the margins' log hazards, the link of tau, and the margins' log odds of cure.
LINK_PREDICTOR, CURE_PREDICTOR = 3, 4

# The settings: the copula, the places in p of its link and its shapes, the length of the results
# that a sum sets aside for each term, and that of all working rows.
COPULA, LINK_PLACE, SHAPES_PLACE, SET_ASIDE, ROOM = range(5)
# A margin's columns: its baseline's form, and the places in p, or -1, of its clusters' effects and
# of the first event's coefficient. Then, for effects that change with time: the number of
# periods or 0, the number of such effects, their place in p, and the first of them in `varying`.
FORM, CLUSTERS, ONSET, PERIODS, VARYING, DRIFT, FIRST_VARYING = range(7)
# Then its family of log time, and the place in p of its log odds of cure, or -1. For covariates
# that change: how many of `linked` are its own, and the first of them. Last, where the working rows
# of its periods or links start, and the length of one, or 0 if it has neither.
FAMILY, CURE, LINKED, FIRST_LINKED, STRETCH_ROWS, STRETCH_LENGTH = range(7, 13)
# Columns that are read alone: of `blocks`, `terms`, `coefficients`, `reach` and `links`.
FIRST_SUBJECT, TERM_COUNTS = 0, slice(3, 5)
FIRST_COLUMN, STATES = 0, 1
PREDICTOR = 2
FIRST_CUT, REACHED = 0, 1
LINK_COUNT = 1


class Layout(NamedTuple):
    """The data, and where the parameters lie in one vector p. Subjects are in the blocks' order.

    Attributes
    ----------
    settings, margins : ndarray
        As named above.
    coefficients : ndarray
        Per coefficient: its place, its row of `design`, and the predictor that it acts on. Those
        of the link come last.
    blocks : ndarray
        Per block: its first subject, its size, its first term, the terms of the record, those for
        entry that follow them, its first run, its runs, and its copies. A block of few subjects
        with many terms holds each subject that many times over, and the copies share the terms out.
    terms : ndarray
        Per block and term: its first column in the arrays of times, and what it says of each leg.
    rows : ndarray
        Each subject's or copy's row in the data.
    runs : ndarray
        Per run of subjects in one block and one cluster: that cluster, and where in its block the
        run starts and stops.
    place, position : ndarray
        (legs, columns) times, as `kernel.baselines` reads them.
    factor : ndarray
        Per column, the signed weight of its term in the sum.
    design : ndarray
        The distinct columns of all design matrices, as rows.
    curve : ndarray
        The table that gives theta, for a copula that needs one.
    onset : ndarray
        Per column, the term for the time of the first event, if the model has one.
    stretch : ndarray
        (legs, columns) places in the working rows of the period or the link that holds each time.
    reach : ndarray
        Per block and margin: the first of the columns that hold its cuts, and for each period how
        many of the block's first subjects include all who reach it.
    varying : ndarray
        The rows of `design` whose effects change.
    by_cluster : ndarray
        As `coefficients`, for the first cluster's own effects. Each further cluster's follow them.
    groups, grouped : ndarray
        The (terms, subjects) places of the group effects, and the margin on which each term acts.
    counts, constant : ndarray
        How many identical subjects each stands for, and the log weights of its lone terms.
    links : ndarray
        Per block and margin: its first link, their number, and their place in `link_design`.
    linked : ndarray
        Per coefficient that acts on links: its place, and whether it has one for each period.
    link_place, link_position, link_period, link_joined : ndarray
        Per link: its start, its period, and 1 if it follows another link of its chain.
    link_design : ndarray
        Per block and margin, a (coefficients, links) matrix.
    """

    settings: IntVector
    margins: IntMatrix
    coefficients: IntMatrix
    blocks: IntMatrix
    terms: IntMatrix
    rows: IndexVector
    runs: IndexMatrix
    place: IndexMatrix
    position: Matrix
    factor: Vector
    design: Matrix
    curve: Vector
    onset: Vector
    stretch: IndexMatrix
    reach: IntMatrix
    varying: IntVector
    by_cluster: IntMatrix
    groups: IndexMatrix
    grouped: IntVector
    counts: Vector
    constant: Vector
    links: IntMatrix
    linked: IntMatrix
    link_place: IndexVector
    link_position: Vector
    link_period: IndexVector
    link_joined: Vector
    link_design: Vector


def array_types(record: type) -> dict[str, Any]:
    """Return the numba type of each array of a named tuple."""
    return {name: hint.__metadata__[0] for name, hint in record.__annotations__.items()}


def as_record[Record](record: type[Record], **arrays: Any) -> Record:
    """Return the named tuple of the `arrays`, contiguous and typed. Any other is empty."""
    typed = {}
    for name, kind in array_types(record).items():
        array = np.ascontiguousarray(arrays.get(name, []), kind.dtype.name)
        # An empty list is also a matrix without rows.
        typed[name] = array.reshape(0, 0) if array.ndim < kind.ndim else array
    return record(**typed)
