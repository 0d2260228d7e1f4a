"""Keeping subjects, and clusters so small that they nearly are one, out of the page."""

import re
from collections.abc import Callable, Iterable

import pandas as pd

from bayes_surv.data.audit import Audit
from bayes_surv.inference.record import Record

SMALLEST_NAMED = 5


def shared_audit(record: Record) -> Audit:
    """Return the audit as a saved fit holds it: counts alone, with the small clusters pooled."""
    return Audit.from_dict(record.audit.to_dict())


def small_clusters(record: Record) -> pd.Index:
    """Return the labels of the clusters that the page must not name."""
    return pd.Index(record.frozen.clusters).difference(shared_audit(record).table["cluster"])


def concealer(records: Iterable[Record]) -> Callable[[str], str]:
    """Return a function that takes those labels, and row labels, out of the library's messages."""
    small = {label for record in records for label in small_clusters(record)}
    longest_first = sorted(small, key=lambda label: (-len(label), label))

    def conceal(text: str) -> str:
        for label in longest_first if "frailty[" in text else ():
            text = text.replace(f"frailty[{label}]", "the frailty of a small cluster")
        return re.sub(
            r"(?s)refit without (subject|cluster) .*? (did not converge|failed):",
            r"refit without one \1 \2:",
            text,
        )

    return conceal
