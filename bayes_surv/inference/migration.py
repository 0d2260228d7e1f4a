"""Bringing a fit that an earlier release saved up to today's format."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import xarray as xr

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.errors import ModelError
from bayes_surv.data.prepare import prepare
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference import groups
from bayes_surv.inference.convergence import diagnose

FORMAT_VERSION = 3


def migrate(tree: xr.DataTree, components: Iterable[type[Copula]]) -> xr.DataTree:
    """Return the groups of a saved fit as today's release writes them."""
    if "format_version" not in tree.attrs:
        raise ModelError("This netCDF file is no saved fit: it was not written by fit.save.")
    version = int(tree.attrs["format_version"])
    if version > FORMAT_VERSION:
        raise ModelError(
            f"This fit was saved in format {version} by a newer bayes_surv, and this one reads "
            f"format {FORMAT_VERSION}. Upgrade bayes_surv."
        )
    if version == FORMAT_VERSION:
        return tree
    if version == 2 and tree.attrs["text_sha256"] != _text_digest(tree):
        raise ModelError("The saved fit is damaged: its model or its labels have changed.")

    about = json.loads(tree.attrs["bayes_surv"])
    about["additions"] = None
    _complete_model(about["frozen"])
    if "table" in tree:
        resolved = ResolvedModel.from_dict(about["frozen"], components)
        subjects = prepare(resolved.model, groups.read_table(tree["table"]), resolved).subjects
        tree["subjects"] = groups.of_subjects(subjects)
        if version == 1:
            about["frozen"]["first_entry"] = float(subjects.entry.min())
            about["frozen"]["events"] = subjects.event.sum(axis=1).tolist()
    diagnostics = diagnose(tree["posterior"].to_dataset(), tree["sample_stats"].to_dataset())
    tree["diagnostics"] = groups.of_diagnostics(diagnostics)
    tree.attrs = {"format_version": FORMAT_VERSION, "bayes_surv": json.dumps(about)}
    return tree


def _complete_model(resolved: dict[str, Any]) -> None:
    """Spell out what formats 1 and 2 left unsaid, so that the model keeps its meaning."""
    resolved.setdefault("first_entry", 0.0)
    resolved.setdefault("events", [0.0 for _ in resolved["encodings"]])
    for encoding in [*resolved["encodings"], resolved["dependence"]]:
        encoding.setdefault("overlap", {})
        # Their priors were per SD for indicators too.
        encoding["balanced"] = {}
    # A fixed tau held for everyone.
    if "tau" in resolved["model"]:
        resolved["model"]["dependence"] = "1"


def _text_digest(tree: xr.DataTree) -> str:
    """Return format 2's checksum of the JSON and the labels."""
    labels = {
        str(axis): own.to_numpy().tolist()
        for axis, own in tree["posterior"].coords.items()
        if axis not in ("chain", "draw")
    }
    text = json.dumps([tree.attrs["bayes_surv"], labels], sort_keys=True)
    return sha256(text.encode()).hexdigest()
