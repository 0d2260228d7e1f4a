"""Write a table in the format that its file's name says, whole or a part at a time."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from pyarrow.parquet import ParquetWriter

from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.files import replacing
from bayes_surv.core.result import without_formulas
from bayes_surv.tables.formats import FEATHER, NO_TABLES, PARQUET, STATISTICAL, WORKBOOKS
from bayes_surv.tables.r_files import R_FILES

_OTHER_FORMATS = (
    *WORKBOOKS,
    *R_FILES,
    *STATISTICAL,
    *NO_TABLES,
    *(".zst", ".tar", ".7z", ".jsonl", ".ndjson", ".xml", ".yaml", ".toml", ".npy", ".npz"),
    *(".nc", ".h5", ".hdf5", ".orc", ".avro", ".db", ".sqlite", ".duckdb", ".mat"),
    *(".html", ".htm", ".md", ".tex", ".png", ".svg"),
)


def check_table_name(path: Path) -> None:
    """Refuse the name of a format that `write_table` does not write."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ModelError(
            f"Cannot write a table as {path.suffix}, which {path.name} asks for. "
            "End the name in .csv, which Excel opens, or in .tsv, .parquet or .feather."
        )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write Parquet, Feather, TSV or else CSV, to a file that appears only once it is whole."""
    check_table_name(path)
    _write(table, (), path, path.suffix.lower())


def write_parts(parts: Iterable[pd.DataFrame], path: Path, suffix: str) -> None:
    """Write tables that share their columns to one file, in the format that `suffix` names.

    Only a part or two are held in memory at a time, and the file appears once it is whole.
    """
    # Categories, and columns without a value, would have another type in each part.
    tables = (_with_text_for(part, "categorical", "empty") for part in parts)
    _write(next(tables), tables, path, suffix.lower())


def _write(first: pd.DataFrame, later: Iterable[pd.DataFrame], path: Path, suffix: str) -> None:
    def aligned(part: pd.DataFrame) -> pd.DataFrame:
        if set(part) != set(first):
            raise DataError(f"Cannot write {path}: its parts have different columns.")
        return part[first.columns]

    with replacing(path) as file:
        if suffix in PARQUET + FEATHER:
            head = _as_arrow(first)
            start = ParquetWriter if suffix in PARQUET else pa.ipc.new_file
            with start(file, head.schema) as writer:
                writer.write_table(head)
                for part in later:
                    writer.write_table(_as_arrow(aligned(part)).cast(head.schema))
        else:
            separator = "\t" if suffix in (".tsv", ".tab") else ","
            file.write(BOM_UTF8)  # Excel needs it to read UTF-8.
            for part in chain([first], map(aligned, later)):
                header = part is first
                without_formulas(part).to_csv(file, sep=separator, header=header, index=False)


def _as_arrow(table: pd.DataFrame) -> pa.Table:
    # A spreadsheet's identifiers can be of mixed types, as 7 and "7a" are.
    return pa.Table.from_pandas(_with_text_for(table, "mixed"), preserve_index=False)


def _with_text_for(table: pd.DataFrame, *kinds: str) -> pd.DataFrame:
    """Turn the columns of some `kinds`, as `infer_dtype` names them, into text."""
    return table.astype(
        {name: "str" for name in table if infer_dtype(table[name]).startswith(kinds)}
    )
