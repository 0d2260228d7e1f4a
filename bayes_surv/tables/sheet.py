"""Finding the table in a sheet of cells: its header, its data rows, and what is neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from statistics import median

import numpy as np
import pandas as pd

from bayes_surv.core.columns import fold
from bayes_surv.core.errors import DataError
from bayes_surv.core.limits import MAX_DESIGN_CELLS, MAX_ROWS
from bayes_surv.core.numbers import MISSING
from bayes_surv.tables.notes import list_rows

#: The header is looked for in this many rows at the top.
HEAD_ROWS = 200
MAX_COLUMNS = 100_000

_VALUE = re.compile(r"[-+−(<>]?[$€£¥₩]?\.?\d[\d .,:/+\-eETZ]*[%)]?")
_UNIT = re.compile(r"(?![-+−(<>≤≥~$€£¥₩ ]*\d).*|.*[=^].*")
_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sums?|mean|average|median|count|summe|gesamt|totaa?le?|somme"
    r"|합계|총계|총합계|평균|合計|総計|平均|总计|合计",
    re.IGNORECASE,
)
_FOOTER_ROWS = 10
# All that R writes without quotes, where it quotes text.
_BARE_IN_R = r"|NA|NaN|TRUE|FALSE|-?Inf|-?[0-9][-+0-9.,:e ]*"


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's cells as a spreadsheet shows them.

    Attributes
    ----------
    text : pandas.DataFrame
        Trimmed text, "" where a cell is empty. Rows count from 1 and columns from 0.
    stored : pandas.DataFrame or None
        A workbook's own numbers and dates, None elsewhere. They need no interpreting.
    fields : pandas.Series or None
        The number of fields in each row of a text file.
    quoted : pandas.DataFrame or None
        Which cells of a text file stood in quotes, if some line starts with one.
    separator : str or None
        A text file's separator.
    encoding : str
    date_system : str or None
        "1904" for a workbook that counts its days from that year.
    """

    text: pd.DataFrame
    stored: pd.DataFrame | None = None
    fields: pd.Series | None = None
    quoted: pd.DataFrame | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    date_system: str | None = None


def tidy(text: pd.Series) -> pd.Series:
    """Trim cells, and remove what cannot be seen but would split one label into two."""
    if not text.str.contains("[^ -~]").any():
        return text.str.strip()
    # Terminal colours, control characters, zero-width spaces and stray byte-order marks.
    unseen = "\x1b\\[[0-9;]*m|[\\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\ufeff]"
    codes, cells = pd.factorize(text)
    cells = cells.str.replace(unseen, "", regex=True).str.normalize("NFC")
    cells = cells.str.replace("[\t\r\n\u00a0\u2009\u202f]+", " ", regex=True).str.strip()
    return pd.Series(cells.take(codes), text.index)


def check_size(rows: int, columns: int) -> None:
    """Refuse a sheet that is too large, before its cells are laid out."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_DESIGN_CELLS:
        raise DataError(
            f"It has {rows:,} rows and {columns:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {MAX_DESIGN_CELLS:,} cells. Save only what is needed."
        )


def name_key(name: str) -> str:
    """Return one form for `os_days`, `OS Days`, `os.days` and `osDays`."""
    return fold(re.sub(r"[_.]|(?<=[a-z])(?=[A-Z])", " ", name))


def count_wanted(row: Sequence[str], wanted: Sequence[str]) -> int:
    """Return how many of the `wanted` names stand in `row`, however they are spelled."""
    keys = {name_key(name) for name in wanted} - {""}
    return len(keys & {name_key(cell) for cell in row}) if keys else 0


def count_values(row: Sequence[str]) -> int:
    """Return how many cells of `row` look like a number or a date."""
    return sum(bool(_VALUE.fullmatch(cell)) for cell in row)


def find_header(text: pd.DataFrame, wanted: Sequence[str]) -> int:
    """Return the number of the row that holds the column names."""
    head = text.head(HEAD_ROWS)
    rows = {
        number: [cell for cell in row if cell]
        for number, row in zip(head.index, head.to_numpy().tolist(), strict=True)
        if any(row)
    }
    if not rows:
        raise DataError("It is empty.")
    rows = _without_comments(rows)
    usual = median(map(len, rows.values()))
    ranks = {}
    for number, row in rows.items():
        # Titles and notes are narrow. Names are words, and no data row comes before them.
        wide = len(row) > usual / 2
        words = {cell for cell in row if not count_values([cell]) and cell.lower() not in MISSING}
        ranks[number] = (wide, count_wanted(row, wanted), len(words), -count_values(row))
    named = any(rank[:2] > (True, 0) for rank in ranks.values())
    data = (number for number, row in rows.items() if len(row) >= usual and count_values(row))
    last = max(rows) if named else next(data, max(rows))
    return max((number for number in rows if number <= last), key=ranks.__getitem__)


def _without_comments(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Skip "#" lines at the top if a full row of names follows. Otherwise one may be the header."""
    rest = dict(dropwhile(lambda item: item[1][0].startswith("#"), rows.items()))
    first, *below = list(rest.values()) or [[]]
    names = not count_values(first) and MISSING.isdisjoint(map(str.lower, first))
    full = len(first) >= max(map(len, below), default=0)
    return rest if names and full and any(map(count_values, below)) else rows


def extract(grid: Sheet, header: int) -> tuple[pd.DataFrame, dict[int, str], list[str]]:
    """Return the data rows under row `header`, the name of each column, and notes for the user."""
    text = grid.text
    if header not in text.index:
        raise DataError(f"It has {len(text)} rows, so row {header} cannot be the header.")
    names = text.loc[header].tolist()
    named = list(map(bool, names))
    if count_values(names) == sum(named):
        raise DataError(f"Row {header} holds no column names. Put a row of names above the data.")
    body = text.loc[header + 1 :]
    body = body[(body != "").any(axis=1)]

    notes = []
    above = text.loc[: header - 1].tail(HEAD_ROWS)
    above = above[~above[0].str.startswith("#")]
    above = above[(above != "").sum(axis=1) >= max(sum(named), 3)]
    if rows := [number for number, row in above.iterrows() if count_values(row.tolist())]:
        notes.append(f"Took row {header} as the header, and left out {list_rows(rows)} above it.")
    for kind, find in (
        ("a repeat of the header", _repeated_headers),
        ("a note", _footnotes),
        ("the units", _units),
        ("a summary", _summaries),
    ):
        rows = find(body, names) if len(body) else []
        if rows:
            notes.append(f"Left out {list_rows(rows)} as {kind}.")
            body = body.drop(rows)
    if body.empty:
        raise DataError(f"It has no data under the column names in row {header}.")

    quoted = None
    if grid.quoted is not None and grid.quoted.loc[header, named].all():
        quoted = grid.quoted.loc[body.index]
    if grid.fields is not None:
        width = int(grid.fields[header])
        fields = grid.fields[body.index]
        if _has_row_names(body, fields, width, quoted, grid.separator):
            names = ["", *names[:-1]]
            width += 1
        notes += _check_widths(body, fields, width, grid.separator)
    found = _column_names(body, names, notes)
    return body if quoted is None else _without_bare_na(body, quoted), found, notes


def _without_bare_na(body: pd.DataFrame, quoted: pd.DataFrame) -> pd.DataFrame:
    """Blank R's NA for a missing value. In quotes, or among bare words, it is text."""
    bare = body.mask(quoted, "")
    missing = bare == "NA"
    for position in missing.columns[missing.any()]:
        missing[position] &= bare[position].str.fullmatch(f"(?:{_BARE_IN_R})").all()
    return body.mask(missing, "")


def _repeated_headers(body: pd.DataFrame, names: list[str]) -> list[int]:
    for position, name in enumerate(names):
        body = body[body[position] == name]
        if body.empty:
            break
    return body.index.tolist()


def _footnotes(body: pd.DataFrame, names: list[str]) -> list[int]:
    """Find comment lines anywhere, and lone phrases under the table."""
    width = sum(map(bool, names))
    if width < 2:
        return []
    rows = set()
    marked = body[0].str.startswith(("#", "```"))
    if marked.any():
        # An identifier may start with "#", but then the row holds data as well.
        alone = (body[marked].iloc[:, 1:] == "").all(axis=1)
        rows = set(alone.index[alone | body[0][marked].str.match(r"# \D")])
    for number, row in body.tail(_FOOTER_ROWS)[::-1].iterrows():
        cells = row[row != ""]
        position, first = next(cells.items())
        phrase = " " in first and not count_values(cells) and len(cells) <= (width - 1) / 2
        # A subject with nothing but a label, such as "Le Mans", is no footnote.
        phrase = phrase and (body[position] == first).sum() == 1
        if not phrase and number not in rows:
            break
        rows.add(number)
    return sorted(rows)


def _units(body: pd.DataFrame, names: list[str]) -> list[int]:
    """Find a first row that has a word or a sign above each column of numbers or dates."""
    first = body.iloc[0]
    rest = body.iloc[1:30].to_numpy().T.tolist()
    measured = np.array([count_values(cells) > sum(map(bool, cells)) / 2 for cells in rest])
    above = first[measured & (first != "")]
    if above.empty or not all(_UNIT.fullmatch(cell) for cell in above):
        return []
    # A subject whose numbers are all missing or mistyped is no row of units: it has an
    # identifier, or labels that other subjects have too.
    labels = first[~measured & (first != "")]
    blank = above.str.lower().isin(MISSING).all() and (len(labels) or "-" not in set(above))
    shared = any(label in rest[position] for position, label in labels.items())
    return [] if blank or shared else [body.index[0]]


def _summaries(body: pd.DataFrame, names: list[str]) -> list[int]:
    """Find totals under the table.

    "Total" is also a kind of surgery, and a number can be the sum of those above it by chance,
    so a row needs two of three signs: the word, the sums, and a gap where all others have a value.
    """
    tail = body.tail(_FOOTER_ROWS)
    labels = [next(cell for cell in row if cell).rstrip(": ") for row in tail.to_numpy()]
    worded = [bool(_SUMMARY.fullmatch(label)) for label in labels]
    count = worded[::-1].index(False) if not all(worded) else 1
    above = body.iloc[: -max(count, 1)]
    if len(above) < (2 if count else 5):
        return []
    rows = []
    for number, row in body.iloc[len(above) :].iterrows():
        lead = row.index[row != ""][0]
        word = bool(count) and not (above[lead] == row[lead]).any()
        gap = any((above[position] != "").all() for position in row.index[row == ""])
        if (word and gap) or ((word or gap) and _adds_up(row, above)):
            rows.append(number)
    return rows


def _adds_up(row: pd.Series, above: pd.DataFrame) -> bool:
    def numbers(text: pd.Series) -> pd.Series:
        return pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)

    totals = numbers(row).dropna()
    with np.errstate(all="ignore"):
        hits = (np.isclose(numbers(above[i]).sum(), total) for i, total in totals.items())
        return len(totals) > 0 and all(hits) and bool(totals.max() > 1)


def _has_row_names(
    body: pd.DataFrame,
    fields: pd.Series,
    width: int,
    quoted: pd.DataFrame | None,
    separator: str | None,
) -> bool:
    """Recognise R's `write.table`, which names the rows and gives that column no header."""
    if (fields != width + 1).any() or (body[width] == "").all():
        return False
    first = body[0]
    if quoted is not None and quoted[0].all() and first.is_unique:
        # Between commas, an identifier and a decimal comma in each row would look the same.
        return separator != "," or first.str.isdecimal().all()
    return first.tolist() == [str(number + 1) for number in range(len(body))]


def _check_widths(
    body: pd.DataFrame, fields: pd.Series, width: int, separator: str | None
) -> list[str]:
    """Refuse rows whose values may have slid to the right, and note those that stop early."""
    long = (body.iloc[:, width:] != "").any(axis=1)
    filled = body[width - 1] != ""
    if (fields <= width).any() and not filled.all():
        # Where the last column may be blank, an empty extra field can be that blank, pushed over.
        long |= (fields > width) & filled
    if long.any():
        rows = body.index[long]
        first = rows[0]
        shown = (separator or "").join(body.loc[first].iloc[: fields[first]])
        raise DataError(
            f"The header has {width} fields, and there are more in {list_rows(rows)}: "
            f"{shown[:80]!r}. Put quotes around a value that holds {separator!r}, or give "
            "every column a name."
        )
    short = body.index[fields < width]
    if short.empty or not filled.any():
        return []
    return [
        f"The header has {width} fields, and there are fewer in {list_rows(short)}. "
        "The last cells were read as blank."
    ]


def _column_names(body: pd.DataFrame, names: list[str], notes: list[str]) -> dict[int, str]:
    """Name the columns that have a name or a value."""
    found = {
        position: name or f"column {position + 1}"
        for position, name in enumerate(names)
        if name or (body[position] != "").any()
    }
    labels = pd.Series(found)
    for name, twins in labels[labels.duplicated(keep=False)].groupby(labels):
        if body[twins.index].nunique(axis=1).max() == 1:
            found = {i: label for i, label in found.items() if i not in twins.index[1:]}
            continue
        # Neither keeps the bare name, so asking for it cannot pick the wrong one.
        renamed = {position: f"{name} (column {position + 1})" for position in twins.index}
        notes.append(f"Columns share the name {name!r}. They are now {list(renamed.values())}.")
        found |= renamed
    return found
