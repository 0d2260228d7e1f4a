"""The curves that a layout lets one observe, estimated alike from real and replicated studies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.analysis.checks.batch import Batch
from bayes_surv.analysis.checks.exposure import Exposure, ending, quantiles
from bayes_surv.analysis.checks.loops import CENSORED, FIRST_CAUSE, OTHER_CAUSE
from bayes_surv.core.arrays import Floats
from bayes_surv.spec.model import Model

_POINTS = 40
_EVENTS_PER_POINT = 3
_LEAST_AT_RISK = 5
# Under delayed entry a curve starts once this many, and this share of the peak, are at risk.
_FIRST_AT_RISK = 10
_FIRST_SHARE = 0.1

type Reader = Callable[[Batch], Exposure]


@dataclass(frozen=True)
class ObservableCurve:
    """An observable curve.

    Attributes
    ----------
    name, xlabel : str
    hazards : tuple of int
        The positions of the model's hazards that shape it most.
    read : callable
        Says who is at risk. Curves with the same one are estimated together.
    cause : int or None
        Whose cumulative incidence it is. Without one, it is the survival.
    of_dependence : bool
        Whether it shows how the later event depends on the first.
    at_zero : str
        What a drop at time zero means.
    """

    name: str
    xlabel: str
    hazards: tuple[int, ...]
    read: Reader
    cause: int | None = None
    of_dependence: bool = False
    at_zero: str = "No model of continuous times gives events at time zero: check those rows."

    def axis(self, unit: str | None) -> str:
        """Return the label of the time axis."""
        return self.xlabel + (f" ({unit})" if unit else "")

    def pick(self, survival: Floats, incidence: Floats) -> Floats:
        """Return this curve, given the survival and the `incidence` of the first cause."""
        if self.cause is None:
            return survival
        return incidence if self.cause == FIRST_CAUSE else 1 - survival - incidence


class Checkable(NamedTuple):
    """When the real study follows enough subjects for a curve, and how many it follows.

    The curve is conditional on survival to `since`, which is 0 without delayed entry. One event
    among the first few entrants would scale the whole curve, and so widen its band until nothing
    could fail. `until` is -1 if there are too few subjects.
    """

    since: float
    until: float
    subjects: float

    @classmethod
    def of(cls, observed: Exposure) -> Self:
        """Return the range of a single study."""
        observed = observed.members()
        order = np.argsort(observed.time[0])
        time = observed.time[0, order]
        left = np.append(0, np.cumsum(observed.counts[order]))
        since = 0.0
        if observed.entry.any():
            order = np.argsort(observed.entry[0])
            entry = observed.entry[0, order]
            entered = np.cumsum(observed.counts[order])[entry.searchsorted(entry, "right") - 1]
            at_risk = entered - left[time.searchsorted(entry, "right")]
            enough = min(at_risk.max(), max(_FIRST_AT_RISK, _FIRST_SHARE * at_risk.max()))
            since = float(entry[(at_risk >= enough).argmax()])
        subjects = left[-1] - (left[time.searchsorted(since, "right")] if since else 0)
        if subjects < 2 * _LEAST_AT_RISK:
            return cls(since, -1.0, subjects)
        last = left.searchsorted(left[-1] - _LEAST_AT_RISK, "right") - 1
        return cls(since, float(time[last]), subjects)


def compared_times(observed: Exposure) -> Floats:
    """Return where to compare: at quantiles of the events, while a few are still at risk."""
    since, until, _ = Checkable.of(observed)
    observed = observed.members()
    time, counts = observed.time[0], observed.counts
    inside = ((time > since) | (since == 0)) & (time <= until)
    if not inside.any():
        return np.empty(0)
    events = inside & observed.event[0]
    points = min(_POINTS, int(counts[events].sum()) // _EVENTS_PER_POINT)
    # Stretches without events count too, as the model may expect some there.
    spread = [(inside, 5)]
    if points:
        spread.append((events, points))
    picked = [quantiles(time[rows], counts[rows], np.arange(1, n + 1) / n) for rows, n in spread]
    return np.unique(np.concatenate(picked))


def observable_curves(model: Model) -> list[ObservableCurve]:
    """Return the curves to check, the terminal endpoint's first."""
    names = model.labels
    everything = tuple(range(len(model.hazards)))

    def survival(k: int) -> ObservableCurve:
        def read(b: Batch) -> Exposure:
            member = b.free if k == 0 else None
            return Exposure(b.time[k], ending(b.event[k]), b.entry, b.subject, b.count, k, member)

        return ObservableCurve(
            f"Survival ({names[k]})", "Time", everything if model.illness_death else (k,), read
        )

    def earliest(b: Batch) -> Exposure:
        time = b.time.min(axis=0)
        first = b.event[0] & (b.time[0] == time)
        second = b.event[1] & (b.time[1] == time) & ~first
        kind = ending(first) - (CENSORED - OTHER_CAUSE) * second.view(np.int8)
        # Where first events may precede entry, they are counted from the start.
        delayed = model.enters_event_free or b.free is not None
        entry = b.entry if delayed else np.zeros_like(b.entry)
        return Exposure(time, kind, entry, b.subject, b.count, 0, b.free)

    def incidence(k: int) -> ObservableCurve:
        return ObservableCurve(
            f"Cumulative incidence of {names[k]}", "Time", (k,), earliest, cause=k
        )

    def after_first(b: Batch) -> Exposure:
        member = b.event[0] & (b.time[0] <= b.time[1])
        gap = np.maximum(b.time[1] - b.time[0], 0)
        entry = np.maximum(b.entry - b.time[0], 0) if b.entry.any() else b.entry
        return Exposure(gap, ending(b.event[1]), entry, b.subject, b.count, 1, member, b.time[0])

    if not model.joint:
        return [survival(0)]
    first = model.endpoints[0]
    either = f"Survival ({first.name})" if first.composite else "Event-free survival"
    event_free = ObservableCurve(either, "Time", (0, 1), earliest)
    if model.layout == "competing":
        return [incidence(1), incidence(0), event_free]
    after = ObservableCurve(
        f"Survival after {names[0]}",
        f"Time since {names[0]}",
        everything[-1:],
        after_first,
        of_dependence=True,
        at_zero="These subjects have both events at the same time, which the model never gives.",
    )
    return [
        survival(1),
        event_free,
        survival(0) if model.layout == "paired" else incidence(0),
        after,
    ]
