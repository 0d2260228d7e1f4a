"""Fitting a treatment's effect within the subgroups of a trial."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.alone import CAUSE_SPECIFIC, COMPOSITE, lone_events, lone_job
from bayes_surv.analysis.checks.groups import group_codes
from bayes_surv.analysis.intervals import shares_of
from bayes_surv.analysis.prediction.segments import MISSING
from bayes_surv.analysis.subgroups import UNSHRUNK, Subgroups, shrink
from bayes_surv.components.component import as_level
from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import (
    as_list,
    column,
    fold,
    is_among,
    optional_column,
    require_columns,
)
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.labels import find_label, match_labels, read_labels
from bayes_surv.core.problems import listing, strictly
from bayes_surv.core.progress import tracked
from bayes_surv.core.tidy import stacked
from bayes_surv.data.new_rows import owners
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.inference.refits import Job, fit_many, resumable
from bayes_surv.report.names import levels_of
from bayes_surv.spec.changes import terms_of, with_hazards, with_options
from bayes_surv.spec.expression import columns_of, plain_column
from bayes_surv.spec.formula import write_formula
from bayes_surv.spec.model import Model, require_model
from bayes_surv.workflow.operating_characteristics import holm

_MOST_LEVELS = 100
_SUBGROUP = "bayes_surv_subgroup"


def subgroups(
    model: Model,
    data: Any,
    covariate: str,
    by: str | Sequence[str],
    *,
    values: Sequence[Any] | None = None,
    endpoint: str | None = None,
    level: float = 0.95,
    seed: int | None = None,
    executor: Any = None,
    folder: str | Path | None = None,
    progress: bool = True,
    **sampling: Any,
) -> Subgroups:
    """Estimate a treatment's hazard ratio in each subgroup, and test whether it differs.

    For each factor the endpoint is fitted alone, with the model's other terms, strata and clusters,
    and the default priors. Each subgroup has a flexible baseline and one constant treatment effect,
    so a model in which that effect varies by cluster or with time is refused.

    Parameters
    ----------
    model : Model
    data : DataFrame
    covariate : str
        The column of the treatment.
    by : str or list of str
        The factors. A measurement goes into quartiles, and blanks make a subgroup of their own.
        Up to 30 whole numbers count as codes, unless the model has them as a linear term.
    values : sequence, optional
        The reference and the arm to compare with it, unless there are just two.
    endpoint : str, optional
        By default the last.
    level : float
    seed, executor, folder, progress, **sampling
        As for `study`.
    """
    require_model(model)
    level = as_level(level)
    settings = resumable(seed, folder, sampling)
    k = model.position(endpoint)
    chosen = model.endpoints[k]
    kind = COMPOSITE if chosen.composite else CAUSE_SPECIFIC
    if model.earlier_events:
        raise ModelError("Subgroups take no `earlier_events`, which the treatment itself changes.")
    formula = chosen.parsed
    treated = map(frozenset, terms_of(chosen, covariate))
    if not (formula.varying | formula.by_cluster).isdisjoint(treated):
        raise ModelError(
            f"The model lets the effect of {covariate!r} vary by cluster or with time, which one "
            "ratio for each subgroup would ignore. Add its interaction with a factor to the "
            "formula, and give that factor as `by` to fit.hazard_ratio. Or state a constant effect."
        )
    # A recurrent event keeps its subjects' frailty, so its own model is what fits it alone.
    recurs = chosen.recurrent
    base = prepare(with_options(model, endpoints=model.first) if recurs else model, data)
    subjects = base.subjects
    factors = list({fold(name): name for name in as_list(by)}.values())
    require_columns(base.table, [covariate, *factors])
    known_later = [name for each in model.endpoints for name in each.outcome_columns]
    if not factors or any(is_among(name, factors) for name in [covariate, *known_later]):
        raise ModelError("`by` names columns that were known before treatment: no arm or outcome.")
    if is_among(covariate, base.resolved.changing):
        raise DataError(f"{covariate!r} changes within subjects, so it makes no arms to compare.")
    first_rows = base.table if subjects.head is None else base.table.iloc[subjects.head]
    arm, compared = _arms(base, column(first_rows, covariate), values)
    episodes = subjects.covariates.episodes if recurs else None
    events = (episodes.counts if episodes else lone_events(subjects, k, kind)[0]) * subjects.count

    groups = {"": (np.zeros(len(arm), int), ["All"])}
    terms = {fold(term) for encoding in base.resolved.encodings for term in encoding.terms}
    compared_counts = subjects.count * (arm >= 0)
    for name in factors:
        codes, labels = group_codes(column(first_rows, name), compared_counts, fold(name) in terms)
        if len(labels) > _MOST_LEVELS:
            raise DataError(f"{name!r} has {len(labels):,} levels; the limit is {_MOST_LEVELS}.")
        groups[name] = np.where(codes < 0, len(labels), codes), [*labels, MISSING]

    tables, informative = {}, {}
    jobs: list[Any] = []
    for name, (codes, labels) in groups.items():
        table = tables[name] = _counts(codes, labels, arm, subjects.count, events)
        # A subgroup says nothing of the treatment without both arms and an event.
        usable = table[["subjects_reference", "subjects_treated", "events"]].all(axis=1)
        levels = informative[name] = table.index[usable]
        if levels.empty:
            raise DataError(f"No subgroup of {name or 'all'!r} has both arms and an event.")
        group = np.where(arm < 0, -1, levels.get_indexer(codes))
        made = _by_subgroup(base, k, covariate, arm, group)
        parts = made.resolved, made.subjects, settings.reseeded(7, len(jobs))
        jobs.append(Job(*parts, made.resolved.per_group) if recurs else lone_job(*parts, k, kind))

    failures = {}
    results = tracked(fit_many(jobs, executor, folder), "Subgroups", len(jobs), progress)
    for name, result in zip(groups, results, strict=True):
        posterior, failure = result.posterior, result.failure
        if not posterior:
            raise ModelError(f"The subgroups of {name!r} could not be fitted: {failure}")
        if failure:
            failures[name or "all subjects"] = failure
        beta = posterior[f"beta_{chosen.name}"]
        tables[name] = _with_ratios(tables[name], informative[name], beta, level)
    overall = pd.Series({"by": "", **tables.pop("").iloc[0][: UNSHRUNK[-1]]})
    table = stacked(tables, "by")
    tested = table.groupby("by")["p_interaction"].first().dropna()
    table["p_holm"] = table["by"].map(pd.Series(holm(tested.to_numpy()), tested.index))
    ratio = "excess hazard ratio" if k in model.backgrounds else "hazard ratio"
    if model.is_forestalled(k) and kind != COMPOSITE and not recurs:
        ratio = f"{kind} {ratio}"
    return Subgroups(table, overall, covariate, compared, chosen.name, ratio, level, failures)


def _arms(base: Prepared, series: pd.Series, values: Any) -> tuple[Ints, list[str]]:
    """Return each subject's arm, and their names: 0 the reference, 1 treated and -1 neither."""
    labels = strictly(read_labels, series.astype(int) if series.dtype == bool else series)
    stated = {fold(name): levels for name, levels in levels_of(base.resolved).items()}
    arms = stated.get(fold(series.name), labels.categories.tolist())
    found = [*range(len(arms))] if values is None else [_position(v, arms) for v in as_list(values)]
    if len(found) != 2 or min(found) < 0 or found[0] == found[1]:
        raise ModelError(
            f"{series.name!r} has the values {listing(arms)}. Name the two to compare, the "
            "reference first, as `values`.",
            options=["values"],
        )
    compared = [arms[position] for position in found]
    return match_labels(labels, compared), compared


def _position(value: Any, arms: list[str]) -> int:
    """Return the position of an arm. A flag's True and False are fitted as 1 and 0."""
    return find_label(int(value) if isinstance(value, bool) else value, arms)


def _counts(
    codes: Ints, labels: list[str], arm: Ints, subjects: Floats, events: Floats
) -> pd.DataFrame:
    """Return the subjects and events of each level that has any, by its code."""
    table = pd.DataFrame({"level": labels})
    for suffix, members in {"": arm >= 0, "_reference": arm == 0, "_treated": arm == 1}.items():
        for name, each in {"subjects": subjects, "events": events}.items():
            table[name + suffix] = np.bincount(codes, each * members, len(labels)).astype(int)
    return table[table["subjects"] > 0]


def _with_ratios(
    counts: pd.DataFrame, fitted: pd.Index, beta: xr.DataArray, level: float
) -> pd.DataFrame:
    """Return a factor's `counts` with both ratios, from the draws of its `fitted` levels."""
    draws = beta.sel({beta.dims[-1]: _terms(len(fitted))}).to_numpy().reshape(-1, len(fitted))
    logs = pd.DataFrame(draws, columns=fitted).reindex(columns=counts.index)
    table = counts.reset_index(drop=True)
    table[UNSHRUNK] = np.exp(logs.quantile(shares_of(level)).to_numpy().T)
    return table.join(shrink(logs.mean().to_numpy(), logs.var().to_numpy(), level))


def _terms(groups: int) -> list[str]:
    return [f"bayes_surv_treated_{j}" for j in range(groups)]


def _by_subgroup(base: Prepared, k: int, covariate: str, arm: Ints, group: Ints) -> Prepared:
    """Prepare the subjects who have a `group`, with a treatment effect on hazard k in each."""
    model = base.resolved.stated
    assert model is not None
    owner = owners(base.resolved, base.table)
    arm, group = arm[owner], group[owner]
    effects = {term: arm * (group == j) for j, term in enumerate(_terms(int(group.max()) + 1))}
    table = base.table.assign(**effects, **{_SUBGROUP: group})[group >= 0]
    table = table.reset_index(drop=True)

    def is_constant(name: str) -> bool:
        return column(table, name).groupby(table[_SUBGROUP]).nunique().max() <= 1

    def tells_groups_apart(name: str | None) -> bool:
        series = optional_column(table, name)
        return series is not None and table[_SUBGROUP].groupby(series).nunique().max() == 1

    # The subgroups' baselines take the place of the factors that are constant within them...
    hazard = model.hazards[k]
    formula = hazard.parsed
    groupings = tuple(names for names in formula.groupings if not all(map(is_constant, names)))
    formula = replace(formula, groupings=groupings)
    read = {label: list(columns_of(factor)) for label, factor in formula.factors.items()}
    others = {
        label
        for label, names in read.items()
        if not is_among(covariate, names)
        and not all(is_constant(name) or hazard.is_stratified_by(name) for name in names)
    }
    kept = [*filter(None, (tuple(filter(others.__contains__, term)) for term in formula.terms))]
    # ...unless finer categories, such as centres within regions, already have effects of their own.
    categories = [label for label in base.resolved.encodings[k].learned.levels if (label,) in kept]
    nested = any(tells_groups_apart(plain_column(formula.factors[label])) for label in categories)
    strata = [name for name in hazard.strata_columns if fold(name) != fold(covariate)]
    strata += [] if nested else [_SUBGROUP]
    strata += [model.cluster] if model.cluster and is_constant(model.cluster) else []
    hazards = [
        each.replace(formula="1", strata=None, cure=None, external=None) for each in model.hazards
    ]
    hazards[k] = hazards[k].replace(
        formula=" + ".join([write_formula(formula, kept), *effects]), strata=strata or None
    )
    # A prior on the effects is for the model's own terms. Competing risks need that on tau.
    priors = {name: prior for name, prior in model.priors.items() if name in ("tau", "theta")}
    return prepare(with_hazards(model.replace(priors=priors), hazards), table)
