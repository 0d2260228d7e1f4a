"""The layout of the observed variable: one row per subject, the times and then the events."""

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.spec.model import Model

OUTCOME = "outcome"


def outcome_fields(model: Model) -> list[str]:
    """Name the columns."""
    return [f"{what}_{endpoint.name}" for what in ("time", "event") for endpoint in model.endpoints]


def outcome_array(time: Floats, event: Bools) -> Floats:
    """Pack (endpoints, n) times and events."""
    return np.vstack([time, event]).T
