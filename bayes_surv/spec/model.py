"""The model as the user states it: immutable, and free of data."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Self

import numpy as np

from bayes_surv.components.catalogue import as_copula, as_frailty, as_prior
from bayes_surv.components.component import as_stored, must_be, number
from bayes_surv.components.copulas.copula import Copula
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.components.options import Options, Positive, check_names, checked, choice, converted
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Floats
from bayes_surv.core.columns import as_list, fold
from bayes_surv.core.errors import ModelError, did_you_mean, one_of
from bayes_surv.core.times import LAYOUTS
from bayes_surv.spec.description import describe
from bayes_surv.spec.endpoint import ColumnName, Endpoint, FormulaText
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.life_table import LifeTable
from bayes_surv.spec.parameters import list_parameters, split_name
from bayes_surv.spec.recurrence import check_recurrence

ENTRY_SCHEMES = ("alive", "event-free")
GRID_READINGS = ("end", "renewal", "start", "nearest", "exact")

type _Priors = tuple[tuple[str, Prior | Horseshoe], ...]


def _one_or_two(endpoints: tuple[Any, ...]) -> tuple[Endpoint, ...]:
    if not 1 <= len(endpoints) <= 2 or not all(isinstance(e, Endpoint) for e in endpoints):
        raise ModelError("A model takes one or two bs.Endpoint, the terminal one last.")
    return endpoints


def _prior_pairs(priors: Any) -> _Priors:
    if not isinstance(priors, Mapping | None):
        raise ModelError("priors must be a dict from parameter names to bs.Prior.")
    return tuple((name, as_prior(prior)) for name, prior in (priors or {}).items())


@dataclass(frozen=True, init=False, repr=False)
class Model(Options):
    """The joint frailty-copula model. Given the cluster's frailty u (mean 1, variance eta),

        h1(t) = u r1(t) exp(x1'b1),   h2(t) = u^alpha r2(t) exp(x2'b2),
        P(T1 > s, T2 > t | u) = C(S1(s), S2(t)).

    Print a model to see its equations and priors.

    Parameters
    ----------
    *endpoints : Endpoint
        One or two, the terminal one last. One gives the proportional-hazards model.
    cluster : str, optional
        The column of cluster labels. Without it there is no frailty.
    layout : {"semi-competing", "competing", "paired"}
        Whether the second event ends follow-up of the first, either ends the other's, or neither.
    copula : {"clayton", "asymmetric-clayton", "independence", "gumbel", "frank"} or Archimedean
    dependence : str, optional
        A formula for the link of Kendall's tau. The default takes the hazards' covariates, and
        ``"1"`` makes tau constant.
    frailty : {"gamma", "lognormal", "none"}
        With a recurrent endpoint it is the subject's, takes the copula's place, and may be "none".
    alpha, tau : float, optional
        A number fixes the parameter. Such a tau is the one at average covariates.
    entry : str, optional
        The column with the time at which each subject came under observation.
    entry_scheme : {"alive", "event-free"}, optional
        What a subject had to be in order to enter. Semi-competing data must state it.
    subject, start : str, optional
        For covariates that change, and so several rows a subject: the column that identifies it,
        and that with each row's start. A row holds for (`start`, the last endpoint's `time`]. A
        first start above 0 is a delayed entry.
    weights : str, optional
        The column with the number of identical subjects that each one stands for.
    time_unit : str, optional
        The unit that results show, and to which timedelta columns are converted.
    time_grid : float, optional
        The length of the periods in which times were recorded. By default it is detected.
    grid_reading : {"end", "renewal", "start", "nearest", "exact"}, optional
        Which point of its period a recorded time is, which gives smooth curves on the true clock.
        "renewal" is the end, before which no event can come. By default, times on a grid are
        modelled as recorded.
    invalid : {"refuse", "drop"}
        What to do with invalid rows. Dropped rows are counted in the audit and the report.
    missing : {"refuse", "impute", "level"}
        What to do with blanks in covariates: impute them, on the assumption that they are missing
        at random given the other columns and the outcomes, or make a category's blank a level.
    priors : dict, optional
        From posterior names to `Prior`, on the scale that the results show. One term goes by a
        name such as ``"beta_death[arm]"``.
    """  # noqa: D400

    kind: ClassVar[str] = "copula"
    _called = "A model"
    _hints: ClassVar[Mapping[str, str]] = {
        "after": "It is an option of bs.IllnessDeath.",
        "theta": "Give `tau` instead: for the Clayton copula, tau = theta / (theta + 2).",
        **{key.name: "It is an option of each endpoint." for key in dataclasses.fields(Endpoint)},
        "clock": "It is an option of bs.IllnessDeath, and of a recurrent endpoint.",
    }

    endpoints: Annotated[tuple[Endpoint, ...], converted(_one_or_two)]
    cluster: ColumnName | None
    layout: Annotated[str, choice("layout", *LAYOUTS)]
    copula: Annotated[Copula, converted(as_copula)]
    dependence: FormulaText | None
    frailty: Annotated[Frailty, converted(as_frailty)]
    alpha: Annotated[float, checked(number, -100, 100)] | None
    tau: Annotated[float, checked(number, -1, 1)] | None
    entry: ColumnName | None
    entry_scheme: Annotated[str, choice("entry_scheme", *ENTRY_SCHEMES)] | None
    subject: ColumnName | None
    start: ColumnName | None
    weights: ColumnName | None
    time_unit: str | None
    time_grid: Positive | None
    grid_reading: Annotated[str, choice("grid_reading", *GRID_READINGS)] | None
    invalid: Annotated[str, choice("value of invalid", "refuse", "drop")]
    missing: Annotated[str, choice("value of missing", "refuse", "impute", "level")]
    _priors: Annotated[_Priors, converted(_prior_pairs)]

    def __init__(
        self,
        *endpoints: Endpoint,
        cluster: str | None = None,
        layout: str = "semi-competing",
        copula: str | Copula | type[Copula] = "clayton",
        dependence: str | None = None,
        frailty: str | Frailty = "gamma",
        alpha: float | None = None,
        tau: float | None = None,
        entry: str | None = None,
        entry_scheme: str | None = None,
        subject: str | None = None,
        start: str | None = None,
        weights: str | None = None,
        time_unit: str | None = None,
        time_grid: float | None = None,
        grid_reading: str | None = None,
        invalid: str = "refuse",
        missing: str = "refuse",
        priors: Mapping[str, Prior | Horseshoe] | None = None,
    ) -> None:
        self._take(locals())

    def _take(self, arguments: Mapping[str, Any]) -> None:
        # A dataclass cannot take *endpoints, so each field gets the argument of its name.
        for field in dataclasses.fields(self):
            vars(self)[field.name] = arguments[field.name.lstrip("_")]
        self.__post_init__()
        if self.recurrent and self.copula.kind == "clayton":  # The default gives way.
            vars(self)["copula"] = as_copula("independence")
        check_recurrence(self)
        self._check_endpoints()
        self._check_groups()
        self._check_dependence()
        self._check_entry()
        self._check_priors()

    @property
    def priors(self) -> Mapping[str, Prior | Horseshoe]:
        """The priors that replace defaults."""
        return MappingProxyType(dict(self._priors))

    @property
    def joint(self) -> bool:
        """Whether there are two endpoints."""
        return len(self.endpoints) == 2

    @property
    def first(self) -> Endpoint:
        """The first endpoint."""
        return self.endpoints[0]

    @property
    def last(self) -> Endpoint:
        """The last endpoint: the terminal one, or the only one."""
        return self.endpoints[-1]

    @property
    def competing(self) -> bool:
        """Whether either event ends all follow-up."""
        return self.layout == "competing"

    @property
    def semi_competing(self) -> bool:
        """Whether there are two endpoints, and only the last one's event ends all follow-up."""
        return self.joint and self.layout == "semi-competing"

    @property
    def recurrent(self) -> bool:
        """Whether a subject can have the first event many times."""
        return bool(self.first.recurrent)

    @property
    def resets_at_events(self) -> bool:
        """Whether the hazard of a recurrence counts its time from the last one."""
        return self.first.clock == "reset"

    @property
    def earlier_events(self) -> str | None:
        """The covariate that is the number of earlier recurrences, if any."""
        return self.first.earlier_events

    @property
    def depends_on_events(self) -> bool:
        """Whether each recurrence changes a hazard."""
        return self.resets_at_events or self.earlier_events is not None

    @property
    def names(self) -> list[str]:
        """The endpoints' names."""
        return [endpoint.name for endpoint in self.endpoints]

    @property
    def labels(self) -> tuple[str, ...]:
        """What results call the event behind each hazard.

        The first hazard of a composite endpoint is that of progression alone. The user's name
        for the composite stands for progression or the terminal event, whichever comes first.
        """
        names = self.names
        if not self.first.composite:
            return tuple(names)
        taken = {name.casefold() for name in names}
        choices = ("progression", "progression alone", "progression by itself")
        return next(label for label in choices if label not in taken), names[1]

    @property
    def hazards(self) -> tuple[Endpoint, ...]:
        """What has a baseline and effects of its own. Here, the endpoints themselves."""
        return self.endpoints

    @property
    def formulas(self) -> list[str]:
        """The formulas of the hazards, of the dependence and of any cure."""
        cures = [hazard.cure for hazard in self.hazards if hazard.cure]
        return [*(hazard.formula for hazard in self.hazards), self.dependence or "1", *cures]

    @property
    def hazard_labels(self) -> tuple[str, ...]:
        """What results call each of the `hazards`."""
        return self.labels

    @cached_property
    def frail(self) -> tuple[int, ...]:
        """The hazards on which the frailty acts. A baseline for each cluster takes its place."""
        if self.recurrent and self.frailty.kind != "none":
            return tuple(range(len(self.hazards)))
        if self.cluster is None:
            return ()
        hazards = enumerate(self.hazards)
        return tuple(k for k, hazard in hazards if not hazard.is_stratified_by(self.cluster))

    @cached_property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that name a row's cluster, and its groups in terms such as ``(1 | site)``."""
        names = (name for h in self.hazards for columns in h.parsed.groupings for name in columns)
        return tuple(dict.fromkeys(filter(None, [self.cluster, *names])))

    @cached_property
    def backgrounds(self) -> dict[int, LifeTable]:
        """The life tables by their endpoints' positions. A terminal one's reaches both curves."""
        tables = enumerate(endpoint.background for endpoint in self.endpoints)
        return {k: table for k, table in tables if table and (k or not self.is_forestalled(k))}

    @property
    def illness_death(self) -> bool:
        """Whether the terminal event has another hazard after the first event."""
        return len(self.hazards) > len(self.endpoints)

    @property
    def resets_clock(self) -> bool:
        """Whether the last hazard counts its time from the first event."""
        return False

    @property
    def onset(self) -> tuple[str, str | None] | None:
        """The label and the function of the last hazard's term for the first event's time."""
        return None

    @property
    def dependent(self) -> bool:
        """Whether a copula with a parameter joins two endpoints."""
        return self.joint and self.copula.has_parameter

    @property
    def varying_dependence(self) -> bool:
        """Whether covariates may act on tau."""
        # No shift of its link moves a tau that is fixed at the end of its range.
        at_bound = self.tau == self.copula.tau_range[0]
        movable = self.dependent and not at_bound and not self.competing
        return movable and self.dependence != "1"

    @property
    def enters_event_free(self) -> bool:
        """Whether delayed entry selects on both event times, not on the terminal one alone."""
        alive = self.entry_scheme == "alive" or self.recurrent
        return self.entry is not None and self.joint and not alive

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The record of every parameter, by its name in the posterior."""
        return list_parameters(self)

    @property
    def fixed_values(self) -> dict[str, Floats]:
        """The parameters that the model fixes."""
        records = self.parameters.items()
        return {name: np.asarray(one.fixed) for name, one in records if one.fixed is not None}

    @property
    def takes_priors(self) -> dict[str, Parameter]:
        """The parameters that a user can give a prior."""
        return {
            name: parameter
            for name, parameter in self.parameters.items()
            if parameter.fixed is None and parameter.role not in ("frailty", "drift")
        }

    def position(self, name: str | None) -> int:
        """Return the position of the endpoint of this name, by default the last."""
        return self.names.index(one_of("endpoint", name or self.last.name, self.names))

    def is_forestalled(self, k: int) -> bool:
        """Return whether the other event can come first, and so hide that of endpoint k."""
        return (self.joint and self.competing) or (self.semi_competing and k == 0)

    def is_net(self, k: int) -> bool:
        """Return whether hazard k is hypothetical: as if the other event could not come first."""
        return self.is_forestalled(k) and not self.recurrent

    def with_hazards(self, hazards: Sequence[Endpoint]) -> Self:
        """Return a copy with other formulas or baselines in its `hazards`."""
        return self.replace(endpoints=hazards)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some options changed. `endpoints` takes one or a sequence."""
        options = self._options() | changes
        return type(self)(*as_list(options.pop("endpoints")), **options)

    def to_dict(self) -> dict[str, Any]:
        """Return the form that analysis files and saved fits hold."""
        options = as_stored(self._options())
        options["endpoints"] = [endpoint.to_dict() for endpoint in self.endpoints]
        options["priors"] = as_stored(self.priors)
        return options if self.kind == Model.kind else {"kind": self.kind, **options}

    @staticmethod
    def from_dict(options: Mapping[str, Any], components: Iterable[type[Copula]] = ()) -> "Model":
        """Return the model that `to_dict` describes. `components` are the user's own copulas."""
        from bayes_surv.spec.illness_death import IllnessDeath  # which imports this module

        if not isinstance(options, Mapping):
            raise must_be("A model", "a table of options", options)
        kinds = {subclass.kind: subclass for subclass in (Model, IllnessDeath)}
        rest = dict(options)
        chosen = kinds[one_of("kind of model", rest.pop("kind", Model.kind), kinds)]
        endpoints = rest.pop("endpoints", None)
        check_names(chosen._called, rest, chosen.known_keys(), chosen._hints)
        if not isinstance(endpoints, list | tuple):
            raise ModelError("A model needs the option 'endpoints', a list of one or two tables.")
        if chosen is IllnessDeath and len(endpoints) != 2:
            raise ModelError("An illness-death model takes two endpoints, the terminal one last.")
        if "copula" in rest:
            rest["copula"] = as_copula(rest["copula"], components)
        return chosen(*map(Endpoint.from_dict, endpoints), **rest)

    def __repr__(self) -> str:
        return describe(self)

    def _options(self) -> dict[str, Any]:
        names = (field.name.lstrip("_") for field in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names}

    def _check_endpoints(self) -> None:
        first, last = self.first, self.last
        if self.joint and first.name == last.name:
            raise ModelError(f"Both endpoints are named {first.name!r}; the names must differ.")
        if last.composite or (first.composite and not self.semi_competing):
            raise ModelError("Only the first of two semi-competing endpoints can be composite.")
        if self.is_forestalled(0) and first.background not in (None, last.background):
            raise ModelError(
                f"Background mortality is a cause of death, so give it to {last.name!r}, the last "
                "endpoint. Event-free survival then includes it too.",
                options=["background"],
            )

    def _check_groups(self) -> None:
        if self.dependence and not parse_formula(self.dependence).is_plain:
            raise ModelError(
                "The dependence has no time and no groups. Only an endpoint's formula takes tve() "
                "or a term with a bar."
            )
        for hazard in self.hazards:
            group = hazard.parsed.group
            if group is not None and fold(group) != fold(self.cluster or ""):
                raise ModelError(
                    f"An effect can vary only by the model's cluster. Pass cluster={group!r}.",
                    options=["cluster"],
                )

    def _check_dependence(self) -> None:
        if self.tau is not None:
            if self.tau != 0 and not self.dependent:
                raise ModelError("A fixed tau needs two endpoints and a copula with dependence.")
            if self.tau < self.copula.tau_range[0]:
                raise ModelError(
                    f"The {self.copula.kind} copula has no negative tau; use copula='frank'.",
                    options=["copula"],
                )
        if self.dependence not in (None, "1") and not self.varying_dependence:
            raise ModelError(
                "A dependence formula needs a tau that the data can move: two endpoints, a copula "
                "with dependence, a tau not fixed at 0, and a layout other than 'competing'."
            )
        if self.competing and self.joint and self.copula.shape is not None:
            raise ModelError(
                f"Competing risks cannot identify the {self.copula.kind} copula. Use 'clayton'.",
                options=["copula"],
            )
        stated = self.tau is not None or self.priors.keys() & {"tau", "theta"}
        if self.competing and self.dependent and not stated:
            raise ModelError(
                "Competing risks cannot identify the dependence, as only one time is ever seen. "
                "Fix it with tau=..., give priors={'tau': ...}, or use copula='independence'.",
                options=["tau", "priors", "copula"],
            )

    def _check_entry(self) -> None:
        if (self.subject is None) != (self.start is None):
            raise ModelError(
                "Several rows a subject need both `subject` and `start`. For one row each with a "
                "delayed entry, pass its column as `entry`.",
                options=["subject", "start", "entry"],
            )
        if self.entry is None or self.recurrent:
            if self.entry_scheme is not None and self.start is None:
                raise ModelError("entry_scheme needs the column of entry times, as entry=...")
        elif self.semi_competing and self.entry_scheme is None:
            raise ModelError(
                "With delayed entry, state who could enter, since a wrong guess biases tau: "
                "entry_scheme='alive' (earlier first events keep their dates) or "
                "entry_scheme='event-free' (nobody entered after a first event).",
                options=["entry_scheme"],
            )
        elif self.joint and not self.semi_competing and self.entry_scheme == "alive":
            raise ModelError(f"In the {self.layout} layout subjects enter free of both events.")

    def _check_priors(self) -> None:
        free = self.takes_priors
        for stated, prior in self._priors:
            name, term = split_name(stated, free)
            if name not in free:
                raise ModelError(
                    f"This model has no free parameter {name!r} to give a prior. "
                    f"{did_you_mean(name, free)}"
                )
            single = isinstance(prior, Prior) and not prior.by_element
            if term is not None and not (free[name].has_terms and single):
                raise ModelError(
                    "One term takes a bs.Prior of single numbers, for its coefficient or its SD. "
                    f"Give {name} its prior as a whole."
                )
            if isinstance(prior, Prior):
                prior.support(free[name].domain)
            elif free[name].role not in ("effect", "dependence", "cure effect"):
                raise ModelError(f"The horseshoe is a prior for coefficients, not for {name}.")
        rivals = [("tau", "theta")]
        rivals += [(e.named("hazard"), e.named("roughness")) for e in self.hazards]
        for one, other in rivals:
            if one in self.priors and other in self.priors:
                raise ModelError(f"Give a prior for {one} or for {other}, not both.")


def require_model(model: object, argument: str = "The first argument") -> None:
    """Raise `ModelError` unless `model` is one, as when arguments are swapped."""
    if not isinstance(model, Model):
        raise ModelError(f"{argument} must be a bs.Model, not {type(model).__name__}.")
