"""A treatment effect that wears off, as an assumption of a prediction."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from bayes_surv.components.component import must_be, number
from bayes_surv.components.options import Options, checked
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.endpoint import ColumnName


def _time(option: str, value: Any) -> float:
    if number(option, value) < 0:
        raise must_be(option, "a time of 0 or more", value)
    return float(value)


@dataclass(frozen=True)
class Waning(Options):
    """Each row's hazards turn into those that it would have with `covariate` set `to` a value.

    The log hazard ratio between the two is kept until `start`, falls in a straight line, and is 0
    from `stop` on. It acts on every hazard that reads the covariate.

    Parameters
    ----------
    covariate : str
    to : text or number
        The reference, such as the control arm.
    start, stop : float
        Times since the start of follow-up, in the model's unit. Equal ones end the effect at once.
    """

    covariate: ColumnName
    _: KW_ONLY
    to: Any
    start: Annotated[float, checked(_time)]
    stop: Annotated[float, checked(_time)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stop < self.start:
            raise ModelError(f"Waning stops at {self.stop:g}, before its start at {self.start:g}.")
        if not isinstance(self.to, str) and hasattr(self.to, "__len__"):
            raise ModelError(f"`to` is one value of {self.covariate!r}, not {self.to!r:.60}.")

    def __str__(self) -> str:
        when = f"from time {self.start:g} to {self.stop:g}"
        when = when if self.stop > self.start else f"at time {self.stop:g}"
        return f"The effect of {self.covariate} wanes to that of {self.to} {when}."
