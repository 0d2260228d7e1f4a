"""A frozen model and its subjects, compiled for nutpie."""

from collections import OrderedDict
from collections.abc import Hashable
from ctypes import POINTER, c_double
from threading import Lock
from typing import Any

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.model.coordinates import Coordinates, read_coordinates
from bayes_surv.model.guide import Guide
from bayes_surv.model.tuned.arrays import covers, kernel_arrays
from bayes_surv.model.tuned.entry_points import entry_points

_KEPT = 16
_compiled: OrderedDict[Hashable, Any] = OrderedDict()
_compiling = Lock()  # PyTensor's compiler and settings are not safe across threads


def compile_target(frozen: Frozen, subjects: Subjects, guide: Guide, backend: str) -> Any:
    """Return a nutpie model of the posterior, whose one variable "x" holds the coordinates."""
    layout = read_coordinates(frozen, guide)
    if backend == "auto" and covers(frozen.model):
        return _tuned(frozen, subjects, guide, layout)
    from bayes_surv.model.graph import graph_data  # imports PyMC, which the kernel does without

    key = (backend == "jax", _structure(frozen, layout))
    with _compiling:
        if key not in _compiled:
            _compiled[key] = _plain(frozen, subjects, guide, backend)
            if len(_compiled) > _KEPT:
                _compiled.popitem(last=False)
        _compiled.move_to_end(key)
        target, place = _compiled[key]
    return target.with_data(**place(graph_data(frozen, subjects, guide)))


def log_density(target: Any, x: Floats) -> tuple[float, Floats]:
    """Return a compiled model's log density and its gradient at the coordinates `x`."""
    if not hasattr(target, "compiled_logp_func"):
        value, gradient = target._make_logp_func()(x, **target._shared_data)
        return float(value), np.asarray(gradient)
    x, gradient, out = np.ascontiguousarray(x, float), np.empty(len(x)), np.empty(1)
    pointers = (array.ctypes.data_as(POINTER(c_double)) for array in (x, gradient, out))
    failed = target.compiled_logp_func.ctypes(len(x), *pointers, target.user_data.ctypes.data)
    return -np.inf if failed else float(out[0]), gradient


def _tuned(frozen: Frozen, subjects: Subjects, guide: Guide, layout: Coordinates) -> Any:
    from nutpie.compile_pymc import CompiledPyMCModel

    arrays = [np.ascontiguousarray(a) for a in kernel_arrays(frozen, subjects, guide, layout)]
    with _compiling:
        density, copy = entry_points()
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=density,
        compiled_expand_func=copy,
        initial_point_func=lambda seed: np.zeros(layout.size),
        user_data=np.array([[a.ctypes.data, len(a), a.shape[-1]] for a in arrays], np.int64),
        shared_data=dict(enumerate(arrays)),  # type: ignore[arg-type]  # keeps the addresses alive
        shared_var_keys={},
        n_expanded=layout.size,
        shape_info=(["x"], [slice(0, layout.size)], [(layout.size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=layout.size,
        _shapes={"x": (layout.size,)},
        _coords={},
    )


def _plain(frozen: Frozen, subjects: Subjects, guide: Guide, backend: str) -> tuple[Any, Any]:
    """Compile the graph. Also return the function that moves data to where it runs."""
    import nutpie
    import pytensor

    from bayes_surv.model.graph import lean_model

    # With fast math, one seed gives different draws from a cold and a warm cache.
    with pytensor.config.change_flags(numba__fastmath=False, floatX="float64"):
        lean = lean_model(frozen, subjects, guide)
        if backend != "jax":
            return nutpie.compile_pymc_model(lean, freeze_model=False), dict
        try:
            import jax
        except ImportError:
            raise ModelError("backend='jax' needs: pip install 'bayes-surv[jax]'") from None
        jax.config.update("jax_enable_x64", True)
        return nutpie.compile_pymc_model(lean, backend="jax", freeze_model=False), jax.device_put


def _structure(frozen: Frozen, layout: Coordinates) -> Hashable:
    """Return what a compiled graph depends on: kinds and sizes, but no number or row count."""
    model = frozen.model
    return (
        tuple(
            (type(e.baseline), len(e.baseline.labels), e.strata is None) for e in model.endpoints
        ),
        (type(model.copula), repr(model.copula.to_dict()), type(model.frailty)),
        (model.entry is None, model.enters_event_free),
        tuple((name, *map(len, axes.values())) for name, axes in layout.axes.items()),
        tuple(
            (name, p.family, *np.isfinite(bounds)) for name, (p, bounds) in layout.priors.items()
        ),
        tuple((name, value.shape) for name, value in layout.constants.items()),
    )
