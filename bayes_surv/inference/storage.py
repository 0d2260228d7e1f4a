"""A fit as one netCDF file. docs/saved-fits.md describes the format."""

import io
import json
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import xarray as xr

from bayes_surv.components.copulas.copula import Copula
from bayes_surv.core.columns import column
from bayes_surv.core.errors import ModelError
from bayes_surv.core.labels import label_text
from bayes_surv.data.audit import Audit
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.convergence import diagnose
from bayes_surv.inference.record import Data, Record, as_tree
from bayes_surv.inference.sealed import is_intact, parse, write_sealed
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.sharing import shareable
from bayes_surv.model.coordinates import read_coordinates
from bayes_surv.model.guide import Guide

FORMAT_VERSION = 3
# Formats 1 and 2 have no seal. They are known by how their JSON begins, which no later format's
# may, so that a file which has lost its seal never passes for one of them.
_UNSEALED_FORMATS = b'{"frozen": {"model": {'
_MEND = "Restore it from a copy, or fit again."


def save(record: Record, path: str | Path, include_data: bool, keep: Iterable[str]) -> Path:
    """Write `record`. Without `include_data`, no group holds a subject's row."""
    record = record if include_data and record.rows is not None else shareable(record)
    rows = record.rows
    tree = as_tree(record.model, record.posterior, record.idata["sample_stats"].to_dataset(), rows)
    kept = [] if rows is None else list(dict.fromkeys([*rows.keep, *keep]))
    if rows is not None:
        table = _as_parquet(rows.table, [*record.frozen.columns, *kept])
        tree["table"] = xr.Dataset({"parquet": ("byte", np.frombuffer(table, np.uint8))})
    about = {
        "versions": record.versions,
        "frozen": record.frozen.to_dict(),
        "settings": vars(record.settings),
        "retried_for": record.diagnostics.retried_for,
        "audit": record.audit.to_dict(),
        "keep": kept,
    }
    tree.attrs = {"format_version": FORMAT_VERSION, "bayes_surv": json.dumps(about)}
    return write_sealed(path, tree)


def load(path: str | Path, components: Iterable[type[Copula]]) -> Record:
    """Read a saved fit. Nothing in the file is imported, unpickled or evaluated."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    content = path.read_bytes()
    if not is_intact(content) and _UNSEALED_FORMATS not in content:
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


def _read(tree: xr.DataTree, components: Iterable[type[Copula]]) -> Record:
    if "format_version" not in tree.attrs:
        raise ModelError("This netCDF file is no saved fit: it was not written by fit.save.")
    if (found := int(tree.attrs["format_version"])) > FORMAT_VERSION:
        raise ModelError(
            f"This fit was saved in format {found} by a newer bayes_surv, and this one reads "
            f"format {FORMAT_VERSION}. Upgrade bayes_surv."
        )
    about = json.loads(tree.attrs["bayes_surv"])
    frozen, rows = Frozen.from_dict(about["frozen"], components), None
    posterior, sample_stats = (tree[group].to_dataset() for group in ("posterior", "sample_stats"))
    _check_shapes(frozen, posterior)
    if found == 2 and tree.attrs["text_sha256"] != _text_digest(tree):
        raise ModelError("The saved fit is damaged: its model or its labels have changed.")
    if "table" in tree:
        table = pd.read_parquet(io.BytesIO(tree["table"]["parquet"].to_numpy().tobytes()))
        rows = Data(prepare(frozen.model, table, frozen).subjects, table, tuple(about["keep"]))
    if found == 1 and rows is not None:  # That format lacks two facts, which the rows give.
        events = tuple(rows.subjects.event.sum(axis=1, dtype=float).tolist())
        frozen = replace(frozen, first_entry=float(rows.subjects.entry.min()), events=events)
    return Record(
        frozen,
        as_tree(frozen.model, posterior, sample_stats, rows),
        diagnose(posterior, sample_stats, about["retried_for"]),
        Settings(**about["settings"]),
        Audit.from_dict(about["audit"]),
        dict(about["versions"]),
        rows,
    )


def _text_digest(tree: xr.DataTree) -> str:
    """Return format 2's checksum of the JSON and the labels."""
    labels = {
        str(axis): own.to_numpy().tolist()
        for axis, own in tree["posterior"].coords.items()
        if axis not in ("chain", "draw")
    }
    return sha256(
        json.dumps([tree.attrs["bayes_surv"], labels], sort_keys=True).encode()
    ).hexdigest()


def _check_shapes(frozen: Frozen, posterior: xr.Dataset) -> None:
    for name, value in read_coordinates(frozen, Guide.blank(frozen)).values.items():
        if name not in posterior or posterior[name].shape[2:] != np.shape(value):
            raise ModelError(f"The saved fit is damaged: its draws of {name} do not fit its model.")


def _as_parquet(table: pd.DataFrame, names: list[str]) -> bytes:
    columns: dict[str, Any] = {}
    for name in names:
        series = column(table, name)
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.cat.remove_unused_categories()
            if isinstance(series.cat.categories, pd.IntervalIndex):  # Parquet has no such labels
                series = series.cat.rename_categories(label_text)
        elif isinstance(series.dtype, pd.IntervalDtype):
            series = series.astype("category").cat.rename_categories(label_text)
        try:
            pyarrow.array(series)
        except (pyarrow.ArrowException, OverflowError):  # mixed types, such as 1 and "yes"
            series = series.astype(object).map(label_text, na_action="ignore").astype("str")
        columns[str(series.name)] = series.array
    # Row labels other than numbers may be people's names, and the model has no use for them.
    index = table.index.rename(None) if table.index.dtype.kind in "iu" else None
    return pd.DataFrame(columns, index).to_parquet()
