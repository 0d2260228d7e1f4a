"""What the checks found: each one's notes and remedy, and which results a failure touches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.affected_results import TAU as TAU
from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.checks.groups import OVERALL as OVERALL
from bayes_surv.analysis.effects import NET
from bayes_surv.core.note import other_than
from bayes_surv.report.findings import Findings, tried_in_vain
from bayes_surv.report.wording import records

# In percentage points. Below this, a misfit of curves alone is not marked as alarming.
_SMALL_GAP = 2.0


class Failure(NamedTuple):
    """So many `checks` that failed, and their `notes` without the remedies.

    `gap` is the most by which a curve is off, if any is. The failure is `slight` if only curves
    fail, and none by much. Of the results, some are `touched`, the worst first, and so many are
    `standing`. `ratios_stand` if all that can be tested do. There may be `net` ones, which cannot.
    """

    checks: int
    notes: list[Any]
    gap: float | None
    slight: bool
    touched: pd.DataFrame
    standing: int
    ratios_stand: bool
    net: bool


def failure(found: Findings) -> Failure:
    """Return what failed, by how much, and what that touches."""
    assert isinstance(found.check, Check)
    failed = [line for line in lines(found) if line["verdict"] == "fail"]
    gap = found.check.results["gap"].max()
    results = found.shown_results
    stands, net = results["verdict"] == "stands", results["kind"] == NET
    ratios = stands[(results["endpoint"] != "") & ~net]
    return Failure(
        len(failed),
        [note for line in failed for note in other_than(line["notes"], "remedy")],
        None if np.isnan(gap) else gap,
        gap < _SMALL_GAP and not np.isnan([line["largest_gap"] for line in failed]).any(),
        results.query("verdict == 'touched'").sort_values("gap", ascending=False, kind="stable"),
        stands.sum(),
        ratios.any() and ratios.all(),
        net.any(),
    )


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
