"""Changing covariates as the kernel's links: for each block and margin, a chain a subject."""

from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.data.subjects import Covariates

# Sorts a chain's start before every change, also one that came before a reset clock's origin.
_START = -1e300


class Chains(NamedTuple):
    """The links of some chains, one chain after another.

    Attributes
    ----------
    row, time, period : ndarray
        Each link's row in the data, the time at which it starts, and its period of any drift.
    joined : ndarray
        Whether it follows another link of its chain.
    design : ndarray
        (columns, links): the changing columns less their first values, then the drifting ones.
    holding : ndarray
        The link in which each of the asked times lies.
    """

    row: Ints
    time: Floats
    period: Ints
    joined: Bools
    design: Floats
    holding: Ints


def chains(
    x: Covariates, k: int, cuts: Floats, rows: Ints, origin: Floats, chain: Ints, times: Floats
) -> Chains:
    """Return hazard k's chains of the `rows`, on clocks set at `origin`, as far as `times` need.

    `chain` says to which chain each of the `times` belongs.
    """
    assert x.changes is not None
    changes = x.changes.take(rows)
    until = np.zeros(len(rows))
    np.maximum.at(until, chain, times)

    # A link begins at a chain's start, at a cut or at a change. Complex numbers sort by their real
    # part first, which here is the chain.
    changed = changes.owner
    at_changes = changed + 1j * (changes.time[k] - origin[changed])
    fixed = np.add.outer(np.arange(len(rows)), 1j * np.append(_START, cuts))
    links = np.sort(np.append(fixed, at_changes), kind="stable")
    owner = links.real.astype(np.intp)
    needed = links.imag < until[owner]
    links, owner = links[needed], owner[needed]
    time, row = links.imag, rows[owner]

    moves = changes.moved(k, owner, np.searchsorted(at_changes, links, "right"))
    varying = list(x.encodings[k].varying) if len(cuts) else []
    drifting = x.design[k][np.ix_(row, varying)]
    drifting = drifting + moves @ np.equal.outer(changes.columns[k], varying)
    design = np.hstack([moves, drifting]).T
    period = np.searchsorted(cuts, time, "right")
    holding = np.searchsorted(links, chain + 1j * times) - 1
    return Chains(row, np.maximum(time, 0), period, time > _START, design, holding)
