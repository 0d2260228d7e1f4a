"""The log posterior in the sampler's coordinates, as a lean PyTensor graph.

It is the density of `bs.build`'s model without the random variables, and compiles faster. All
numbers come in as `pm.Data`, so one compiled graph serves every data set of the same structure.
"""

from dataclasses import dataclass, field
from math import prod

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.model.coordinates import Coordinates, read_coordinates
from bayes_surv.model.guide import Guide
from bayes_surv.model.likelihood import inputs_of, log_likelihood
from bayes_surv.model.parameters import declare


@dataclass
class _GraphCoordinates(Coordinates):
    symbols: dict[str, Array] = field(default_factory=dict)

    def constant(self, name: str, value: Floats | float) -> Array:
        return self.symbols[name]

    def log_prior(self, name: str, prior: Prior, value: Array) -> Array:
        options = {option: self.symbols[f"{name}.{option}"] for option in prior.parameters}
        return pm.logp(getattr(pm, prior.family).dist(**options), value)


def graph_data(frozen: Frozen, subjects: Subjects, guide: Guide) -> dict[str, Array]:
    """Return the graph's numbers, packed: nutpie's compile time is quadratic in their count."""
    packed = {}
    for pack, arrays in _packs(frozen, subjects, guide).items():
        if pack == "constants":
            packed[pack] = np.concatenate([array.ravel() for array in arrays.values()])
        else:
            packed[pack] = np.ascontiguousarray(np.vstack([array.T for array in arrays.values()]))
    return packed


def lean_model(frozen: Frozen, subjects: Subjects, guide: Guide) -> pm.Model:
    """Return a model whose one variable, "x", holds the coordinates."""
    packed, symbols = graph_data(frozen, subjects, guide), {}
    # Without model=None it would become part of any model whose block the caller is in.
    with pm.Model(check_bounds=False, model=None) as lean:
        for pack, arrays in _packs(frozen, subjects, guide).items():
            # Every size but the number of subjects is known to the compiler.
            shape = (len(packed[pack]), None)[: packed[pack].ndim]
            data, start = pt.specify_shape(pm.Data(pack, packed[pack]), shape), 0
            for name, array in arrays.items():
                own = array.shape if pack == "constants" else array.shape[1:]
                # A plain index would do, but one of PyTensor's rewrites fails on it, loudly.
                part = data[start : start + prod(own)]
                symbols[name] = part.T if own else part.squeeze(0)
                start += prod(own)
        x = pm.Flat("x", shape=read_coordinates(frozen, guide).size)
        scope = _GraphCoordinates(frozen.model, x, pt, symbols=symbols)
        fixed = declare(scope, frozen, guide)
        likelihood = log_likelihood(frozen.model, scope.values | fixed, symbols, pt)
        pm.Potential("log_density", scope.log_density + likelihood.sum())
    return lean


def _packs(frozen: Frozen, subjects: Subjects, guide: Guide) -> dict[str, dict[str, Array]]:
    """Sort all arrays into those of a fixed size, and the floats and integers per subject."""
    packs = {"constants": read_coordinates(frozen, guide).constants, "floats": {}, "integers": {}}
    for_nobody = inputs_of(frozen.model, subjects.take(slice(0)))
    for name, array in inputs_of(frozen.model, subjects).items():
        per_subject = "floats" if array.dtype.kind == "f" else "integers"
        packs["constants" if len(for_nobody[name]) else per_subject][name] = array
    return packs
