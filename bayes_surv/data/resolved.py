"""A model with everything that it takes from the data fixed."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.components.options import field_adapter, from_json
from bayes_surv.components.parameter import IN_PYMC, Parameter
from bayes_surv.core.arrays import Ints
from bayes_surv.core.errors import ModelError
from bayes_surv.data.covariate_model import CovariateModel
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.groups import GroupTerm
from bayes_surv.data.outside import Outside
from bayes_surv.data.recording import Recording
from bayes_surv.data.subjects import Covariates
from bayes_surv.data.timing import Timing
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import group_effects

# JSON has no NaN.
type _FloatOrNaN = Annotated[
    float,
    BeforeValidator(lambda stored: math.nan if stored is None else stored),
    PlainSerializer(lambda value: None if math.isnan(value) else value),
]


@dataclass(frozen=True, eq=False, kw_only=True)
class Coding:
    """How a model reads the covariates, strata and clusters of any table.

    Attributes
    ----------
    model : Model
    encodings : tuple of Encoding
        One per hazard.
    dependence : Encoding or Selection
        The covariates of the dependence, with `terms` and `scale`.
    clusters : tuple of str
    strata : tuple of tuple of str
        Per hazard; empty where the baseline is not stratified.
    time_unit : str or None
    cures : dict
        For each hazard with a cure fraction, by position: the encoding of its log odds.
    covariate_model : CovariateModel or None
        What a blank covariate can be, unless the model refuses blanks.
    """

    model: Model
    encodings: tuple[Encoding, ...]
    dependence: Encoding | Selection
    clusters: tuple[str, ...]
    strata: tuple[tuple[str, ...], ...]
    time_unit: str | None
    cures: dict[int, Encoding] = dataclasses.field(default_factory=dict)
    covariate_model: CovariateModel | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedModel(Coding):
    """All that fits, predictions and simulations need to read any table in the same way.

    Its `model` has the cut points and knots of its baselines filled in.

    Attributes
    ----------
    crude_rates : tuple of float
        Per hazard, events over exposure.
    recording : Recording
        How the times were recorded.
    follow_up : float
        The longest follow-up; NaN if there were no outcomes.
    columns : tuple of str
        The table's columns that the model uses, as the table spells them.
    event_codes : tuple of tuple of str
        Per endpoint, the values that its event column held.
    zero_time : float or None
        The time at which an event at time zero is read, if the model has no density at zero.
    follow_up_column : str or None
        The column with the time at which each subject's observation would have ended.
    first_entry : float
        The earliest time at which anyone was under observation.
    events : tuple of float
        Per hazard, the number of events, which sets a horseshoe's scale.
    even_steps : bool
        Whether the baselines' random walks ignore the widths of the pieces, as those saved in
        formats 1 and 2 do.
    period_shares : tuple of tuple of float
        Per hazard, the share of its events in each of its `periods`. They weight an average effect.
    zero_gap : float or None
        How long before a terminal event a first one at the same time is read, if the hazard after
        it has no density at zero.
    stated : Model or None
        The model as the user gave it, from which a check's remedies start.
    outside : tuple of Outside
        The rows of the endpoints' outside counts.
    informed_until : tuple of float
        Per hazard, the time on its clock at which the evidence thins out, and a tail begins.
    followed_until : float
        The longest follow-up but for any stragglers. A result at a later time is extrapolated.
    changing : tuple of str
        The covariates' columns that change within a fitted subject.
    most_earlier_events : int
        If a covariate counts earlier recurrences, its greatest value.
    in_pymc : tuple of str
        The parameters that are a user's expressions, offsets among them.
    """

    crude_rates: tuple[float, ...]
    recording: Recording
    follow_up: _FloatOrNaN
    columns: tuple[str, ...]
    event_codes: tuple[tuple[str, ...], ...] = ()
    zero_time: float | None = None
    follow_up_column: str | None = None
    first_entry: float = 0.0
    events: tuple[float, ...] = (0.0, 0.0, 0.0)
    even_steps: bool = False
    period_shares: tuple[tuple[float, ...], ...] = ()
    zero_gap: float | None = None
    stated: Model | None = None
    outside: tuple[Outside, ...] = ()
    informed_until: tuple[float, ...] = ()
    followed_until: _FloatOrNaN = math.nan
    changing: tuple[str, ...] = ()
    most_earlier_events: int = 0
    in_pymc: tuple[str, ...] = ()

    @cached_property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The labels along each axis of the parameters."""
        labels = {"cluster": self.clusters, "term_dependence": self.dependence.terms}
        effects: list[str] = []
        for k, hazard in enumerate(self.model.hazards):
            encoding = self.encodings[k]
            terms = encoding.terms
            periods = hazard.periods.labels
            varying = encoding.varying if len(periods) > 1 else ()
            by_cluster = tuple(terms[j] for j in encoding.by_cluster)
            axes = {
                "term": terms,
                "term_cure": self.cures[k].terms if k in self.cures else (),
                "stratum": self.strata[k],
                "piece": hazard.baseline.labels,
                "varying": tuple(terms[j] for j in varying),
                "period": periods,
                "mode": tuple(map(str, range(1, len(periods)))),
                "effect": by_cluster,
                "grouping": tuple(term.name for term in encoding.groupings),
                **{f"level_{term.symbol}": term.labels for term in encoding.groups},
            }
            labels |= {hazard.named(axis): names for axis, names in axes.items()}
            effects += [f"{hazard.name}: {term}" for term in by_cluster]
        labels["effect"] = tuple(effects)
        labels["pair"] = tuple(map(" with ".join, combinations(effects, 2)))
        return labels

    @cached_property
    def group_terms(self) -> list[tuple[int, GroupTerm, Parameter]]:
        """Each term of groups or of offsets, between its hazard's position and its effects."""
        return [
            (k, term, group_effects(term.symbol, hazard.name))
            for k, hazard in enumerate(self.model.hazards)
            for term in self.encodings[k].groups
        ]

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The records of the model's parameters, less those that have no elements."""
        # The stated model knows of no offsets.
        records = self.model.parameters | {
            effects.name: effects for *_, effects in self.group_terms
        }
        for name in self.in_pymc:
            records[name] = dataclasses.replace(records[name], prior=IN_PYMC, term_priors=())
        return {name: record for name, record in records.items() if all(self.shape(record))}

    @property
    def per_group(self) -> tuple[str, ...]:
        """The parameters with a value for each cluster or group, which refits need not keep."""
        return tuple(name for name, record in self.parameters.items() if record.role == "frailty")

    @property
    def terminal_rate(self) -> float:
        """The crude rate of the last endpoint, over all of its hazards."""
        if not self.model.illness_death:
            return self.crude_rates[-1]
        events = np.maximum(self.events[1:], 0.5)
        return float(events.sum() / (events / self.crude_rates[1:]).sum())

    def shape(self, parameter: Parameter) -> tuple[int, ...]:
        """Return the shape of one draw of a parameter."""
        return tuple(len(self.labels[axis]) for axis in parameter.axes)

    def partitions(self, x: Covariates) -> list[tuple[GroupTerm, Ints]]:
        """Return any clusters as a term, and then the formulas' terms, with the groups of `x`."""
        found = [(term, codes) for *_, term, codes in x.memberships()]
        if name := self.model.cluster:
            found.insert(0, (GroupTerm("frailty", (name,), (self.clusters,)), x.cluster))
        return found

    def timing(self, x: Covariates, rounded: bool = False) -> Timing:
        """Return how the times of the rows `x` are recorded, counting exact grids if `rounded`."""
        return Timing.of(self.model, self.recording, self.clusters, x, rounded)

    def to_dict(self) -> dict[str, Any]:
        """Return the form that a saved fit holds as JSON."""
        stored = {
            "model": self.model.to_dict(),
            "stated": self.stated and self.stated.to_dict(),
            "encodings": [encoding.to_dict() for encoding in self.encodings],
            "dependence": self.dependence.to_dict(),
            "cures": {str(k): encoding.to_dict() for k, encoding in self.cures.items()},
        }
        for field in dataclasses.fields(self):
            if field.name not in stored:
                adapter = field_adapter(ResolvedModel, field.name)
                stored[field.name] = adapter.dump_python(getattr(self, field.name), mode="json")
        return stored

    @classmethod
    def from_dict(cls, stored: dict[str, Any], components: Iterable[type[Copula]] = ()) -> Self:
        """Restore what `to_dict` gave, or raise `ModelError`. `components` are a user's copulas.

        A field that is not stored takes its default.
        """
        try:
            encodings = tuple(map(Encoding.from_dict, stored["encodings"]))
            stated = stored.get("stated")
            cures = stored.get("cures", {})
            resolved = from_json(
                cls,
                stored,
                model=Model.from_dict(stored["model"], components),
                stated=stated and Model.from_dict(stated, components),
                encodings=encodings,
                dependence=_read_dependence(stored["dependence"], encodings),
                cures={int(k): Encoding.from_dict(cure) for k, cure in cures.items()},
            )
        except ModelError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise ModelError(f"The stored model is damaged ({type(error).__name__}).") from error
        parts = (resolved.encodings, resolved.strata, resolved.crude_rates)
        if any(len(part) != len(resolved.model.hazards) for part in parts):
            raise ModelError("The stored model is damaged: its endpoints do not match.")
        return resolved


def _read_dependence(stored: dict[str, Any], encodings: Sequence[Encoding]) -> Encoding | Selection:
    if "positions" in stored:
        return Selection.of(encodings, stored["positions"])
    return Encoding.from_dict(stored)
