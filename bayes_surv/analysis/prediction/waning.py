"""Reading a prediction's `waning`: the rows that its own rows turn into."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

from bayes_surv.analysis.prediction.published import RATIO
from bayes_surv.core.columns import is_among, require_among
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.data.subjects import Covariates, Fading
from bayes_surv.spec.changes import terms_of
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model
from bayes_surv.spec.waning import Waning


def checked_waning(model: Model, waning: Any) -> Waning:
    """Return `waning`, or raise `ModelError` if the model has no such effect to wane."""
    if not isinstance(waning, Waning):
        raise ModelError("waning must be a bs.Waning(covariate, to=..., start=..., stop=...).")
    known = []
    for hazard in model.hazards:
        formula = hazard.parsed
        known += [*formula.columns, *parse_formula(hazard.cure or "1").columns]
        known += hazard.strata_columns
        by_cluster = formula.by_cluster & set(map(frozenset, terms_of(hazard, waning.covariate)))
        if by_cluster or is_among(waning.covariate, chain(*formula.groupings)):
            raise ModelError(
                f"The effect of {waning.covariate!r} varies by cluster, and only an effect that "
                "all clusters share can wane. Fit the model without that term's variation."
            )
    if waning.covariate != RATIO:
        require_among(waning.covariate, known, "To wane an effect, a hazard needs the covariate")
    return waning


def with_waning(x: Covariates, read: Callable[..., Covariates], waning: Waning) -> Covariates:
    """Return the covariates `x`, with those that they wane to. `read` takes the columns to set."""
    try:
        reference = read({waning.covariate: waning.to})
    except DataError as error:
        raise ModelError(f"The effect cannot wane to {waning.to!r}. {error}") from None
    return replace(x, waning=Fading(reference, waning.start, waning.stop))
