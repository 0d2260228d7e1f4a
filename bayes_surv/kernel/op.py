"""The kernel as a PyTensor `Op`, so that a PyMC model is as quick as `bs.fit`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.entry_points import call_likelihood


class _KernelOp(Op):
    """An operation on one set of data."""

    __props__ = ("kernel",)

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel


class LogLikelihood(_KernelOp):
    """From the kernel's parameters to each subject's log-likelihood, and their sum's gradients."""

    def make_node(self, *inputs: Array) -> Apply:
        p = pt.as_tensor(inputs[0]).astype("float64")
        pointwise = pt.tensor(dtype="float64", shape=(self.kernel.subjects,))
        return Apply(self, [p], [pointwise, p.type()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        output_storage[0][0], output_storage[1][0] = self.kernel(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Array]:
        return [WeightedGradients(self.kernel)(inputs[0], cotangents[0], outputs[1])]


class WeightedGradients(_KernelOp):
    """The gradient of a weighted sum. With equal weights, as in a sampler, it is known already."""

    def make_node(self, *inputs: Array) -> Apply:
        p, weights, gradients = (pt.as_tensor(given).astype("float64") for given in inputs)
        return Apply(self, [p, weights, gradients], [gradients.type()])

    def perform(self, node: Apply, inputs: Any, output_storage: Any) -> None:
        p, weights, gradients = inputs
        equal = (weights == weights[0]).all()
        output_storage[0][0] = weights[0] * gradients if equal else self.kernel(p, weights)[1]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Array]:
        raise ModelError(
            "The compiled likelihood has no second derivatives. For those, use "
            "bs.build(..., backend='pytensor')."
        )


@numba_funcify.register(LogLikelihood)
def _compiled_log_likelihood(op: LogLikelihood, **options: Any) -> Callable[..., Any]:
    function, data = op.kernel.addresses
    subjects = op.kernel.subjects

    @numba_njit
    def log_likelihood(p: Floats) -> tuple[Floats, Floats]:
        pointwise, gradients = np.empty(subjects), np.zeros(len(p))
        call_likelihood(
            function, data, np.ascontiguousarray(p), gradients, gradients[:0], pointwise
        )
        return pointwise, gradients

    return log_likelihood


@numba_funcify.register(WeightedGradients)
def _compiled_weighted_gradients(op: WeightedGradients, **options: Any) -> Callable[..., Any]:
    function, data = op.kernel.addresses

    @numba_njit
    def weighted_gradients(p: Floats, weights: Floats, gradients: Floats) -> Floats:
        equal = True
        for weight in weights:
            equal &= weight == weights[0]
        weighted = np.zeros(len(p))
        if equal:
            for i in range(len(p)):
                weighted[i] = weights[0] * gradients[i]
        else:
            p, weights = np.ascontiguousarray(p), np.ascontiguousarray(weights)
            call_likelihood(function, data, p, weighted, weights, weighted[:0])
        return weighted

    return weighted_gradients
