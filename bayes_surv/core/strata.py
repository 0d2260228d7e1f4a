"""The strata that one column makes, or several together: one for each combination that occurs."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_surv.core.labels import read_labels
from bayes_surv.core.problems import Problems


def crossed(names: Sequence[str], columns: Sequence[pd.Series], problems: Problems) -> pd.Series:
    """Return each row's stratum, as in "sex=F, stage=2". One column is returned as it is.

    A row with a blank in any column has none. The strata are in the order of the columns' levels.
    """
    if len(columns) == 1:
        return columns[0]
    labels = [read_labels(series, problems, required=False) for series in columns]
    codes = np.column_stack([factor.codes for factor in labels])
    complete = (codes >= 0).all(axis=1)
    stratum = np.full(len(codes), -1)
    combinations, stratum[complete] = np.unique(codes[complete], axis=0, return_inverse=True)
    parts = [
        f"{name}=" + factor.categories[levels]
        for name, factor, levels in zip(names, labels, combinations.T, strict=True)
    ]
    strata = pd.Categorical.from_codes(stratum, [*map(", ".join, zip(*parts, strict=True))])
    return pd.Series(strata, columns[0].index, name=" and ".join(names))


def levels_in(names: Sequence[str], strata: Iterable[str]) -> dict[str, list[str]]:
    """Return each column's level in each of some strata that `crossed` labelled."""
    if len(names) == 1:
        return {names[0]: list(strata)}
    pattern = re.compile(", ".join(f"{re.escape(name)}=(.*?)" for name in names), re.DOTALL)
    found = [match.groups() for match in map(pattern.fullmatch, strata) if match]
    return {name: [levels[j] for levels in found] for j, name in enumerate(names)}
