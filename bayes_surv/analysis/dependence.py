"""What a fit says of the dependence between its two times."""

import numpy as np
import xarray as xr

from bayes_surv.core.arrays import Floats
from bayes_surv.core.note import Note
from bayes_surv.inference.draws import as_values
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.joint import bound_copula
from bayes_surv.spec.model import Model

# A posterior median this low is piled against the bound, for any study that can show a tau.
_AT_ZERO = 0.05
# Under an asymmetric copula, each needs an integral.
_DRAWS_FOR_TAU = 400


def kendalls_tau(model: Model, posterior: xr.Dataset) -> Floats:
    """Return draws of Kendall's tau of the two times, at average covariates."""
    if model.copula.shape is None:
        return as_values(model, posterior)["tau"]
    values = as_values(model, posterior, _DRAWS_FOR_TAU)
    return bound_copula(model, values).kendall(values["theta"])


def tau_is_at_zero(fitted: FittedModel) -> bool:
    """Tell whether an estimated tau lies at 0 under a copula that allows no less."""
    model = fitted.model
    if not model.dependent or model.tau is not None or model.copula.tau_range[0] < 0:
        return False
    return bool(np.median(fitted.posterior["tau"]) < _AT_ZERO)


def bound_notes(fitted: FittedModel) -> list[str]:
    """Return the advice for a tau at 0, if it is there."""
    if not tau_is_at_zero(fitted):
        return []
    statement = (
        f"Tau lies at 0, the least that the {fitted.model.copula.kind} copula allows. The two "
        "times may be unrelated, or one may be late when the other is early."
    )
    return [Note(statement, advice='copula="frank" can tell.')]
