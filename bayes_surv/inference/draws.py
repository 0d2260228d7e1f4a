"""Posterior draws as ArviZ holds them, and as the formulas take them."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.model.margins import Values
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import OFFSET


def as_dataset(resolved: ResolvedModel, drawn: Coordinates, chains: int) -> xr.Dataset:
    """Label parameters whose first axis holds the draws of `chains` chains, headline ones first."""
    names = dict.fromkeys(
        name for name in [*resolved.parameters, *drawn.values] if name in drawn.values
    )
    variables = {}
    labels: dict[str, list[str]] = {}
    for name in names:
        value, axes = drawn.values[name], drawn.declared[name].axes
        variables[name] = (("chain", "draw", *axes), value.reshape(chains, -1, *value.shape[1:]))
        labels |= {axis: list(drawn.labels[axis]) for axis in axes}
    dataset = xr.Dataset(variables, labels)
    return dataset.assign_coords(chain=np.arange(chains), draw=np.arange(dataset.sizes["draw"]))


def as_values(model: Model, posterior: xr.Dataset, most: int | None = None) -> dict[str, Floats]:
    """Return the model's parameters along one axis of at most `most` evenly spaced draws."""
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    values = {name: np.full(total, value) for name, value in model.fixed_values.items()}
    for name in [*model.parameters, *(hazard.named(OFFSET) for hazard in model.hazards)]:
        if name in posterior:
            values[name] = posterior[name].to_numpy().reshape(total, *posterior[name].shape[2:])
    thinned = most is not None and most < total
    return select_draws(values, kept_draws(total, most)) if thinned else values


def kept_draws(total: int, most: int | None) -> Ints:
    """Return the positions of at most `most` evenly spaced draws among `total`."""
    count = min(most or total, total)
    return np.arange(count) * total // count


def count_draws(values: Values) -> int:
    """Return the number of draws."""
    return len(next(iter(values.values())))


def select_draws(values: Values, which: object) -> dict[str, Floats]:
    """Index every parameter's draws with `which`."""
    return {name: value[which] for name, value in values.items()}


def by_element(posterior: xr.Dataset) -> dict[str, Floats]:
    """Return the (chains, draws) array of each scalar, under a name such as ``beta_death[age]``."""
    elements: dict[str, Floats] = {}
    for name, array in posterior.data_vars.items():
        labels = [array.get_index(axis).astype(str) for axis in array.dims[2:]]
        draws = np.moveaxis(array.to_numpy().reshape(*array.shape[:2], -1), -1, 0)
        elements |= dict(zip(element_names(str(name), labels), draws, strict=True))
    return elements


def element_names(name: str, labels: Sequence[Iterable[object]]) -> list[str]:
    """Return the name of each scalar of a parameter whose axes have the given labels."""
    if not labels:
        return [name]
    return [f"{name}[{', '.join(map(str, index))}]" for index in product(*labels)]
