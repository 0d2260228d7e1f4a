"""A model from `bs.build` with a user's additions, as the sampler takes it."""

import copy
from math import prod
from typing import Self

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors

from bayes_surv.core.arrays import Array, Bools, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.graph import compile_graph
from bayes_surv.model.event_counts import EventCounts
from bayes_surv.model.outcome import OUTCOME

_WEIGHTS = "weights of the subjects"


def compile_additions(built: pm.Model, resolved: ResolvedModel, backend: str) -> Additions | None:
    """Return what the user has added to a built model, with its code; None if nothing."""
    own = Coordinates(resolved, EventCounts.none(resolved)).values.keys() | {OUTCOME}
    variables = [v for v in (*built.free_RVs, *built.deterministics) if v.name not in own]
    evidence = [v for v in (*built.observed_RVs, *built.potentials) if v.name not in own]
    if not variables and not evidence:
        return None
    for variable in variables:
        if variable.name in resolved.model.parameters or "/" in variable.name:
            raise ModelError(f"A fit cannot hold a variable named {variable.name!r}. Rename it.")
        if variable in built.free_RVs and not variable.dtype.startswith("float"):
            raise ModelError(
                f"{variable.name!r} is discrete, and bs.fit samples continuous variables only. "
                "Sum it out, as pm.Mixture does, or use pm.sample."
            )
    parameters = [built[name] for name in own]
    read = set(ancestors(evidence, blockers=parameters))
    names = tuple(variable.name for variable in variables)
    return Additions(
        names,
        tuple(variable.name for variable in evidence),
        tuple(sorted(parameter.name for parameter in parameters if parameter in read)),
        ExtendedModel(built, resolved, names, backend),
    )


class ExtendedModel:
    """The compiled model. Its coordinates are the library's own, and then the user's.

    Attributes
    ----------
    target : Target
    origin : ndarray
        The coordinates at which to start.
    free : list of str
        The user's random variables.
    """

    def __init__(
        self, built: pm.Model, resolved: ResolvedModel, added: tuple[str, ...], backend: str
    ) -> None:
        ours = Coordinates(resolved, EventCounts.none(resolved))
        self.free = [name for name in added if built[name] in built.free_RVs]
        point = built.initial_point(0)
        values = [built.rvs_to_values[built[name]] for name in (*ours.slots, *self.free)]
        self._shapes = {value: point[value.name].shape for value in values}
        starts = [point[value.name].ravel() for value in values[len(ours.slots) :]]
        self.origin = np.concatenate([np.zeros(ours.size), *starts])

        # PyMC's dimensions are copied now, as the user may go on changing the model.
        self._names = added
        self._dims = {name: built.named_vars_to_dims.get(name) for name in self._names}
        self._labels = {axis: list(own) for axis, own in built.coords.items() if own is not None}
        x = pytensor.tensor.dvector()
        outputs = built.replace_rvs_by_values([built[name] for name in self._names])
        self._evaluate = pytensor.function(
            [x],
            [self._at(x, own) for own in outputs],
            mode="FAST_COMPILE",
            on_unused_input="ignore",
        )

        others = [v for v in (*built.basic_RVs, *built.potentials) if v.name != OUTCOME]
        pointwise, *rest = built.logp([built[OUTCOME], *others], sum=False)
        subjects = len(built.coords["subject"])

        def log_density(x: Array) -> Array:
            # A refit leaves subjects out by their weights, without compiling again.
            likelihood = pm.Data(_WEIGHTS, np.ones(subjects)) @ pointwise
            return self._at(x, likelihood + sum(own.sum() for own in rest))

        self.target = compile_graph(log_density, len(self.origin), backend)

    def keeping(self, subjects: Bools) -> Self:
        """Return the model without the subjects that the mask leaves out."""
        fewer = copy.copy(self)
        fewer.target = self.target.with_data(**{_WEIGHTS: subjects.astype(float)})
        return fewer

    def read(self, x: Floats) -> xr.Dataset:
        """Return the added variables at the (chains, draws, size) coordinates."""
        draws = [self._evaluate(point) for point in x.reshape(-1, x.shape[-1])]
        variables = {}
        for j, name in enumerate(self._names):
            array = np.array([draw[j] for draw in draws])
            dims = self._dims[name] or [None for _ in array.shape[1:]]
            axes = [dim or f"{name}_dim_{i}" for i, dim in enumerate(dims)]
            variables[name] = ["chain", "draw", *axes], array.reshape(x.shape[:2] + array.shape[1:])
        dataset = xr.Dataset(variables)
        return dataset.assign_coords({k: v for k, v in self._labels.items() if k in dataset.dims})

    def _at(self, x: Array, graph: Array) -> Array:
        """Return a graph of PyMC's value variables as one of the coordinates."""
        parts, start = {}, 0
        for value, shape in self._shapes.items():
            parts[value] = x[start : start + prod(shape)].reshape(shape).astype(value.dtype)
            start += prod(shape)
        return graph_replace(graph, parts, strict=False)
