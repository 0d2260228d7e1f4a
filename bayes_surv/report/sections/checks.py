"""What the checks found: each one's notes and remedy, and how far a failure reaches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.checks.groups import OVERALL as OVERALL
from bayes_surv.report.findings import Findings, tried_in_vain
from bayes_surv.report.wording import records

# In percentage points. Below this, a misfit of curves alone is not marked as alarming.
_SMALL_GAP = 2.0


class Failure(NamedTuple):
    """So many `checks` that failed.

    `gap` is the most by which a curve is off, or NaN. The failure is `slight` if only curves fail,
    and none by much. It is `confined` if it touches nothing but other covariates' effects.
    """

    checks: int
    gap: float
    slight: bool
    confined: bool


def failure(found: Findings) -> Failure:
    """Return how many checks failed, and how badly."""
    assert isinstance(found.check, Check)
    failed = found.check.table.query("verdict == 'fail'")
    gap = found.check.results["gap"].max()
    slight = gap < _SMALL_GAP and bool(failed["largest_gap"].notna().all())
    rows = records(found.privacy.ratio_rows)
    of_interest = [row["column"] for row in rows if found.focus.covariate in row["reads"]]
    # A result that is about no single term has an empty one.
    confined = not found.touched["term"].isin(["", *of_interest]).any()
    return Failure(len(failed), gap, slight, confined)


def lines(found: Findings) -> Iterator[dict[str, Any]]:
    """Yield each check's row, with its `notes`, and its `remedy` unless an earlier one has that.

    It was `tried` if a refinement fitted it, and did not keep it.
    """
    assert isinstance(found.check, Check)
    in_vain = tried_in_vain(found.steps.table) if found.steps else []
    shown = set()
    for row, notes in zip(records(found.check.table), found.check.messages, strict=True):
        remedy = found.remedy(row["remedy"])
        is_new = remedy and remedy.model not in shown
        shown.add(remedy and remedy.model)
        tried = remedy and remedy.change in in_vain
        yield row | {"notes": notes, "remedy": remedy if is_new else None, "tried": tried}
