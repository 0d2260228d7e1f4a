"""The log posterior in the sampler's coordinates, as a lean PyTensor graph.

It is the density of `bs.build`'s model without the random variables, and compiles faster. All
data are `pm.Data`, so one compiled graph serves every data set of the same structure.
"""

from dataclasses import dataclass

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
    def constant(self, name: str, value: Floats | float) -> Array:
        array = np.asarray(value, float)
        return pt.specify_shape(pm.Data(name, array), array.shape)

    def log_prior(self, name: str, prior: Prior, value: Array) -> Array:
        options = {k: self.constant(f"{name}.{k}", v) for k, v in prior.parameters.items()}
        return pm.logp(getattr(pm, prior.family).dist(**options), value)


def lean_model(frozen: Frozen, subjects: Subjects, guide: Guide) -> pm.Model:
    """Return a model whose one variable, "x", holds the coordinates."""
    with pm.Model(check_bounds=False) as lean:
        x = pm.Flat("x", shape=read_coordinates(frozen, guide).size)
        scope = _GraphCoordinates(frozen.model, x, pt)
        fixed = declare(scope, frozen, guide)
        inputs = {}
        for name, array in inputs_of(frozen.model, subjects).items():
            # Only the number of rows may change; other axes are known to the compiler.
            rows = None if not name.endswith(".width") else len(array)
            inputs[name] = pt.specify_shape(pm.Data(name, array), (rows, *array.shape[1:]))
        likelihood = log_likelihood(frozen.model, scope.values | fixed, inputs, pt)
        pm.Potential("log_density", scope.log_density + likelihood.sum())
    return lean
