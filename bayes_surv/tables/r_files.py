"""Data frames in R's own files. The library evaluates no R code."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.tables import formats
from bayes_surv.tables.date_formats import durations
from bayes_surv.tables.encoding import encoding_error
from bayes_surv.tables.formats import Reading
from bayes_surv.tables.sheet import count_wanted

R_FILES = (".rdata", ".rda", ".rds")

type Convert = Callable[[Any], Any]


def read_r(
    path: Path,
    wanted: Sequence[str],
    name: str | int | None,
    encoding: str | None,
    value_labels: bool,
) -> Reading:
    """Read a data frame from an RData or RDS file.

    Nothing else in the file is converted: the library fails on many fits and functions.
    """
    rdata = formats.library("rdata", "r")
    classes = {
        "factor": _factor,
        "Date": lambda days, _: _moments(_floats(days) * 86_400),
        "POSIXct": _zoned_moments,
        "difftime": _spans,
        "integer64": _integers,
        "Surv": _outcome,
    }
    with (
        path.open("rb") as file,
        formats.as_data_error("an R file"),
        PROCESS_LOCK,
        warnings.catch_warnings(),
    ):
        # It warns of each class that it reads as its parent, and of text that it leaves as bytes.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            parsed = rdata.parser.parse_file(file, extension=path.suffix.lower())
        except (ValueError, NotImplementedError) as error:
            if "RObjectType" not in str(error):
                raise
            raise DataError(
                "It holds an R object that cannot be skipped, as some fits are, or it is damaged. "
                'Save the data frame alone: saveRDS(trial, "trial.rds").'
            ) from error
        encoding = encoding or parsed.extra.encoding or "utf-8"
        converter = rdata.conversion.SimpleConverter(classes, default_encoding=encoding)

        def convert(item: Any) -> Any:
            converter.references.clear()
            try:
                return converter.convert(item)
            except UserWarning:
                raise encoding_error(f"Its text is not {encoding}.") from None

        frames = _data_frames(parsed.object, path.stem, convert)
        if name is None:
            ranks = {
                key: count_wanted(_names(item, convert), wanted) for key, item in frames.items()
            }
            chosen = formats.only_best(ranks, "data frames")
        else:
            chosen = formats.named(name, list(frames), "data frame")
        table, notes = _table(frames[chosen], convert, value_labels)
    return Reading(table, notes, encoding)


def _pairs(pairlist: Any, convert: Convert) -> dict[str, Any]:
    """Return the items of a workspace, or an object's attributes, by name."""
    items = {}
    while pairlist is not None and pairlist.info.type.name == "LIST":
        name = str(convert(pairlist.tag))
        items[name], pairlist = pairlist.value
    return items


def _attribute(item: Any, name: str, convert: Convert) -> list[str]:
    found = _pairs(item.attributes, convert).get(name)
    return [] if found is None else [str(text) for text in convert(found)]


def _names(item: Any, convert: Convert) -> list[str]:
    return _attribute(item, "names", convert)


def _data_frames(content: Any, stem: str, convert: Convert) -> dict[str, Any]:
    """Find the data frames: the file's one object, or those in a workspace or a named list."""

    def is_frame(item: Any) -> bool:
        return "data.frame" in _attribute(item, "class", convert)

    if is_frame(content):
        return {stem: content}
    items = _pairs(content, convert)
    if content.info.type.name == "VEC":
        items = dict(zip(_names(content, convert), content.value, strict=False))
    return {name: item for name, item in items.items() if is_frame(item)}


def _table(frame: Any, convert: Convert, value_labels: bool) -> tuple[pd.DataFrame, list[str]]:
    columns: dict[str, pd.Series] = {}
    notes = []
    for name, item in zip(_names(frame, convert), frame.value, strict=True):
        try:
            parts = _columns(name, item, convert, value_labels)
        except NotImplementedError as error:
            notes.append(f"Left out column {name!r}, which holds {error}.")
            continue
        for label, values in parts.items():
            unique = f"{label} (column {len(columns) + 1})" if label in columns else label
            if unique != label:
                notes.append(f"Columns share the name {label!r}. The later one is now {unique!r}.")
            columns[unique] = values
    return pd.DataFrame(columns), notes


def _columns(name: str, item: Any, convert: Convert, value_labels: bool) -> dict[str, pd.Series]:
    """Return one of R's columns, or the several that a `Surv` column holds."""
    if item.info.type.name not in ("LGL", "INT", "REAL", "STR"):
        raise NotImplementedError("a list or another R object")
    values = convert(item)
    if isinstance(values, dict):
        return {f"{name}_{part}": pd.Series(column) for part, column in values.items()}
    shape = [int(size) for size in _attribute(item, "dim", convert)]
    if np.prod(shape[1:]) > 1:
        raise NotImplementedError("a matrix")
    column = _series(values)
    if "haven_labelled" in _attribute(item, "class", convert):
        column = _labelled(column, _pairs(item.attributes, convert), convert, value_labels)
    return {name: column}


def _series(values: Any) -> pd.Series:
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values).reset_index(drop=True)
    cells = np.ma.asarray(values).ravel()
    kind = cells.dtype.kind
    if kind in "ib":
        array = pd.arrays.IntegerArray if kind == "i" else pd.arrays.BooleanArray
        native = cells.data.astype(cells.dtype.newbyteorder("="))
        return pd.Series(array(native, np.ma.getmaskarray(cells)))
    return pd.Series(_floats(cells)) if kind == "f" else pd.Series(cells.data, dtype="str")


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)


def _factor(codes: Any, about: Mapping[str, Any]) -> pd.Categorical:
    # R counts the levels from 1, and `addNA` makes a level of the missing value.
    levels = pd.Index([None, *about["levels"]], dtype="str")
    labels = levels.take(np.nan_to_num(_floats(codes)).astype(int))
    return pd.Categorical(labels, levels.dropna().unique(), ordered="ordered" in about["class"])


def _moments(seconds: np.ndarray) -> pd.DatetimeIndex:
    # min() and max() of no dates leave infinite ones, which R prints as NA.
    finite = np.where(np.isinf(seconds), np.nan, seconds)
    return pd.DatetimeIndex(np.datetime64("1970-01-01") + durations(finite))


def _zoned_moments(seconds: Any, about: Mapping[str, Any]) -> pd.DatetimeIndex:
    zone = str(about.get("tzone", [""])[0]) or "UTC"
    return _moments(_floats(seconds)).tz_localize("UTC").tz_convert(zone)


def _spans(values: Any, about: Mapping[str, Any]) -> pd.TimedeltaIndex:
    seconds = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
    return pd.TimedeltaIndex(durations(_floats(values) * seconds[str(about["units"][0])]))


def _integers(values: Any, _: Mapping[str, Any]) -> pd.arrays.IntegerArray:
    """Read bit64's integers, which lie in the bytes of doubles. The lowest is NA."""
    integers = np.asarray(values, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)


def _labelled(
    codes: pd.Series, about: Mapping[str, Any], convert: Convert, value_labels: bool
) -> pd.Series:
    """Read a column that haven took from Stata or SPSS as it is read from their own files."""
    codes = codes.astype(float) if codes.dtype.kind == "i" else codes
    if "na_values" in about:
        codes = codes.mask(codes.isin(_series(convert(about["na_values"]))))
    if "na_range" in about:
        codes = codes.mask(codes.between(*_series(convert(about["na_range"]))))
    if not value_labels or "labels" not in about:
        return codes
    labels = zip(_series(convert(about["labels"])), _names(about["labels"], convert), strict=True)
    return formats.labelled(codes, dict(labels))


def _outcome(values: Any, about: Mapping[str, Any]) -> dict[str, Any]:
    """Take a `Surv` object apart, unless its status 0 means other than censored on the right."""
    kind = str(about["type"][0])
    if kind.removeprefix("m") not in ("right", "counting"):
        raise NotImplementedError(f"{kind}-censored times")
    names = ("time", "status") if kind.endswith("right") else ("start", "stop", "status")
    parts: dict[str, Any] = dict(zip(names, _floats(values).T, strict=True))
    if "states" in about:
        states = dict(enumerate(["censored", *map(str, about["states"])]))
        parts["status"] = formats.labelled(pd.Series(parts["status"]), states)
    return parts
