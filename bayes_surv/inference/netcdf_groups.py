"""The parts of a fit as groups of a netCDF file, and back."""

import dataclasses
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr

from bayes_surv.core.arrays import Array
from bayes_surv.core.columns import column
from bayes_surv.core.labels import label_text
from bayes_surv.data.changes import Changes
from bayes_surv.data.episodes import Episodes
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates, Intervals, Subjects
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.tables.units import ORIGIN, dating_columns, with_fresh_record

_OUTCOMES = ["recorded", "time", "event", "entry", "follow_up", "pace"]
_COVARIATES = ["dependence", "stratum", "cluster", "renewal"]
_INTERVALS = [field.name for field in dataclasses.fields(Intervals)]
_EPISODES = [f"episode_{field.name}" for field in dataclasses.fields(Episodes)]


def of_subjects(subjects: Subjects) -> xr.Dataset:
    """Return the arrays that the model reads."""
    x = subjects.covariates
    arrays = {name: getattr(subjects, name) for name in [*_OUTCOMES, "head"]}
    arrays |= {name: getattr(x, name) for name in [*_COVARIATES, "count"]}
    arrays |= vars(subjects.intervals)
    by_hazard: dict[str, Iterable[tuple[int, Array]]] = {
        "design": enumerate(x.design),
        "cure": x.cure.items(),
        "life": x.life.items(),
        "groups": x.groups.items(),
    }
    if x.episodes is not None:
        arrays |= {f"episode_{name}": array for name, array in vars(x.episodes).items()}
    if changes := x.changes:
        arrays |= {"first_change": changes.first, "change_time": changes.time}
        by_hazard |= {"changing": enumerate(changes.columns), "moves": enumerate(changes.moves)}
    arrays |= {f"{name}_{k}": array for name, each in by_hazard.items() for k, array in each}
    # netCDF takes an axis of length 0 for one without a limit.
    return xr.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
            for name, array in arrays.items()
            if array is not None and array.size
        }
    )


def read_subjects(group: xr.DataTree, table: pd.DataFrame, resolved: ResolvedModel) -> Subjects:
    """Return the arrays that the model reads, from their group of the file."""
    stored = {name: values.to_numpy() for name, values in group.data_vars.items()}
    model, head, index = resolved.model, stored.get("head"), table.index
    if head is not None:
        index = pd.Index(column(table, model.subject).array[head])

    def read(name: str) -> Array:
        return stored.get(name, np.empty((len(index), 0)))

    hazards = range(len(model.hazards))
    changes = None
    if (time := stored.get("change_time")) is not None:
        columns = (stored.get(f"changing_{k}", np.empty(0, np.intp)) for k in hazards)
        moves = (stored.get(f"moves_{k}", np.empty((time.shape[1], 0))) for k in hazards)
        changes = Changes(stored["first_change"], time, tuple(columns), tuple(moves))
    dependence, stratum, cluster, renewal = map(read, _COVARIATES)
    x = Covariates(
        index,
        tuple(read(f"design_{k}") for k in hazards),
        dependence,
        stratum,
        cluster,
        renewal,
        resolved.encodings,
        cure={k: read(f"cure_{k}") for k in resolved.cures},
        life={k: read(f"life_{k}") for k in model.backgrounds},
        changes=changes,
        episodes=Episodes(*map(read, _EPISODES)) if model.recurrent else None,
        count=stored.get("count"),
        groups={k: read(f"groups_{k}") for k in hazards if resolved.encodings[k].groups},
    )
    intervals = Intervals(*map(read, _INTERVALS))
    return Subjects(x, intervals=intervals, head=head, **{name: read(name) for name in _OUTCOMES})


def of_diagnostics(diagnostics: Diagnostics) -> xr.Dataset:
    """Return each parameter's R-hat and effective sample sizes."""
    table = diagnostics.table.astype({"parameter": object})
    return xr.Dataset({name: ("element", table[name].to_numpy()) for name in table})


def read_diagnostics(group: xr.DataTree) -> pd.DataFrame:
    """Return each parameter's R-hat and effective sample sizes, from their group of the file."""
    return pd.DataFrame({name: values.to_numpy() for name, values in group.data_vars.items()})


def of_table(table: pd.DataFrame, names: Sequence[str]) -> xr.Dataset:
    """Return some columns of the fitted rows, as the bytes of a Parquet file."""
    columns = {}
    dating = dating_columns(table, [str(column(table, name).name) for name in names])
    for name in [*names, *dating]:
        series = _storable(column(table, name))
        columns[str(series.name)] = series.array
    # Row labels other than numbers may be people's names, and the model has no use for them.
    index = table.index.rename(None) if table.index.dtype.kind in "iu" else None
    saved = pd.DataFrame(columns, index)
    if dating:
        saved.attrs = {key: table.attrs[key] for key in (ORIGIN, "follow_up") if key in table.attrs}
    parquet = saved.to_parquet()
    return xr.Dataset({"parquet": ("byte", np.frombuffer(parquet, np.uint8))})


def read_table(group: Any) -> pd.DataFrame:
    """Return the fitted rows, from the bytes of a Parquet file in their group."""
    return with_fresh_record(pd.read_parquet(io.BytesIO(group["parquet"].to_numpy().tobytes())))


def _storable(series: pd.Series) -> pd.Series:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.remove_unused_categories()
        if isinstance(series.cat.categories, pd.IntervalIndex):  # Parquet has no such labels
            series = series.cat.rename_categories(label_text)
    elif isinstance(series.dtype, pd.IntervalDtype):
        series = series.astype("category").cat.rename_categories(label_text)
    try:
        pyarrow.array(series)
    except (pyarrow.ArrowException, OverflowError):  # mixed types, such as 1 and "yes"
        return series.astype(object).map(label_text, na_action="ignore").astype("str")
    return series
