"""What is known of each subject before any event: covariates, stratum and cluster."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Bools, Floats, Ints
from bayes_surv.core.columns import column, find_columns, fold
from bayes_surv.core.errors import ModelError
from bayes_surv.core.labels import match_labels, read_known_labels, read_labels
from bayes_surv.core.limits import MAX_STRATA, MAX_VARYING_EFFECTS
from bayes_surv.core.problems import Problems
from bayes_surv.core.times import read_times
from bayes_surv.data.counts import read_counts
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.life import read_life
from bayes_surv.data.onset import Onset
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model


@dataclass(frozen=True, eq=False)
class Coding:
    """The part of a `ResolvedModel` that reads covariates, with the same attributes."""

    encodings: tuple[Encoding, ...]
    dependence: Encoding | Selection
    clusters: tuple[str, ...]
    strata: tuple[tuple[str, ...], ...]
    cures: dict[int, Encoding]


def covariate_columns(model: Model) -> list[str]:
    """Return the names of the columns that a model's formulas, strata and the like read."""
    formulas = [hazard.formula for hazard in model.hazards] + [model.dependence or "1"]
    formulas += [hazard.cure for hazard in model.hazards if hazard.cure]
    names = [name for formula in formulas for name in parse_formula(formula).columns]
    names += [endpoint.strata for endpoint in model.endpoints if endpoint.strata]
    names += [name for table in model.backgrounds.values() for name in table.columns]
    return names + [e.renewal for e in model.endpoints if isinstance(e.renewal, str)]


def learn_covariates(
    model: Model, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> tuple[Coding, Covariates]:
    """Derive the coding from `frame`, and apply it. Of use only if `problems` stays empty."""
    _refuse_outcomes(model, frame)
    cluster, clusters = _learn_labels(frame, model.cluster, problems, -1)
    strata = [_learn_labels(frame, endpoint.strata, problems, 0) for endpoint in model.hazards]
    learned: dict[tuple[str, str | None], tuple[Encoding, Floats]] = {}
    for endpoint, (stratum, levels) in zip(model.hazards, strata, strict=True):
        key = (endpoint.formula, endpoint.strata)
        if key not in learned:
            by_cluster = fold(endpoint.strata or "") == fold(model.cluster or "")
            _check_strata(endpoint.strata, stratum, None if by_cluster else cluster, problems)
            groups = stratum if len(levels) > 1 else None
            learned[key] = Encoding.learn(endpoint.formula, frame, problems, groups)
    encodings, designs = zip(*(learned[e.formula, e.strata] for e in model.hazards), strict=True)
    if model.onset is not None:
        label, function = model.onset
        last = encodings[-1].with_onset(label, Onset(function))
        encodings = (*encodings[:-1], last)
        designs = (*designs[:-1], last.padded(designs[-1]))
    if (varying := sum(len(own.by_cluster) for own in encodings)) > MAX_VARYING_EFFECTS:
        raise ModelError(
            f"{varying} coefficients vary by cluster, and the limit is {MAX_VARYING_EFFECTS}. The "
            "clusters could not tell all their correlations."
        )
    dependence: Encoding | Selection
    if model.varying_dependence and model.dependence is not None:
        dependence, matrix = Encoding.learn(model.dependence, frame, problems)
    else:
        shared = model.varying_dependence and not problems
        dependence = Selection.union(encodings, designs) if shared else Selection.of(encodings, ())
        matrix = dependence.pick(designs)
    cures, cure = {}, {}
    for k, hazard in enumerate(model.hazards):
        if hazard.cure is not None:
            cures[k], cure[k] = Encoding.learn(hazard.cure, frame, problems)
    coding = Coding(encodings, dependence, clusters, tuple(levels for _, levels in strata), cures)
    positions = np.array([stratum for stratum, _ in strata])
    renewal = _read_renewals(model, frame, problems, unit)
    life = _read_lives(model, frame, problems, unit)
    x = Covariates(frame.index, designs, matrix, positions, cluster, renewal, encodings, cure, life)
    return coding, replace(x, count=read_counts(model, frame, problems))


def learn_from_some(
    model: Model, frame: pd.DataFrame, rows: Ints, problems: Problems, unit: str | None
) -> tuple[Coding, Covariates]:
    """Derive the coding from the `rows` of `frame`, which may repeat, and apply it to all."""
    found = Problems(frame.index[rows])
    coding, _ = learn_covariates(model, frame.iloc[rows], found, unit)
    if not found:
        return coding, apply_coding(model, coding, frame, problems, unit)
    # Messages must name and count the table's own rows.
    problems.include(own for own in found if not len(own.rows))
    return learn_covariates(model, frame, problems, unit)


def check_clusters(model: Model, cluster: Ints, problems: Problems) -> None:
    """Record a cluster column whose rows all belong to one cluster."""
    if model.cluster is not None and cluster.min() == cluster.max():
        problems.add_column(
            model.cluster,
            "one cluster only",
            "A frailty needs at least two. Leave `cluster` out of the model.",
            options=["cluster"],
        )


def apply_covariates(
    resolved: ResolvedModel, frame: pd.DataFrame, problems: Problems, new_clusters: bool
) -> Covariates:
    """Encode `frame` as `resolved` says. With `new_clusters`, an unseen or absent cluster is -1."""
    return apply_coding(resolved.model, resolved, frame, problems, resolved.time_unit, new_clusters)


def apply_coding(
    model: Model,
    coding: "Coding | ResolvedModel",
    frame: pd.DataFrame,
    problems: Problems,
    unit: str | None,
    new_clusters: bool = False,
) -> Covariates:
    """Do the same for a model that is not yet resolved."""
    distinct = {(own.formula, own.onset): own for own in coding.encodings}
    matrices = {key: encoding.matrix(frame, problems) for key, encoding in distinct.items()}
    designs = tuple(matrices[own.formula, own.onset] for own in coding.encodings)
    if isinstance(coding.dependence, Encoding):
        dependence = coding.dependence.matrix(frame, problems)
    else:
        dependence = coding.dependence.pick(designs)
    stratum = np.zeros((len(designs), len(frame)), np.intp)
    for position, endpoint in enumerate(model.hazards):
        if endpoint.strata is not None:
            levels = coding.strata[position]
            stratum[position] = read_known_labels(column(frame, endpoint.strata), problems, levels)
    cluster = np.full(len(frame), -1, np.intp)
    if model.cluster is not None and not new_clusters:
        cluster = read_known_labels(column(frame, model.cluster), problems, coding.clusters)
    elif model.cluster is not None and find_columns(frame, model.cluster):
        labels = read_labels(
            column(frame, model.cluster), problems, required=False, known=coding.clusters
        )
        cluster = match_labels(labels, coding.clusters)
    renewal = _read_renewals(model, frame, problems, unit)
    cure = {k: encoding.matrix(frame, problems) for k, encoding in coding.cures.items()}
    life = _read_lives(model, frame, problems, unit)
    parts = (designs, dependence, stratum, cluster, renewal, coding.encodings, cure, life)
    return Covariates(frame.index, *parts, count=read_counts(model, frame, problems))


def _read_lives(
    model: Model, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> dict[int, Floats]:
    return {k: read_life(table, frame, problems, unit) for k, table in model.backgrounds.items()}


def _read_renewals(
    model: Model, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> Floats:
    renewal = np.zeros((len(model.endpoints), len(frame)))
    for own, endpoint in zip(renewal, model.endpoints, strict=True):
        if isinstance(endpoint.renewal, str):
            own[:] = read_times(column(frame, endpoint.renewal), problems, unit)
        elif endpoint.renewal is not None:
            own[:] = endpoint.renewal
    return renewal


def _refuse_outcomes(model: Model, frame: pd.DataFrame) -> None:
    """Refuse a covariate, stratum or cluster that is an outcome's column, or a copy of its time."""
    predictors = covariate_columns(model) + ([model.cluster] if model.cluster else [])
    for name, endpoint in product(predictors, model.endpoints):
        own = find_columns(frame, name)
        for outcome in endpoint.outcome_columns:
            role = "event" if outcome == endpoint.event else "time"
            found = find_columns(frame, outcome)
            same = own == found if found else fold(name) == fold(outcome)
            # A 0/1 covariate can equal the events by chance, but nothing equals the times so.
            copied = role == "time" and found and column(frame, name).equals(column(frame, outcome))
            if same or (copied and column(frame, name).nunique() > 2):
                raise ModelError(
                    f"The column {name!r} holds the {role} of {endpoint.name!r}, so it cannot also "
                    "be a covariate, a stratum or the cluster. It is known only once follow-up has "
                    "ended, and would predict the outcome from itself. Leave it out: the baseline "
                    "already follows time, and the model links the two events."
                )


def _learn_labels(
    frame: pd.DataFrame, name: str | None, problems: Problems, default: int
) -> tuple[Ints, tuple[str, ...]]:
    if name is None:
        return np.full(len(frame), default, np.intp), ()
    labels = read_labels(column(frame, name), problems)
    return labels.codes.astype(np.intp), tuple(labels.categories.tolist())


def _check_strata(
    name: str | None, stratum: Ints, cluster: Ints | None, problems: Problems
) -> None:
    if name is None:
        return
    if stratum.max() >= MAX_STRATA:
        problems.add_column(
            name,
            f"{stratum.max() + 1:,} strata, and the limit is {MAX_STRATA:,}",
            "Merge some of them, or pass the column as `cluster`.",
            options=["cluster"],
        )
    if cluster is None:
        return
    valid: Bools = (stratum >= 0) & (cluster >= 0)
    pairs = len(pd.unique(stratum[valid] * (cluster.max() + 1) + cluster[valid]))
    if pairs > 1 and pairs == len(pd.unique(stratum[valid])):
        problems.add_column(
            name,
            "strata that each lie within one cluster",
            "Their baselines would absorb the frailties. For a baseline in each cluster, name "
            "the cluster's own column as `strata`.",
            options=["strata", "cluster"],
        )
