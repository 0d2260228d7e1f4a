"""The time of the first event, as a covariate of the hazard after it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import one_of
from bayes_surv.spec.illness_death import ONSET_FUNCTIONS


@dataclass(frozen=True)
class Onset:
    """The last term of a design: a `function` of the time, held level outside the observed range.

    The design's own column is 0, since each time at which the event may have come has its value.
    """

    function: str | None = None
    low: float = 1e-300
    high: float = 1e300

    def __post_init__(self) -> None:
        if self.function is not None:
            one_of("function of the first event's time", self.function, ONSET_FUNCTIONS)

    def learn(self, times: Floats, follow_up: float) -> Self:
        """Return the term for first events at `times`. Only a logarithm needs a lower limit."""
        least = times[times > 0].min(initial=follow_up)
        return replace(self, low=float(least) if self.function == "log" else 0.0, high=follow_up)

    def __call__(self, times: Floats) -> Floats:
        """Return the term's values, before centring."""
        inside = np.clip(times, self.low, self.high)
        return inside if self.function is None else getattr(np, self.function)(inside)
