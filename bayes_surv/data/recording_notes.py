"""How the times were read, in sentences for the audit and the report."""

from collections.abc import Sequence

from bayes_surv.core.wording import with_unit
from bayes_surv.data.recording import Grid, Recording
from bayes_surv.spec.model import Model

_READINGS = {
    "recorded": "They are modelled as recorded, so predictions step at the grid's points.",
    "renewal": "They can come only at renewals, so follow-up counts in whole periods.",
    "end": "Each stands for the period that ends at it.",
    "start": "Each stands for the period that starts at it.",
    "nearest": "Each stands for the period around it.",
    "exact": "They are taken as exact.",
}
_MOST_NAMED = 5


def describe_recording(model: Model, recording: Recording, unit: str | None) -> list[str]:
    """Return what the model makes of each endpoint's times, unless it takes them as they are."""
    named: dict[str, list[str]] = {}
    for k, (endpoint, label) in enumerate(zip(model.endpoints, model.labels, strict=True)):
        grid = recording.common.grids[k]
        if endpoint.time_lower is not None:
            text = f"are known to lie between {endpoint.time_lower!r} and {endpoint.time!r}."
        elif isinstance(endpoint.renewal, str):
            text = f"lie on each subject's grid, in {endpoint.renewal!r}. {_READINGS['renewal']}"
        elif grid is not None:
            text = f"lie on a grid of {_step(grid, unit)}. {_reading(grid, recording)}"
        else:
            continue
        if grid is not None and grid.instant:
            text += " Those at time 0 have a probability of their own."
        named.setdefault(text, []).append(label)
    notes = [f"Events of {' and '.join(labels)} {text}" for text, labels in named.items()]
    if recording.month is not None:
        notes.append("Times are counted in calendar months from each subject's start date.")
    if recording.last_visit_in_lower:
        first = model.first
        notes.append(
            f"Without {model.labels[0]}, a subject counts as free of it up to the last visit, in "
            f"{first.time_lower!r}."
        )
    return notes + _of_clusters(recording, unit)


def describe_off_grid(model: Model, counts: Sequence[int]) -> list[str]:
    """Return what became of the events that lay off each endpoint's grid."""
    notes = []
    for endpoint, label, count in zip(model.endpoints, model.labels, counts, strict=True):
        renews = endpoint.renewal is not None or model.grid_reading == "renewal"
        fate = "at the next renewal" if renews else "in the period in which it lies"
        if count:
            notes.append(f"Events of {label} off the grid: {count:,}. Each counts {fate}.")
    return notes


def _of_clusters(recording: Recording, unit: str | None) -> list[str]:
    steps: dict[str, list[str]] = {}
    for label, schedule in recording.clusters.items():
        coarsest = max(filter(None, schedule.grids), key=lambda grid: grid.step)
        if coarsest.reading != "exact":
            steps.setdefault(_step(coarsest, unit), []).append(label)
    notes = []
    for step, labels in steps.items():
        which = f"cluster {labels[0]}" if len(labels) == 1 else f"clusters {', '.join(labels)}"
        which = which if len(labels) <= _MOST_NAMED else f"{len(labels):,} clusters"
        notes.append(f"In {which}, events lie on a grid of {step}, and each counts for its period.")
    return notes


def _reading(grid: Grid, recording: Recording) -> str:
    if recording.midpoints and grid.reading != "exact":
        return "Each was placed in the middle of its period."
    return _READINGS[grid.reading]


def _step(grid: Grid, unit: str | None) -> str:
    return with_unit(f"step {grid.step:.6g}", unit)
