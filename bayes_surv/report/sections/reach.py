"""Which results a failed check touches, and which stand."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.effects import NET
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.findings import Findings
from bayes_surv.report.wording import ABSENT, counted, fixed, moment

# In percentage points. Below this, a misfit of curves alone is not marked as alarming.
_SMALL_GAP = 2.0
_MOST_IN_VERDICT = 8
_NOTE = "A gap is how far a curve is off where it leaves its band, in percentage points."


def failure(found: Findings, check: Check, who: str) -> Iterator[Block]:
    """Say what failed and by how much, and list the results that it touches."""
    failed = check.table[check.table["verdict"] == "fail"]
    results = found.shown_results
    touched = results[results["verdict"] == "touched"]
    gap = check.results["gap"].max()
    small = is_slight(check)
    sentences = []
    if not np.isnan(gap):
        most = "no more than" if small else "up to"
        sentences.append(
            f"Where they fail, its curves are off by {most} {gap:.1f} percentage points."
        )
    for row in failed.itertuples():
        # What to try is for the section on the checks.
        finding = row.message.rpartition(" Try ")[0] if row.remedy else row.message
        sentences += re.split(r"(?<=\.) (?=These |No )", found.privacy.finding(finding))
    text = " ".join([*dict.fromkeys(sentences), _standing(results, found.ratio_name())])
    lead = f"{who}The model failed {counted(len(failed), 'check')}."
    yield Text(text, "aside" if small else "bad", lead)
    if len(touched) and not who:
        caption = f"The results to treat with caution. {_NOTE}"
        if len(touched) > _MOST_IN_VERDICT:
            caption += f" The section on the checks lists all {len(touched)}."
        worst = touched.sort_values("gap", ascending=False, kind="stable")
        yield _table(found, worst.head(_MOST_IN_VERDICT), caption, False)


def is_slight(check: Check) -> bool:
    """Return whether only curves fail, and none by much."""
    gaps = check.table.loc[check.table["verdict"] == "fail", "largest_gap"]
    return bool(check.results["gap"].max() < _SMALL_GAP and gaps.notna().all())


def every_result(found: Findings) -> Table:
    """List every result with its verdict."""
    caption = f"Which results stand, and which a failed check touches. {_NOTE}"
    return _table(found, found.shown_results, caption, True)


def _standing(results: pd.DataFrame, ratio: str) -> str:
    stands = results["verdict"] == "stands"
    verb = "stands" if stands.sum() == 1 else "stand"
    text = f"Of its {len(results)} results, {stands.sum()} {verb}"
    net = results["kind"] == NET
    ratios = stands[(results["endpoint"] != "") & ~net]
    if len(ratios) and ratios.all():
        text += f", and with them every {ratio}{' that is not net' if net.any() else ''}"
    return f"{text}. No check can test a net ratio." if net.any() else f"{text}."


def _table(found: Findings, results: pd.DataFrame, caption: str, verdicts: bool) -> Table:
    unit = found.fitted.resolved.time_unit
    rows = []
    for row in results.itertuples():
        measured = not np.isnan(row.gap)
        times = ABSENT
        if measured:
            times = " to ".join(dict.fromkeys(moment(own) for own in (row.start, row.end)))
        why = "The curve leaves its band." if measured and row.why.startswith("It is") else row.why
        words = [row.result, row.verdict, why] if verdicts else [row.result, why]
        rows.append([*words, fixed(row.gap, 1), times])
    header = ["Result", "Verdict", "Why"] if verdicts else ["Result", "Why"]
    return Table(caption, [*header, "Gap", f"When ({unit})" if unit else "When"], rows, len(header))
