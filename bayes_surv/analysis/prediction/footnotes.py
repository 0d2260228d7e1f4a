"""What a prediction's notes say: from when it counts, for whom it holds, and what it assumes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_surv.analysis.prediction.draws import Draws
from bayes_surv.analysis.prediction.flags import invalid_notes
from bayes_surv.analysis.prediction.groups import placements
from bayes_surv.analysis.prediction.published import ratio_in_words, ratio_note
from bayes_surv.analysis.prediction.request import Request, is_common
from bayes_surv.analysis.prediction.today import calendar_notes
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import is_among
from bayes_surv.core.errors import ModelError
from bayes_surv.core.note import Note
from bayes_surv.spec.endpoint import EVENT_FREE
from bayes_surv.spec.model import Model


def curve_label(model: Model, what: str, k: int | None) -> tuple[str, list[str]]:
    """Return a curve's label, and the footnote that it is hypothetical if it is."""
    if k is None and model.first.composite:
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
    return f"{model.first.name} ({either})" if model.first.composite else either


def shared(request: Request, draws: Draws, notes: Sequence[str], latest: float) -> tuple[str, ...]:
    """Return the notes of any prediction: warnings, invalid rows, scope and extrapolation."""
    sides = np.bincount(placements(draws.model, request.x), minlength=3)
    return (
        *request.fitted.warnings,
        *invalid_notes(request.flags.value_counts()),
        *notes,
        *assumptions(request),
        scope(sides, request.resolved.time_unit),
        *_steps(request),
        *beyond(request, latest),
        *fewer_draws(request, draws),
    )


def fewer_draws(request: Request, draws: Draws) -> list[str]:
    """Return a note if a result does not use all of the posterior's draws."""
    if len(draws) == (available := request.all_draws):
        return []
    statement = f"It uses {len(draws):,} of the {available:,} posterior draws."
    return [Note(statement, advice="`draws` takes more.")]


def scope(rows: Ints, unit: str | None) -> Note:
    """Say for whom it holds, from the `rows` in a new cluster, in none, and in a fitted one."""
    new, population, fitted = rows
    scopes = [
        ("within each row's own cluster", "", fitted),
        ("for one new cluster", "unseen", new),
        ("for the population", "unseen or absent", population),
    ]
    (first, *_), *others = [line for line in scopes if line[2]] or [("for no row", "", 0)]
    further = "".join(f", or {what} where that is {why} ({count:,})" for what, why, count in others)
    times = f" Times are in {unit}." if unit else ""
    return Note(f"Holds {first}{further}.{times}", "scope", rows=rows, unit=unit)


def had_ended(count: int, rows: int, fate: str) -> Note:
    """Say how many of the rows had ended by their landmark, and what their `fate` is."""
    return Note(
        f"{count:,} of the {rows:,} rows had ended by then, and {fate}.", "ended", fate=fate
    )


def horizon_beyond(of_horizon: float, of_value: float, follow_up: float) -> Note:
    """Say what shares of a lifetime value's horizon, and of the value, lie past the follow-up."""
    text = (
        f"On average {of_horizon:.0%} of the horizon lies beyond the follow-up ({follow_up:.4g})."
    )
    if of_horizon:
        text += f" That part gives {of_value:.0%} of the value."
    return Note(text, "horizon", follow_up=follow_up)


def waning_notes(request: Request) -> list[str]:
    """Return the waning that a prediction assumes, if any."""
    if not (waning := request.waning):
        return []
    return [Note(str(waning), "waning", groups=[(waning.covariate, waning.to)], waning=waning)]


def payments(request: Request) -> list[str]:
    """Return when value counts, if the terminal event has a grid."""
    grid = request.resolved.recording.common.grids[-1]
    if grid is None or not grid.stepped:
        return []
    if grid.reading == "renewal":
        return ["Each period that starts within the horizon is paid for in full, at its start."]
    return ["The value of a period is discounted to its start."]


def _steps(request: Request) -> list[str]:
    model, grids = request.model, request.resolved.recording.common.grids
    steps: dict[str, list[str]] = {}
    for endpoint, label, grid in zip(model.endpoints, model.labels, grids, strict=True):
        if grid is not None and grid.stepped:
            by_row = isinstance(endpoint.renewal, str)
            step = f"each row's {endpoint.renewal}" if by_row else f"{grid.step:.6g}"
            steps.setdefault(step, []).append(label)
    return [
        f"Events of {' and '.join(labels)} count only at multiples of {step}."
        for step, labels in steps.items()
    ]


def beyond(request: Request, latest: float) -> list[str]:
    """Return a footnote if the time `latest` is past the follow-up. Its fact is `by` how much."""
    resolved = request.resolved
    end = resolved.followed_until
    if not latest > end:
        return []
    but = " of all but a few" if end < resolved.follow_up else ""
    text = f"Times after {end:.4g} lie beyond the follow-up{but}, and are extrapolated."
    notes: list[str] = [Note(text, "beyond", by=latest - end)]
    flexible = [hazard.baseline for hazard in resolved.model.hazards if hazard.baseline.labels]
    if any(baseline.walks_on for baseline in flexible):
        notes.append("There the baseline's random walk and trend go on, so the intervals widen.")
    elif flexible:
        notes.append("There the last hazard is carried on, and the intervals leave out that doubt.")
    return notes


def assumptions(request: Request) -> list[str]:
    """Return what a prediction takes for granted, beside the model's own hazards."""
    notes = waning_notes(request)
    if (ratio := request.hazard_ratio) is not None:
        notes.insert(0, ratio_note(request.model, ratio, ratio_in_words(ratio)))
    if request.today:
        notes += calendar_notes(request.months, request.calendar)
    if request.paths:
        origin = "the start" if request.origin is None else "the landmark"
        notes.append(f"From {origin}, a stated path holds for {' and '.join(request.paths)}.")
    if request.x.blanks:
        notes.append("A blank is averaged over, given the row's other values and any history.")
    changing = request.resolved.changing
    if held := [name for name in changing if not is_among(name, request.paths)]:
        each = " and of ".join(held)
        statement = f"The last known value of {each} is held."
        notes.append(Note(statement, advice="`paths` states another."))
    if request.model.recurrent:
        notes.append("The subject is at risk of another event for as long as it lives.")
    for table in request.model.backgrounds.values():
        notes.append(f"It is for all causes, with a {table}.")
    return notes


def from_landmark(
    request: Request, landmark: Any, history: Mapping[str, Floats], ended: str
) -> list[str]:
    """Return from when a prediction counts, and how many rows had ended, which then `ended`."""
    at = history["landmark"]
    count = int(history["ended"].sum())
    start = f"each row's {landmark if isinstance(landmark, str) else 'own landmark'}"
    if is_common(landmark):
        start = f"time {at[0]:.6g}"
    footnotes = [f"Counts from {start}.", *request.counting_from(float(at.min()))]
    if count:
        footnotes.append(had_ended(count, len(request.given), ended))
    return footnotes


def not_reached(share: float) -> list[str]:
    """Return how to read quantiles that up to this `share` of the draws never reach."""
    if not share:
        return []
    return [
        f"Up to {100 * share:.3g}% of the draws never reach the quantile, which then has no "
        "mean. The estimate is the posterior median."
    ]
