"""A simulation in a protocol's terms: priors as the truth, the control arm's median, and events."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.prediction.paths import assigned
from bayes_surv.components.component import count, number
from bayes_surv.components.prior import POSITIVE, REAL, Interval, Prior
from bayes_surv.components.roots import solve_increasing
from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.columns import require_among
from bayes_surv.core.errors import ModelError
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.distribution import distribution
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.truth import complete_truth
from bayes_surv.spec.model import Model


def drawn_truth(
    resolved: ResolvedModel,
    parameters: Mapping[str, Any],
    frame: pd.DataFrame,
    read: Callable[[pd.DataFrame], Covariates],
    rng: np.random.Generator,
) -> tuple[ResolvedModel, dict[str, Floats]]:
    """Return one study's model and parameters: each prior drawn, and each median met.

    `read` encodes the subjects of `frame`.
    """
    model = resolved.model
    domains = {name: each.domain for name, each in model.parameters.items()}
    domains |= {f"median_{name}": POSITIVE for name in model.names}
    given = {name: _drawn(v, domains.get(name, REAL), rng) for name, v in parameters.items()}
    control = given.pop("control", None)
    medians = {}
    for k, endpoint in enumerate(model.names):
        name, hazard = f"median_{endpoint}", f"hazard_{endpoint}"
        if name in given:
            if hazard not in domains or model.recurrent:
                raise ModelError(f"{name} rests on several hazards here. Give those instead.")
            medians[k] = number(name, given.pop(name), 0)
            given.setdefault(hazard, 1 / medians[k])
    resolved, values = complete_truth(resolved, given, rng)
    if medians or control is not None:
        x = read(assigned(frame, _control_arm(model, control, bool(medians))))
        # The terminal event comes first, since the other's median counts it too.
        for k in sorted(medians, reverse=True):
            values |= _hazard_for_median(resolved.model, values, x, k, medians[k])
    return resolved, values


def _drawn(value: Any, domain: Interval, rng: np.random.Generator) -> Any:
    """Return a value with a draw in place of each prior, also within a dict by term."""
    if isinstance(value, Mapping):
        return {key: _drawn(each, domain, rng) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_drawn(each, domain, rng) for each in value]
    if not isinstance(value, Prior):
        return value
    shape = np.broadcast_shapes(*map(np.shape, value.by_element.values()))
    return value.sample(rng, shape, value.support(domain))


def _control_arm(model: Model, control: Any, has_median: bool) -> Mapping[str, Any]:
    """Return the values that make every subject a control."""
    known = covariate_columns(model)
    if not has_median or not isinstance(control, Mapping | None) or (control is None and known):
        raise ModelError(
            'A median goes with the control arm, as in {"median_death": 12, "control": {"arm": 0}}.'
        )
    for name in control or ():
        require_among(name, known, "`control` has the unknown covariate")
    return control or {}


def _hazard_for_median(
    model: Model, values: dict[str, Floats], x: Covariates, k: int, median: float
) -> dict[str, Floats]:
    """Return endpoint k's baseline, scaled so that half of the subjects `x` outlast the `median`.

    For a first event that the terminal one ends, they must be free of both.
    """
    endpoint = model.names[k]
    name = f"hazard_{endpoint}"
    counted = (0, 1) if k == 0 and model.semi_competing else (k,)
    times = [np.full(len(x), median) if j in counted else None for j in range(len(model.endpoints))]
    effects = GroupEffects(model, values, x).fitted()

    def risk(scale: Floats) -> Floats:
        joint = distribution(model, values | {name: scale * values[name]}, x)
        return 1 - np.exp(joint.at(*times).log_survival(effects)).mean()

    with np.errstate(all="ignore"):
        scale = solve_increasing(risk, np.array(0.5), np.array(1.0))
        if not np.isclose(risk(scale), 0.5):
            raise ModelError(
                f"No hazard gives {endpoint} a median of {median:g}: too many are "
                "cured, or have another event sooner."
            )
    return {name: scale * values[name]}


def stopping_date(model: Model, events: Any, dates: Floats, seen: Bools) -> float:
    """Return when the stated number of `events` has come, or infinity if it never does.

    `dates` and `seen` are (endpoints, subjects). A plain number counts the last endpoint's.
    """
    stated = events if isinstance(events, Mapping) else {None: events}
    if len(stated) != 1:
        raise ModelError('events is a number, or one endpoint\'s, as in {"relapse": 300}.')
    ((name, wanted),) = stated.items()
    k = model.position(name)
    wanted = count("events", wanted, 1, dates.shape[1])
    counts = seen[k]
    if model.endpoints[k].composite:
        counts = counts | (seen[1] & (dates[0] == dates[1]))
    return float(np.sort(np.where(counts, dates[k], np.inf))[wanted - 1])
