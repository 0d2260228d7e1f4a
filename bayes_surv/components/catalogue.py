"""The built-in components by kind. A stored kind is only ever looked up here, never imported."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from inspect import isabstract
from typing import Any

from bayes_surv.components.baselines.accelerated import (
    Gamma,
    GeneralisedGamma,
    LogLogistic,
    LogNormal,
)
from bayes_surv.components.baselines.baseline import Baseline
from bayes_surv.components.baselines.beta_geometric import BetaGeometric
from bayes_surv.components.baselines.exponential import Exponential
from bayes_surv.components.baselines.gompertz import Gompertz
from bayes_surv.components.baselines.mspline import MSpline
from bayes_surv.components.baselines.non_mixture import NonMixtureCure
from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.baselines.weibull import Weibull
from bayes_surv.components.baselines.with_start import WithStart
from bayes_surv.components.component import Component, number
from bayes_surv.components.copulas.archimedean import Archimedean
from bayes_surv.components.copulas.asymmetric import AsymmetricClayton
from bayes_surv.components.copulas.clayton import Clayton
from bayes_surv.components.copulas.copula import Copula
from bayes_surv.components.copulas.frank import Frank
from bayes_surv.components.copulas.gumbel import Gumbel
from bayes_surv.components.copulas.independence import Independence
from bayes_surv.components.frailties.absent import NoFrailty
from bayes_surv.components.frailties.frailty import Frailty
from bayes_surv.components.frailties.gamma import GammaFrailty
from bayes_surv.components.frailties.lognormal import LogNormalFrailty
from bayes_surv.components.horseshoe import Horseshoe
from bayes_surv.components.options import check_names
from bayes_surv.components.prior import Prior
from bayes_surv.core.errors import ModelError, did_you_mean

BASELINES: tuple[type[Baseline], ...] = (
    Piecewise,
    Weibull,
    Exponential,
    Gompertz,
    MSpline,
    NonMixtureCure,
    BetaGeometric,
    LogNormal,
    LogLogistic,
    Gamma,
    GeneralisedGamma,
)
COPULAS: tuple[type[Copula], ...] = (Clayton, Independence, Gumbel, Frank, AsymmetricClayton)
FRAILTIES: tuple[type[Frailty], ...] = (GammaFrailty, LogNormalFrailty, NoFrailty)
# Gamma and LogNormal each name a baseline, a frailty and a prior, so these are easily mixed up.
_PLACES: dict[type, str] = {
    Baseline: "a baseline hazard, which goes in Endpoint(baseline=...)",
    Copula: "a copula, which goes in Model(copula=...)",
    Prior: "a prior, which goes in Model(priors={name: ...})",
    Horseshoe: "a prior, which goes in Model(priors={name: ...})",
}


def as_baseline(value: Any) -> Baseline:
    """Return the baseline for an instance, a class, a kind, or a table of a kind and options."""
    if isinstance(value, Mapping) and "instant" in value:
        later = {option: given for option, given in value.items() if option != "instant"}
        return WithStart(as_baseline(later), number("instant", value["instant"], 0))
    return _resolve(value, Baseline, BASELINES)


def as_frailty(value: Any) -> Frailty:
    """Return the frailty distribution for an instance, a kind or a table."""
    return _resolve(value, Frailty, FRAILTIES)


def as_copula(value: Any, components: Iterable[type[Copula]] = ()) -> Copula:
    """Return the copula for an instance, a class, a kind or a table; `components` adds kinds."""
    hint = " For a copula of your own, pass its class: bs.load(path, components=[YourCopula])."
    copula = _resolve(value, Copula, (*components, *COPULAS), hint)
    # A saved fit stores the kind, which must lead back to this class and no other.
    taken = {known.kind for known in COPULAS if known is not type(copula)}
    if not isinstance(getattr(copula, "kind", None), str) or copula.kind in taken:
        raise ModelError(f"Give {type(copula).__name__} a name of its own, as kind = '...'.")
    if not is_dataclass(copula) and any(not name.startswith("_") for name in vars(copula)):
        raise ModelError(
            f"Make {type(copula).__name__} a frozen dataclass with its options as fields. "
            "Otherwise they are not saved, and fits with other options cannot be told apart."
        )
    if isinstance(copula, Archimedean):
        copula.theta(0.5)  # Tabulating its tau refuses a faulty generator.
    return copula


def as_prior(value: Any) -> Prior | Horseshoe:
    """Return the prior for an instance, or a table of a kind and its parameters."""
    if isinstance(value, Prior | Horseshoe):
        return value
    if not isinstance(value, Mapping) or not isinstance(value.get("kind"), str):
        raise ModelError(
            "A prior is a bs.Prior, such as bs.Prior('Gamma', alpha=2, beta=1), or a table like "
            f"{{kind = 'Normal', sigma = 1}}, not {value!r}. {_where_it_goes(value)}".rstrip()
        )
    if value["kind"].lower() == Horseshoe.kind.lower():
        return _resolve(value, Horseshoe, [Horseshoe])
    return Prior(value["kind"], **{str(k): v for k, v in value.items() if k != "kind"})


def _resolve(value: Any, base: type, classes: Iterable[type[Component]], hint: str = "") -> Any:
    """Return the `base` for an instance, a class, a kind among `classes`, or a table of options."""
    what = base.__name__.lower()
    if isinstance(value, base):
        return value
    if isinstance(value, type) and issubclass(value, base):
        if isabstract(value):
            missing = ", ".join(sorted(value.__abstractmethods__))  # type: ignore[attr-defined]
            raise ModelError(f"{value.__name__} must define {missing}.")
        return value()
    options = dict(value) if isinstance(value, Mapping) else {"kind": value}
    kind = options.pop("kind", None)
    kinds = {known.kind.lower(): known for known in classes}
    if place := _where_it_goes(value):
        raise ModelError(f"{place} It is no {what}: give one of {', '.join(map(repr, kinds))}.")
    # "log-normal" and "lognormal" are one kind.
    unhyphenated = {name.replace("-", ""): known for name, known in kinds.items()}
    spelt = kind.lower() if isinstance(kind, str) else ""
    chosen = kinds.get(spelt) or unhyphenated.get(spelt.replace("-", ""))
    if chosen is None:
        raise ModelError(f"Unknown {what} {kind!r}. {did_you_mean(kind, kinds)}{hint}")
    names: list[str] = [field.name for field in fields(chosen)] if is_dataclass(chosen) else []
    check_names(f"The {kind} {what}", options, names)
    return chosen(**options)


def _where_it_goes(value: Any) -> str:
    """Return a sentence that says what a component or its class is for; none for other values."""
    given = value if isinstance(value, type) else type(value)
    places = (place for base, place in _PLACES.items() if issubclass(given, base))
    return "".join(f"{given.__name__} is {place}." for place in places)
