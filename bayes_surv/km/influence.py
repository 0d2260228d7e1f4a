"""Infinitesimal jackknife variances, without a subjects-by-times matrix.

For each estimator here, the derivative with respect to subject i's weight has the form

    U_i(t) = jump_i [exit_i <= t] - sum of rate(s) over the times s <= t at which i is at risk.

It is constant after the exit, and before it depends on i only through the entry. So sums of
products over subjects follow from a few running sums.
"""

from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.km.risk_table import RiskTable, sum_at_risk


class Influence(NamedTuple):
    """The `jump` of each subject and the `rate` at each row of a risk table."""

    jump: Floats
    rate: Floats


def of_hazards(risk: RiskTable, factor: Floats) -> Influence:
    """Return the influence on the running sum of factor(s) * at_risk(s) * hazard(s).

    With at_risk held fixed, a subject moves each term by factor * (event - hazard).
    """
    return Influence(factor[risk.exit_row] * risk.sample.event, factor * risk.hazard)


def covariance(risk: RiskTable, one: Influence, other: Influence, robust: bool) -> Floats:
    """Return the sum over subjects of m_i U_i(t) V_i(t) at each row.

    m is the squared weight if `robust` (sampling weights), else the weight (counts of rows).
    """
    first = risk.entry_row
    last = risk.exit_row
    rows = len(risk.time)
    weight = risk.sample.weights
    mass = weight**2 if robust else weight
    u, v = (np.r_[0, np.cumsum(influence.rate)] for influence in (one, other))
    u_entry = u[first]
    v_entry = v[first]
    u = u[1:]
    v = v[1:]
    final = (one.jump + u_entry - u[last]) * (other.jump + v_entry - v[last])

    def followed(values: Floats) -> Floats:
        # Summed from the start, so that subjects who enter later leave no rounding error.
        return np.cumsum(np.bincount(first, values, rows) - np.bincount(last, values, rows))

    total = np.cumsum(np.bincount(last, mass * final, rows))
    total += u * v * sum_at_risk(first, last, mass, rows)
    if risk.sample.entry is not None:
        total += followed(mass * u_entry * v_entry)
        total -= u * followed(mass * v_entry) + v * followed(mass * u_entry)
    # A true 0 comes out as rounding error, which a square root would blow up to 1e-8.
    size = np.cumsum(np.bincount(last, mass * np.abs(one.jump * other.jump), rows))
    return np.where(np.abs(total) > 1e-13 * size, total, 0)


def variance(risk: RiskTable, factor: Floats, robust: bool) -> Floats:
    """Return the variance of the running sum that `of_hazards` describes, at each row."""
    influence = of_hazards(risk, factor)
    return np.maximum(covariance(risk, influence, influence, robust), 0)
