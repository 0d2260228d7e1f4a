"""Bringing a fit that an earlier release saved up to today's format."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from hashlib import sha256
from typing import Any

import numpy as np
import xarray as xr

from bayes_surv.components.baselines.cuts import thinning_out
from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.data.audit import event_counts
from bayes_surv.data.counts import stand_ins
from bayes_surv.data.detection import find_recording
from bayes_surv.data.inspection import inspect_table
from bayes_surv.data.prepare import Prepared, prepare
from bayes_surv.data.recording import Censoring, Grid, Recording, Schedule
from bayes_surv.data.recording_notes import describe_recording
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.steps import NOISE
from bayes_surv.data.subjects import Subjects
from bayes_surv.data.typical_times import informed_until, typical_spells
from bayes_surv.inference import netcdf_groups
from bayes_surv.inference.convergence import diagnose
from bayes_surv.model.outcome import OUTCOME
from bayes_surv.spec.formula import parse_formula

FORMAT_VERSION = 6
#: Formats 1 and 2 have no seal. They are known by how their JSON begins, which no later format's
#: may, so that a file which has lost its seal never passes for one of them.
UNSEALED_FORMATS = b'{"frozen": {"model": {'
# Formats 1 and 2 took a renewal as reached from this share of a step before it.
_NEARLY_RENEWED = 0.02


def migrate(tree: xr.DataTree, components: Iterable[type[Copula]]) -> dict[str, Any]:
    """Bring a saved fit's groups up to today's format, in place, and return its JSON likewise."""
    if "format_version" not in tree.attrs:
        raise ModelError("This netCDF file is no saved fit: it was not written by fit.save.")
    version = int(tree.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise ModelError(
            f"This fit was saved in format {version} by a newer bayes_surv, and this one reads "
            f"format {FORMAT_VERSION}. Upgrade bayes_surv."
        )
    if version == 2 and tree.attrs["text_sha256"] != _text_digest(tree):
        raise ModelError("The saved fit is damaged: its model or its labels have changed.")
    about = json.loads(tree.attrs["bayes_surv"])
    if version < 3:
        _to_format_3(tree, about, version, components)
    # Format 4 only adds to format 3, and what it adds has defaults that keep the old meaning.
    if version < 5:
        _to_format_5(about)
    return about


def with_ends_of_data(resolved: ResolvedModel, subjects: Subjects | None) -> ResolvedModel:
    """Return a model of formats 1 to 5 with the times at which its data thin out.

    Without its subjects, the longest follow-up is all that is known of those.
    """
    if not math.isnan(resolved.followed_until):
        return resolved
    followed = resolved.follow_up
    informed = resolved.informed_until or (followed,) * len(resolved.model.hazards)
    if subjects is not None:
        single = subjects.take(stand_ins(subjects.covariates.count, len(subjects)))
        followed = thinning_out(np.maximum(single.time, single.recorded).max(axis=0))
        for_cuts = typical_spells(resolved.model, single.intervals, for_cuts=True)
        informed = informed_until(resolved.model, for_cuts)
    return replace(resolved, followed_until=followed, informed_until=informed)


def _to_format_5(about: dict[str, Any]) -> None:
    """Restate how a fit of formats 1 to 4 was sampled, and what a blank `time_lower` meant."""
    about["frozen"]["recording"].setdefault("blank_is_exact", True)
    settings = about["settings"]
    settings.pop("thin", None)
    # "nuts" was the default, and left the choice of a sampler to the library.
    if settings.get("method") == "nuts":
        settings["method"] = "auto"
    # Formats 1 to 3 have only the settings, whose warm-up a retry doubled.
    warm_up = settings["tune"] * (2 if about["retried_for"] else 1)
    about.setdefault("drawn_by", {"warm_up": warm_up})


def _to_format_3(
    tree: xr.DataTree, about: dict[str, Any], version: int, components: Iterable[type[Copula]]
) -> None:
    """Add what formats 1 and 2 lack to their groups, and to what their JSON says `about` them."""
    about["additions"] = None
    frozen = about["frozen"]
    _complete_model(frozen)
    resolved = ResolvedModel.from_dict(frozen, components)
    _complete_audit(about["audit"]["counts"], resolved)
    if "table" in tree:
        made = prepare(resolved.model, netcdf_groups.read_table(tree["table"]), resolved)
        subjects = _as_fitted(made, tree["observed_data"][OUTCOME].to_numpy())
        frozen["recording"]["clusters"] = _rounding_clusters(made)
        tree["subjects"] = netcdf_groups.of_subjects(subjects)
        if version == 1:
            frozen["first_entry"] = float(subjects.entry.min())
            frozen["events"] = subjects.event.sum(axis=1).tolist()
    diagnostics = diagnose(tree["posterior"].to_dataset(), tree["sample_stats"].to_dataset())
    tree["diagnostics"] = netcdf_groups.of_diagnostics(diagnostics)


def _complete_model(resolved: dict[str, Any]) -> None:
    """Spell out what formats 1 and 2 left unsaid, so that the model keeps its meaning."""
    resolved["even_steps"] = True
    resolved.setdefault("first_entry", 0.0)
    resolved.setdefault("events", [0.0 for _ in resolved["encodings"]])
    for encoding in [*resolved["encodings"], resolved["dependence"]]:
        encoding.setdefault("overlap", {})
        # Their priors were per SD for indicators too.
        encoding |= {"balanced": {}, "origins": _origins(encoding), "onset": None, "shown": {}}
    # A fixed tau held for everyone.
    if "tau" in resolved["model"]:
        resolved["model"]["dependence"] = "1"
    resolved["recording"] = asdict(_recording(resolved.pop("grid"), resolved))


def _origins(encoding: dict[str, Any]) -> list[int]:
    """Return the term of the formula that each column comes from, as its label shows."""
    terms = parse_formula(encoding.get("formula", "1")).terms
    patterns = [":".join(rf"{re.escape(factor)}(\[.*\])?" for factor in term) for term in terms]
    return [
        max(k for k, pattern in enumerate(patterns) if re.fullmatch(pattern, label, re.DOTALL))
        for label in encoding.get("terms", ())
    ]


def _recording(grid: dict[str, Any] | None, resolved: dict[str, Any]) -> Recording:
    """Return the recording of a fit that placed each event in the middle of its period."""
    endpoints = len(resolved["encodings"])
    if grid is None:
        return Recording(Schedule((None,) * endpoints))
    scope, step = grid["scope"], grid["step"]
    visits = scope == "visits"
    censoring: Censoring = "inside" if grid["censored_inside"] else "exact"
    slack = 0.0
    if visits or grid.get("exact_follow_up"):
        censoring = "whole"
        slack = (NOISE if visits else _NEARLY_RENEWED) * step
    first = Grid(step, grid["reading"], censoring=censoring, slack=slack)
    grids = (first,) * endpoints if scope == "all" else (first, None)
    composite = resolved["model"]["endpoints"][0].get("composite")
    return Recording(Schedule(grids, tied=not (visits or composite)), midpoints=True)


def _complete_audit(counts: dict[str, Any], resolved: ResolvedModel) -> None:
    # Progression was counted under the composite's name.
    counts |= event_counts(resolved.model, list(counts["events"].values()), counts["composite"])
    recording = resolved.recording
    off_grid = (counts.pop("grid") or {}).get("off_grid", 0)
    counts["grids"] = [grid and vars(grid) for grid in recording.common.grids]
    counts["recording_notes"] = describe_recording(resolved.model, recording, resolved.time_unit)
    if off_grid:
        counts["recording_notes"].append(f"Events off the grid: {off_grid:,}.")


def _as_fitted(made: Prepared, outcome: Floats) -> Subjects:
    """Return the subjects at the times that the fit read, which its `outcome` holds."""
    subjects = made.subjects
    entry = subjects.entry
    grid = made.resolved.recording.common.grids[-1]
    if grid is not None and grid.censoring == "whole":  # counted in completed renewals
        entry = np.minimum(np.floor((entry + grid.slack) / grid.step + 1e-9) * grid.step, entry)
    time = np.ascontiguousarray(outcome.T[: len(subjects.time)])
    exact = replace(subjects, entry=entry).exactly(time, subjects.event)
    return replace(exact, recorded=subjects.recorded)


def _rounding_clusters(made: Prepared) -> dict[str, Any]:
    """Return the clusters' grids, which the fit ignored and only its checks allow for."""
    resolved = made.resolved
    if resolved.recording.midpoints:
        return {}
    model = resolved.model.replace(grid_reading="exact")
    found = inspect_table(model, made.table, resolved)
    recording = find_recording(
        model, found.frame, None, found.outcomes, found.covariates, resolved.clusters
    )
    return asdict(recording)["clusters"]


def _text_digest(tree: xr.DataTree) -> str:
    """Return format 2's checksum of the JSON and the labels."""
    labels = {
        str(axis): along.to_numpy().tolist()
        for axis, along in tree["posterior"].coords.items()
        if axis not in ("chain", "draw")
    }
    text = json.dumps([tree.attrs["bayes_surv"], labels], sort_keys=True)
    return sha256(text.encode()).hexdigest()
