"""Feeding the compiled loop, for large predictions under piecewise-constant baselines."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.copulas.clayton import Clayton
from bayes_surv.components.copulas.independence import Independence
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.margins import Effects, Values, baseline_parameters
from bayes_surv.model.on_calendar import OnCalendar
from bayes_surv.model.timeline import Summing
from bayes_surv.spec.model import Model


def suits_the_loop(model: Model, x: Covariates) -> bool:
    """Tell whether the loop has these rows' model. Any other runs the same formulas in NumPy."""
    plain = all(
        type(hazard.baseline) is Piecewise and not (hazard.has_tve or hazard.cure)
        for hazard in model.hazards
    )
    others = (
        model.recurrent
        or model.illness_death
        or model.backgrounds
        or x.changes
        or x.waning
        or x.ratios is not None
    )
    return plain and not others and type(model.copula) in (Clayton, Independence)


def loop_tables(model: Model, values: Values) -> dict[str, Floats]:
    """Return each baseline's cumulative hazard at the start of its pieces, as further values."""
    return {
        f"reached {k}": hazard.baseline.before(baseline_parameters(model, k, values))  # type: ignore[attr-defined]
        for k, hazard in enumerate(model.hazards)
    }


def compiled_shares(
    joint: Any, values: Values, times: list[Floats], ill: bool, summing: Summing | None
) -> Callable[[Effects], tuple[Floats, Floats]]:
    """Return the log-likelihood of lasting to the first of some times, and the shares left later.

    `times` are each endpoint's (rows, times). The `ill` had their first event at its time. The
    log-likelihood leaves out what no cluster's effect changes.
    """
    from bayes_surv.kernel.prediction import loop  # This loads numba.

    rows, draws = len(times[0]), len(values["reached 0"])

    def by_row(array: Array) -> Floats:
        return np.ascontiguousarray(array if len(array) == rows else array.repeat(rows, axis=0))

    # With one endpoint, the first hazard is the same one at time 0.
    tables, linear, which = [], [], (0, len(times) - 1)
    for k, time in zip(which, [0 * times[0], *times][-2:], strict=True):
        margin = joint.margins[k]
        inner: Any = margin.inner if isinstance(margin, OnCalendar) else margin
        if inner is not margin and time.any():  # Each kind of row has a cell for each of its times.
            H0, kind = margin.baselines(time)
            cell = kind[:, None] * time.shape[1] + np.arange(time.shape[1])
            levels, into = (H0, H0), np.zeros(time.shape)
        else:
            piece, into = inner.baseline.locate(time)
            cell = inner.stratum * len(inner.baseline.starts) + piece
            levels = (values[f"reached {k}"], inner.parameters["hazard"])
        reached, rate = (
            np.require(level.reshape(draws, -1).T, requirements=["C", "W"]) for level in levels
        )
        tables.append((reached, rate, cell, into))
        linear.append(inner.linear)
    dependent = joint.theta.ndim == 3 and (ill or times[0].any())  # C(1, v) is v.
    thetas = by_row(joint.theta[..., 0].T) if dependent else np.empty((rows, 0))
    weights, stops = map(by_row, summing or (np.empty((1, 0, 0)), np.empty((1, 0), int)))
    shape = (stops.shape[1], weights.shape[1]) if summing else (times[0].shape[1] - 1, 1)

    def given(effects: Effects) -> tuple[Floats, Floats]:
        logs = np.empty((2, rows, draws))
        for k, of_rows, log_ratio in zip(which, linear, logs, strict=True):
            np.add(of_rows, effects[k], out=log_ratio.T[..., None])
        first, last = (
            loop.HazardTable(ratio, *table) for ratio, table in zip(logs, tables, strict=True)
        )
        out, work = np.zeros((rows, 1 + shape[0], shape[1], draws)), np.empty((4 + shape[1], draws))
        loop.sums()((first, last, thetas, ill, weights, stops, work, out))
        out = out.transpose(3, 0, 1, 2)
        now = out[:, :, :1, :1] + effects[0][..., None] if ill else out[:, :, :1, :1]
        return (now, out[:, :, 1:]) if summing else (now[..., 0], out[:, :, 1:, 0])

    return given
