"""Posterior draws as ArviZ holds them, and as the formulas take them."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayes_surv.components.scope import Axes
from bayes_surv.core.arrays import Floats
from bayes_surv.model.parameters import Values, fixed_values
from bayes_surv.spec.model import Model

_ORDER = ("beta", "eta", "alpha", "tau", "theta", "shape", "growth", "hazard", "roughness")


def as_dataset(values: Values, axes: Mapping[str, Axes], chains: int) -> xr.Dataset:
    """Label arrays whose first axis holds the draws of `chains` chains, headline ones first."""

    def position(name: str) -> int:
        kind = name.partition("_")[0]
        return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)

    variables = {
        name: (
            ("chain", "draw", *axes[name]),
            values[name].reshape(chains, -1, *values[name].shape[1:]),
        )
        for name in sorted(values, key=position)
    }
    dataset = xr.Dataset(variables, {k: list(v) for own in axes.values() for k, v in own.items()})
    return dataset.assign_coords(chain=np.arange(chains), draw=np.arange(dataset.sizes["draw"]))


def as_values(model: Model, posterior: xr.Dataset, most: int | None = None) -> dict[str, Floats]:
    """Return the draws along one axis, fixed parameters included; at most `most`, evenly spaced."""
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    rows = slice(None) if most is None or most >= total else np.arange(most) * total // most
    values = {
        str(name): array.to_numpy().reshape(total, *array.shape[2:])[rows]
        for name, array in posterior.data_vars.items()
    }
    return values | {
        name: np.full(total, value)[rows] for name, value in fixed_values(model).items()
    }


def count_draws(values: Values) -> int:
    """Return the number of draws."""
    return len(next(iter(values.values())))


def select_draws(values: Values, which: object) -> dict[str, Floats]:
    """Index every parameter's draws with `which`."""
    return {name: value[which] for name, value in values.items()}


def by_element(posterior: xr.Dataset) -> dict[str, Floats]:
    """Return the (chains, draws) array of each scalar, under a name such as ``beta_death[age]``."""
    elements = {}
    for name, array in posterior.data_vars.items():
        labels, data = [array[axis].to_numpy() for axis in array.dims[2:]], array.to_numpy()
        for index in np.ndindex(array.shape[2:]):
            inside = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
            elements[f"{name}[{inside}]" if index else str(name)] = data[:, :, *index]
    return elements
