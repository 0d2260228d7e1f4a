"""Whom the rows of an endpoint's outside counts stand for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import column, find_columns, is_among
from bayes_surv.core.errors import DataError, errors_led_by
from bayes_surv.data.design import Encoding
from bayes_surv.data.life import Life
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.external import COUNTS, External
from bayes_surv.spec.model import Model

# So many fitted rows stand in for a covariate that the counts lack.
_STAND_INS = 1_000


@dataclass(frozen=True)
class Outside:
    """One row of outside counts, encoded. Covariates that it lacks are averaged.

    Attributes
    ----------
    endpoint, row : int
        The positions of the endpoint, and of the row in its table.
    design, dependence, cure, stratum, renewal
        As in `Covariates`, for one row.
    expected : float
        The general population's chance to survive the period; 1 without a life table.
    """

    endpoint: int
    row: int
    design: tuple[tuple[float, ...], ...]
    dependence: tuple[float, ...]
    cure: dict[int, tuple[float, ...]]
    stratum: tuple[int, ...]
    renewal: tuple[float, ...]
    expected: float


def _lacking(external: External, needed: Sequence[str]) -> list[str]:
    """Return the `needed` columns that some outside counts do not give."""
    table = external.table.drop(columns=list(COUNTS))
    return [name for name in dict.fromkeys(needed) if not find_columns(table, name)]


def describe_outside(model: Model, used: Sequence[str]) -> list[str]:
    """Return a sentence for each endpoint whose outside counts lack some of the `used` columns."""
    return [
        f"The outside counts of {endpoint.name} do not give {', '.join(absent)}, and are taken to "
        "be of subjects at the study's average."
        for endpoint in model.endpoints
        if endpoint.external and (absent := _lacking(endpoint.external, used))
    ]


def encode_outside(
    model: Model, frame: pd.DataFrame, read: Callable[[pd.DataFrame], Covariates], used: list[str]
) -> tuple[Outside, ...]:
    """Return every row of outside counts. `read` encodes the `used` columns of rows."""
    found = []
    for k, endpoint in enumerate(model.endpoints):
        if endpoint.external is None:
            continue
        table = endpoint.external.table
        absent = _lacking(endpoint.external, used)
        labels = [name for e in model.endpoints for name in (*e.strata_columns, e.renewal)]
        for name in absent:
            if is_among(name, filter(None, labels)):
                raise DataError(
                    f"The outside counts need the column {name!r}, which has no average."
                )
        spaced = np.unique(np.linspace(0, len(frame) - 1, _STAND_INS).astype(int))
        stand_ins = pd.DataFrame({name: column(frame, name).iloc[spaced].array for name in absent})
        stand_ins = stand_ins if absent else pd.DataFrame(index=[0])
        for row in range(len(table)):
            given = {name: column(table, name).iloc[row] for name in used if name not in absent}
            with errors_led_by(f"Row {row} of the outside counts is invalid. "):
                x = read(stand_ins.assign(**given).set_axis([row] * len(stand_ins)))
            found.append(_averaged(model, k, row, x, endpoint.external.counts[:2, row]))
    return tuple(found)


def outside_covariates(rows: Sequence[Outside], encodings: tuple[Encoding, ...]) -> Covariates:
    """Return the covariates of the rows, which belong to no cluster."""
    return Covariates(
        pd.RangeIndex(len(rows)),
        tuple(np.array([row.design[k] for row in rows], float) for k in range(len(encodings))),
        np.array([row.dependence for row in rows], float),
        np.array([row.stratum for row in rows], np.intp).T,
        np.full(len(rows), -1),
        np.array([row.renewal for row in rows], float).T,
        encodings,
        cure={k: np.array([row.cure[k] for row in rows], float) for k in rows[0].cure},
    )


def _averaged(model: Model, k: int, row: int, x: Covariates, period: Floats) -> Outside:
    def mean(matrix: Floats) -> tuple[float, ...]:
        return tuple(matrix.mean(axis=0).tolist())

    expected = 1.0
    for j, table in model.backgrounds.items():
        if j == k or model.is_forestalled(k):
            life = Life.of(table, x.life[j]).over_time()
            at_start, at_stop = np.exp(-life.cumulative(period)).mean(axis=0)
            if at_stop == 0:
                raise DataError(f"Row {row} of the outside counts ends after the age of 120.")
            expected *= float(at_stop / at_start)
    return Outside(
        k,
        row,
        tuple(map(mean, x.design)),
        mean(x.dependence),
        {j: mean(matrix) for j, matrix in x.cure.items()},
        tuple(x.stratum[:, 0].tolist()),
        tuple(x.renewal[:, 0].tolist()),
        expected,
    )
