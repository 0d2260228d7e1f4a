"""From a model and a table to a PyMC model or a fit."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayes_surv.analysis.checks.prior_predictive import PriorPredictive, prior_curves
from bayes_surv.api.fit import Fit
from bayes_surv.components.component import as_level, count
from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.columns import as_list, require_columns
from bayes_surv.core.errors import ConvergenceWarning, ModelError, one_of
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.inference import storage
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.fitted import FittedModel, FittedRows, as_tree, library_versions
from bayes_surv.inference.sampling import sample
from bayes_surv.inference.settings import BACKENDS, Settings, as_seed
from bayes_surv.inference.starts import best_start
from bayes_surv.model.expressions import with_expressions
from bayes_surv.model.fast_likelihood import has_kernel
from bayes_surv.spec.model import Model
from bayes_surv.tables.notes import warn

if TYPE_CHECKING:
    import pymc as pm

_ORIGIN = "bayes_surv_origin"


def fit(
    model: "Model | pm.Model",
    data: Any = None,
    *,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    method: str = "auto",
    backend: str = "auto",
    keep: str | Iterable[str] = (),
    progress: bool = True,
) -> Fit:
    """Sample the posterior, and judge its convergence.

    Chains that merely fall short of the verdict go on drawing. After any other failure the fit is
    sampled again with safer settings. If it still fails, it is returned with a
    `ConvergenceWarning`, and everything derived from it says so.

    Parameters
    ----------
    model : Model or pymc.Model
        The latter must come from `build`, and may have further variables, observations and
        potentials.
    data : DataFrame
        One row per subject, from pandas, Polars or Arrow. A built model has its data already.
    seed : int, optional
        Without one, a fresh seed is drawn and kept as `Fit.seed`.
    chains, draws, tune : int
        `draws` and the warm-up `tune` count per chain, and are 1,000 and 400 by default. Unless
        they are stated, sampling from the mode warms up less, and large data take fewer draws.
    target_accept : float, optional
        The first attempt's; 0.85 by default.
    method : {"auto", "nuts", "laplace"}
        "auto" takes Hamiltonian Monte Carlo from the mode from 100 distinct rows on, where that
        suits the posterior, and otherwise the No-U-Turn sampler. "nuts" always takes the latter.
        "laplace" is a quick approximation, corrected by importance weights. Where Pareto's k shows
        that to be unsafe, the posterior is sampled after all, and the fit says so.
    backend : {"auto", "pytensor", "jax"}
        "auto" takes the kernel, unless the copula is your own. The others compile the readable
        likelihood.
    keep : str or list of str
        Columns that a saved fit holds besides those that the model uses.
    progress : bool

    Raises
    ------
    DataError
        Before anything compiles, naming every problem of the data.
    """
    settings = Settings.of(
        seed,
        chains=chains,
        draws=draws,
        tune=tune,
        target_accept=target_accept,
        method=method,
        backend=backend,
    )
    origin = _origin(model, data, backend)
    made = origin.prepared if origin else prepare(model, data)
    kept = before_fitting(made, keep)
    additions = None
    if origin:
        from bayes_surv.inference.extended import compile_additions

        additions = compile_additions(model, made.resolved, backend)
    fitted = fit_prepared(made, settings, kept, progress, additions)
    warn_unless_converged(fitted)
    return Fit(fitted)


def before_fitting(made: Prepared, keep: str | Iterable[str]) -> tuple[str, ...]:
    """Warn of any doubts about a table, and return the columns to `keep`, which it must have."""
    kept = tuple(as_list(keep))
    require_columns(made.table, kept)
    for doubt in made.audit.doubts:
        warn(doubt)
    return kept


def warn_unless_converged(fitted: FittedModel) -> None:
    """Give a failed verdict as a warning, at the line that called this function's caller."""
    if not fitted.diagnostics.passed:
        warnings.warn(fitted.diagnostics.verdict, ConvergenceWarning, stacklevel=3)


def fit_prepared(
    made: Prepared,
    settings: Settings,
    keep: tuple[str, ...],
    progress: bool,
    additions: Additions | None = None,
    retry: bool = True,
) -> FittedModel:
    """Sample a prepared table, and gather all that a fit consists of."""
    resolved, subjects = made.resolved, made.subjects
    extended = additions.compiled if additions else None
    sampled = sample(resolved, subjects, settings, progress, retry, extended)
    rows = FittedRows.of(resolved.model, subjects, made.table, keep)
    idata = as_tree(resolved.model, sampled.posterior, sampled.sample_stats, rows)
    verdict, versions = sampled.diagnostics, library_versions()
    if sampled.covariate_model:
        resolved = replace(resolved, covariate_model=sampled.covariate_model)
    return FittedModel(resolved, idata, verdict, settings, made.audit, versions, rows, additions)


def build(
    model: Model,
    data: Any,
    *,
    parameters: Mapping[str, Callable[[], Any]] | None = None,
    offsets: Mapping[str, Callable[[], Any]] | None = None,
    backend: str = "auto",
) -> "pm.Model":
    """Return the model as a plain `pm.Model`, to extend and then pass to `fit` or `pm.sample`.

    Its variables are those of ``fit.idata.posterior``, and the observed one is "outcome".

    Parameters
    ----------
    model : Model
    data : DataFrame
    parameters : dict, optional
        From a parameter's posterior name to a function without arguments. It is called inside the
        model, and returns the PyMC expression that the parameter is, in place of its prior.
    offsets : dict, optional
        From an endpoint's name to such a function, which returns an addition to each subject's
        log hazard. New rows give theirs in a column ``offset_<endpoint>``.
    backend : {"auto", "pytensor", "jax"}
        With "auto" the likelihood is one quick `Op`. With the others it is a plain graph, which
        JAX can run and which has second derivatives.
    """
    on_kernel = one_of("backend", backend, BACKENDS) == "auto"
    made = prepare(model, data)
    if made.subjects.covariates.blanks:
        raise ModelError(
            "A PyMC model holds one table, so it cannot impute blanks. Call bs.fit(model, data), "
            "or build the model on rows without blanks."
        )
    from bayes_surv.model.pymc_model import pymc_model

    on_kernel = on_kernel and has_kernel(model)
    start = cache(partial(best_start, made.resolved, made.subjects))
    made, expressions = with_expressions(made, parameters, offsets)
    built = pymc_model(made.resolved, made.subjects, start, on_kernel, expressions)
    setattr(built, _ORIGIN, _BuiltFrom(made, on_kernel))
    return built


class _BuiltFrom(NamedTuple):
    """What a PyMC model was built from."""

    prepared: Prepared
    on_kernel: bool


def _origin(model: Any, data: Any, backend: str) -> _BuiltFrom | None:
    """Return the origin of a PyMC model, and None for anything else."""
    if not hasattr(model, "free_RVs"):
        return None
    if not hasattr(model, _ORIGIN):
        raise ModelError(
            "bs.fit takes only the very PyMC model that bs.build returned, with any additions, and "
            "no copy such as pm.do makes. Fix a parameter in bs.Model instead, or use pm.sample."
        )
    if data is not None:
        raise ModelError("A built model has its data already: call bs.fit(built) without them.")
    origin: _BuiltFrom = getattr(model, _ORIGIN)
    if origin.on_kernel and backend != "auto":
        raise ModelError(f"Give backend={backend!r} to bs.build too.")
    return origin


def prior_predictive(
    model: Model, data: Any, *, draws: int = 500, level: float = 0.95, seed: int | None = None
) -> PriorPredictive:
    """Return the curves that the priors allow for this study, beside the observed ones."""
    return prior_curves(
        prepare(model, data),
        count("draws", draws, 2, 10**6),
        as_level(level),
        as_seed(seed),
    )


def load(path: str | Path, *, components: Iterable[type[Copula]] | type[Copula] = ()) -> Fit:
    """Open a saved fit. No code in the file is run.

    Parameters
    ----------
    path : str or Path
    components : list of classes
        The class of your own copula, if the fit uses one.

    Raises
    ------
    ModelError
        If the file is damaged, is no saved fit, or comes from a newer version.
    """
    return Fit(storage.load(path, as_list(components)))
