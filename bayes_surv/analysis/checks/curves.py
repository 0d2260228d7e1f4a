"""The curves that a layout lets one observe, estimated alike from real and replicated studies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bayes_surv.analysis.checks.batch import Batch
from bayes_surv.analysis.checks.exposure import Exposure, ending, quantiles
from bayes_surv.analysis.checks.loops import CENSORED, FIRST_CAUSE, OTHER_CAUSE
from bayes_surv.core.arrays import Floats
from bayes_surv.core.wording import with_unit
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
    read : callable or None
        Says who is at risk in a `Batch`. Curves with the same one are estimated together.
    cause : int or None
        Whose cumulative incidence it is. Without one, it is the survival.
    of_dependence : bool
        Whether it shows how the later event depends on the first.
    at_zero : str
        What a drop at time zero means.
    is_share, over_time : bool
        Whether it lies between 0 and 1, and whether it runs along time.
    wording : str
        How a misfit is told, from a row of the band's table and its `moment`.
    """

    name: str
    hazards: tuple[int, ...]
    read: Reader | None = None
    cause: int | None = None
    xlabel: str = "Time"
    of_dependence: bool = False
    at_zero: str = "No model of continuous times gives events at time zero: check those rows."
    is_share: bool = True
    over_time: bool = True
    wording: str = (
        "the data give {observed:.1%} at time {moment}, where the model gives {predicted:.1%}"
    )

    def axis(self, unit: str | None) -> str:
        """Return the label of the time axis."""
        return with_unit(self.xlabel, unit) if self.over_time else self.xlabel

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
        """Return the range of a single study's members."""
        time, entry, counts = observed.time[0], observed.entry.ravel(), observed.counts
        since = 0.0
        if entry.any():
            entries = np.unique(entry)
            at_risk = _up_to(entry, counts, entries) - _up_to(time, counts, entries)
            enough = min(at_risk.max(), max(_FIRST_AT_RISK, _FIRST_SHARE * at_risk.max()))
            since = float(entries[(at_risk >= enough).argmax()])
        subjects = counts @ ((time > since) | (since == 0))
        if subjects < 2 * _LEAST_AT_RISK:
            return cls(since, -1.0, subjects)
        latest = np.argsort(-time)
        last = np.cumsum(counts[latest]).searchsorted(_LEAST_AT_RISK)
        return cls(since, time[latest[last]], subjects)


def _up_to(times: Floats, counts: Floats, moments: Floats) -> Floats:
    """Return how many subjects have their time at or before each of the sorted `moments`."""
    return np.cumsum(np.bincount(moments.searchsorted(times), counts, len(moments)))[: len(moments)]


def compared_times(observed: Exposure) -> Floats:
    """Return quantiles of the events of a study's members, while a few are still at risk."""
    since, until, _ = Checkable.of(observed)
    time, counts = observed.time[0], observed.counts
    inside = ((time > since) | (since == 0)) & (time <= until)
    events = inside & observed.event[0]
    points = min(_POINTS, int(counts @ events) // _EVENTS_PER_POINT)
    # Stretches without events count too, as the model may expect some there.
    at_events, throughout = (
        quantiles(time[rows], counts[rows], np.arange(1, n + 1) / n)
        for rows, n in ((events, points), (inside, 5))
    )
    return np.union1d(at_events, throughout)


def observable_curves(model: Model) -> list[ObservableCurve]:
    """Return the curves to check, the terminal endpoint's first."""
    names = model.labels
    everything = tuple(range(len(model.hazards)))

    def survival(k: int) -> ObservableCurve:
        def read(batch: Batch) -> Exposure:
            member = None if k else batch.free
            return Exposure(
                batch.time[k],
                ending(batch.event[k]),
                batch.entry,
                batch.subject,
                batch.count,
                k,
                member,
            )

        hazards = everything if model.illness_death else (k,)
        return ObservableCurve(f"Survival ({names[k]})", hazards, read)

    def earliest(batch: Batch) -> Exposure:
        time = batch.time.min(axis=0)
        first, second = batch.event & (batch.time == time)
        kind = ending(first) - (CENSORED - OTHER_CAUSE) * (second & ~first).view(np.int8)
        # Where first events may precede entry, they are counted from the start.
        delayed = model.enters_event_free or batch.free is not None
        return Exposure(
            time, kind, batch.entry * delayed, batch.subject, batch.count, 0, batch.free
        )

    def incidence(k: int) -> ObservableCurve:
        return ObservableCurve(f"Cumulative incidence of {names[k]}", (k,), earliest, cause=k)

    def after_first(batch: Batch) -> Exposure:
        (onset, end), (ill, ended), entry = batch.time, batch.event, batch.entry
        if entry.any():
            entry = np.maximum(entry - onset, 0)
        gap = np.maximum(end - onset, 0)
        return Exposure(
            gap, ending(ended), entry, batch.subject, batch.count, 1, ill & (onset <= end), onset
        )

    if not model.joint:
        return [survival(0)]
    either = f"Survival ({model.first.name})" if model.first.composite else "Event-free survival"
    event_free = ObservableCurve(either, (0, 1), earliest)
    if model.competing:
        return [incidence(1), incidence(0), event_free]
    after = ObservableCurve(
        f"Survival after {names[0]}",
        everything[-1:],
        after_first,
        xlabel=f"Time since {names[0]}",
        of_dependence=True,
        at_zero="These subjects have both events at the same time, which the model never gives.",
    )
    first = survival(0) if model.layout == "paired" else incidence(0)
    return [survival(1), event_free, first, after]
