"""What can go with an event that recurs."""

from typing import TYPE_CHECKING

from bayes_surv.core.columns import fold
from bayes_surv.core.errors import ModelError

if TYPE_CHECKING:
    from bayes_surv.spec.model import Model

_OF_ONE_TIME = (
    "censored_time",
    "time_lower",
    "renewal",
    "composite",
    "cure",
    "background",
    "external",
)


def check_recurrence(model: "Model") -> None:
    """Raise `ModelError` if a model's options do not suit whether its first event recurs."""
    first, last = model.first, model.last
    if (model.joint and last.recurrent) or (model.recurrent and model.illness_death):
        raise ModelError("A recurrent endpoint comes first in a bs.Model, before any terminal one.")
    if not model.recurrent:
        if model.frailty.kind == "none":
            raise ModelError("Only recurrent events take frailty='none'. Leave `cluster` out.")
        return
    if model.subject is None or fold(first.time) != fold(last.time):
        raise ModelError(
            "Recurrent events need `subject` and `start`, and each row's stop as the `time` of "
            "every endpoint. bs.from_events makes such rows.",
            options=["subject", "start"],
        )
    if model.cluster is not None:
        raise ModelError(
            "With recurrent events the frailty is each subject's, and there is no `cluster`. Add "
            f"centres to a formula, as (1 | {model.cluster}).",
            options=["cluster"],
        )
    if fold(model.entry or model.start) != fold(model.start) or model.entry_scheme == "event-free":
        raise ModelError("With recurrent events, a subject enters alive at its first start.")
    if any(endpoint.baseline.accelerated for endpoint in model.endpoints):
        raise ModelError("Recurrent events need proportional hazards: use another baseline.")
    stated = {
        "copula": model.copula.has_parameter,
        "layout": model.layout != "semi-competing",
        "time_grid": model.time_grid,
        "grid_reading": model.grid_reading not in (None, "exact"),
        **{name: getattr(first, name) or getattr(last, name) for name in _OF_ONE_TIME},
    }
    for name in filter(stated.get, stated):
        raise ModelError(f"`{name}` does not apply to recurrent events.", options=[name])
    if first.earlier_events and not counting_hazards(model):
        raise ModelError(f"No formula has {first.earlier_events!r}, which `earlier_events` names.")


def counting_hazards(model: "Model") -> list[int]:
    """Return the hazards whose formulas read the number of earlier events."""
    counter = model.earlier_events
    hazards = enumerate(model.hazards)
    return [k for k, hazard in hazards if counter and hazard.parsed.terms_with(counter)]


def refuse_recurrent(model: "Model", what: str, instead: str) -> None:
    """Raise `ModelError` if `what` is asked of a model of recurrent events."""
    if model.recurrent:
        raise ModelError(f"{what} is not available for recurrent events. Use {instead}.")
