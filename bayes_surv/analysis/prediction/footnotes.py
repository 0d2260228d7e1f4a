"""What a prediction's notes say: from when it counts, for whom it holds, and what it assumes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction.clusters import POPULATION
from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.flags import invalid_notes
from bayes_surv.analysis.prediction.request import Request
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.model import Model


def curve_label(model: Model, what: str, k: int | None) -> tuple[str, list[str]]:
    """Return a curve's label, and the footnote that it is hypothetical if it is."""
    if k is None and model.endpoints[0].composite:
        return f"{what} for {either_event(model)}", []
    if k is None:
        return f"{what}, event-free", []
    name = model.labels[k]
    if not model.is_forestalled(k):
        return f"{what} for {name}", []
    other = model.labels[1 - k]
    if model.illness_death and what in ("Hazard", "Cumulative hazard"):
        return f"{what} for {name}, among those without {other}", []
    if model.illness_death:
        raise ModelError(
            f"The illness-death model says nothing of {name} as if {other} could not come first. "
            f'Use fit.cumulative_incidence, or endpoint="{EVENT_FREE}".'
        )
    footnote = (
        f"Hypothetical: as if {other} could not come first. The cumulative incidence says what "
        "will in fact happen."
    )
    return f"{what} for {name} (hypothetical)", [footnote]


def either_event(model: Model) -> str:
    """Return a name for the earlier of two events, which for a composite is the user's own."""
    either = " or ".join(model.labels)
    return f"{model.endpoints[0].name} ({either})" if model.endpoints[0].composite else either


def shared(request: Request, draws: Draws, notes: Sequence[str], latest: float) -> tuple[str, ...]:
    """Return the notes of any prediction: warnings, invalid rows, scope and extrapolation."""
    unit = request.fitted.resolved.time_unit
    scope = _scope(request.x.cluster) + (f". Times are in {unit}." if unit else ".")
    left_out = invalid_notes(request.flags)
    return (
        *request.fitted.warnings,
        *left_out,
        *notes,
        *assumptions(request),
        scope,
        *_steps(request),
        *beyond(request, latest),
        *fewer_draws(request, draws),
    )


def fewer_draws(request: Request, draws: Draws) -> list[str]:
    """Return a note if a result does not use all of the posterior's draws."""
    if len(draws) == (available := request.all_draws):
        return []
    return [f"It uses {len(draws):,} of the {available:,} posterior draws. `draws` takes more."]


def _scope(cluster: Ints) -> str:
    counts = {
        "within each row's own cluster": int((cluster > POPULATION).sum()),
        "for one new cluster": int((cluster < POPULATION).sum()),
        "for the population": int((cluster == POPULATION).sum()),
    }
    first, *others = [scope for scope, count in counts.items() if count] or ["for no row"]
    causes = {"for one new cluster": "unseen", "for the population": "unseen or absent"}
    further = [f", or {own} where that is {causes[own]} ({counts[own]:,})" for own in others]
    return "".join([f"Holds {first}", *further])


def payments(request: Request) -> list[str]:
    """Return when value counts, if the terminal event has a grid."""
    grid = request.fitted.resolved.recording.common.grids[-1]
    if grid is None or not grid.stepped:
        return []
    if grid.reading == "renewal":
        return ["Each period that starts within the horizon is paid for in full, at its start."]
    return ["The value of a period is discounted to its start."]


def _steps(request: Request) -> list[str]:
    model = request.fitted.model
    grids = request.fitted.resolved.recording.common.grids
    steps: dict[str, list[str]] = {}
    for endpoint, label, grid in zip(model.endpoints, model.labels, grids, strict=True):
        if grid is not None and grid.stepped:
            step = endpoint.renewal if isinstance(endpoint.renewal, str) else grid.step
            steps.setdefault(_named(step), []).append(label)
    return [
        f"Events of {' and '.join(labels)} count only at multiples of {step}."
        for step, labels in steps.items()
    ]


def beyond(request: Request, latest: float) -> list[str]:
    """Return a footnote if the time `latest` is past the follow-up."""
    follow_up = request.fitted.resolved.follow_up
    if not latest > follow_up:
        return []
    resolved = request.fitted.resolved
    notes = [f"Times after {follow_up:.4g} lie beyond the follow-up, and are extrapolated."]
    flexible = [own.baseline for own in resolved.model.hazards if own.baseline.labels]
    if resolved.informed_until and any(own.walks_on for own in flexible):
        notes.append("There the baseline's random walk and trend go on, so the intervals widen.")
    elif flexible:
        notes.append("There the last hazard is carried on, and the intervals leave out that doubt.")
    return notes


def assumptions(request: Request) -> list[str]:
    """Return what a prediction takes for granted, beside the model's own hazards."""
    notes = [str(request.waning)] if request.waning else []
    if request.paths:
        origin = "the start" if request.origin is None else "the landmark"
        notes.append(f"From {origin}, a stated path holds for {' and '.join(request.paths)}.")
    resolved = request.fitted.resolved
    if held := [name for name in resolved.changing if fold(name) not in map(fold, request.paths)]:
        each = " and of ".join(held)
        notes.append(f"The last known value of {each} is held. `paths` states another.")
    for table in request.fitted.model.backgrounds.values():
        notes.append(f"It is for all causes, with a {table}.")
    return notes


def from_landmark(
    request: Request, landmark: Any, history: Mapping[str, Floats], ended: str
) -> list[str]:
    """Return from when a prediction counts, and how many rows had ended, which then `ended`."""
    at = history["landmark"]
    count = int(history["ended"].sum())
    start = f"each row's {landmark if isinstance(landmark, str) else 'own landmark'}"
    if not isinstance(landmark, str) and not np.ndim(landmark):
        start = f"time {at[0]:.6g}"
    footnotes = [f"Counts from {start}.", *request.counting_from(float(at.min()))]
    if count:
        rows = len(request.given)
        footnotes.append(f"{count:,} of the {rows:,} rows had ended by then, and {ended}.")
    return footnotes


def not_reached(share: float) -> list[str]:
    """Return how to read quantiles that up to this `share` of the draws never reach."""
    if not share:
        return []
    return [
        f"Up to {100 * share:.3g}% of the draws never reach the quantile, which then has no "
        "mean. The estimate is the posterior median."
    ]


def _named(step: Any) -> str:
    return f"each row's {step}" if isinstance(step, str) else f"{float(step):.6g}"
