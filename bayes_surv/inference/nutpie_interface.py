"""All that is asked of nutpie, much of which it keeps private.

A wrong guess about those parts could crash Python, so they are checked before the first use.
"""

import dataclasses
from collections.abc import Sequence
from ctypes import CFUNCTYPE, c_int, c_uint64, c_void_p
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import pyarrow

from bayes_surv.core.arrays import Array, Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.trace import Trace, thinned

TESTED_VERSIONS = ("0.16.10", "0.16.11")
_FIELDS = {
    *("dims", "compiled_logp_func", "compiled_expand_func", "initial_point_func", "user_data"),
    *("shared_data", "shared_var_keys", "n_expanded", "shape_info", "logp_func", "expand_func"),
    *("_n_dim", "_shapes", "_coords"),
}
# Past this size, updating the low-rank mass matrix within a window costs more than all gradients.
_MANY_DIMENSIONS = 120
# Below that size the warm-up can also tell weaker correlations than nutpie looks for, at 2.
_LEAST_STRETCH = 1.4
# nutpie's statistics under the names that ArviZ looks for.
_STATISTICS = {
    "diverging": "diverging",
    "maxdepth_reached": "reached_max_treedepth",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
    "energy": "energy",
    "logp": "lp",
}


@cache
def require_known_nutpie() -> None:
    """Raise `ModelError` unless the installed nutpie is one whose private parts are known."""
    from nutpie import compile_pymc

    model = getattr(compile_pymc, "CompiledPyMCModel", None)
    fields = {field.name for field in dataclasses.fields(model)} if model else set()
    found = version("nutpie")
    if found not in TESTED_VERSIONS or not (fields >= _FIELDS and hasattr(model, "_make_sampler")):
        raise ModelError(
            f"bayes_surv cannot sample with nutpie {found}, whose inner workings it does not know. "
            f"Run: pip install nutpie=={TESTED_VERSIONS[-1]}"
        )


@dataclass(frozen=True)
class Target:
    """A compiled log density, whose one variable "x" holds the coordinates."""

    compiled: Any

    @classmethod
    def of_functions(
        cls, density: Any, copy: Any, directory: Array, size: int, alive: Sequence[object]
    ) -> Self:
        """Wrap C functions, which get `directory`, without importing PyMC. `alive` is kept so."""
        require_known_nutpie()
        from nutpie.compile_pymc import CompiledPyMCModel

        compiled = CompiledPyMCModel(
            dims={},
            compiled_logp_func=density,
            compiled_expand_func=copy,
            initial_point_func=lambda seed: np.zeros(size),
            user_data=directory,
            shared_data=dict(enumerate(alive)),  # type: ignore[arg-type]
            shared_var_keys={},
            n_expanded=size,
            shape_info=(["x"], [slice(0, size)], [(size,)]),
            logp_func=None,
            expand_func=None,
            _n_dim=size,
            _shapes={"x": (size,)},
            _coords={},
        )
        return cls(compiled)

    @classmethod
    def of_model(cls, model: Any, jax: bool) -> Self:
        """Compile a PyMC model whose data stay open to `with_data`."""
        require_known_nutpie()
        import nutpie

        backend: Any = "jax" if jax else "numba"
        return cls(nutpie.compile_pymc_model(model, backend=backend, freeze_model=False))

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.compiled.n_dim

    def with_data(self, **arrays: Array) -> Self:
        """Return the target with other values for those of a PyMC model's data that it reads.

        Compiling removes an array that makes no difference, such as positions in one stratum.
        """
        if self._is_numba:
            read = {variable.name for variable in self.compiled.shared_var_keys}
        else:
            import jax

            read, arrays = set(self.compiled._shared_data), jax.device_put(arrays)
        return type(self)(self.compiled.with_data(**{name: arrays[name] for name in read}))

    def log_density(self, x: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        (value,), (gradient,) = self.log_densities(np.asarray(x, float)[None])
        return float(value), gradient

    def log_densities(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at each row. Where it fails, it is -inf."""
        compiled = self.compiled
        if not self._is_numba:
            function = compiled._make_logp_func()
            pairs = [function(x, **compiled._shared_data) for x in points]
            return np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])
        # One array holds the points, their gradients and their values, as addresses are dear.
        count, size = points.shape
        work = np.empty((count, 2 * size + 1))
        work[:, :size] = points
        function, data = self._addresses
        first, stride = work.ctypes.data, work.strides[0]
        for row, x in enumerate(range(first, first + count * stride, stride)):
            if function(size, x, x + 8 * size, x + 16 * size, data):
                work[row, size:] = 0.0
                work[row, -1] = -np.inf
        return work[:, -1], work[:, size:-1]

    @cached_property
    def _addresses(self) -> tuple[Any, int]:
        """The compiled function, which releases the interpreter's lock, and where its data lie."""
        signature = CFUNCTYPE(c_int, c_uint64, *[c_void_p] * 4)
        return signature(
            self.compiled.compiled_logp_func.address
        ), self.compiled.user_data.ctypes.data

    def run_chains(
        self,
        start: Floats,
        settings: Settings,
        draws: int,
        thin: int,
        progress: bool,
        jitter: float = 0.5,
    ) -> Trace:
        """Run the No-U-Turn sampler from near `start`, for `draws` draws `thin` moves apart."""
        import nutpie

        def first_point(seed: int) -> Floats:
            return start + np.random.default_rng(seed).uniform(-jitter, jitter, self.size)

        field = "initial_point_func" if self._is_numba else "_make_initial_points"
        adapted: Any = _Adapted(replace(self.compiled, **{field: first_point}))
        # Left to block, nutpie would swallow Ctrl-C and return the draws that it has so far.
        sampler = nutpie.sample(
            adapted,
            chains=settings.chains,
            draws=draws * thin,
            tune=settings.tune,
            seed=settings.seed,
            target_accept=settings.target_accept,
            maxdepth=settings.max_depth,
            adaptation="low_rank",
            progress_bar=progress,
            return_raw_trace=True,
            blocking=False,
        )
        try:
            points, statistics = sampler.wait().get_arrow_trace()
        except KeyboardInterrupt:
            sampler.cancel()
            raise

        trace = {
            ours: _after_warm_up(statistics, theirs, settings.tune)
            for theirs, ours in _STATISTICS.items()
        }
        trace["x"] = _after_warm_up(points, "x", settings.tune).reshape(
            settings.chains, -1, self.size
        )
        return thinned(trace, thin)

    @property
    def _is_numba(self) -> bool:
        return hasattr(self.compiled, "compiled_logp_func")


def _after_warm_up(chains: Any, name: str, tune: int) -> Array:
    """Return a column of the raw trace, with all of a chain's values in one row."""
    columns = (pyarrow.array(chain.column(name)).slice(tune) for chain in chains)
    flat = (column.flatten() if name == "x" else column for column in columns)
    return np.stack([column.to_numpy(zero_copy_only=False) for column in flat])


@dataclass(frozen=True)
class _Adapted:
    """A compiled model, with settings that `nutpie.sample` has no argument for."""

    compiled: Any

    @property
    def n_dim(self) -> int:
        return self.compiled.n_dim

    def _make_sampler(self, settings: Any, *others: Any) -> Any:
        nested = settings.as_dict()["settings"]
        options = nested["adapt_options"]
        if self.n_dim > _MANY_DIMENSIONS:
            options["mass_matrix_update_freq"] = nested["num_tune"]
        else:
            options["mass_matrix_options"]["eigval_cutoff"] = _LEAST_STRETCH
        settings.update_settings(nested)
        return self.compiled._make_sampler(settings, *others)
