"""What a fit loses when it is saved without its data."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import sha256
from itertools import chain, product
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
from bayes_surv.data.groups import GroupTerm
from bayes_surv.data.new_rows import owners
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel, as_tree
from bayes_surv.spec.endpoint import Endpoint

_STAND_IN = re.compile(r"unnamed-[0-9a-f]{12}-\d+")


def shareable(fitted: FittedModel) -> FittedModel:
    """Return `fitted` without its rows, its rare event codes and its small clusters' labels.

    Small groups lose their effects too, and then count as new.
    """
    model, resolved, audit = fitted.model, fitted.resolved, fitted.audit
    if model.illness_death:
        audit = replace(audit, counts=audit.counts | {"after_first": after_first(fitted)})
    large = large_groups(fitted)
    encodings = []
    for hazard, encoding in zip(model.hazards, resolved.encodings, strict=True):
        terms = (term.take(large[_axis(term, hazard)]) for term in encoding.groups)
        encodings.append(replace(encoding, groups=tuple(terms)))
    posterior = fitted.posterior.isel(large, missing_dims="ignore")
    # Any axis of a user's may run over subjects, or over small clusters in their labels' order.
    known = {"chain", "draw", *resolved.labels}
    sizes = posterior.sizes.items()
    kept = posterior.drop_dims([axis for axis, size in sizes if axis not in known or not size])
    relabelled, clusters = kept, resolved.clusters
    if small := _small_clusters(fitted):
        _require_not_categories(resolved, small)
        order, clusters = _unnamed(kept["frailty"], small)
        kept = kept.sel(cluster=order)
        relabelled = kept.assign_coords(cluster=list(clusters))
    codes = common_event_codes(fitted)
    resolved = replace(resolved, event_codes=codes, encodings=tuple(encodings), clusters=clusters)
    shared = replace(fitted, resolved=resolved, audit=audit, rows=None)
    if small or kept.sizes != fitted.posterior.sizes:
        return _with_posterior(shared, kept, relabelled)
    return shared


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
            large[_axis(term, fitted.model.hazards[k])] = sizes >= SMALLEST_GROUP
    return large


def _axis(term: GroupTerm, hazard: Endpoint) -> str:
    return f"level_{term.symbol}_{hazard.name}"


def common_event_codes(fitted: FittedModel) -> tuple[tuple[str, ...], ...]:
    """Return each event column's codes, less the rare ones, which may be text about a subject."""
    if fitted.rows is None:
        return fitted.resolved.event_codes
    table, count = fitted.rows.given, fitted.rows.fitted.count
    subject = owners(fitted.resolved, table)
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
    diagnostics = fitted.diagnostics
    whole = diagnostics.table
    table = names.merge(whole, on="parameter")
    table["parameter"] = table.pop("new")
    # What is dropped still counts in the verdict.
    lost = whole[~whole["parameter"].isin(names["parameter"])]
    lost = lost.assign(parameter=[f"dropped element {i + 1}" for i in range(len(lost))])
    table = pd.concat([table, lost], ignore_index=True) if len(lost) else table
    sample_stats = fitted.idata["sample_stats"].to_dataset()
    # The reasons for a retry may name an element by its old label, and files hold them as text.
    reasons = tuple(
        re.sub(r"(?s) for .*\[.*\]", " for a parameter", reason)
        for reason in diagnostics.retried_for
    )
    return replace(
        fitted,
        idata=as_tree(fitted.model, relabelled, sample_stats, None),
        diagnostics=replace(diagnostics, table=table, retried_for=reasons),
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


def _unnamed(frailty: xr.DataArray, small: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """Return the clusters with the `small` ones last, and the same with stand-ins for those."""
    named = frailty.indexes["cluster"].drop(small).tolist()
    # In the order of their labels, anyone with a list of the labels could tell which is which.
    frailty = frailty.sel(cluster=small)
    frailty = frailty.sortby(frailty.median(("chain", "draw")))
    # A new row's label can equal a stand-in only if it was copied from this very file.
    tag = sha256(json.dumps(named).encode() + frailty.to_numpy().tobytes()).hexdigest()[:12]
    stand_ins = [f"unnamed-{tag}-{number}" for number, _ in enumerate(small, 1)]
    return [*named, *frailty.indexes["cluster"]], (*named, *stand_ins)


def _require_not_categories(resolved: ResolvedModel, small: list[str]) -> None:
    """Refuse a model whose predictions need a small cluster's label for more than its frailty."""
    cluster = resolved.model.cluster
    for part, by_column in _stored_labels(resolved):
        for name, labels in by_column:
            if (
                fold(name) == fold(cluster)
                and match_labels(pd.Categorical(small), labels).max() >= 0
            ):
                raise ModelError(
                    f"A file without data names no cluster of under {SMALLEST_GROUP} subjects, but "
                    f"predictions need their labels. Take {cluster!r} out of the {part}, or save "
                    "the fit with its data."
                )


def _stored_labels(resolved: ResolvedModel) -> Iterator[tuple[str, Iterable[tuple[str, Any]]]]:
    """Yield each part of the model that holds labels, and those after their columns' names."""
    model = resolved.model
    for hazard, strata in zip(model.hazards, resolved.strata, strict=True):
        yield "strata", levels_in(hazard.strata_columns, strata).items()
    for encoding in (*resolved.encodings, *resolved.cures.values(), resolved.dependence):
        if isinstance(encoding, Encoding):
            learned = encoding.learned
            compared = (state.get("levels", ()) for state in chain(*learned.states.values()))
            levels = [*learned.levels.values(), *compared]
            yield f"formula {encoding.formula!r}", product(encoding.columns, levels)
    for table in model.backgrounds.values():
        yield "life table", zip(table.groups, table.levels, strict=True)
    for endpoint in model.endpoints:
        if endpoint.external:
            cells = endpoint.external.cells
            yield "outside counts", ((name, [*map(label_text, each)]) for name, each in cells)
