"""Read a Parquet file or folder a batch of rows at a time, when it would not fit in memory."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_metadata

from bayes_surv.core.errors import DataError
from bayes_surv.tables.formats import INT96, PARQUET, as_data_error
from bayes_surv.tables.read import numbered, opening

BATCH_ROWS = 100_000
# A single Parquet file with more rows than this is also read in batches.
_MOST_AT_ONCE = 1_000_000


def is_large(path: Path) -> bool:
    """Tell whether `path` is a folder, or a Parquet file that is too long to read at once."""
    try:
        return path.is_dir() or (
            path.suffix.lower() in PARQUET and read_metadata(path).num_rows > _MOST_AT_ONCE
        )
    except (OSError, ValueError):  # `read_table` says what is wrong with it.
        return False


def read_batches(path: Path, wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yield the rows of a Parquet file or folder, numbered from 1 through all of its files.

    Names are matched to those `wanted` as by `read_table`. A batch has one to three times
    `BATCH_ROWS` rows, unless the whole table has fewer. Where there are several batches, each has a
    lower bound on the rows of all in `attrs["rows_in_all"]`, so that all are predicted alike.
    """

    def frame(batches: list[pa.RecordBatch], is_last: bool) -> pd.DataFrame:
        table = numbered(pa.Table.from_batches(batches).to_pandas(), wanted, done + 1)
        if done or not is_last:
            table.attrs["rows_in_all"] = 2 * BATCH_ROWS
        return table

    full: list[pa.RecordBatch] = []
    filling: list[pa.RecordBatch] = []
    done = 0
    for batch in _record_batches(path):
        filling.append(batch)
        if sum(map(len, filling)) >= BATCH_ROWS:
            if full:
                yield frame(full, is_last=False)
                done += sum(map(len, full))
            full, filling = filling, []
    if not any(map(len, full + filling)):
        raise DataError(f"Cannot read {path}. It has no rows.")
    yield frame(full + filling, is_last=True)


def _record_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield the rows of all files in one schema, with the columns that subfolders stand for."""
    files = _files(path) if path.is_dir() else [path]
    first = files[0]
    schemas = []
    for file in files:
        with _opened(file) as source:
            schemas.append(schema := _schema(source))
            if {*schema.names} != {*schemas[0].names}:
                raise DataError(f"It has other columns than {first}.")
            if _partition(path, file).keys() != _partition(path, first).keys():
                raise DataError(f"It lies in other kinds of subfolder than {first}.")
    with opening(path), as_data_error("a Parquet file"):
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    for file in files:
        with _opened(file) as source:
            ranges, done = _ranges(source), 0
            for batch in source.iter_batches(BATCH_ROWS, use_threads=False):
                for name, labels in ranges.items():
                    batch = batch.append_column(name, pa.array(labels[done : done + len(batch)]))
                done += len(batch)
                batch = batch.select(schema.names).cast(schema)
                for name, text in _partition(path, file).items():
                    if name not in schema.names:
                        cells = pa.repeat(pa.scalar(text, "str"), len(batch))
                        batch = batch.append_column(name, cells)
                yield batch


def _schema(source: ParquetFile) -> pa.Schema:
    """Return a file's columns in types that other files can share, with a named index as one."""
    stored = source.schema_arrow
    types = {
        field.name: field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        for field in stored
        if not field.name.startswith("__index_level_")
    }
    # One file's index must not label another's rows.
    about = stored.pandas_metadata
    metadata = about and {"pandas": json.dumps(about | {"index_columns": []})}
    return pa.schema(types | dict.fromkeys(_ranges(source), pa.int64()), metadata)


def _ranges(source: ParquetFile) -> dict[str, range]:
    """Return each named index of consecutive numbers, of which pandas stores only the ends."""
    stored = source.schema_arrow
    found = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (stored.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] not in (None, *stored.names)
    }
    return {
        name: labels for name, labels in found.items() if len(labels) == source.metadata.num_rows
    }


@contextmanager
def _opened(file: Path) -> Iterator[ParquetFile]:
    with (
        opening(file),
        as_data_error("a Parquet file"),
        ParquetFile(file, buffer_size=2**20, pre_buffer=False, **INT96) as source,
    ):
        yield source


def _files(folder: Path) -> list[Path]:
    """Return a folder's files, with part.2 before part.10, less markers such as _SUCCESS."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise DataError(f"Cannot read {folder}. The folder has no Parquet files.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _partition(folder: Path, file: Path) -> dict[str, str | None]:
    """Return the columns that subfolders such as region=007 stand for, as text."""
    pairs = [name.split("=", 1) for name in file.relative_to(folder).parts[:-1] if "=" in name]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
