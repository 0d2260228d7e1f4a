"""The compiled kernel, bound to one set of data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.kernel.entry_points import compiled_likelihood, directory
from bayes_surv.kernel.layout import Layout


@dataclass(frozen=True, eq=False, repr=False)  # PyTensor's messages would print every array
class Kernel:
    """The log-likelihood of the subjects in `layout`, as a function of one vector of parameters."""

    layout: Layout

    @cached_property
    def _directory(self) -> Array:
        return directory(self.layout)

    @cached_property
    def _function(self) -> Any:
        return compiled_likelihood(self.layout)

    @cached_property
    def subjects(self) -> int:
        """The number of subjects."""
        return int(self.layout.rows.max()) + 1

    @property
    def addresses(self) -> tuple[int, int]:
        """Where the function and its data lie in this process, for as long as this object lives."""
        return self._function.address, self._directory.ctypes.data

    def __call__(self, p: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Return each subject's log-likelihood, and the gradient in `p` of their weighted sum."""
        p = np.ascontiguousarray(p, float)
        weights = np.ascontiguousarray([] if weights is None else weights, float)
        gradients, pointwise = np.zeros(len(p)), np.empty(self.subjects)
        arrays = (array.ctypes.data for array in (p, gradients, weights, pointwise))
        sizes = len(p), len(weights), len(pointwise)
        self._function.ctypes(self._directory.ctypes.data, *arrays, *sizes)
        return pointwise, gradients

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in another process.
        return type(self), (self.layout,)
