"""Turning a file's bytes into text, and showing the user how that was done."""

import codecs
import re
from contextlib import suppress

import chardet
import pandas as pd

from bayes_surv.core.errors import DataError
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.tables.notes import DataWarning, with_notes

# What Windows and spreadsheets write. Among all that it knows, the library more often errs.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "cp949", "cp950", "gb18030"),
)


def encoding_error(cause: str) -> DataError:
    """Return the error for text that cannot be decoded."""
    return DataError(
        f'{cause} Name its encoding, such as encoding="cp1252" for Western or "cp1250" for '
        "Central European Windows text, or save it as UTF-8.",
        options=["encoding"],
    )


def decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text, and the encoding in which it was read."""
    used = (
        encoding
        or chardet.detect(
            content, max_bytes=len(content), include_encodings=ENCODINGS, compat_names=False
        )["encoding"]
    )
    if used is None:
        raise encoding_error("It is not text in a usual encoding.")
    try:
        return content.decode(used), used
    except UnicodeError as error:
        raise encoding_error(f"It is not {used} text: {error}.") from None


def note_encoding(table: pd.DataFrame, encoding: str, is_stated: bool) -> None:
    """Note any encoding but UTF-8 that mattered to the table, and warn if it was a guess."""
    with suppress(LookupError):  # SAS and SPSS know a few more than Python.
        encoding = codecs.lookup(encoding).name
    if encoding in ("ascii", "utf-8", "utf-8-sig"):
        return
    is_unicode = encoding.startswith("utf")
    is_sure = is_stated or is_unicode
    if sample := _sample(table):
        note = f"The file was read as {encoding} text, which gives {sample}."
        if not is_sure:
            note += " If that is misspelt, name the file's `encoding`, or save it as UTF-8."
        with_notes(table, [DataWarning(note, options=["encoding"])], quiet=is_sure)
    elif is_unicode:
        with_notes(table, [f"The file was read as {encoding} text."], quiet=True)


def _sample(table: pd.DataFrame) -> str | None:
    """Show text that depends on the encoding. Reports repeat it, so it must identify nobody."""
    counts = []
    for _, column in table.select_dtypes(["str", "object", "category"]).items():
        text = column.astype("str")
        counts.append(text[text.str.contains("[^\\x00-\\x7f]")].value_counts().head(3))
    common = pd.concat(counts).sort_values(ascending=False) if counts else pd.Series()
    labels = common.index[common >= SMALLEST_GROUP].tolist()
    names = [name for name in table.columns if not name.isascii()]
    if shown := list(dict.fromkeys([*labels[:2], *names[:1]])):
        return " and ".join(repr(text[:40]) for text in shown)
    if common.empty:
        return None
    # Sorted, so that they spell nothing.
    letters = sorted(set(re.findall("[^\\x00-\\x7f]", "".join(common.index))))
    return f"the characters {', '.join(map(repr, letters[:6]))}"
