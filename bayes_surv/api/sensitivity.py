"""Refitting an analysis over a grid of choices."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.sensitivity import Sensitivity
from bayes_surv.analysis.summary import parameter_table
from bayes_surv.components.catalogue import as_baseline, as_copula, as_frailty, as_prior
from bayes_surv.components.component import number
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.refits import Job, Outcome, fit_many
from bayes_surv.inference.settings import Settings
from bayes_surv.spec.model import Model

_BASE = "base model"
_MOST_VARIANTS = 1000


def sensitivity(
    model: Model,
    data: Any,
    *,
    copula: Sequence[Any] = (),
    frailty: Sequence[Any] = (),
    tau: Sequence[float | None] = (),
    alpha: Sequence[float | None] = (),
    baseline: Sequence[Any] = (),
    priors: Sequence[Mapping[str, Any]] = (),
    leave_cluster_out: bool = False,
    crossed: bool = False,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **sampling: Any,
) -> Sensitivity:
    """Fit a model again under other choices, and gather the results in one table.

    Parameters
    ----------
    model : Model
    data : DataFrame
    copula, frailty, tau, alpha, baseline, priors : list
        The values to try. None estimates tau or alpha, a baseline applies to every endpoint, and
        each dict of priors is added to the model's own.
    leave_cluster_out : bool
        Also fit without each cluster in turn.
    crossed : bool
        Fit every combination, instead of changing one choice at a time.
    level : float
    seed, executor, folder, progress, **sampling
        As for `study`.
    """
    if folder is not None and seed is None:
        raise ModelError("Fits can only be resumed with the same seed: give seed= with folder=.")
    base, settings, level = (
        prepare(model, data),
        Settings.of(seed, **sampling),
        number("level", level, 0, 1),
    )
    given = {
        "copula": copula,
        "frailty": frailty,
        "tau": tau,
        "alpha": alpha,
        "baseline": baseline,
        "priors": priors,
    }
    choices = {
        k: list(v) if isinstance(v, list | tuple | np.ndarray) else [v] for k, v in given.items()
    }
    choices = {option: values for option, values in choices.items() if values}
    if model.cluster is None and (leave_cluster_out or choices.keys() & {"alpha", "frailty"}):
        raise ModelError(
            "The model has no clusters, so no frailty or alpha, and none to leave out."
        )
    if not model.joint and choices.keys() & {"alpha", "copula"}:
        raise ModelError("A model of one endpoint has no alpha or copula to vary.")
    copulas = choices["copula"] if crossed and "copula" in choices else [model.copula]
    if choices.get("tau", [None]) != [None] and not any(
        as_copula(c).has_parameter for c in copulas
    ):
        raise ModelError(
            "The independence copula has no tau to vary. Give the model another, such as "
            "copula='clayton' with tau=0."
        )
    clusters = base.frozen.clusters if leave_cluster_out else ()
    sizes = [len(values) for values in choices.values()]
    if (
        not 0
        < (total := len(clusters) + int(np.prod(sizes) if crossed and sizes else sum(sizes)))
        <= _MOST_VARIANTS
    ):
        raise ModelError(
            f"That makes {total} variants; give 1 to {_MOST_VARIANTS}, as in copula=['gumbel']."
        )

    changes = [{option: value} for option, values in choices.items() for value in values]
    if crossed:
        changes = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    variants = {_BASE: model}
    for change in changes:
        if (variant := _changed(model, change)) not in variants.values():
            used = {k: v for k, v in change.items() if k != "tau" or variant.dependent}
            variants[", ".join(_label(*item) for item in used.items())] = variant
    without = {f"without {model.cluster} {label}": index for index, label in enumerate(clusters)}

    def jobs() -> Iterator[Job | Outcome]:
        for variant in variants.values():
            try:
                made = prepare(variant, data)
            except DataError as error:
                yield Outcome(xr.Dataset(), str(error))
            else:
                yield Job(made.frozen, made.subjects, settings, ("frailty",))
        for index in without.values():
            yield Job(
                base.frozen,
                base.subjects.take(base.subjects.covariates.cluster != index),
                settings,
                ("frailty",),
            )

    tables, failures, labels = {}, {}, [*variants, *without]
    for label, outcome in zip(
        labels,
        tracked(fit_many(jobs(), executor, folder), "Variants", len(labels), progress),
        strict=True,
    ):
        if outcome.failure:
            failures[label] = outcome.failure
        if outcome.posterior:
            own = parameter_table(variants.get(label, model), outcome.posterior, level)
            tables[label] = own.assign(converged=not outcome.failure)
    if not tables:
        raise ModelError(f"No variant could be fitted: {failures[_BASE]}")
    return Sensitivity(pd.concat(tables, names=["variant"]).reset_index(), failures, level)


def _changed(model: Model, change: dict[str, Any]) -> Model:
    """Return the changed model, without those of its own options that the change makes void."""
    options = {
        option: value for option, value in change.items() if option not in ("baseline", "priors")
    }
    if "baseline" in change:
        options["endpoints"] = [e.replace(baseline=change["baseline"]) for e in model.endpoints]
    independent = not as_copula(options.get("copula", model.copula)).has_parameter
    if independent:
        options["tau"] = None
    void = {"alpha"} if options.get("alpha") is not None else set()
    if independent or options.get("tau") is not None:
        void |= {"tau", "theta"}
    copula = as_copula(options.get("copula", model.copula))
    if independent or options.get("tau", model.tau) == copula.tau_range[0]:
        options["dependence"] = None
        void.add("beta_dependence")
    if "baseline" in change:
        void |= {name for name in model.priors if not name.startswith("beta_") and "_" in name}
    if copula != model.copula and "theta" in model.priors.keys() - void:
        raise ModelError("theta differs in meaning between copulas: put its prior on tau instead.")
    kept = {name: prior for name, prior in model.priors.items() if name not in void}
    return model.replace(**options, priors={**kept, **change.get("priors", {})})


def _label(option: str, value: Any) -> str:
    if option == "priors":
        return ", ".join(f"{name} ~ {as_prior(prior)}" for name, prior in value.items())
    if option in ("tau", "alpha"):
        return f"{option} estimated" if value is None else f"{option} = {value:g}"
    readers: dict[str, Any] = {"copula": as_copula, "frailty": as_frailty, "baseline": as_baseline}
    stored = readers[option](value).to_dict()
    details = ", ".join(f"{key}={own}" for key, own in stored.items() if key != "kind")
    return f"{stored['kind']} {option}" + (f" ({details})" if details else "")
