"""The groups of subjects within which curves are checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.exposure import Stays, quantiles
from bayes_surv.analysis.rounding import coarse
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import column
from bayes_surv.core.errors import DataError
from bayes_surv.core.labels import read_labels
from bayes_surv.core.numbers import distinct, read_numbers
from bayes_surv.core.problems import Problems
from bayes_surv.data.changing import find_changes
from bayes_surv.data.new_rows import read_members
from bayes_surv.inference.fitted import FittedModel

OVERALL = "overall"
_MOST_GROUPS = 40
_LEAST_SUBJECTS = 10
# Numbers with more distinct values than this go into quartiles; whole numbers may be codes.
_FEW_NUMBERS = 6
_FEW_CODES = 30
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of the fitted subjects or, if they move between groups, of their `stays`.

    Attributes
    ----------
    name : str
    labels : list of str
    group : ndarray
        Each subject's or stay's position in `labels`.
    codes : ndarray
        The partition before small groups are pooled.
    stays : Stays or None
    """

    name: str
    labels: list[str]
    group: Ints
    codes: Ints
    stays: Stays | None = None


def everyone(subjects: int) -> Grouping:
    """Return the one group of all subjects."""
    group = np.zeros(subjects, int)
    return Grouping(OVERALL, ["all"], group, group)


def groupings(fitted: FittedModel, by: Any) -> list[Grouping]:
    """Return everyone, the model's clusters and groups, and those of each column or Series `by`."""
    subjects = fitted.data.fitted
    x, counts = subjects.covariates, subjects.count
    found = {OVERALL: everyone(len(x))}
    for term, codes in fitted.resolved.partitions(x):
        name = term.name
        grouping = _pooled(f"{name}'" if name == OVERALL else name, codes, term.labels, counts)
        if len(grouping.labels) > 1:
            found.setdefault(grouping.name, grouping)
    several = isinstance(by, list | tuple) and len(by) != len(fitted.data.given)
    for asked in by if several else [by]:
        if asked is None or (isinstance(asked, str) and asked != OVERALL and asked in found):
            continue
        series, per_row = _aligned(asked, fitted)
        name = str(series.name or "group")
        while name in found:
            name += "'"
        if per_row and subjects.head is not None:
            found[name] = _of_rows(name, series, fitted)
        else:
            found[name] = _pooled(name, *group_codes(series, counts), counts)
    return list(found.values())


def _aligned(by: Any, fitted: FittedModel) -> tuple[pd.Series, bool]:
    """Return a value for each row of the table or else for each subject, and whether the former."""
    table, subjects = fitted.data.completed, fitted.data.fitted
    rows = table.index
    if isinstance(by, str):
        try:
            return column(table, by), True
        except DataError as error:
            raise DataError(
                f"{error} A saved fit holds other columns only if they were in keep=."
            ) from None
    if not isinstance(by, pd.Series):
        if np.shape(by) != rows.shape:
            raise DataError(f"`by` takes column names, or one value for each of {len(rows)} rows.")
        return pd.Series(by, rows), True
    given = by.index
    if given.equals(rows):
        return by, True
    choices = [rows]
    if subjects.head is not None:
        identifiers = subjects.covariates.index
        choices += [identifiers, rows[subjects.head]]
        if given.name == fitted.model.subject:
            choices = [identifiers]
    for index in choices:
        if given.is_unique and index.is_unique and index.isin(given).all():
            return by.loc[index], index is rows
    raise DataError(
        "The Series in `by` and the fitted rows have different indexes. A saved fit keeps only "
        "integer row labels; if the order is the same, pass the Series' .to_numpy()."
    )


def _of_rows(name: str, series: pd.Series, fitted: FittedModel) -> Grouping:
    """Return the groups of subjects with several rows. Each row's value holds from its start."""
    resolved, table, x = fitted.resolved, fitted.data.given, fitted.data.fitted.covariates
    histories = read_members(resolved, table)
    first, counts = histories.first, x.counts
    if not histories.varies(distinct(series)[0]).any():
        return _pooled(name, *group_codes(series.iloc[first], counts), counts)
    codes, labels = group_codes(series, counts[histories.owner])
    timing = resolved.timing(x, rounded=True)
    # As a covariate of each endpoint, the code changes just when the model's own would.
    designs = [codes[:, None] for _ in timing.clocks]
    changes = find_changes(resolved, designs, table, histories, timing)
    if changes is None:
        return _pooled(name, codes[first], labels, counts)
    stays = Stays.of(changes, timing)
    held = codes[histories.in_order(histories.changes(codes) | ~histories.follows)]
    return replace(_pooled(name, held, labels, counts[stays.owner]), stays=stays)


def group_codes(
    series: pd.Series, counts: Floats, measured: bool = False
) -> tuple[Ints, list[str]]:
    """Return each value's level or quartile, or -1 for a blank, and their labels.

    Whole numbers may be codes, unless they are known to be `measured`.
    """
    if series.dtype.kind == "M":
        ranks, dates = series.factorize(sort=True)
        codes, edges = _quartiles(np.where(ranks < 0, np.nan, ranks), counts)
        # A day would be someone's own, such as their date of birth.
        return codes, _spans(list(dates[edges.astype(int)].strftime("%Y-%m")))
    if series.dtype.kind == "m":
        codes, edges = _quartiles((series / pd.Timedelta(days=1)).to_numpy(float), counts)
        return codes, _spans([f"{coarse(edge)} days" for edge in edges])
    problems = Problems(series.index)
    if not isinstance(series.dtype, pd.CategoricalDtype):
        numbers = read_numbers(series, problems, required=False)
        known = numbers[~np.isnan(numbers)]
        few = _FEW_NUMBERS if measured or (known % 1).any() else _FEW_CODES
        if not problems and len(np.unique(known)) > few:
            codes, edges = _quartiles(numbers, counts)
            return codes, _spans(list(map(coarse, edges)))
    problems = Problems(series.index)
    labels = read_labels(series, problems, required=False)
    problems.refuse()
    return labels.codes.astype(int), list(labels.categories)


def _quartiles(numbers: Floats, counts: Floats) -> tuple[Ints, Floats]:
    """Return each number's quartile, or -1 if it is missing, and the bounds between them."""
    blank = np.isnan(numbers)
    known = ~blank & (counts > 0)
    edges = quantiles(numbers[known], counts[known], _QUARTILES)
    edges = edges[edges < numbers[known].max(initial=-np.inf)]
    return np.where(blank, -1, np.searchsorted(edges, numbers)), edges


def _spans(bounds: list[str]) -> list[str]:
    """Name the quartiles by their rounded bounds, or by number if those read the same.

    The least and the greatest value are single subjects', so the outer quartiles are open-ended.
    """
    if not bounds or len(set(bounds)) < len(bounds):
        parts = len(bounds) + 1
        return [f"part {number + 1} of {parts}" for number in range(parts)]
    inner = [f"{low} to {high}" for low, high in pairwise(bounds)]
    return [f"up to {bounds[0]}", *inner, f"over {bounds[-1]}"]


def _pooled(name: str, codes: Ints, labels: Sequence[str], counts: Floats) -> Grouping:
    """Keep the largest groups apart, and pool the rest so that every subject is checked."""
    codes = np.where(codes < 0, len(labels), codes)
    labels = [*labels, "(missing)"]
    sizes = np.bincount(codes, counts, len(labels))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_GROUPS])
    apart = largest[sizes[largest] >= min(_LEAST_SUBJECTS, counts.sum())]
    shown = [labels[code] for code in apart]
    group = pd.Index(apart).get_indexer(codes)
    if (pooled := group < 0).any():
        group[pooled] = len(shown)
        shown.append("(all others)")
    return Grouping(name, shown, group, codes)
