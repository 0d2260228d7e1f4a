"""A schedule of visits, at which a simulated study finds the events that have `time_lower`."""

from dataclasses import dataclass

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.data.timing import Timing


@dataclass(frozen=True, eq=False)
class Visits:
    """Either one visit `every` so often, or each subject's (n, visits) increasing `times`."""

    every: float | None = None
    times: Floats | None = None

    def around(self, time: Floats) -> tuple[Floats, Floats]:
        """Return the last visit at or before each time (or 0), and the next one (or infinity)."""
        if self.every is not None:
            last = np.floor(time / self.every + 1e-9) * self.every
            return last, last + self.every
        assert self.times is not None
        padded = np.pad(self.times, ((0, 0), (1, 1)), constant_values=((0, 0), (0, np.inf)))
        passed = (self.times <= time[:, None]).sum(axis=1)
        rows = np.arange(len(time))
        return padded[rows, passed], padded[rows, passed + 1]

    def show(
        self, timing: Timing, times: Floats, limits: Floats, entry: Floats
    ) -> tuple[Floats, Floats, Bools]:
        """Return the (endpoints, n) `time`, `time_lower` and events of continuous `times`."""
        model = timing.model
        visited = [
            k for k, endpoint in enumerate(model.endpoints) if endpoint.time_lower is not None
        ]
        competing = model.joint and model.competing
        semi_competing = model.semi_competing
        limits = limits.copy()
        if competing:
            limits[:] = limits.min(axis=0)
        for k in visited:
            limits[k] = self.around(limits[k])[0]
        time, event = timing.show(times, limits)
        ended = time[-1].copy()
        lower = time.copy()
        for k in visited:
            before, found = self.around(time[k])
            if semi_competing and k == 0:
                event[0] &= found <= ended  # The terminal event leaves no later visit.
                before = np.maximum(before, entry) if model.enters_event_free else before
                time[0] = np.where(event[0], found, before)
            else:
                time[k] = np.where(event[k], found, time[k])
            lower[k] = before
        if competing:
            time[:] = time.max(axis=0)
        elif semi_competing and 0 not in visited:
            time[0] = np.where(~event[0] & (time[0] == ended), time[1], time[0])
        return time, np.where(event, lower, time), event
