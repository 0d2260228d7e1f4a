"""CSV, TSV and other delimited text as a grid of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_surv.core.errors import DataError
from bayes_surv.tables.encoding import decode
from bayes_surv.tables.sheet import HEAD_ROWS, Sheet, check_size, count_values, count_wanted, tidy

_SEPARATORS = "\t;,|"
# The characters in which the separator is looked for.
_HEAD = 100_000
_END = "\ue000"
_QUOTED = "\ue001"


def read_grid(
    path: Path, wanted: Sequence[str], encoding: str | None, separator: str | None
) -> Sheet:
    """Read a text file's cells."""
    text, encoding = decode(path.read_bytes(), encoding)
    text = text.removeprefix("\ufeff")
    check_size(text.count("\n") - HEAD_ROWS, 1)
    head = text[:_HEAD]
    separator = separator or _find_separator(head, wanted)
    if separator == " ":
        text = _spaced_table(text) or text
    # R's files start with a quoted name, and what else they quote has a meaning.
    marked = re.search(r'^"', head, re.MULTILINE)
    text = _mark_quoted(text, separator) if marked else text
    # A last line of our own shows whether a quote was left open: it would swallow that line.
    batches = batched(_records(f"{text}\n{_END}", separator), 2_000)
    rows = pa.concat_arrays([pa.array(batch, pa.list_(pa.large_string())) for batch in batches])
    if rows[-1].as_py() != [_END]:
        raise DataError(_open_quote(len(rows)))
    rows = rows[:-1]

    offsets = rows.offsets.to_numpy()
    fields = np.diff(offsets)
    width = int(fields.max(initial=1))
    check_size(len(rows), width)
    index = pd.RangeIndex(1, len(rows) + 1)
    usual = int(np.bincount(fields, minlength=1).argmax())
    multiline = pc.any(pc.match_substring(rows.flatten(), "\n")).as_py()
    columns = {}
    quoted = {}
    for position in range(width):
        cells = rows.values.take(pa.array(offsets[:-1] + position, mask=fields <= position))
        column = pd.Series(cells.fill_null(""), index=index, dtype="str")
        if marked:
            quoted[position] = column.str.startswith(_QUOTED)
            column = column.str.replace(_QUOTED, "")
        if multiline and usual > 1:
            _check_swallowed_rows(column, separator, usual)
        columns[position] = tidy(column)
    return Sheet(
        pd.DataFrame(columns),
        fields=pd.Series(fields, index),
        quoted=pd.DataFrame(quoted) if marked else None,
        separator=separator,
        encoding=encoding,
    )


def _mark_quoted(text: str, separator: str) -> str:
    """Start each quoted field with a mark, since the parser does not tell which they were."""
    field = rf'"(?<![^{re.escape(separator)}\r\n]")([^"]*+(?:""[^"]*+)*+")'
    return re.sub(field, rf'"{_QUOTED}\1', text)


def _records(text: str, separator: str) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    count = 0
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            count += 1
            yield record
    except csv.Error:
        # The one error of a lenient reader: a field of over 128 kB.
        raise DataError(_open_quote(count + 1)) from None


def _find_separator(head: str, wanted: Sequence[str]) -> str:
    """Choose the separator that frees most wanted names, then most numbers, in even rows."""

    def rank(text: str, separator: str) -> tuple[int, int, int]:
        records = islice(_records(text, separator), HEAD_ROWS)
        rows = [[cell.strip() for cell in row] for row in records if row]
        split = [row for row in rows if len(row) > 1]
        # A header that does not split shows a decimal comma, not a separator.
        if all(count_values(row) == len(row) for row in split):
            return (0, 0, 0)
        names = max(count_wanted(row, wanted) for row in split)
        even = max(Counter(map(len, split)).values())
        return (names, sum(map(count_values, split)), even)

    table = _spaced_table(head)
    if table and rank(table, " ")[1] and not any(any(rank(table, other)) for other in _SEPARATORS):
        return " "
    return max(_SEPARATORS, key=lambda separator: rank(head, separator))


def _spaced_table(text: str) -> str | None:
    """Return a table that spaces separate, with any titles blanked, or None if there is none.

    Spaces also stand inside names and dates, so they count only in rows of one length. Split at
    its spaces, a title would pass for a row of the table.
    """
    rows = list(islice(_records(text[:_HEAD], " "), HEAD_ROWS))
    for line, header in enumerate(rows):
        lengths = {len(row) for row in rows[line : line + 20] if row}
        if len(header) > 1 and min(lengths) > 1 and max(lengths) - min(lengths) < 2:
            return "\n" * line + "".join(text.splitlines(keepends=True)[line:])
        if 2 * count_values(header) >= len(header) > 0:  # Data, and so no title.
            break
    return None


def _check_swallowed_rows(column: pd.Series, separator: str, width: int) -> None:
    """Refuse a cell that holds whole rows, as two stray quotes in one column make."""
    broken = column[column.str.contains("\n", regex=False)]
    for row, cell in broken.items():
        pieces = cell.replace("\n", separator).split(separator)
        if cell.count(separator) == cell.count("\n") * (width - 1) and count_values(pieces):
            raise DataError(_open_quote(row))


def _open_quote(row: object) -> str:
    return (
        f'A quotation mark (") opens in row {row} and does not close there, so the rows after '
        "it cannot be told apart. Remove or close it."
    )
