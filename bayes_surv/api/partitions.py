"""Letting a prediction method take a Dask DataFrame."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.partitioned import by_partition, is_partitioned
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.core.errors import DataError
from bayes_surv.inference.fitted import FittedModel


def also_by_partition[F: Callable[..., Prediction]](method: F) -> F:
    """Have a method of `Predictions` score a Dask DataFrame `new` partition by partition."""

    @wraps(method)
    def either(self: Any, *arguments: Any, **options: Any) -> Prediction:
        if not is_partitioned(arguments[0] if arguments else options.get("new")):
            return method(self, *arguments, **options)
        given = inspect.signature(method).bind(self, *arguments, **options).arguments
        given |= given.pop("options", {}) | {"progress": False}
        new = given.pop("new")
        del given["self"]
        if given.get("by") is not None:
            raise DataError("With a Dask DataFrame, leave out `by`, and group the result's table.")
        for name in ("landmark", "value", "paths"):
            # A path may itself be a Series, of its values by time.
            option = given.get(name)
            if name == "paths" and isinstance(option, Mapping):
                option = {k: dict(v) if isinstance(v, pd.Series) else v for k, v in option.items()}
            if _is_per_row(option):
                raise DataError(
                    f"With a Dask DataFrame, `{name}` cannot hold one value for each row. Add them "
                    "to the table, and name that column."
                )
        return by_partition(self.fitted, new, partial(_predict, type(self), method.__name__, given))

    return cast(F, either)


def _predict(owner: type, name: str, given: dict[str, Any], fitted: FittedModel, new: Any) -> Any:
    """Call a method for one partition. Only its class and its name travel to the worker."""
    return getattr(owner(fitted), name)(new, **given)


def _is_per_row(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_is_per_row, value.values()))
    return np.ndim(value) > 0
