"""The groups of subjects within which curves are checked."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.rounding import coarse
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.inference.fitted import FittedModel

OVERALL = "overall"
_MOST_GROUPS = 40
_LEAST_SUBJECTS = 10
# Numbers with more distinct values than this go into quartiles; whole numbers may be codes.
_FEW_NUMBERS = 6
_FEW_CODES = 30


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of the subjects. `codes` is the partition before small groups are pooled."""

    name: str
    rows: dict[str, Ints]
    codes: Ints


def groupings(fitted: FittedModel, by: Any) -> list[Grouping]:
    """Return everyone, the clusters, and the groups of each column or Series in `by`."""
    table = fitted.data.table
    cluster = fitted.data.subjects.covariates.cluster
    found = [_pooled(OVERALL, np.zeros(len(table), int), ["all"])]
    if fitted.model.cluster is not None:
        name = f"{OVERALL}'" if fitted.model.cluster == OVERALL else fitted.model.cluster
        clusters = _pooled(name, cluster, list(fitted.resolved.clusters))
        if len(clusters.rows) > 1:
            found.append(clusters)
    if by is None:
        return found
    several = isinstance(by, list | tuple) and len(by) != len(table)
    for own in by if several else [by]:
        if not (isinstance(own, str) and own in [grouping.name for grouping in found[1:]]):
            series = _aligned(own, table)
            name = str(series.name or "group")
            while name in [grouping.name for grouping in found]:
                name += "'"
            found.append(_pooled(name, *_levels(series)))
    return found


def _aligned(by: Any, table: pd.DataFrame) -> pd.Series:
    if isinstance(by, str):
        try:
            return column(table, by)
        except DataError as error:
            raise DataError(
                f"{error} A saved fit holds other columns only if they were in keep=."
            ) from None
    if not isinstance(by, pd.Series):
        if np.shape(by) != (len(table),):
            raise DataError(
                f"`by` takes column names, or one value for each of {len(table)} subjects."
            )
        return pd.Series(by, table.index)
    if by.index.equals(table.index):
        return by
    if not (by.index.is_unique and table.index.is_unique and table.index.isin(by.index).all()):
        raise DataError(
            "The Series in `by` and the fitted rows have different indexes. A saved fit keeps only "
            "integer row labels; if the order is the same, pass the Series' .to_numpy()."
        )
    return by.loc[table.index]


def _levels(series: pd.Series) -> tuple[Ints, list[str]]:
    if series.dtype.kind == "M":
        codes, edges = _quartiles(series.rank(method="dense").to_numpy(float))
        dates = series.dropna().drop_duplicates().sort_values().iloc[edges.astype(int) - 1]
        # A day would be someone's own, such as their date of birth.
        return codes, _spans(dates.dt.strftime("%Y-%m").tolist())
    if series.dtype.kind == "m":
        codes, edges = _quartiles((series / pd.Timedelta(days=1)).to_numpy(float))
        return codes, _spans([f"{coarse(edge)} days" for edge in edges])
    problems = Problems(series.index)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        numbers = read_numbers(series, problems, required=False)
        known = numbers[~np.isnan(numbers)]
        few = _FEW_CODES if (known == np.round(known)).all() else _FEW_NUMBERS
        if not problems and len(np.unique(known)) > few:
            codes, edges = _quartiles(numbers)
            return codes, _spans([coarse(edge) for edge in edges])
    problems = Problems(series.index)
    labels = read_labels(series, problems, required=False)
    problems.refuse()
    return labels.codes.astype(int), list(labels.categories)


def _quartiles(numbers: Floats) -> tuple[Ints, Floats]:
    """Return each number's quartile, or -1 if it is missing, and the bounds between them."""
    known = numbers[~np.isnan(numbers)]
    edges = known
    if len(known):
        edges = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="inverted_cdf"))
        edges = edges[edges < known.max()]
    return np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers)), edges


def _spans(bounds: list[str]) -> list[str]:
    """Name the quartiles by their rounded bounds, or by number if those read the same.

    The least and the greatest value are single subjects', so the outer quartiles are open-ended.
    """
    if not bounds or len(set(bounds)) < len(bounds):
        return [f"part {number} of {len(bounds) + 1}" for number in range(1, len(bounds) + 2)]
    inner = [f"{low} to {high}" for low, high in pairwise(bounds)]
    return [f"up to {bounds[0]}", *inner, f"over {bounds[-1]}"]


def _pooled(name: str, codes: Ints, labels: list[str]) -> Grouping:
    """Keep the largest groups apart, and pool the rest so that every subject is checked."""
    codes = np.where(codes < 0, len(labels), codes)
    labels = [*labels, "(missing)"]
    sizes = np.bincount(codes, minlength=len(labels))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    apart = largest[sizes[largest] >= min(_LEAST_SUBJECTS, len(codes))]
    rows = {labels[code]: np.flatnonzero(codes == code) for code in apart}
    rest = np.flatnonzero(~np.isin(codes, apart))
    return Grouping(name, rows | ({"(all others)": rest} if len(rest) else {}), codes)
