"""The table of a fit's headline parameters."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.alone import ALONE, CAUSE_SPECIFIC, MAX_R_HAT, rests_on_pymc
from bayes_surv.analysis.dependence import bound_notes, kendalls_tau
from bayes_surv.analysis.effects import NET, Outcome, outcomes, shown_effects
from bayes_surv.analysis.intervals import ratio_of, shares_of
from bayes_surv.analysis.rounding import coarse
from bayes_surv.components.component import number
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.table_result import TableResult
from bayes_surv.core.tidy import MEAN, ratio_columns
from bayes_surv.core.wording import percent
from bayes_surv.data.covariates import covariate_columns
from bayes_surv.data.design import Encoding
from bayes_surv.data.outside import describe_outside
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.draws import as_values, by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.inference.mixing import r_hat_and_ess
from bayes_surv.plots.forest import plot_forest
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import CLUSTER_EFFECT

_LONGEST_ADDED = 20
# Each kind of ratio has its own columns, which a table has only if it has such a ratio.
RATIOS = {"hr": "Hazard ratio", "time_ratio": "Time ratio", "odds_ratio": "Odds ratio of cure"}
_COLUMNS = ["endpoint", "kind", "term", "period", "meaning", "mean", "sd", "lower", "upper"]


def summary(fitted: FittedModel, level: float) -> TableResult:
    """Return the summary. `Fit.summary` documents it."""
    model, resolved, posterior = fitted.model, fitted.resolved, fitted.posterior
    diagnostics, additions = fitted.diagnostics, fitted.additions
    level = number("level", level, 0, 1)
    sources = {outcome: outcome.draws(fitted) for outcome in outcomes(model)}
    rows = list(_rows(resolved, posterior, sources))
    for name in additions.variables if additions else ():
        if name in posterior and posterior[name][0, 0].size <= _LONGEST_ADDED:
            rows += _elements(posterior, name, "added in PyMC")
    table = _table(rows, level)
    mixing = diagnostics.table.set_index("parameter")
    table[mixing.columns] = mixing.reindex(table.index)
    for row in rows:
        name, draws = row.name, row.draws
        chained = row.kind in ALONE or diagnostics.sampler != "laplace"
        if chained and name not in mixing.index and draws.shape[1:] >= (8,):
            table.loc[name, mixing.columns] = np.ravel(r_hat_and_ess(draws[None]))
    stuck = (table["r_hat"] > MAX_R_HAT) & table["kind"].isin(ALONE)
    table["converged"] = ~stuck & diagnostics.passed
    notes = [
        *diagnostics.notes,
        *fitted.audit.doubts,
        *dropped_notes(fitted),
        *fitted.audit.blank_notes,
        *bound_notes(fitted),
        *hazard_ratio_notes(model),
        *first_event_notes(fitted),
        *describe_outside(model, covariate_columns(model)),
        *naming_notes(model),
        *knot_notes(resolved),
    ]
    if additions:
        notes.append(additions.note)
    if model.tau is not None and "beta_dependence" in posterior:
        notes.append("Tau is fixed at average covariates, and their effects on it are estimated.")
    title = f"Posterior summary with {percent(level)} intervals"
    return TableResult.of(table, title, notes, partial(_plot, table, level))


def dropped_notes(fitted: FittedModel) -> Iterator[str]:
    """Say how many rows ``invalid="drop"`` left out, if any."""
    if fitted.audit.counts["dropped"]:
        yield (
            'invalid="drop" left out {dropped:,} of {rows:,} rows, so the results rest on '
            "{subjects:,} subjects. The audit says why."
        ).format_map(fitted.audit.counts)


def first_event_notes(fitted: FittedModel) -> Iterator[str]:
    """Say what the ratios of an event that the other can forestall are, and which are missing."""
    for outcome in outcomes(fitted.model):
        _, event, k, kind = outcome
        if kind and fitted.resolved.encodings[k].terms:
            if kind == NET:
                rest = "hold if the other event could not come first. No data can test them."
            elif outcome.draws(fitted):
                rest = "come from fitting it alone, among those who have had neither event."
            elif rests_on_pymc(fitted.resolved, k):
                rest = "are missing: a fit of it alone would lack your PyMC expression."
            else:
                rest = "are missing: they need the fitted rows, with events among them."
            yield f"The {kind} ratios for {event} {rest}"


def hazard_ratio_notes(model: Model) -> Iterator[str]:
    """Say how to read the hazard ratios."""
    scope = "within a cluster" if model.group_columns else "for the population"
    scope = "between subjects of the same frailty" if model.recurrent and model.frail else scope
    with_terms = (hazard for hazard in model.hazards if f"beta_{hazard.name}" in model.parameters)
    timed = {hazard.baseline.accelerated for hazard in with_terms}
    if False in timed:
        yield f"Hazard ratios are per unit of each term, and hold {scope}."
    if True in timed:
        yield f"Time ratios are per unit of each term, and hold {scope}. Above 1 means later."
    if model.backgrounds:
        yield "Effects on death are on its excess over the life table."
    yield from cure_notes(model)
    if CLUSTER_EFFECT in model.parameters:
        yield "An effect that varies by cluster is shown pooled: see fit.heterogeneity."
    if model.onset:
        yield f"The term {model.onset[0]} is the time of {model.labels[0]}."
    if any(hazard.has_tve for hazard in model.hazards):
        yield "fit.hazard_ratio gives an effect that changes with time at any time."


def cure_notes(model: Model) -> Iterator[str]:
    """Say what cure means, and what that of a first event means for the second."""
    if any(hazard.cure for hazard in model.hazards):
        yield "Where a share is cured, the baseline and the effects are those of the uncured."
    if model.joint and model.hazards[0].cure:
        first, last = model.labels
        link = f"Their time to {last} is that of subjects whose {first} would come last."
        if model.illness_death:
            link = f"They keep the hazard of {last} before {first}."
        yield f"Those cured of {first} never have it, but are not cured of {last}. {link}"


def naming_notes(model: Model) -> Iterator[str]:
    """Say what the parameters that carry a composite endpoint's name are about."""
    first = model.first
    if first.composite:
        name = first.name
        yield (
            f"{name} is {' or '.join(model.labels)}, whichever comes first. The posterior's names "
            f"with _{name} concern progression alone, and not {name} as a whole."
        )


def knot_notes(resolved: ResolvedModel) -> list[str]:
    """Return each spline's inner knots, rounded. The outer ones are single subjects' values."""
    notes = [
        f"The inner knots of {label} lie at about {', '.join(map(coarse, knots))}."
        for encoding in (*resolved.encodings, resolved.dependence)
        if isinstance(encoding, Encoding)
        for label, knots in encoding.knots.items()
        if knots
    ]
    return list(dict.fromkeys(notes))


def parameter_table(resolved: ResolvedModel, posterior: xr.Dataset, level: float) -> pd.DataFrame:
    """Return a row for each of the model's parameters that has a meaning."""
    sources = {outcome: posterior for outcome in outcomes(resolved.model) if not outcome.alone}
    return _table(list(_rows(resolved, posterior, sources)), level)


def event_labels(table: pd.DataFrame) -> pd.Series:
    """Return the endpoint of each row of a summary, and whether it is net or cause-specific."""
    qualified = table["kind"].isin([NET, CAUSE_SPECIFIC])
    return table["endpoint"].mask(qualified, table["endpoint"] + " (" + table["kind"] + ")")


class _Row(NamedTuple):
    name: str
    draws: Floats
    meaning: str
    endpoint: str = ""
    term: str = ""
    ratio: str = ""
    kind: str = ""
    period: str = ""


def _rows(
    resolved: ResolvedModel, posterior: xr.Dataset, sources: Mapping[Outcome, xr.Dataset]
) -> Iterator[_Row]:
    """Yield each outcome's ratios from its draws in `sources`, and then the other parameters."""
    model = resolved.model
    labels: dict[str | None, str] = {}
    for outcome, draws in sources.items():
        name, event, k, kind = outcome
        hazard, in_words = model.hazards[k], outcome.ratio(model)
        labels[hazard.name] = event
        ratio = "time_ratio" if in_words == "time ratio" else "hr"
        for effect in shown_effects(hazard, resolved.encodings[k], draws):
            meaning = model.parameters[f"beta_{hazard.name}"].meaning
            if outcome.alone:
                meaning = f"{kind} log {in_words}"
            meaning += " in that period" if effect.period else ""
            meaning += ", averaged over the events" if effect.varies else ""
            about = event, effect.label, ratio, kind, effect.period
            yield _Row(f"{name}[{effect.label}]", effect.draws, meaning, *about)
    for name, parameter in model.parameters.items():
        meaning = parameter.meaning
        endpoint = labels.get(parameter.endpoint, "")
        if meaning and parameter.fixed is not None:
            yield _Row(name, np.array([parameter.fixed]).round(12), f"{meaning} (fixed)", endpoint)
        elif meaning and parameter.role != "effect":
            ratio = "odds_ratio" if parameter.role == "cure effect" else ""
            yield from _elements(posterior, name, meaning, endpoint, ratio)
        if name == "tau":
            yield _beside_tau(model, posterior)


def _elements(
    posterior: xr.Dataset, name: str, meaning: str, endpoint: str = "", ratio: str = ""
) -> Iterator[_Row]:
    for label, draws in by_element(posterior[[name] if name in posterior else []]).items():
        yield _Row(label, draws, meaning, endpoint, label[len(name) + 1 : -1], ratio)


def _beside_tau(model: Model, posterior: xr.Dataset) -> _Row:
    if model.copula.shape is not None:
        overall = kendalls_tau(model, posterior)
        return _Row("tau_overall", overall, "Kendall's tau of the two times")
    theta = as_values(model, posterior)["theta"]
    cross_ratio = model.copula.cross_ratio(0.5, theta).reshape(posterior.sizes["chain"], -1)
    fixed = "" if model.tau is None else " (fixed)"
    return _Row("cross_ratio", cross_ratio, f"cross-ratio at median event-free time{fixed}")


def _table(rows: Sequence[_Row], level: float) -> pd.DataFrame:
    columns: dict[str, Any] = dict.fromkeys([*_COLUMNS, *ratio_columns("hr")])
    records = []
    for _, draws, meaning, endpoint, term, ratio, kind, period in rows:
        _, *limits = np.quantile(draws, shares_of(level))
        cells = [endpoint, kind, term, period, meaning, draws.mean(), draws.std(), *limits]
        record = dict(zip(_COLUMNS, cells, strict=True))
        if ratio:
            record |= ratio_of(draws, level, ratio)
        records.append(record)
        columns |= record
    names = pd.Index([row.name for row in rows], name="parameter")
    return pd.DataFrame(records, names, list(columns))


def _plot(table: pd.DataFrame, level: float, ax: Any = None) -> Any:
    if table.empty:
        raise ModelError("The model has no covariate, frailty or dependence to draw.")
    interval = f"{percent(level)} interval"
    medians = table.filter(RATIOS).rename(columns=RATIOS).stack().dropna()
    if medians.empty:
        limits = table[MEAN]
        return plot_forest(table.index, limits, f"Mean and {interval}", ax=ax)
    names, kinds = map(medians.index.get_level_values, (0, 1))
    rows = table.loc[names]
    groups, label = event_labels(rows), kinds[0]
    if kinds.nunique() > 1:
        groups, label = groups + ": " + kinds.str.lower(), "Ratio"
    limits = np.column_stack([medians, np.exp(rows[["lower", "upper"]])])
    label += f" with {interval}"
    return plot_forest(rows["term"], limits, label, 1, groups=groups, ax=ax)
