"""Reading and writing a table a batch of rows at a time, when the whole would not fit in memory."""

import io
import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.core.files import naming, sibling_of
from bayes_surv.core.result import write_csv
from bayes_surv.tables.formats import INT96, Reading, as_data_error
from bayes_surv.tables.read import numbered
from bayes_surv.tables.write import FEATHER, PARQUET, TABBED, with_plain_types, with_tabs

BATCH_ROWS = 100_000
# A single Parquet file with more rows than this is also read in batches.
_MOST_AT_ONCE = 1_000_000


def is_large(path: Path) -> bool:
    """Tell whether `path` is a folder, or a Parquet file that is too long to read at once."""
    if path.is_dir():
        return True
    if path.suffix.lower() not in PARQUET or not path.is_file():
        return False
    import pyarrow.parquet

    try:
        return pyarrow.parquet.read_metadata(path).num_rows > _MOST_AT_ONCE
    except (OSError, ValueError):  # `read_table` says what is wrong with it.
        return False


def read_batches(path: Path, wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yield the rows of a Parquet file or folder, numbered from 1 through all of its files.

    Names are matched to those `wanted` as by `read_table`. A batch has one to three times
    `BATCH_ROWS` rows, unless the whole table has fewer. Where there are several batches, each has a
    lower bound on the rows of all in `attrs["rows_in_all"]`, so that all are predicted alike.
    """
    import pyarrow as pa

    def frame(batches: list[Any], before: int, is_last: bool) -> pd.DataFrame:
        table = numbered(Reading(pa.Table.from_batches(batches).to_pandas()), wanted).table
        if before or not is_last:
            table.attrs["rows_in_all"] = 2 * BATCH_ROWS
        return table.set_axis(table.index + before)

    full: list[Any] = []
    filling: list[Any] = []
    done = 0
    for batch in _record_batches(path):
        filling.append(batch)
        if sum(map(len, filling)) >= BATCH_ROWS:
            if full:
                yield frame(full, done, is_last=False)
                done += sum(map(len, full))
            full, filling = filling, []
    if not sum(map(len, full + filling)):
        raise DataError(f"Cannot read {path}. It has no rows.")
    yield frame(full + filling, done, is_last=True)


@contextmanager
def table_writer(path: Path, suffix: str | None = None) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends rows to a file, which appears only once it is whole.

    The formats are those of `write_table`. Every batch must have the first one's columns.
    """
    suffix = suffix or path.suffix.lower()
    with _replacing(path) as file, ExitStack() as stack:
        if suffix in (*PARQUET, *FEATHER):
            append = _arrow_writer(file, suffix in PARQUET, stack)
        else:
            append = _text_writer(file, suffix in TABBED)
        columns: list[pd.Index] = []

        def write(table: pd.DataFrame) -> None:
            if not columns:
                columns.append(table.columns)
            if set(table.columns) != set(columns[0]):
                raise DataError(f"Cannot write {path}: its parts have different columns.")
            append(table[columns[0]])

        yield write


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Do as `write_atomically` does, for content that comes bit by bit."""
    given = path.expanduser()
    if given.exists() and not given.is_file():  # A pipe or a device must not be replaced.
        with given.open("wb") as file:
            yield file
        return
    target = given.resolve()
    sibling = sibling_of(target, secrets.token_hex(8))
    mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
    try:
        with open(sibling, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        sibling.replace(target)
    except OSError as error:
        raise naming(error, path) from None
    finally:
        sibling.unlink(missing_ok=True)


def _record_batches(path: Path) -> Iterator[Any]:
    import pyarrow as pa

    files = _files(path) if path.is_dir() else [path]
    schemas = []
    for file in files:
        with _opened(file) as source:
            schemas.append(_schema(source))
        if set(schemas[-1].names) != set(schemas[0].names):
            raise DataError(f"Cannot read {path}. {file} has other columns than {files[0]}.")
    if len({tuple(_partition(path, file)) for file in files}) > 1:
        raise DataError(f"Cannot read {path}. Its files lie in different kinds of subfolder.")
    with _reading(path):
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    for file in files:
        keys = {
            key: text for key, text in _partition(path, file).items() if key not in schema.names
        }
        with _opened(file) as source:
            ranges, done = _ranges(source), 0
            for batch in source.iter_batches(BATCH_ROWS, use_threads=False):
                for name, labels in ranges.items():
                    batch = batch.append_column(name, pa.array(labels[done : done + len(batch)]))
                done += len(batch)
                batch = batch.select(schema.names).cast(schema)
                for key, value in keys.items():
                    batch = batch.append_column(key, pa.repeat(pa.scalar(value, "str"), len(batch)))
                yield batch


def _schema(source: Any) -> Any:
    """Return a file's columns in types that other files can share, with a named index as one."""
    import pyarrow as pa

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


def _ranges(source: Any) -> dict[str, range]:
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
def _opened(file: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with _reading(file), ParquetFile(file, buffer_size=2**20, pre_buffer=False, **INT96) as source:
        yield source


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with as_data_error("a Parquet file"):
            yield
    except DataError as error:
        raise DataError(f"Cannot read {path}. {error}") from error.__cause__


def _files(folder: Path) -> list[Path]:
    """Return a folder's files, with part.2 before part.10, less markers such as _SUCCESS."""
    files = [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(own[0] in "._" for own in file.relative_to(folder).parts)
    ]
    if not files:
        raise DataError(f"Cannot read {folder}. The folder has no Parquet files.")
    return sorted(files, key=lambda own: re.sub(r"\d+", lambda n: n[0].zfill(20), str(own)))


def _partition(folder: Path, file: Path) -> dict[str, str | None]:
    """Return the columns that subfolders such as region=007 stand for, as text."""
    pairs = [own.split("=", 1) for own in file.relative_to(folder).parts[:-1] if "=" in own]
    return {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def _arrow_writer(
    file: IO[bytes], parquet: bool, stack: ExitStack
) -> Callable[[pd.DataFrame], None]:
    import pyarrow as pa
    import pyarrow.parquet

    opened: list[Any] = []

    def append(table: pd.DataFrame) -> None:
        # Categories, and columns without a value, would have another type in each batch.
        loose = [name for name in table if table[name].dtype == "category"]
        loose += [name for name in table if table[name].dtype == "O" and table[name].isna().all()]
        typed = with_plain_types(table).astype(dict.fromkeys(loose, "str"))
        batch = pa.Table.from_pandas(typed, preserve_index=False)
        if not opened:
            start = pyarrow.parquet.ParquetWriter if parquet else pa.ipc.new_file
            opened.extend([stack.enter_context(start(file, batch.schema)), batch.schema])
        opened[0].write_table(batch.cast(opened[1]))

    return append


def _text_writer(file: IO[bytes], tabbed: bool) -> Callable[[pd.DataFrame], None]:
    def text(table: pd.DataFrame) -> bytes:
        content = io.BytesIO()
        write_csv(table, content)
        return with_tabs(content.getvalue()) if tabbed else content.getvalue()

    headed = False

    def append(table: pd.DataFrame) -> None:
        nonlocal headed
        file.write(text(table)[len(text(table.iloc[:0])) if headed else 0 :])
        headed = True

    return append
