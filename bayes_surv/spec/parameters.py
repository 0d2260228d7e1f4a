"""The list of a model's parameters. `model/priors.py` gives them the numbers from the data."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from bayes_surv.components import defaults
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.spec.endpoint import Endpoint

if TYPE_CHECKING:
    from bayes_surv.spec.model import Model

CLUSTER_EFFECT = "cluster_effect"
#: The symbol of a user's addition to each fitted row's log hazard.
OFFSET = "offset"
PER_CONTRAST = ", or per half of an indicator's contrast"


def list_parameters(model: "Model") -> dict[str, Parameter]:
    """Return the records by name, with the user's priors, in the order that results show."""
    found = [*_effects(model), *_cures(model), *_spreads(model), *_shapes(model), *_frailty(model)]
    found += [*_groups(model), *_copula(model), *_rates(model)]
    return {parameter.name: _with_priors(parameter, model) for parameter in found}


def split_name(name: str, known: Collection[str]) -> tuple[str, str | None]:
    """Return the parameter, among the `known`, and any term of a name such as beta_death[arm]."""
    for whole in known:
        if name.startswith(f"{whole}[") and name.endswith("]") and name not in known:
            return whole, name[len(whole) + 1 : -1]
    return name, None


def group_effects(symbol: str, hazard: str) -> Parameter:
    """Return the record of one term's effects on a hazard, of which each group has one."""
    return Parameter(symbol, "frailty", hazard, axes=_axes(hazard, f"level_{symbol}"))


def _axes(hazard: str, *kinds: str) -> tuple[str, ...]:
    """Return the names of a hazard's own axes, such as that of its terms."""
    return tuple(f"{kind}_{hazard}" for kind in kinds)


def _with_priors(parameter: Parameter, model: "Model") -> Parameter:
    stated = {split_name(name, [parameter.name]): prior for name, prior in model.priors.items()}
    by_term = tuple((term, prior) for (_, term), prior in stated.items() if term is not None)
    prior = model.priors.get(parameter.name, parameter.prior)
    return replace(parameter, prior=prior, term_priors=by_term)


def powers(model: "Model") -> list[Parameter]:
    """Return the power of the frailty in each hazard that has one, but the first."""
    return [parameter for parameter in model.parameters.values() if parameter.symbol == "alpha"]


def _effect_prior_in_words(sd: float) -> str:
    """Return the default prior of a coefficient."""
    return f"Normal(0, {sd:g}) per SD of a term{PER_CONTRAST}"


def _effects(model: "Model") -> Iterator[Parameter]:
    for k, endpoint in enumerate(model.hazards):
        name = endpoint.name
        if endpoint.parsed.terms or (model.onset and endpoint is model.hazards[-1]):
            yield Parameter(
                "beta",
                "effect",
                name,
                axes=_axes(name, "term"),
                prior_in_words=_effect_prior_in_words(defaults.BETA_SD),
                meaning=_ratio(model, k),
            )
        if endpoint.has_tve:
            yield Parameter(
                "drift",
                "drift",
                name,
                axes=_axes(name, "varying", "period"),
                prior_in_words="a random walk over the periods, of mean 0 and size drift_sd",
                neutral=0.0,
            )
            axes = _axes(name, "varying")
            yield Parameter("drift_sd", "auxiliary", name, POSITIVE, axes, defaults.DRIFT_SD)


def _ratio(model: "Model", k: int) -> str:
    hazard = model.hazards[k]
    excess = "excess " if min(k, 1) in model.backgrounds else ""
    ratio = "log time ratio" if hazard.baseline.accelerated else f"log {excess}hazard ratio"
    among = "" if hazard.cure is None else " among the uncured"
    # Under independence, the net hazard is the cause-specific one.
    kind = "net " if model.dependent else "cause-specific "
    return f"{kind if model.is_net(k) else ''}{ratio}{among}"


def _cures(model: "Model") -> Iterator[Parameter]:
    for hazard in model.hazards:
        if hazard.cure is None:
            continue
        meaning = "share cured" if hazard.cure == "1" else "share cured, at average covariates"
        yield Parameter(
            "cured", "cure", hazard.name, (0.0, 1.0), (), defaults.CURED, meaning=meaning
        )
        if hazard.cure != "1":
            yield Parameter(
                "beta_cure",
                "cure effect",
                hazard.name,
                axes=_axes(hazard.name, "term_cure"),
                prior_in_words=_effect_prior_in_words(defaults.BETA_SD),
                meaning="log odds ratio of cure",
            )


def _spreads(model: "Model") -> Iterator[Parameter]:
    names = [hazard.name for hazard in model.hazards if hazard.parsed.by_cluster]
    for name in names:
        yield Parameter(
            "effect_sd",
            "spread",
            name,
            POSITIVE,
            _axes(name, "effect"),
            prior_in_words=f"HalfNormal({defaults.EFFECT_SD:g}) per SD of a term{PER_CONTRAST}",
            meaning="SD of the log hazard ratio between clusters",
        )
    if names:
        several = sum(len(hazard.parsed.by_cluster) for hazard in model.hazards) > 1
        yield Parameter(
            "effect_correlation",
            "spread",
            domain=(-1.0, 1.0),
            axes=("pair",),
            prior_in_words="uniform over all correlation matrices" if several else "",
            meaning="correlation of the clusters' effects",
        )
        yield Parameter(CLUSTER_EFFECT, "frailty", axes=("cluster", "effect"))


def _groups(model: "Model") -> Iterator[Parameter]:
    for hazard in model.hazards:
        if terms := len(hazard.parsed.groupings):
            yield Parameter(
                "group_sd",
                "spread",
                hazard.name,
                POSITIVE,
                _axes(hazard.name, "grouping"),
                defaults.GROUP_SD,
                meaning="SD of the log hazard between groups",
            )
            yield from (group_effects(f"group{j + 1}", hazard.name) for j in range(terms))


def _shapes(model: "Model") -> Iterator[Parameter]:
    for endpoint in model.hazards:
        for shape in endpoint.baseline.shapes:
            yield replace(shape, endpoint=endpoint.name, axes=_strata(endpoint))


def _strata(hazard: Endpoint) -> tuple[str, ...]:
    return _axes(hazard.name, "stratum") if hazard.strata else ()


def _rates(model: "Model") -> Iterator[Parameter]:
    level = f"Normal(log crude rate, {defaults.LEVEL_SD:g})"
    for endpoint in model.hazards:
        name = endpoint.name
        axes = _strata(endpoint)
        if not endpoint.baseline.labels:
            words = f"log of the typical hazard {level}"
            yield Parameter("hazard", "hazard", name, POSITIVE, axes, prior_in_words=words)
            continue
        words = f"log-scale random walk: mean {level}, step SD roughness"
        axes += _axes(name, "piece")
        yield Parameter("hazard", "hazard", name, POSITIVE, axes, prior_in_words=words)
        # A prior of the user's own makes the pieces independent.
        walk = None if f"hazard_{name}" in model.priors else defaults.ROUGHNESS
        yield Parameter("roughness", "auxiliary", name, POSITIVE, prior=walk)


def _frailty(model: "Model") -> Iterator[Parameter]:
    if not model.frail:
        return
    yield Parameter("eta", "shared", None, POSITIVE, prior=defaults.ETA, meaning="frailty variance")
    for k in model.frail[1:]:
        yield Parameter(
            "alpha",
            "shared",
            model.hazards[k].name if model.illness_death else None,
            prior=defaults.ALPHA,
            meaning="power of the frailty",
            fixed=model.alpha,
            neutral=1.0,
        )
    if not model.recurrent:  # A subject's own frailty is integrated out.
        yield Parameter("frailty", "frailty", None, POSITIVE, ("cluster",))


def _copula(model: "Model") -> Iterator[Parameter]:
    if not model.dependent:
        return
    copula = model.copula
    low, high = copula.tau_range
    # A tau of exactly 0 has no link; this one gives the same likelihood to rounding.
    tau = None if model.tau is None else max(model.tau, low + 1e-14)
    theta = None if tau is None else float(copula.theta(tau))
    uniform = None if "theta" in model.priors else Prior("Uniform", lower=low, upper=high)
    yield Parameter(
        "theta", "shared", None, copula.theta_range, meaning=f"{copula.kind} parameter", fixed=theta
    )
    meaning = "Kendall's tau" if copula.shape is None else "Kendall's tau of the coupled parts"
    yield Parameter(
        "tau", "shared", None, copula.tau_range, prior=uniform, meaning=meaning, fixed=tau
    )
    for endpoint in model.endpoints:
        if copula.shape is not None:
            yield replace(copula.shape, endpoint=endpoint.name)
    if model.varying_dependence:
        words = _effect_prior_in_words(copula.link_scale * defaults.dependence_sd(1))
        has_terms = model.dependence or any(e.parsed.terms for e in model.endpoints)
        yield Parameter(
            "beta_dependence",
            "dependence",
            axes=("term_dependence",),
            prior_in_words=f"{words}; narrower past ten terms" if has_terms else "",
            meaning=f"effect on {copula.link_name} tau",
            neutral=0.0,
        )
