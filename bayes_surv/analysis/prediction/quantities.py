"""What can be predicted: each quantity's name, its notes, and how to read it off the states."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_surv.analysis.prediction import footnotes
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.engine import Task
from bayes_surv.analysis.prediction.rows import Rows
from bayes_surv.components.baselines.non_mixture import NonMixtureCure
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.model.recurrent_states import ALIVE, RecurrentStates
from bayes_surv.model.states import States, StateSpace
from bayes_surv.model.timeline import side_by_side
from bayes_surv.spec.model import Model

type Reading = Callable[[States, Floats], Floats]


class Quantity(NamedTuple):
    """A quantity, which `read` gives as (draws, rows, times, parts).

    A `summed` one holds a sum over time. One that `extrapolates` has twice the parts: those of
    the whole sum, and then what of each lies past the follow-up. A `searched` one is a time that
    may never come. `per_draw` holds further values for each draw of the whole posterior.
    A `ratio` has two parts, whose averages over a population are divided.
    """

    label: str
    read: Reading
    notes: Sequence[str] = ()
    summed: bool = False
    extrapolates: bool = False
    searched: bool = False
    per_draw: Mapping[str, Floats] = {}
    ratio: bool = False
    unit: str | None = None

    def task(self, draws: Draws, arms: Sequence[Rows], times: Floats) -> Task:
        """Return the task of working it out."""
        further = {name: values[draws.positions] for name, values in self.per_draw.items()}
        return Task(draws.assign(**further), arms, self.read, times, self.summed)


def curve(model: Model, what: str, k: int | None, read: Callable[..., Floats]) -> Quantity:
    """Return a curve of endpoint k that one of the methods of `States` gives."""
    label, notes = footnotes.curve_label(model, what, k)
    return Quantity(label, lambda states, times: read(states, k, times)[..., None], notes)


def restricted_mean(model: Model, k: int | None, unit: str | None = None) -> Quantity:
    """Return the integral of endpoint k's survival, in a `unit` of time."""
    label, notes = footnotes.curve_label(model, "Restricted mean", k)

    def area(states: States, ends: Floats) -> Floats:
        return states.time_in(k, states.timeline(k, ends), np.ones(1))

    return Quantity(label, with_past(area), notes, summed=True, extrapolates=True, unit=unit)


def risk(model: Model, k: int | None) -> Quantity:
    """Return the chance that event k is seen. If another can hide it, that is its incidence."""
    if k is None or not model.is_forestalled(k):
        return curve(model, "Risk", k, States.risk)
    return incidence(model, k)._replace(label=f"Cumulative incidence of {model.labels[k]}")


def incidence(model: Model, k: int | None) -> Quantity:
    """Return the chance that event k comes first, or for None that either comes."""
    if k is None:
        label = f"Cumulative incidence of {footnotes.either_event(model)}"
        return risk(model, None)._replace(label=label)
    label = f"Cumulative incidence of {model.labels[k]} before {model.labels[1 - k]}"
    return Quantity(label, lambda states, t: states.incidence(k, t)[..., None], summed=True)


def mean_count(model: Model) -> Quantity:
    """Return the expected number of a recurrent event."""
    if not model.recurrent:
        raise ModelError("A number of events needs an endpoint with recurrent=True.")

    def read(states: States, times: Floats) -> Floats:
        assert isinstance(states, RecurrentStates)
        return states.mean_count(times)[..., None]

    return Quantity(f"Mean count of {model.labels[0]}", read, summed=True)


def rate_while_alive(model: Model) -> Quantity:
    """Return the expected number of a recurrent event, over the expected time alive."""
    count = mean_count(model).read

    def read(states: States, times: Floats) -> Floats:
        alive = states.time_in(ALIVE, states.timeline(ALIVE, times), np.ones(1))
        return np.concatenate(np.broadcast_arrays(count(states, times), alive), axis=-1)

    notes = ["The rate is the mean number of events over the mean time alive."]
    return Quantity(f"Rate of {model.labels[0]} while alive", read, notes, summed=True, ratio=True)


def occupancy(model: Model) -> Quantity:
    """Return the chance of each state."""
    summed = state_space(model, "State occupancy").competing
    return Quantity("Probability of each state", States.occupancy, summed=summed)


def cured(model: Model, endpoint: int | None) -> Quantity:
    """Return the share who never have an endpoint's event; by default the last with a cure."""
    curable = [
        k
        for k, hazard in enumerate(model.hazards[: len(model.endpoints)])
        if hazard.cure is not None or hazard.baseline.kind == NonMixtureCure.kind
    ]
    if not curable or endpoint not in (None, *curable):
        raise ModelError("A cured share needs an endpoint with `cure`, or a non-mixture baseline.")
    k = curable[-1] if endpoint is None else endpoint
    label = f"Share cured of {model.hazard_labels[k]}"
    notes = ["It rests on the curve's having levelled off within the follow-up."]
    return Quantity(label, lambda states, _: states.cured(k)[..., None], notes)


def with_past(summing: Reading) -> Reading:
    """Return a sum over time with further parts: what of it lies past the follow-up."""

    def both(states: States, ends: Floats) -> Floats:
        followed = np.clip(
            states.resolved.followed_until, states.landmark, ends.max(axis=1)[:, None]
        )
        sums = summing(states, side_by_side([ends, followed]))
        whole = sums[:, :, :-1]
        return np.concatenate([whole, (ends > followed)[..., None] * (whole - sums[:, :, -1:])], -1)

    return both


def state_space(model: Model, what: str) -> StateSpace:
    """Return a model's states, or refuse `what` if it has no terminal event."""
    if model.joint and model.layout == "paired":
        raise ModelError(
            f"{what} needs a terminal event, and neither of two paired events ends the other. "
            "Use fit.survival, fit.restricted_mean or fit.joint_survival."
        )
    return StateSpace.of(model)
