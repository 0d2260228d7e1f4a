"""A model from `bs.build` with a user's additions, as the sampler takes it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import graph_replace
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.sharedvar import TensorSharedVariable

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.additions import WEIGHTS, Additions, ExtendedModel
from bayes_surv.inference.coordinates import Coordinates
from bayes_surv.inference.graph import compile_graph, unpacked
from bayes_surv.inference.nutpie_interface import Target
from bayes_surv.model.outcome import OUTCOME
from bayes_surv.model.outside import OUTSIDE

_STARTS_TRIED = 500


def compile_additions(built: pm.Model, resolved: ResolvedModel, backend: str) -> Additions | None:
    """Return what the user has added to a built model, with its code; None if nothing."""
    coordinates = Coordinates(resolved)
    ours = coordinates.values.keys() | {OUTCOME, OUTSIDE}
    variables = [v for v in (*built.free_RVs, *built.deterministics) if v.name not in ours]
    evidence = [v for v in (*built.observed_RVs, *built.potentials) if v.name not in ours]
    if not (variables or evidence or resolved.in_pymc):
        return None
    taken = {*resolved.model.parameters, "cross_ratio"}  # the summary's rows
    for variable in variables:
        if variable.name in taken or "/" in variable.name:
            raise ModelError(f"A fit cannot hold a variable named {variable.name!r}. Rename it.")
    for variable in built.free_RVs:
        if not variable.dtype.startswith("float"):
            raise ModelError(
                f"{variable.name!r} is discrete, and bs.fit samples continuous variables only. "
                "Sum it out, as pm.Mixture does, or use pm.sample."
            )
    stated = [built[name] for name in resolved.in_pymc]
    parameters = [built[name] for name in ours - {OUTSIDE, *resolved.in_pymc}]
    read = set(ancestors([*evidence, *stated], blockers=parameters))
    names = tuple(variable.name for variable in variables)
    return Additions(
        names,
        tuple(variable.name for variable in evidence),
        tuple(sorted(parameter.name for parameter in [*parameters, *stated] if parameter in read)),
        _compile(built, coordinates, names, backend),
    )


def _compile(
    built: pm.Model, coordinates: Coordinates, added: tuple[str, ...], backend: str
) -> ExtendedModel:
    """Compile the model's whole density, and the `added` variables, as functions of one vector."""
    resolved, slots = coordinates.resolved, coordinates.slots
    free = tuple(variable.name for variable in built.free_RVs if variable.name not in slots)
    point = built.initial_point(0)
    values = [built.rvs_to_values[built[name]] for name in (*slots, *free)]
    of_coordinates = partial(_of_coordinates, {value: point[value.name].shape for value in values})
    origin = np.concatenate([point[value.name].ravel() for value in values])
    for name, slot in slots.items():
        if built.rvs_to_initial_values[built[name]] is None:
            origin[slot] = 0
    read = _reader(built, (*added, *resolved.in_pymc), of_coordinates)
    _check_domains(resolved, read(origin[None, None]))
    others = [v for v in (*built.basic_RVs, *built.potentials) if v.name != OUTCOME]
    pointwise, *rest = built.logp([built[OUTCOME], *others], sum=False)

    def log_density(x: Array) -> Array:
        # A refit leaves subjects out by their weights, without compiling again.
        likelihood = pm.Data(WEIGHTS, np.ones(len(built.coords["subject"]))) @ pointwise
        return of_coordinates(x, likelihood + sum(_plain(term).sum() for term in rest))

    target = compile_graph(log_density, len(origin), backend)
    return ExtendedModel(target, _possible_start(target, origin), free, read)


def _check_domains(resolved: ResolvedModel, at_the_start: xr.Dataset) -> None:
    for name in resolved.in_pymc:
        low, high = resolved.parameters[name].domain
        if not ((low < at_the_start[name]) & (at_the_start[name] < high)).all():
            raise ModelError(
                f"The expression for {name} must lie between {low:g} and {high:g}, as the results "
                "show it, and does not at the model's initial point. For a log scale, return "
                "pm.math.exp of it."
            )


def _reader(
    built: pm.Model, added: tuple[str, ...], of_coordinates: Callable[[Array, Array], Array]
) -> Callable[[Floats], xr.Dataset]:
    """Return what gives the `added` variables at (chains, draws, size) coordinates."""
    # PyMC's dimensions are copied now, as the user may go on changing the model.
    dims = {name: built.named_vars_to_dims.get(name) or () for name in added}
    labels = {
        axis: _storable_labels(axis, stated)
        for axis, stated in built.coords.items()
        if stated is not None and any(axis in axes for axes in dims.values())
    }
    point = pt.dvector()
    outputs = built.replace_rvs_by_values([built[name] for name in added])
    of_one = [of_coordinates(point, _plain(output)) for output in outputs]
    evaluate = pm.compile(
        [point], of_one, random_seed=0, mode="FAST_COMPILE", on_unused_input="ignore"
    )

    def read(x: Floats) -> xr.Dataset:
        by_variable = zip(*map(evaluate, x.reshape(-1, x.shape[-1])), strict=True)
        variables = {}
        for name, array in zip(added, map(np.array, by_variable), strict=True):
            if array.dtype == bool:  # Its mean is a probability, and its quantiles need numbers.
                array = array.astype(np.int8)
            named = dims[name] or [None for _ in array.shape[1:]]
            axes = [dim or f"{name}_dim_{i}" for i, dim in enumerate(named)]
            variables[name] = ["chain", "draw", *axes], array.reshape(x.shape[:2] + array.shape[1:])
        return xr.Dataset(variables, labels)

    return read


def _of_coordinates(shapes: dict[Array, tuple[int, ...]], x: Array, graph: Array) -> Array:
    """Return a graph of PyMC's value variables, which have these `shapes`, as one of `x`."""
    parts = unpacked(x, shapes)
    # A later `pm.set_data` must not reach this fit's refits.
    for leaf in graph_inputs([graph]):
        if isinstance(leaf, TensorSharedVariable) and leaf.name != WEIGHTS:
            parts[leaf] = pt.constant(leaf.get_value(), dtype=leaf.dtype)
    return graph_replace(graph, parts, strict=False)


def _plain(variable: Array) -> Array:
    """Return a variable as an ordinary tensor, which one from `pymc.dims` is not."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def _storable_labels(axis: str, labels: Sequence[object]) -> Array:
    """Return numbers and plain timestamps as they are, and any other labels as text."""
    index = pd.Index(labels, tupleize_cols=False)
    if not (isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM"):
        index = pd.Index([str(label) for label in labels])
    # The summary and the verdict know an element by its label.
    if index.has_duplicates:
        raise ModelError(f"The dimension {axis!r} repeats a label. Give each position its own.")
    if isinstance(index, pd.DatetimeIndex):
        index = index.as_unit("ns")  # as a saved fit gives them back
    return np.array(index.tolist()) if index.dtype.kind == "O" else index.to_numpy()


def _possible_start(target: Target, origin: Floats) -> Floats:
    """Return `origin`, or a point near it if the additions rule that one out."""
    nearby = np.random.default_rng(0)
    start = origin
    for _ in range(_STARTS_TRIED):
        if np.isfinite(target.log_density(start)[0]):
            return start
        start = origin + nearby.uniform(-0.5, 0.5, len(origin))
    raise ModelError(
        "Your additions give the model a density of zero where sampling would start. Give their "
        "variables an initval, which an ordered one always needs, or move one of the model's own "
        "with built.set_initval(variable, value). built.point_logps() shows each variable's share."
    )
