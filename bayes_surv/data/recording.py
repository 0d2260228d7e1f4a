"""How a study recorded its times: the facts that a fit keeps, so as to read other rows alike."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError, one_of

type Censoring = Literal["whole", "exact", "inside"]

# How far, in steps, a period begins before the time that is recorded for it.
LEADS = {"recorded": 1.0, "renewal": 1.0, "end": 1.0, "nearest": 0.5, "start": 0.0, "exact": 0.5}
# The share of a step that time 0 lasts, where events can come then as well as at renewals.
_INSTANT = 1e-6


@dataclass(frozen=True)
class Grid:
    """Periods of equal length, of which the data record only the one that holds an event.

    Attributes
    ----------
    step : float
        The length of a period, in the unit of the times. With a column of renewals, the shortest.
    reading : {"recorded", "renewal", "end", "start", "nearest", "exact"}
        With the first two, predictions are of the recorded times, and step. With the next three, a
        recorded t stands for (t - step, t], [t, t + step) or [t - step/2, t + step/2) on the true
        clock. With "exact", only the replicates of a check are rounded.
    from_zero : bool
        Whether events are recorded at 0. With renewals they then come in an `instant` of their own.
        Without a stated reading, 0 is the first period.
    censoring : {"whole", "exact", "inside"}
        Whether follow-up counts in whole periods, as it stands, or for half of a further period.
    slack : float
        By how much a time can fall short of a point of the grid that it stands for.
    """

    step: float
    reading: str = "recorded"
    from_zero: bool = False
    censoring: Censoring = "whole"
    slack: float = 0.0

    def __post_init__(self) -> None:
        one_of("grid reading", self.reading, LEADS)
        if not 0 < self.step < np.inf:
            raise ModelError(f"The step of a time grid must be positive; got {self.step!r}.")

    @property
    def lead(self) -> float:
        """How far, in steps, a period begins before the time that is recorded for it."""
        return 0.0 if self.from_zero and not self.instant else LEADS[self.reading]

    @property
    def instant(self) -> float:
        """The continuous time up to which an event is recorded at 0, before any renewal; or 0."""
        return _INSTANT * self.step if self.from_zero and self.reading == "renewal" else 0.0

    @property
    def stepped(self) -> bool:
        """Whether predictions change only at the grid's points."""
        return self.reading in ("recorded", "renewal")


@dataclass(frozen=True)
class Schedule:
    """The grids of some subjects.

    Attributes
    ----------
    grids : tuple
        Per endpoint, its `Grid`, or None if it has none.
    tied : bool
        Whether a first event can be recorded at the terminal event's time.
    """

    grids: tuple[Grid | None, ...]
    tied: bool = True


@dataclass(frozen=True)
class Recording:
    """All that was found, or stated, about the way in which times were recorded.

    Attributes
    ----------
    common : Schedule
    clusters : dict
        By label, the `Schedule` of each cluster that has a coarser one of its own.
    month : float or None
        The mean length of a month, if times are counted in each subject's calendar months.
    last_visit_in_lower : bool
        Whether a first endpoint that is censored at the terminal one's time has its last visit in
        `time_lower`.
    midpoints : bool
        Whether the fit took each event to lie in the middle of its period, as formats 1 and 2 did.
    blank_is_exact : bool
        Whether an event with a blank `time_lower` has an exact time, as in fits up to release
        0.4.0. Later ones refuse it.
    """

    common: Schedule
    clusters: dict[str, Schedule] = field(default_factory=dict)
    month: float | None = None
    last_visit_in_lower: bool = False
    midpoints: bool = False
    blank_is_exact: bool = False

    @classmethod
    def exact(cls, endpoints: int) -> Self:
        """Return the recording of so many `endpoints` whose times are all exact."""
        return cls(Schedule((None,) * endpoints))

    @property
    def term(self) -> float:
        """The month, if times are counted in those; or the least time between renewals; or 0."""
        terms = [grid.step for grid in self.common.grids if grid and grid.reading == "renewal"]
        return self.month or min(terms, default=0.0)

    def period(self, renewal: Floats) -> Floats:
        """Return the steps for stated renewals: on a calendar, 30 or 365 days mean whole months."""
        if self.month is None:
            return renewal
        months = np.round(renewal / self.month) * self.month
        return np.where(np.isclose(renewal, months, rtol=0.02), months, renewal)
