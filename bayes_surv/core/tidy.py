"""What the tidy tables of results share: an estimate's columns, and several tables as one."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def ratio_columns(kind: str) -> list[str]:
    """Return the names of a ratio's median, its limits, and its probability of being below 1."""
    return [kind, f"{kind}_lower", f"{kind}_upper", f"p_{kind}_below_1"]


#: The columns of an estimate and its interval.
MEAN = ["mean", "lower", "upper"]
MEDIAN = ["median", "lower", "upper"]
HAZARD_RATIO = ["hr", "hr_lower", "hr_upper"]


def stacked(tables: Mapping[Any, pd.DataFrame], *names: str) -> pd.DataFrame:
    """Return some tables as one, whose first columns have these `names` and hold their keys."""
    joined = pd.concat(tables, names=names).reset_index(names, allow_duplicates=True)
    return joined.reset_index(drop=True)


def stacked_by_kind(
    parts: Mapping[Any, Mapping[str, pd.DataFrame]], name: str
) -> dict[str, pd.DataFrame]:
    """Return each kind of table that the `parts` have, `stacked` under their keys."""
    kinds = next(iter(parts.values()))
    return {
        kind: stacked({key: tables[kind] for key, tables in parts.items()}, name) for kind in kinds
    }
