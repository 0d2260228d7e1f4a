"""What is known of each subject before any event: covariates, stratum and cluster."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Floats, Ints
from bayes_surv.core.columns import as_list, column, fold, optional_column
from bayes_surv.core.labels import match_labels, read_known_labels, read_labels
from bayes_surv.core.limits import MAX_STRATA, MAX_VARYING_EFFECTS
from bayes_surv.core.problems import Problems
from bayes_surv.core.strata import crossed
from bayes_surv.data.blanks import filled, name_options
from bayes_surv.data.counts import read_counts
from bayes_surv.data.design import Encoding, Selection
from bayes_surv.data.groups import POPULATION, GroupTerm, is_nested, read_offsets
from bayes_surv.data.life import read_life
from bayes_surv.data.onset import Onset
from bayes_surv.data.renewals import read_renewals
from bayes_surv.data.resolved import Coding
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model
from bayes_surv.spec.parameters import OFFSET


def covariate_columns(model: Model) -> list[str]:
    """Return the names of the columns that a model's formulas, strata and the like read."""
    names = [name for formula in model.formulas for name in parse_formula(formula).columns]
    names += [name for endpoint in model.endpoints for name in endpoint.strata_columns]
    names += [name for table in model.backgrounds.values() for name in table.columns]
    return names + [e.renewal for e in model.endpoints if isinstance(e.renewal, str)]


def learn_covariates(
    model: Model, frame: pd.DataFrame, problems: Problems, unit: str | None
) -> tuple[Coding, Covariates]:
    """Derive the coding from `frame`, and apply it. Of use only if `problems` stays empty."""
    _check_for_outcomes(model, frame, problems)
    cluster, clusters = _learn_labels(frame, as_list(model.cluster or ()), problems, -1)
    positions, strata = zip(
        *(_learn_labels(frame, hazard.strata_columns, problems, 0) for hazard in model.hazards),
        strict=True,
    )
    learned: dict[tuple[str, ...], tuple[Encoding, Floats]] = {}
    encodings = []
    designs = []
    for hazard, stratum, levels in zip(model.hazards, positions, strata, strict=True):
        names = hazard.strata_columns
        key = (hazard.formula, *names)
        if key not in learned:
            if names:
                others = None if hazard.is_stratified_by(model.cluster) else cluster
                _check_strata(" and ".join(names), stratum, others, problems)
            groups = stratum if len(levels) > 1 else None
            encoding, design = Encoding.learn(hazard.formula, frame, problems, groups, names)
            groupings = enumerate(hazard.parsed.groupings, 1)
            terms = (GroupTerm.learn(f"group{j}", by, frame, problems) for j, by in groupings)
            learned[key] = replace(encoding, groups=tuple(terms)), design
        encoding, design = learned[key]
        encodings.append(encoding)
        designs.append(design)
    if model.onset is not None:
        label, function = model.onset
        encodings[-1] = encoding = encoding.with_onset(label, Onset(function))
        designs[-1] = encoding.padded(design)
    varying = sum(len(encoding.by_cluster) for encoding in encodings)
    if varying > MAX_VARYING_EFFECTS:
        problems.add_refusal(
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
    cures = {}
    cure = {}
    for k, hazard in enumerate(model.hazards):
        if hazard.cure is not None:
            cures[k], cure[k] = Encoding.learn(hazard.cure, frame, problems)
    coding = Coding(
        model=model,
        encodings=tuple(encodings),
        dependence=dependence,
        clusters=clusters,
        strata=strata,
        time_unit=unit,
        cures=cures,
    )
    return coding, _covariates(
        coding, frame, problems, designs, matrix, np.array(positions), cluster, cure, True
    )


def learn_from_some(
    model: Model, frame: pd.DataFrame, rows: Ints, problems: Problems, unit: str | None
) -> tuple[Coding, Covariates]:
    """Derive the coding from the `rows` of `frame`, which may repeat, and apply it to all."""
    found = Problems(frame.index[rows])
    coding, _ = learn_covariates(model, frame.iloc[rows], found, unit)
    if not found:
        return coding, apply_covariates(coding, frame, problems, new_clusters=False)
    # Messages must name and count the table's own rows, so only those of whole columns are kept.
    problems.include(problem for problem in found if not len(problem.rows))
    return learn_covariates(model, frame, problems, unit)


def check_groups(model: Model, x: Covariates, problems: Problems) -> None:
    """Record a column of clusters or groups whose spread the rows `x` cannot tell."""
    if model.cluster is not None and x.cluster.min() == x.cluster.max():
        problems.add_column(
            model.cluster,
            "one cluster only",
            "A frailty needs at least two. Leave `cluster` out of the model.",
            options=["cluster"],
        )
    for k, groups in x.groups.items() if not problems else ():
        # A frailty that other hazards share differs from effects on this one alone.
        rivals = {"the clusters": x.cluster} if model.cluster and model.frail == (k,) else {}
        for term, codes in zip(x.encodings[k].groups, groups.T, strict=True):
            faults = [
                f"the same groups as {name}"
                for name, rival in rivals.items()
                if is_nested(codes, rival) and is_nested(rival, codes)
            ]
            if is_nested(x.stratum[k], codes):
                faults.append("one group only" + " in each stratum" * bool(model.hazards[k].strata))
            for fault in faults:
                advice = f"Their spread cannot be told. Leave (1 | {term.name}) out of the formula."
                problems.add_column(term.columns[-1], fault, advice)
            rivals[term.name] = codes


def apply_covariates(
    coding: Coding, frame: pd.DataFrame, problems: Problems, new_clusters: bool
) -> Covariates:
    """Encode `frame` as `coding` says. With `new_clusters`, an unseen or absent cluster is -1."""
    model = coding.model
    frame = filled(coding.covariate_model, frame, problems)
    matrices: dict[tuple[str, tuple[str, ...]], Floats] = {}
    designs = []
    for encoding in coding.encodings:
        key = (encoding.formula, encoding.terms)  # Under other strata, a formula has other terms.
        if key not in matrices:
            matrices[key] = encoding.matrix(frame, problems)
        designs.append(matrices[key])
    if isinstance(coding.dependence, Encoding):
        dependence = coding.dependence.matrix(frame, problems)
    else:
        dependence = coding.dependence.pick(designs)
    stratum = np.zeros((len(designs), len(frame)), np.intp)
    for k, hazard in enumerate(model.hazards):
        if hazard.strata is not None:
            labelled = stratum_of_rows(frame, hazard.strata_columns, problems)
            stratum[k] = read_known_labels(labelled, problems, coding.strata[k])
    series = optional_column(frame, model.cluster)
    if series is None:
        cluster = np.full(len(frame), -1, np.intp)
    elif new_clusters:
        labels = read_labels(series, problems, required=False, known=coding.clusters)
        cluster = match_labels(labels, coding.clusters)
    else:
        cluster = read_known_labels(series, problems, coding.clusters)
    cure = {k: encoding.matrix(frame, problems) for k, encoding in coding.cures.items()}
    return _covariates(
        coding, frame, problems, designs, dependence, stratum, cluster, cure, new_clusters
    )


def _covariates(
    coding: Coding,
    frame: pd.DataFrame,
    problems: Problems,
    designs: list[Floats],
    dependence: Floats,
    stratum: Ints,
    cluster: Ints,
    cure: dict[int, Floats],
    new_groups: bool,
) -> Covariates:
    """Add to what was encoded the columns from which nothing is learned."""
    model = coding.model
    unit = coding.time_unit
    renewal = read_renewals(model, frame, problems, unit)
    life = {k: read_life(table, frame, problems, unit) for k, table in model.backgrounds.items()}
    name_options(model, problems)
    read = cache(lambda term: term.read(frame, problems, new_groups))
    groups, offsets = {}, {}
    for k, encoding in enumerate(coding.encodings):
        if not encoding.groups:
            continue
        groups[k] = codes = np.column_stack([*map(read, encoding.groups)])
        if encoding.groups[-1].symbol == OFFSET:
            name = model.hazards[k].named(OFFSET)
            stated = read_offsets(name, codes[:, -1], frame, problems)
            codes[~np.isnan(stated), -1], offsets[k] = POPULATION, np.nan_to_num(stated)
    return Covariates(
        frame.index,
        tuple(designs),
        dependence,
        stratum,
        cluster,
        renewal,
        coding.encodings,
        cure,
        life,
        count=read_counts(model, frame, problems),
        groups=groups,
        offset=offsets,
    )


def _check_for_outcomes(model: Model, frame: pd.DataFrame, problems: Problems) -> None:
    """Record a covariate, stratum or cluster that is an outcome's column, or a copy of its time."""
    predictors = [*covariate_columns(model), *model.group_columns]
    for name, endpoint in product(predictors, model.endpoints):
        series = column(frame, name)
        for outcome in endpoint.outcome_columns:
            role = "event" if outcome == endpoint.event else "time"
            other = optional_column(frame, outcome)
            same = fold(name) == fold(outcome) if other is None else series.name == other.name
            # A 0/1 covariate can equal the events by chance, but nothing equals the times so.
            if same or (role == "time" and series.equals(other) and series.nunique() > 2):
                problems.add_refusal(
                    f"The column {name!r} holds the {role} of {endpoint.name!r}, so it cannot also "
                    "be a covariate, a stratum or the cluster. It is known only once follow-up has "
                    "ended, and would predict the outcome from itself. Leave it out: the baseline "
                    "already follows time, and the model links the two events."
                )
                break


def stratum_of_rows(frame: pd.DataFrame, names: list[str], problems: Problems) -> pd.Series:
    """Return the labels of the strata that some columns make."""
    return crossed(names, [column(frame, name) for name in names], problems)


def _learn_labels(
    frame: pd.DataFrame, names: list[str], problems: Problems, default: int
) -> tuple[Ints, tuple[str, ...]]:
    if not names:
        return np.full(len(frame), default, np.intp), ()
    labels = read_labels(stratum_of_rows(frame, names, problems), problems)
    return labels.codes.astype(np.intp), tuple(labels.categories.tolist())


def _check_strata(name: str, stratum: Ints, cluster: Ints | None, problems: Problems) -> None:
    if stratum.max() >= MAX_STRATA:
        problems.add_column(
            name,
            f"{stratum.max() + 1:,} strata, and the limit is {MAX_STRATA:,}",
            "Merge some of them, or pass the column as `cluster`.",
            options=["cluster"],
        )
    if cluster is None:
        return
    valid = (stratum >= 0) & (cluster >= 0)
    stratum = stratum[valid]
    if len(pd.unique(stratum)) > 1 and is_nested(stratum, cluster[valid]):
        problems.add_column(
            name,
            "strata that each lie within one cluster",
            "Their baselines would absorb the frailties. For a baseline in each cluster, name "
            "the cluster's own column as `strata`.",
            options=["strata", "cluster"],
        )
