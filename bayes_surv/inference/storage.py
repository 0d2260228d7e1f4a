"""A fit as one netCDF file. docs/saved-fits.md describes the format."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import xarray as xr

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.errors import ModelError
from bayes_surv.data.audit import Audit
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.inference import netcdf_groups
from bayes_surv.inference.additions import Additions
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.inference.fitted import FittedModel, FittedRows, as_tree
from bayes_surv.inference.migration import (
    FORMAT_VERSION,
    UNSEALED_FORMATS,
    migrate,
    with_ends_of_data,
)
from bayes_surv.inference.sealed import is_intact, parse, write_sealed
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.sharing import shareable

_DRAWN_BY = ("sampler", "pareto_k", "fell_back", "warm_up", "imputations", "imputation_error")
_MEND = "Restore it from a copy, or fit again."


def save(fitted: FittedModel, path: str | Path, include_data: bool, keep: Iterable[str]) -> Path:
    """Write `fitted`. Without `include_data`, no group holds a subject's row."""
    fitted = fitted if include_data and fitted.rows else shareable(fitted)
    rows = fitted.rows
    tree = as_tree(fitted.model, fitted.posterior, fitted.idata["sample_stats"].to_dataset(), rows)
    kept = []
    if rows:
        kept = list(dict.fromkeys([*rows.keep, *keep]))
        tree["table"] = netcdf_groups.of_table(rows.given, [*fitted.resolved.columns, *kept])
        tree["subjects"] = netcdf_groups.of_subjects(rows.fitted)
    diagnostics = fitted.diagnostics
    tree["diagnostics"] = netcdf_groups.of_diagnostics(diagnostics)
    for key, draws in fitted.alone.items():
        tree[f"alone/{key}"] = draws
    about = {
        "versions": fitted.versions,
        "frozen": fitted.resolved.to_dict(),
        "settings": vars(fitted.settings),
        "retried_for": diagnostics.retried_for,
        "drawn_by": {name: getattr(diagnostics, name) for name in _DRAWN_BY},
        "audit": fitted.audit.to_dict(),
        "keep": kept,
        "calendar": fitted.calendar if rows else None,
        "additions": fitted.additions and fitted.additions.to_dict(),
    }
    tree.attrs = {"format_version": FORMAT_VERSION, "bayes_surv": json.dumps(about)}
    return write_sealed(path, tree)


def load(path: str | Path, components: Sequence[type[Copula]]) -> FittedModel:
    """Read a saved fit. Nothing in the file is imported, unpickled or evaluated."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    content = path.read_bytes()
    if not is_intact(content) and UNSEALED_FORMATS not in content:
        raise ModelError(
            f"{path.name} is damaged, or no saved fit: it is not as fit.save wrote it. {_MEND}"
        )
    try:
        return _read(parse(content), components)
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # HDF5, JSON and Parquet each fail in their own way
        raise ModelError(
            f"{path.name} is damaged, or no saved fit ({type(error).__name__}: {error}). {_MEND}"
        ) from error


def _read(tree: xr.DataTree, components: Sequence[type[Copula]]) -> FittedModel:
    about = migrate(tree, components)
    resolved = ResolvedModel.from_dict(about["frozen"], components)
    posterior = tree["posterior"].to_dataset()
    sample_stats = tree["sample_stats"].to_dataset()
    _check_shapes(resolved, posterior)
    rows = None
    if "table" in tree:
        table = netcdf_groups.read_table(tree["table"])
        subjects = netcdf_groups.read_subjects(tree.children["subjects"], table, resolved)
        rows = FittedRows.of(resolved.model, subjects, table, tuple(about["keep"]))
    mixing = netcdf_groups.read_diagnostics(tree.children["diagnostics"])
    diagnostics = Diagnostics.of(mixing, sample_stats)
    added = about["additions"]
    return FittedModel(
        with_ends_of_data(resolved, rows.fitted if rows else None),
        as_tree(resolved.model, posterior, sample_stats, rows),
        replace(diagnostics, retried_for=tuple(about["retried_for"]), **about["drawn_by"]),
        Settings(**about["settings"]),
        Audit.from_dict(about["audit"]),
        dict(about["versions"]),
        rows,
        added and Additions.from_dict(added),
        {key: node.to_dataset() for key, node in tree.children.get("alone", {}).items()},
        calendar=about.get("calendar"),
    )


def _check_shapes(resolved: ResolvedModel, posterior: xr.Dataset) -> None:
    for name, parameter in resolved.parameters.items():
        if parameter.fixed is not None or parameter.role == "auxiliary":
            continue
        if name not in posterior or posterior[name].shape[2:] != resolved.shape(parameter):
            raise ModelError(f"The saved fit is damaged: its draws of {name} do not fit its model.")
