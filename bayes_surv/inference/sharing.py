"""What a fit loses when it is saved without its data."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.core.arrays import Bools
from bayes_surv.core.columns import column, fold
from bayes_surv.core.errors import ModelError
from bayes_surv.core.events import event_codes
from bayes_surv.core.labels import label_text, match_labels
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.core.strata import levels_in
from bayes_surv.data.design import Encoding
from bayes_surv.data.new_rows import read_members
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel, as_tree

_STAND_IN = re.compile(r"unnamed-[0-9a-f]{12}-\d+")


def shareable(fitted: FittedModel) -> FittedModel:
    """Return `fitted` without its rows, its rare event codes and its small clusters' labels."""
    resolved = replace(fitted.resolved, event_codes=common_event_codes(fitted))
    audit = fitted.audit
    if fitted.model.illness_death:
        audit = replace(audit, counts=audit.counts | {"after_first": after_first(fitted)})
    shared = replace(fitted, resolved=resolved, audit=audit, rows=None)
    # Any axis of a user's may run over subjects, or over small clusters in their labels' order.
    if foreign := set(fitted.posterior.dims) - {"chain", "draw", *resolved.labels}:
        posterior = fitted.posterior.drop_dims(foreign)
        shared = _with_posterior(shared, posterior, posterior)
    return _without_small_groups(_unname(shared, _small_clusters(fitted)), large_groups(fitted))


def large_groups(fitted: FittedModel) -> dict[str, Bools]:
    """Mark, by their axis in the posterior, the groups with at least `SMALLEST_GROUP` subjects."""
    large = {}
    for k, encoding in enumerate(fitted.resolved.encodings):
        for j, term in enumerate(encoding.groups):
            sizes = np.full(len(term.labels), SMALLEST_GROUP)  # A file without data has no others.
            if fitted.rows is not None:
                subjects = fitted.rows.fitted
                # Only those who had the first event tell of the hazard after it.
                counts = subjects.count * (subjects.event[0] if k == 2 else 1)
                sizes = np.bincount(subjects.covariates.groups[k][:, j], counts, len(sizes))
            large[f"level_{term.symbol}_{fitted.model.hazards[k].name}"] = sizes >= SMALLEST_GROUP
    return large


def _without_small_groups(fitted: FittedModel, large: dict[str, Bools]) -> FittedModel:
    """Return `fitted` without the labels and effects of small groups, which then count as new."""
    if all(marks.all() for marks in large.values()):
        return fitted
    encodings = []
    for hazard, encoding in zip(fitted.model.hazards, fitted.resolved.encodings, strict=True):
        terms = (term.take(large[f"level_{term.symbol}_{hazard.name}"]) for term in encoding.groups)
        encodings.append(replace(encoding, groups=tuple(terms)))
    empty = [axis for axis, marks in large.items() if not marks.any()]
    posterior = fitted.posterior.isel(large, missing_dims="ignore").drop_dims(
        empty, errors="ignore"
    )
    resolved = replace(fitted.resolved, encodings=tuple(encodings))
    return replace(_with_posterior(fitted, posterior, posterior), resolved=resolved)


def common_event_codes(fitted: FittedModel) -> tuple[tuple[str, ...], ...]:
    """Return each event column's codes, less the rare ones, which may be text about a subject."""
    if fitted.rows is None:
        return fitted.resolved.event_codes
    table, count = fitted.rows.given, fitted.rows.fitted.count
    subject = np.arange(len(table))
    if fitted.model.subject:
        subject = read_members(fitted.resolved, table).owner
    common = []
    for endpoint in fitted.model.endpoints:
        codes = pd.DataFrame({"code": column(table, endpoint.event).array, "subject": subject})
        codes = codes.assign(count=count[subject]).drop_duplicates()
        subjects = codes.groupby("code", sort=False)["count"].sum()
        common.append(event_codes(pd.Series(subjects.index[subjects >= SMALLEST_GROUP])))
    return tuple(common)


def after_first(fitted: FittedModel) -> dict[str, Any]:
    """Count those on whom an illness-death model's last hazard rests: who had the first event.

    That is all such `subjects`, those with a 1 in each of its 0/1 `terms`, and the positions of
    its `large_strata`.
    """
    if fitted.rows is None:
        unknown = {"subjects": 0, "terms": {}, "large_strata": []}
        return dict(fitted.audit.counts.get("after_first", unknown))
    subjects = fitted.rows.subjects
    encoding = fitted.resolved.encodings[2]
    reached = subjects.event[0]
    columns = (subjects.covariates.design[2] + encoding.centre).T
    strata = subjects.covariates.stratum[2][reached]
    return {
        "subjects": int(reached.sum()),
        "terms": {
            term: round(float(values[reached].sum()))
            for term, values in zip(encoding.terms, columns, strict=True)
            if np.allclose(values, values > 0.5)
        },
        "large_strata": np.flatnonzero(np.bincount(strata) >= SMALLEST_GROUP).tolist(),
    }


def _with_posterior(fitted: FittedModel, kept: xr.Dataset, relabelled: xr.Dataset) -> FittedModel:
    """Return `fitted` with a part of its draws under new labels, and their diagnostics likewise."""
    names = pd.DataFrame({"parameter": list(by_element(kept)), "new": list(by_element(relabelled))})
    table = names.merge(fitted.diagnostics.table, on="parameter")
    table["parameter"] = table.pop("new")
    # What is dropped still counts in the verdict.
    lost = fitted.diagnostics.table[~fitted.diagnostics.table["parameter"].isin(names["parameter"])]
    lost = lost.assign(parameter=[f"dropped element {i + 1}" for i in range(len(lost))])
    table = pd.concat([table, lost], ignore_index=True) if len(lost) else table
    sample_stats = fitted.idata["sample_stats"].to_dataset()
    # The reasons for a retry may name an element by its old label, and files hold them as text.
    reasons = tuple(
        re.sub(r"(?s) for .*\[.*\]", " for a parameter", reason)
        for reason in fitted.diagnostics.retried_for
    )
    return replace(
        fitted,
        idata=as_tree(fitted.model, relabelled, sample_stats, None),
        diagnostics=replace(fitted.diagnostics, table=table, retried_for=reasons),
    )


def _small_clusters(fitted: FittedModel) -> list[str]:
    """Return the labels that still name a cluster of under `SMALLEST_GROUP` subjects."""
    labels = fitted.resolved.clusters
    if not labels:
        return []
    if fitted.rows is not None:
        sizes = np.bincount(fitted.rows.subjects.covariates.cluster, minlength=len(labels))
        return [label for label, size in zip(labels, sizes, strict=True) if size < SMALLEST_GROUP]
    if _STAND_IN.fullmatch(labels[-1]):
        return []
    # Formats 1 and 2 kept every label, but their audit names the large clusters alone.
    large = set(fitted.audit.table["cluster"])
    return [label for label in labels if label not in large]


def _unname(fitted: FittedModel, small: list[str]) -> FittedModel:
    """Return `fitted` with stand-ins for the labels of the `small` clusters, which come last."""
    if not small:
        return fitted
    named = pd.Index(fitted.resolved.clusters).drop(small).tolist()
    _require_not_categories(fitted, small)
    # In the order of their labels, anyone with a list of the labels could tell which is which.
    frailties = fitted.posterior["frailty"].sel(cluster=small)
    frailties = frailties.sortby(frailties.median(("chain", "draw")))
    small = frailties["cluster"].to_numpy().tolist()
    # A new row's label can equal a stand-in only if it was copied from this very file.
    tag = sha256(json.dumps(named).encode() + frailties.to_numpy().tobytes()).hexdigest()[:12]
    stand_ins = [f"unnamed-{tag}-{number}" for number in range(1, len(small) + 1)]
    clusters = [*named, *stand_ins]
    posterior = fitted.posterior.sel(cluster=[*named, *small])
    fitted = _with_posterior(fitted, posterior, posterior.assign_coords(cluster=clusters))
    return replace(fitted, resolved=replace(fitted.resolved, clusters=tuple(clusters)))


def _require_not_categories(fitted: FittedModel, small: list[str]) -> None:
    """Refuse a model whose predictions need a small cluster's label for more than its frailty."""
    for part, labels in _stored_cluster_labels(fitted.resolved):
        if (match_labels(pd.Categorical(small), labels) >= 0).any():
            raise ModelError(
                f"A file without data names no cluster of under {SMALLEST_GROUP} subjects, but "
                f"predictions need their labels. Take {fitted.model.cluster!r} out of the {part}, "
                "or save the fit with its data."
            )


def _stored_cluster_labels(resolved: ResolvedModel) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each part of the model that holds labels from the clusters' column, and those."""
    model = resolved.model
    cluster = fold(model.cluster)
    for hazard, strata in zip(model.hazards, resolved.strata, strict=True):
        for name, labels in levels_in(hazard.strata_columns, strata).items():
            if fold(name) == cluster:
                yield "strata", labels
    for encoding in (*resolved.encodings, *resolved.cures.values(), resolved.dependence):
        if isinstance(encoding, Encoding) and cluster in map(fold, encoding.columns):
            states = (state for states in encoding.learned.states.values() for state in states)
            compared = (state.get("levels", ()) for state in states)
            for levels in (*encoding.learned.levels.values(), *compared):
                yield f"formula {encoding.formula!r}", levels
    for table in model.backgrounds.values():
        for name, levels in zip(table.groups, table.levels, strict=True):
            if fold(name) == cluster:
                yield "life table", levels
    for endpoint in model.endpoints:
        for name, cells in endpoint.external.cells if endpoint.external else ():
            if fold(name) == cluster:
                yield "outside counts", [*map(label_text, cells)]
