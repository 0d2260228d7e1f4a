"""Where the curves of some rows change, for their figure."""

import numpy as np

from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.plots.predictions import Steps


def steps_of(
    resolved: ResolvedModel, x: Covariates, k: int | None, rate: bool = False
) -> Steps | None:
    """Return the steps that all rows share in endpoint k, or for None in both, if they have any."""
    clocks = resolved.timing(x).for_predictions().clocks
    lengths = np.unique([clock.step for clock in (clocks if k is None else [clocks[k]])])
    if not len(lengths) or not lengths[0]:
        return None
    multiples = lengths / lengths[0]
    return Steps(float(lengths[0]), rate) if np.allclose(multiples, multiples.round()) else None
