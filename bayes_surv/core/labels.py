"""Read a column of labels: clusters, strata, groups and categories."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_surv.core.arrays import Ints
from bayes_surv.core.columns import fold
from bayes_surv.core.numbers import BLANKS, FILL_IN, distinct, parse_number
from bayes_surv.core.problems import Problems, listing

_WHOLE = re.compile(r"(-?\d+)\.0")
_DIGITS = re.compile(r"([0-9]+)")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")


def read_labels(
    series: pd.Series, problems: Problems, *, required: bool = True, known: Iterable[str] = ()
) -> pd.Categorical:
    """Return a column as text labels, missing in each row that has a problem.

    Labels that differ only in case or spacing are one label, shown in its commonest spelling, and
    so are 1 and 1.0; "01" and "001" stay apart. A Categorical keeps its order, less its unused
    categories. Other labels are in natural order, whatever the order of the rows.

    Parameters
    ----------
    series : pandas.Series
    problems : Problems
        Receives missing labels, and spellings whose case may carry meaning ("AA", "Aa").
    required : bool
        If False, a missing label is no problem.
    known : iterable of str
        Fitted labels. One such as "None" stays a label even if the other rows are all numbers.
    """
    if series.dtype.kind in "iu" and not series.hasnans:
        rows, numbers = pd.factorize(series, sort=True)
        return pd.Categorical.from_codes(rows, numbers.astype(str))
    rows, cells = distinct(series)
    texts = [label_text(cell) for cell in cells]
    # "NA" and "None" are labels (North America, no treatment), except among numbers.
    parsed = [parse_number(text) for text in texts]
    numeric = None not in parsed and not np.isnan(np.array(parsed, float)).all()
    kept = set(map(label_key, known))
    keys = [
        None if key in BLANKS or (numeric and math.isnan(number or 0) and key not in kept) else key
        for key, number in zip(map(label_key, texts), parsed, strict=True)
    ]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for key, text, count in zip(keys, texts, np.bincount(rows[rows >= 0]).tolist(), strict=True):
        if key is not None:
            spellings[key][text] += count
    if unclear := {key for key, forms in spellings.items() if _case_may_matter(key, forms)}:
        forms = listing(form for key in sorted(unclear) for form in sorted(spellings[key]))
        problems.add(
            series.name,
            np.array([key in unclear for key in [*keys, None]])[rows],
            "labels that differ only in case",
            f"They are {forms}. Spell them alike if they are one label, or rename them if not.",
            droppable=False,
        )
    shown: dict[str | None, str] = {
        key: max(sorted(forms), key=forms.__getitem__) for key, forms in spellings.items()
    }
    if isinstance(series.dtype, pd.CategoricalDtype):
        stated = dict.fromkeys(
            label_key(label_text(cell)) for cell in series.cat.categories.tolist()
        )
        labels = [shown[key] for key in stated if key in shown]
    else:
        labels = natural_order(shown.values())
    categories = pd.Index(labels, dtype=str)
    codes = categories.get_indexer([*map(shown.get, keys), None])[rows]
    if required:
        problems.add(series.name, codes < 0, "a missing value", FILL_IN)
    return pd.Categorical.from_codes(codes, categories)


def read_known_labels(
    series: pd.Series, problems: Problems, known: Sequence[str], *, required: bool = True
) -> Ints:
    """Return each row's position in `known`. An unseen label is -1, and a problem."""
    labels = read_labels(series, problems, required=required, known=known)
    codes = match_labels(labels, known)
    problems.add(
        series.name,
        (codes < 0) & (labels.codes >= 0),
        "a category that the model does not know",
        f"The known levels are {listing(known, 30)}.",
        values=series,
    )
    return codes


def match_labels(labels: pd.Categorical, known: Sequence[str]) -> Ints:
    """Return each label's position in `known`, and -1 where it is unseen or missing."""
    position = {label_key(label): number for number, label in enumerate(known)}
    found = [position.get(label_key(label), -1) for label in labels.categories.tolist()]
    return np.array([*found, -1], np.intp)[labels.codes]


def find_label(cell: object, known: Sequence[str]) -> int:
    """Return the position in `known` of the label that one `cell` stands for, or -1."""
    return int(match_labels(pd.Categorical([label_text(cell)]), known)[0])


def label_text(cell: object) -> str:
    """Return one cell as a label: trimmed text, and a whole number without its ".0"."""
    if (
        isinstance(cell, float | np.floating)
        and float(cell).is_integer()
        and abs(float(cell)) < 1e16
    ):
        return str(int(cell))
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode())
    return " ".join(text.split())


def natural_order(labels: Iterable[str]) -> list[str]:
    """Sort numbers by value and then text as people do, with "site 2" before "site 10"."""

    def rank(label: str) -> tuple[float, str, str]:
        number = parse_number(label)
        if number is not None and math.isfinite(number):
            return number, "", label
        return math.inf, _DIGITS.sub(lambda digits: digits[0].zfill(30), label.casefold()), label

    return sorted(labels, key=rank)


def label_key(text: str) -> str:
    """Return what all spellings of one label have in common."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else fold(text)


def _case_may_matter(key: str, forms: Counter[str]) -> bool:
    """Tell genotypes and case-sensitive identifiers from careless typing."""
    if len(forms) == 1:
        return False
    unusual = [f for f in forms if f not in (f.lower(), f.upper(), f.title(), f.capitalize())]
    return len(unusual) > 1 or bool(_GENOTYPE.fullmatch(key))
