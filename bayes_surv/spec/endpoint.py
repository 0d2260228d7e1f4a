"""One event time of a model."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import StrictBool

from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.components.baselines.flexible import Times
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.catalogue import as_baseline
from bayes_surv.components.component import as_stored, must_be, number
from bayes_surv.components.options import Options, checked, choice, converted
from bayes_surv.core.columns import as_list, is_among
from bayes_surv.core.errors import ModelError
from bayes_surv.core.events import check_distinct
from bayes_surv.core.times import UNITS, days_in, unit_name
from bayes_surv.spec.external import External
from bayes_surv.spec.formula import Formula, parse_formula
from bayes_surv.spec.life_table import LifeTable

EVENT_FREE = "event-free"
_LENGTH = re.compile(r"(\d+\.?\d*) ?([a-z]+)")


def _endpoint_name(name: Any) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= 60 and name.isprintable()):
        raise must_be("An endpoint's name", "text of 1 to 60 characters", name)
    if name in ("dependence", EVENT_FREE):
        raise ModelError(f"{name!r} is reserved, and no valid endpoint name.")
    if name != name.strip() or "/" in name or "::" in name or name.endswith("__"):
        raise ModelError(
            f"The endpoint name {name!r} must not hold '/' or '::', end in '__' or be padded."
        )
    return name


def _column_name(option: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise must_be(option, "the name of a column", value)
    return value


def _formula_text(option: str, value: Any) -> str:
    if not isinstance(value, str | None):
        raise must_be(option, "text such as 'arm + age'", value)
    text = (value or "").strip() or "1"
    parse_formula(text)
    return text


def _renewal(option: str, value: Any) -> float | str:
    return _column_name(option, value) if isinstance(value, str) else number(option, value, 0)


def _strata(option: str, given: Any) -> str | tuple[str, ...]:
    names = tuple(dict.fromkeys(_column_name(option, name) for name in as_list(given) or [given]))
    return names if names[1:] else names[0]


def _grace(option: str, value: Any) -> float | str:
    if not isinstance(value, str):
        return number(option, value, 0)
    if not (found := _LENGTH.fullmatch(value)):
        raise must_be(option, "a number or a text such as '21 days'", value)
    return f"{found[1]} {unit_name(found[2])}"


def _codes(option: str, given: Any) -> Any:
    values = [] if isinstance(given, Mapping) else as_list(given)
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise must_be(option, "a text, a number or a list of them", given)
    return tuple(values) if values[1:] else values[0]


type ColumnName = Annotated[str, checked(_column_name)]
type FormulaText = Annotated[str, checked(_formula_text)]
type Codes = Annotated[str | float | bool | tuple[str | float, ...], checked(_codes)]


@dataclass(frozen=True)
class Endpoint(Options):
    """An event time: where the table holds it, and what its hazard depends on.

    Parameters
    ----------
    name : str
        Names its parameters, as in ``beta_<name>``.
    time, event : str
        The columns with the duration, and with whether it ended in the event. With `time_lower`
        they may be one column: an interval that has an upper end then holds an event.
    formula : str
        The covariates, such as ``"arm + age"``. The default has none. The effect of a term
        inside ``tve()`` changes with time. ``(1 | region/site)`` gives groups their own effects.
    baseline : Baseline or str
        `Piecewise` (the default), `MSpline`, `Exponential`, `Weibull`, `Gompertz`, `BetaGeometric`
        or `NonMixtureCure`. With `LogNormal`, `LogLogistic`, `Gamma` or `GeneralisedGamma`, the
        covariates act on time.
    tve_cuts : sequence of float, optional
        The times at which the effects in ``tve()`` may change. The default takes up to 7 of a
        piecewise baseline's cut points.
    strata : str or sequence of str, optional
        A column whose levels each get their own baseline, or several, whose combinations do.
    event_value : optional
        The value of the event column that means the event, unless that is 1, true or yes; or a
        list of such values.
    censored_value : optional
        The value or values that mean censored. It is needed where two or more text codes remain
        besides the events of this endpoint and of one that shares its column.
    censored_time : str, optional
        The column with the times of censored rows, if `time` holds only those of events.
    time_lower : str, optional
        A column for events that are known only to an interval: they came in (`time_lower`,
        `time`]. Equal ends mean an exact time, and 0 means at any time before `time`. A censored
        row without a `time` is censored at `time_lower`.
    renewal : float or str, optional
        The time between renewals, or a column with each subject's: the event can come only at
        multiples of it. A 0 in the column means at any time. Events at time 0 get a probability of
        their own. The column may name the terms, as "month" and "year".
    grace : float or str, optional
        How long after a renewal an event still belongs to it, as a failed payment does: in the
        unit of the times, or as in "21 days".
    composite : bool, optional
        For the first endpoint: whether its event column also counts the terminal event, as
        progression-free survival does. If True, events at the terminal event's time are terminal
        events alone.
    cure : str, optional
        A formula for the log odds of never having the event, or ``"1"`` for one share for all.
        `formula` and the baseline are then those of the uncured.
    background : LifeTable, optional
        The general population's mortality. The model's own hazard is then the excess over it.
    external : External, optional
        Outside counts of survivors, which inform the fit as the subjects do.
    recurrent : bool, optional
        For the first endpoint: whether a subject can have the event many times. The model then
        needs `subject` and `start`, and its frailty is each subject's own.
    clock : {"forward", "reset"}, optional
        Whether a recurrent event's baseline counts from the start (the default), or from the
        subject's last event.
    earlier_events : str, optional
        The column with the number of earlier recurrences, if a formula uses it. Predictions then
        raise it with each event. A fit finds that column by itself, and `simulate` makes it.
    """

    _called = "An endpoint"

    name: Annotated[str, converted(_endpoint_name)]
    time: ColumnName
    event: ColumnName
    _: KW_ONLY
    formula: FormulaText = "1"
    baseline: Annotated[Baseline, converted(as_baseline)] = field(default_factory=Piecewise)
    tve_cuts: Times | None = None
    strata: Annotated[str | tuple[str, ...], checked(_strata)] | None = None
    event_value: Codes | None = None
    censored_value: Codes | None = None
    censored_time: ColumnName | None = None
    time_lower: ColumnName | None = None
    renewal: Annotated[float | str, checked(_renewal)] | None = None
    grace: Annotated[float | str, checked(_grace)] | None = None
    composite: StrictBool | None = None
    cure: FormulaText | None = None
    background: Annotated[LifeTable, converted(LifeTable.of)] | None = None
    external: Annotated[External, converted(External.of)] | None = None
    recurrent: StrictBool | None = None
    clock: Annotated[str, choice("clock", "forward", "reset")] | None = None
    earlier_events: ColumnName | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_distinct(self.event_value, self.censored_value)
        if (self.clock or self.earlier_events) and not self.recurrent:
            raise ModelError("`clock` and `earlier_events` need recurrent=True.")
        if self.tve_cuts is not None and not self.has_tve:
            raise ModelError("`tve_cuts` needs a term inside tve(), as in formula='tve(arm)'.")
        if self.cure and not parse_formula(self.cure).is_plain:
            raise ModelError("Cure is settled at the start: its formula takes plain terms only.")
        if self.baseline.accelerated and self.parsed.group:
            raise ModelError(
                "An effect that varies by cluster is a hazard ratio, and the covariates of a "
                f"{self.baseline.kind} baseline act on time. Use another baseline.",
                options=["baseline"],
            )
        if self.grace is not None and self.renewal is None:
            raise ModelError("`grace` needs `renewal` too.", options=["grace", "renewal"])
        if self.time_lower is not None and self.renewal is not None:
            raise ModelError(
                "An event comes at a renewal or inside an interval: give `renewal` or "
                "`time_lower`, not both.",
                options=["renewal", "time_lower"],
            )

    def grace_in(self, unit: str | None) -> float:
        """Return `grace` in the `unit` of the times, and 0 if there is none."""
        if not isinstance(self.grace, str):
            return self.grace or 0.0
        if (days := days_in(unit)) is None:
            raise ModelError(f"grace={self.grace!r} needs a `time_unit`.", options=["time_unit"])
        length, name = self.grace.split()
        return float(length) * UNITS[name] / days

    def named(self, symbol: str) -> str:
        """Return the name of one of its parameters or axes, such as ``beta_death``."""
        return f"{symbol}_{self.name}"

    @property
    def parsed(self) -> Formula:
        """Its formula's terms."""
        return parse_formula(self.formula)

    @property
    def has_tve(self) -> bool:
        """Whether an effect changes with time."""
        return bool(self.parsed.varying)

    @property
    def has_event_codes(self) -> bool:
        """Whether a column of codes marks the events, rather than an interval's upper end."""
        return self.time_lower is None or self.event != self.time

    @cached_property
    def periods(self) -> Piecewise:
        """The periods within which every effect is constant, as the pieces of a baseline."""
        return Piecewise(cuts=(self.has_tve and self.tve_cuts) or ())

    @property
    def strata_columns(self) -> list[str]:
        """The columns that make its strata."""
        return as_list(self.strata or ())

    def is_stratified_by(self, column: str | None) -> bool:
        """Return whether a column is among those that make its strata."""
        return is_among(column or "", self.strata_columns)

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold its times."""
        names = (self.time, self.censored_time, self.time_lower)
        return [name for name in names if name is not None]

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that hold its times and events."""
        return [*self.time_columns, self.event]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some options changed."""
        if "formula" in changes and "tve(" not in str(changes["formula"]):
            changes.setdefault("tve_cuts", None)
        return dataclasses.replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the form that analysis files and saved fits hold."""
        return as_stored({name: getattr(self, name) for name in self.known_keys()})

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> Self:
        """Return the endpoint that `to_dict` describes."""
        return cls.from_table(options)
