"""What the piecewise and the smooth baseline share."""

from abc import abstractmethod
from functools import cached_property
from typing import Annotated

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, increasing_times
from bayes_surv.components.options import Options, checked, choice
from bayes_surv.core.arrays import Floats, Ints

type Times = Annotated[tuple[float, ...], checked(increasing_times)]
type Tail = Annotated[str, choice("tail", "walk", "constant")]


class Flexible(Baseline, Options):
    """A polynomial between each two of some times, whose coefficients follow a random walk."""

    tail: str | None

    @property
    @abstractmethod
    def _times(self) -> tuple[float, ...] | None:
        """The times after 0 at which the polynomial changes, once they are known."""

    @property
    def walks_on(self) -> bool:
        return self.tail != "constant"

    @cached_property
    def starts(self) -> Floats:
        """The time at which each cell begins."""
        return np.array([0.0, *(self._times or ())])

    @property
    def defined(self) -> bool:
        return self._times is not None

    def breaks(self, horizon: float) -> Floats:
        return self.starts[1:]

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        cell = np.searchsorted(self.starts[1:], time)
        return cell, time - self.starts[cell]
