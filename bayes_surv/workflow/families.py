"""Fitting a model under each of the standard families of baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.information import information_criteria
from bayes_surv.analysis.prediction.families import Families, Tails
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import fit_prepared
from bayes_surv.components.catalogue import as_baseline
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.progress import tracked
from bayes_surv.core.tidy import stacked
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.inference.settings import Settings
from bayes_surv.spec.model import Model, require_model
from bayes_surv.spec.waning import Waning
from bayes_surv.workflow.comparison import compare
from bayes_surv.workflow.dry_run import stand_in
from bayes_surv.workflow.variants import changed, choice_label

STANDARD = (
    *("piecewise", "exponential", "weibull", "gompertz"),
    *("lognormal", "loglogistic", "gamma", "generalised-gamma"),
)
_FIT = ["elpd", "elpd_diff", "dse", "km_distance"]


def compare_families(
    model: Model,
    data: Any,
    *,
    horizon: Any = None,
    by: str | None = None,
    families: Sequence[Any] = STANDARD,
    endpoint: str | None = None,
    waning: Waning | None = None,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **sampling: Any,
) -> Families:
    """Fit a model under each family of baseline, and set their fit and their tails side by side.

    Families that fit the follow-up equally well can differ widely after it.

    Parameters
    ----------
    model : Model
        All but its baselines stays. Each family applies to every hazard.
    data : DataFrame
    horizon : float, optional
        For survival and the restricted mean, in the model's unit. By default it is three times the
        longest follow-up.
    by : str, optional
        The column of arms. By default it is the model's covariate, if there is just one.
    families : list of str or Baseline
        By default the flexible piecewise one, the exponential, Weibull, Gompertz, log-normal,
        log-logistic, gamma and generalised gamma. One that the data refuse is listed as failed.
    endpoint : str, optional
        Whose curve: by default the terminal endpoint's, or else "event-free".
    waning : Waning, optional
    level : float
    seed, progress, **sampling
        As for `fit`.
    executor, folder
        Where the exact refits of leave-one-out run and are kept, as for `compare`.
    """
    settings = Settings.of(seed, **sampling)
    prepared = PreparedFamilies.of(model, data, families, horizon, by, endpoint, level, waning)
    return prepared.compare(settings, executor, folder, progress)


@dataclass(frozen=True, eq=False)
class PreparedFamilies:
    """A comparison that was checked, and has only its sampling ahead."""

    prepared: dict[str, Prepared]
    failures: dict[str, str]
    tails: Tails
    notes: list[str]

    @classmethod
    def of(
        cls,
        model: Model,
        data: Any,
        families: Sequence[Any] = STANDARD,
        horizon: Any = None,
        by: str | None = None,
        endpoint: str | None = None,
        level: float = 0.95,
        waning: Waning | None = None,
    ) -> Self:
        """Prepare the data under each family, and check the other options of `compare_families`."""
        require_model(model)
        if not isinstance(families, list | tuple) or len(families) < 2:
            raise ModelError("`families` takes two or more, such as ['weibull', 'gamma'].")
        prepared = {}
        errors: dict[str, DataError | ModelError] = {}
        for family in families:
            name = choice_label("baseline", family).replace(" baseline", "")
            try:
                prepared[name] = prepare(_under(model, family), data)
            except (DataError, ModelError) as error:
                errors[name] = error
        if not prepared:
            raise next(iter(errors.values()))
        first = stand_in(next(iter(prepared.values())), Settings(0)).fitted
        checked = Tails.of(first, horizon, by, endpoint, level, waning)
        notes = checked.notes(first)
        for name, made in prepared.items():
            if void := sorted(model.priors.keys() - made.resolved.model.priors.keys()):
                notes.append(f"{name} has the default in place of your prior on {', '.join(void)}.")
        return cls(prepared, {name: str(error) for name, error in errors.items()}, checked, notes)

    def compare(
        self, settings: Settings, executor: Any, folder: str | Path | None, progress: bool
    ) -> Families:
        """Fit each family, and gather the results."""
        fits, results, curves, criteria, notes = {}, {}, {}, {}, []
        for name, made in tracked(self.prepared.items(), "Families", len(self.prepared), progress):
            fitted = fit_prepared(made, settings, (), progress=False)
            fits[name] = Fit(fitted)
            results[name], curves[name] = self.tails.predicted(fitted)
            criteria[name] = information_criteria(fitted) | {"converged": fitted.diagnostics.passed}
            if not fitted.diagnostics.passed:
                notes.append(f"{name}: {fitted.diagnostics.verdict}")
        scores = pd.DataFrame(np.nan, list(fits), _FIT)
        try:
            if len(fits) > 1:
                ranking = compare(fits, executor=executor, folder=folder, progress=progress)
                scores = pd.DataFrame(ranking)[_FIT]
        except ModelError as error:  # An exact refit failed, which need not cost the tails.
            notes.append(f"The families are not ranked. {error}")
        scores = scores.join(pd.DataFrame.from_dict(criteria, "index"))
        table = scores.reset_index(names="family").merge(stacked(results, "family"))
        table.insert(1, "group", table.pop("group"))
        return Families(
            table,
            fits,
            self.failures,
            stacked({name: curves[name] for name in scores.index}, "family"),
            self.tails.observed(fitted),
            self.tails.population(fitted),
            self.tails,
            (*notes, *fitted.audit.doubts),
            tuple(self.notes),
        )


def _under(model: Model, family: Any) -> Model:
    """Return the model with a family. One that it has already keeps its options and its priors."""
    kinds = {hazard.baseline.kind for hazard in model.hazards}
    if isinstance(family, str) and kinds == {as_baseline(family).kind}:
        return model
    return changed(model, {"baseline": family})
