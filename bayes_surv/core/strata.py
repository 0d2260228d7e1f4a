"""The strata that one column makes, or several together: one for each combination that occurs."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems


def crossed(names: Sequence[str], columns: Sequence[pd.Series], problems: Problems) -> pd.Series:
    """Return each row's stratum, as in "sex=F, stage=2". One column is returned as it is.

    A row with a blank in any column has none. The strata are in the order of the columns' levels.
    """
    if len(columns) == 1:
        return columns[0]
    factors = []
    for name, series in zip(names, columns, strict=True):
        labels = read_labels(series, problems, required=False)
        factors.append(pd.Index(labels.rename_categories(f"{name}=" + labels.categories)))
    groups = series.groupby(factors)
    codes = groups.ngroup().to_numpy(int, na_value=-1)
    strata = pd.Categorical.from_codes(codes, [*map(", ".join, groups.size().index)])
    return pd.Series(strata, series.index, name=" and ".join(names))


def levels_in(names: Sequence[str], strata: Iterable[str]) -> dict[str, list[str]]:
    """Return each column's level in each of some strata that `crossed` labelled."""
    if len(names) == 1:
        return {names[0]: list(strata)}
    pattern = re.compile(", ".join(f"{re.escape(name)}=(.*?)" for name in names), re.DOTALL)
    found = [match.groups() for match in map(pattern.fullmatch, strata) if match]
    return {name: [levels[j] for levels in found] for j, name in enumerate(names)}
