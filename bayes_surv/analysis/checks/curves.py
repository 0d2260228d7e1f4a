"""The curves that a layout lets one observe, estimated alike from real and replicated studies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_surv.analysis.checks.replicates import Batch
from bayes_surv.core.arrays import Array, Bools, Floats
from bayes_surv.km.batched import batched_kaplan_meier
from bayes_surv.km.batched_incidence import batched_incidence
from bayes_surv.spec.model import Model

_POINTS = 40
_EVENTS_PER_POINT = 3
_LEAST_AT_RISK = 5
# Under delayed entry a curve starts once this many, and this share of the peak, are at risk.
_FIRST_AT_RISK = 10
_FIRST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class _Clock:
    """(studies, n) times and events. `cause` makes it an incidence; `member` limits who counts."""

    time: Floats
    event: Bools
    entry: Floats
    cause: Bools | None = None
    member: Bools | None = None

    def counted(self, values: Array) -> Array:
        """Return the members' `values`, flat."""
        values = np.broadcast_to(values, self.time.shape)
        return values.ravel() if self.member is None else values[self.member]


@dataclass(frozen=True)
class Curve:
    """An observable curve.

    Attributes
    ----------
    name, xlabel : str
    hazards : tuple of int
        The positions of the model's hazards that shape it most.
    read : callable
    of_dependence : bool
        Whether it shows how the later event depends on the first.
    at_zero : str
        What a drop at time zero means.
    """

    name: str
    xlabel: str
    hazards: tuple[int, ...]
    read: Callable[[Batch], _Clock]
    of_dependence: bool = False
    at_zero: str = "No model of continuous times gives events at time zero: check those rows."

    def axis(self, unit: str | None) -> str:
        """Return the label of the time axis."""
        return self.xlabel + (f" ({unit})" if unit else "")

    def since(self, observed: Batch) -> float:
        """Return the time on whose survival the curve is conditional; 0 without delayed entry.

        One event among the first few entrants would scale the whole curve, and so widen its band
        until nothing could fail.
        """
        clock = self.read(observed)
        entry, time = (np.sort(clock.counted(own)) for own in (clock.entry, clock.time))
        if not entry.any():
            return 0.0
        at_risk = entry.searchsorted(entry, "right") - time.searchsorted(entry, "right")
        enough = min(at_risk.max(), max(_FIRST_AT_RISK, _FIRST_SHARE * at_risk.max()))
        return float(entry[(at_risk >= enough).argmax()])

    def followed(self, observed: Batch) -> Floats:
        """Return the sorted times of the subjects who count for this curve."""
        clock = self.read(observed)
        since = self.since(observed)
        times = np.sort(clock.counted(clock.time))
        return times[times > since] if since else times

    def times(self, observed: Batch) -> Floats:
        """Return where to compare: at quantiles of the events, while a few are still at risk."""
        clock = self.read(observed)
        followed = self.followed(observed)
        moments = followed[followed <= last_time(followed)]
        if not len(moments):
            return moments
        events = clock.counted(clock.time)[clock.counted(clock.event)]
        events = events[(events >= moments[0]) & (events <= moments[-1])]
        points = min(_POINTS, len(events) // _EVENTS_PER_POINT)
        # Stretches without events count too, as the model may expect some there.
        spread = [(moments, 5)]
        if points:
            spread.append((events, points))
        picked = [
            np.quantile(own, np.arange(1, n + 1) / n, method="inverted_cdf") for own, n in spread
        ]
        return np.unique(np.concatenate(picked))

    def estimate(self, batch: Batch, times: Floats, since: float) -> Floats:
        """Return the (studies, times) Kaplan-Meier or Aalen-Johansen estimates from `since`."""
        clock = self.read(batch)
        time = clock.time
        event = clock.event
        entry = None
        if since:
            event = event & (time > since)
        if clock.entry.any():
            # A coarse grid can record an exit at or before its entry.
            entry = np.minimum(clock.entry, time * (1 - 1e-6))
        if clock.cause is not None:
            return batched_incidence(time, clock.cause & event, event, times, entry)
        if clock.member is not None:
            # The others leave at time zero, before anyone else, whose clock starts just after it.
            instant = max(times[-1], 1e-300) * 1e-9
            time = np.where(clock.member, np.maximum(time, instant), 0)
            event = event & clock.member
            entry = None if entry is None else entry * clock.member
            times = np.maximum(times, instant)
        return batched_kaplan_meier(time, event, times, entry)


def last_time(followed: Floats) -> float:
    """Return the last of the sorted times at which a curve is worth comparing; -1 if none is."""
    return float(followed[-_LEAST_AT_RISK]) if len(followed) >= 2 * _LEAST_AT_RISK else -1.0


def observable_curves(model: Model) -> list[Curve]:
    """Return the curves to check, the terminal endpoint's first."""
    names = model.labels
    everything = tuple(range(len(model.hazards)))
    # Where first events may precede entry, their curves describe those who entered, from the start.
    delayed = model.enters_event_free

    def own(k: int) -> Curve:
        return Curve(
            f"Survival ({names[k]})",
            "Time",
            everything if model.illness_death else (k,),
            lambda b: _Clock(b.time[k], b.event[k], b.entry),
        )

    def earliest(b: Batch, cause: int | None = None) -> _Clock:
        time = b.time.min(axis=0)
        first = b.event[0] & (b.time[0] == time)
        second = b.event[1] & (b.time[1] == time) & ~first
        return _Clock(
            time,
            first | second,
            b.entry if delayed else np.zeros_like(b.entry),
            None if cause is None else (first, second)[cause],
        )

    def incidence(k: int) -> Curve:
        return Curve(f"Cumulative incidence of {names[k]}", "Time", (k,), lambda b: earliest(b, k))

    def after_first(b: Batch) -> _Clock:
        member = b.event[0] & (b.time[0] <= b.time[1])
        gap = np.maximum(b.time[1] - b.time[0], 0)
        entry = np.maximum(b.entry - b.time[0], 0)
        return _Clock(gap, b.event[1], entry, member=member)

    if not model.joint:
        return [own(0)]
    first = model.endpoints[0]
    either = f"Survival ({first.name})" if first.composite else "Event-free survival"
    event_free = Curve(either, "Time", (0, 1), earliest)
    if model.layout == "competing":
        return [incidence(1), incidence(0), event_free]
    after = Curve(
        f"Survival after {names[0]}",
        f"Time since {names[0]}",
        everything[-1:],
        after_first,
        of_dependence=True,
        at_zero="These subjects have both events at the same time, which the model never gives.",
    )
    return [own(1), event_free, own(0) if model.layout == "paired" else incidence(0), after]
