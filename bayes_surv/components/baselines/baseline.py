"""The protocol of a baseline hazard."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from bayes_surv.components.builder import Builder
from bayes_surv.components.component import Component, must_be, number
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.roots import solve_increasing
from bayes_surv.components.warp import Warp
from bayes_surv.core.arrays import Array, Bools, Floats, Ints, Namespace
from bayes_surv.core.errors import ModelError
from bayes_surv.core.limits import MAX_PIECES

# "hazard" is (..., strata, coefficients); any other parameter is (..., strata).
type Parameters = Mapping[str, Array]


class Baseline(Component, ABC):
    """A hazard over time, at average covariates and a frailty of 1.

    It is linear in the positive coefficients "hazard". Times and their strata have one shape; with
    NumPy the parameters may have a leading axis of draws.
    """

    #: The parameters beside "hazard".
    shapes: ClassVar[tuple[Parameter, ...]] = ()
    #: Which of the kernel's forms `table` and `locate` give. Without one, PyTensor does the work.
    form: ClassVar[str] = ""
    #: Whether covariates act on time. Their coefficients are then log time ratios.
    accelerated: ClassVar[bool] = False
    #: The kernel's distribution of log time, if they do.
    family: ClassVar[str] = ""
    #: Whether an event at time zero has a finite density.
    finite_at_zero: ClassVar[bool] = True
    #: Whether its shape changes with the origin of time, and so with the way times were rounded.
    needs_origin: ClassVar[bool] = False
    #: The hazard r(t), in words or symbols.
    equation: ClassVar[str]

    def resolve(self, time: Floats, event: Bools, entry: Floats | float = 0.0) -> Self:
        """Return a copy with every option that depends on the data filled in."""
        return self

    def reaching(self, times: Floats, seen: float) -> Self:
        """Return a copy that outside counts at `times` can inform, past the time `seen`."""
        return self

    def on_another_clock(self) -> Self:
        """Return a copy without the options that are times, which mean nothing there."""
        return type(self)()

    @property
    def walks_on(self) -> bool:
        """Whether its random walk goes on past the data."""
        return False

    @property
    def proportional(self) -> "Baseline":
        """The baseline that the covariates multiply, before any `warps`."""
        return self

    @property
    def direction(self) -> float:
        """The sign with which a coefficient acts on the `proportional` hazard."""
        return -1.0 if self.accelerated else 1.0

    def warps(self, p: Parameters, stratum: Ints, xp: Namespace) -> tuple[Warp, ...]:
        """Return what a margin applies to the `proportional` cumulative hazard."""
        return ()

    @property
    def defined(self) -> bool:
        """Whether the coefficients have a meaning before `resolve` has seen any data."""
        return True

    @property
    def labels(self) -> tuple[str, ...]:
        """Names of the coefficients, which follow a random walk; empty if there is one number."""
        return ()

    @property
    def positions(self) -> Floats:
        """The time for which each coefficient stands."""
        return np.zeros(1)

    def positions_until(self, end: float) -> Floats:
        """Return the times for which the coefficients stand, as far as data until `end` reach."""
        return np.unique(np.minimum(self.positions, end))

    @property
    def step_variances(self) -> Floats:
        """The variance of each step of the random walk, in units of the squared roughness.

        Half is the same for every step, and half follows its length in log time. They average 1.
        """
        positions = self.positions
        if len(positions) < 2:
            return np.empty(0)
        lengths = np.diff(np.log(positions + positions[positions > 0][0]))
        return (1 + lengths / lengths.mean()) / 2

    def breaks(self, horizon: float) -> Floats:
        """Return times between which the cumulative hazard is smooth, for integrating over time."""
        if self.finite_at_zero:
            return np.empty(0)
        # A power or a logarithm of time is not smooth at zero, so the steps shrink towards it.
        return horizon * 4.0 ** -np.arange(10, 0, -1)

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        """Declare the parameters beside "hazard", whose `records` are given by symbol.

        Returns log(coefficient / typical hazard) per stratum, so that the prior on the level and
        the sampler both see the hazard where the data are, whatever the shape and the time unit.
        """
        return np.zeros(())

    @abstractmethod
    def cumulative(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        """Return the cumulative hazard, before any `warps`."""

    @abstractmethod
    def log_hazard(self, p: Parameters, time: Floats, stratum: Ints, xp: Namespace = np) -> Array:
        """Return the log of the hazard per unit of time, before any `warps`."""

    def inverse(self, p: Parameters, cumulative: Floats, stratum: Ints) -> Floats:
        """Return the times at which one draw reaches the given cumulative hazards."""
        return solve_increasing(
            lambda time: self.cumulative(p, time, stratum),
            cumulative,
            np.maximum(cumulative, 1e-300) / p["hazard"].mean(axis=-1)[stratum],
        )

    def table(self, p: Parameters, xp: Namespace) -> Array:
        """Return one draw's (strata, cells, coefficients), as `kernel/baselines.py` reads them."""
        raise NotImplementedError

    def locate(self, time: Floats) -> tuple[Ints, Floats]:
        """Return each time's cell in the `table`, and its position there."""
        return np.zeros(time.shape, np.intp), time


def level(p: Parameters, stratum: Ints) -> Array:
    """Return the one coefficient "hazard" of a parametric baseline, in each given `stratum`."""
    return p["hazard"][..., 0][..., stratum]


def log_level(p: Parameters, stratum: Ints, xp: Namespace) -> Array:
    """Return the log of the `level`."""
    return xp.log(p["hazard"][..., 0])[..., stratum]


def typical_time(time: Floats, event: Bools) -> float:
    """Return the median of the positive event times, or else of all positive times."""
    positive = time > 0
    events = positive & event
    return float(np.median(time[events if events.any() else positive]))


def increasing_times(option: str, values: Any) -> tuple[float, ...]:
    """Return user-given cut points as a tuple, or raise `ModelError`. 0 and inf are implied."""
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise must_be(option, "a list of times", values)
    given = list(islice(values, MAX_PIECES + 2))
    if given and isinstance(given[-1], float) and given[-1] == np.inf:
        given.pop()
    times = [number(f"Each of {option}", value) for value in given]
    if times and times[0] == 0:
        times.pop(0)
    if len(times) >= MAX_PIECES:
        raise ModelError(f"{option} makes more than the limit of {MAX_PIECES} pieces.")
    if (np.diff([0, *times]) <= 0).any():
        raise must_be(option, "positive and increasing", times)
    return tuple(times)
