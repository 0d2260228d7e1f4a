"""One event time of a model."""

import dataclasses
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.catalogue import as_baseline
from bayes_surv.core.columns import as_list
from bayes_surv.core.errors import ModelError, did_you_mean
from bayes_surv.core.events import check_distinct
from bayes_surv.spec.formula import check_formula

type Codes = str | float | bool | tuple[str | float, ...]

EVENT_FREE = "event-free"
_NO_THETA = "Give `tau` instead: for the Clayton copula, tau = theta / (theta + 2)."


@dataclass(frozen=True)
class Endpoint:
    """An event time: where the table holds it, and what its hazard depends on.

    Parameters
    ----------
    name : str
        Names its parameters, as in ``beta_<name>``.
    time, event : str
        The columns with the duration, and with whether it ended in the event.
    formula : str
        The covariates, such as ``"arm + age"``. The default has none.
    baseline : Baseline or str
        `Piecewise` (the default), `Weibull`, `Exponential`, `Gompertz` or `MSpline`.
    strata : str, optional
        A column whose levels each get their own baseline.
    event_value : optional
        The value of the event column that means the event, unless that is 1, true or yes; or a
        list of such values.
    censored_value : optional
        The value or values that mean censored. It is needed where two or more text codes remain
        besides the events of this endpoint and of one that shares its column.
    censored_time : str, optional
        The column with the times of censored rows, if `time` holds only those of events.
    composite : bool, optional
        For the first endpoint: whether its event column also counts the terminal event, as
        progression-free survival does. If True, events at the terminal event's time are terminal
        events alone.
    """

    name: str
    time: str
    event: str
    _: KW_ONLY
    formula: str = "1"
    baseline: Baseline = field(default_factory=Piecewise)
    strata: str | None = None
    event_value: Codes | None = None
    censored_value: Codes | None = None
    censored_time: str | None = None
    composite: bool | None = None

    def __post_init__(self) -> None:
        name = self.name
        if not (isinstance(name, str) and 0 < len(name) <= 60 and name.isprintable()):
            raise ModelError(f"An endpoint's name is text of 1 to 60 characters, not {name!r}.")
        if name in ("dependence", EVENT_FREE):
            raise ModelError(f"{name!r} is reserved, and no valid endpoint name.")
        if name != name.strip() or "/" in name or "::" in name or name.endswith("__"):
            raise ModelError(
                f"The endpoint name {name!r} must not hold '/' or '::', end in '__' or be padded."
            )
        column_name("time", self.time)
        column_name("event", self.event)
        for option in ("strata", "censored_time"):
            if getattr(self, option) is not None:
                column_name(option, getattr(self, option))
        object.__setattr__(self, "formula", formula_text("formula", self.formula) or "1")
        object.__setattr__(self, "baseline", as_baseline(self.baseline))
        for option in ("event_value", "censored_value"):
            object.__setattr__(self, option, _codes(option, getattr(self, option)))
        check_distinct(self.event_value, self.censored_value)
        if not isinstance(self.composite, bool | None):
            raise ModelError(f"composite must be True or False, not {self.composite!r}.")

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold its times."""
        return [self.time] if self.censored_time is None else [self.time, self.censored_time]

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that hold its times and events."""
        return [*self.time_columns, self.event]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some options changed."""
        check_keys("An endpoint", changes, [*vars(self)], required=[])
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the form that analysis files and saved fits hold."""
        options = vars(self) | {"baseline": self.baseline.to_dict()}
        return {key: value for key, value in options.items() if value is not None}

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Self:
        """Return the endpoint that `to_dict` describes."""
        known = [f.name for f in dataclasses.fields(cls)]
        check_keys("An endpoint", options, known, required=known[:3])
        return cls(**options)


def _codes(option: str, given: Any) -> Codes | None:
    if given is None:
        return None
    values = [] if isinstance(given, Mapping) else as_list(given)
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise ModelError(f"{option} must be a text, a number or a list of them, not {given!r:.60}.")
    return tuple(values) if values[1:] else values[0]


def column_name(option: str, value: Any) -> None:
    """Raise `ModelError` unless `value` can name a column."""
    if not isinstance(value, str) or not value.strip():
        raise ModelError(f"{option} must be the name of a column, not {value!r:.60}.")


def formula_text(option: str, value: Any) -> str | None:
    """Return a formula that has passed the allow-list, or None for none."""
    if value is None:
        return None
    if not isinstance(value, str):
        raise ModelError(f"{option} must be text such as 'arm + age', not {value!r:.60}.")
    check_formula(value.strip() or "1")
    return value.strip() or "1"


def check_keys(what: str, options: Any, known: list[str], required: list[str]) -> None:
    """Raise `ModelError` unless `options` is a table with the required keys and no strange ones."""
    if not isinstance(options, Mapping):
        raise ModelError(f"{what} must be a table of options, not {options!r:.60}.")
    for key in options:
        if key not in known:
            hint = _NO_THETA if key == "theta" and "tau" in known else did_you_mean(key, known)
            if key in Endpoint.__dataclass_fields__:
                hint = "It is an option of each endpoint."
            raise ModelError(f"{what} has no option {key!r}. {hint}")
    for key in required:
        if key not in options:
            raise ModelError(f"{what} needs the option {key!r}.")
