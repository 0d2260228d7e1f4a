"""Each check's verdict: whether it fails and, if so, what does not fit and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.agreement import UNNAMED_RATIO, disagreement, why_not_applicable
from bayes_surv.analysis.checks.bands import Band, settled
from bayes_surv.analysis.checks.curves import ObservableCurve
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.analysis.checks.life_table import outliving
from bayes_surv.analysis.checks.proportional_hazards import Trends
from bayes_surv.analysis.checks.remedies import Remedy
from bayes_surv.core.arrays import Floats
from bayes_surv.core.note import Note
from bayes_surv.inference.fitted import FittedModel

_FALSE_ALARM = 0.05
# Above this, with 1,000 replicates, another seed can give another verdict.
_BORDERLINE = 0.03
# With very many subjects any model is detectably wrong, so a failure must also be big enough to
# matter: in percentage points, and in log hazard ratio per SD of a term.
LEAST_GAP = 1.0
_LEAST_DRIFT = 0.1
_SHOWN = ("check", "by", "p_value", "p_family", "largest_gap", "verdict")


class Misfit(NamedTuple):
    """Where a curve leaves its band: from `start` to `end`, by up to `gap` percentage points.

    It is the curve `by` a grouping. The cause may be events that are `tied` at time zero, or a life
    table that is `outlived`.
    """

    curve: ObservableCurve
    by: str
    gap: float
    start: float
    end: float
    tied: bool
    outlived: str

    @property
    def extent(self) -> str:
        """How far the curve is off, and when."""
        start, end = self.start, self.end
        when = f"between times {start:.4g} and {end:.4g}"
        if start == end:
            when = f"at time {start:.4g} only"
        return f"by up to {self.gap:.1f} points {when}"


@dataclass(eq=False)
class Verdict:
    """One check. `findings` say what does not fit, or why the check does not apply.

    A failure has a `misfit` of a curve, or else the `terms` that it concerns, as pairs of a
    hazard's position and a column of its design.
    """

    check: str
    by: str = OVERALL
    p_value: float = np.nan
    p_family: float = np.nan
    largest_gap: float = np.nan
    verdict: str = "pass"
    findings: Sequence[str] = ()
    misfit: Misfit | None = None
    terms: Sequence[tuple[int, int]] = ()
    remedies: Sequence[Remedy] = ()

    @property
    def failed(self) -> bool:
        """Whether the check fails."""
        return self.verdict == "fail"

    def fail(self, *findings: str, **details: Any) -> "Verdict":
        """Return the check as one that fails, with its `misfit` or its `terms`."""
        return replace(self, verdict="fail", findings=findings, **details)

    @property
    def notes(self) -> list[str]:
        """The findings, whether a failure is borderline, and what to try."""
        notes = list(self.findings)
        if self.failed and self.p_family > _BORDERLINE:
            notes.append(
                f"The failure is borderline: its adjusted tail probability is {self.p_family:.3f}."
            )
        if self.remedies:
            changes = ", or else ".join(remedy.change for remedy in self.remedies)
            notes.append(Note(f"Try {changes}.", "remedy"))
        elif self.failed:
            notes.append("No change that this library offers would address it.")
        return notes

    def row(self) -> dict[str, Any]:
        """Return the check's row of the table."""
        code = self.remedies[0].code if self.remedies else ""
        cells = {name: getattr(self, name) for name in _SHOWN}
        return cells | {"message": " ".join(self.notes), "remedy": code}


def are_settled(bands: list[Band], statistics: Floats) -> bool:
    """Return whether more replicates would change no verdict.

    `statistics` is (checks, studies), with those of the `bands` first.
    """
    sure = settled(statistics, _FALSE_ALARM)
    sure[: len(bands)] |= [band.gaps.max() < 0.9 * LEAST_GAP for band in bands]
    return bool(sure.all())


def judge_band(fitted: FittedModel, band: Band, p_value: float, p_family: float) -> Verdict:
    """Return the verdict on a curve."""
    curve, table, by, gaps = band.curve, band.table, band.grouping.name, band.gaps
    resolved = fitted.resolved
    verdict = Verdict(curve.name, by, p_value, p_family, gaps.max())
    span = 0, resolved.follow_up
    if curve.over_time:  # Any other is judged as a whole.
        gaps = gaps[~table["observed"].between(table["lower"] - 1e-12, table["upper"] + 1e-12)]
        span = table["time"][gaps.index].agg(["min", "max"])
    gap = gaps.max()
    if not (p_family < _FALSE_ALARM and gap >= LEAST_GAP):
        return verdict
    worst = table.loc[gaps.idxmax()]
    group = worst["group"]
    # A drop at time zero carries on through the curve, so it need not be the largest gap itself.
    at_zero = gaps[(table["time"] == 0) & (table["group"] == group)]
    exact = not any(resolved.recording.common.grids)
    if tied := exact and curve.over_time and at_zero.max() >= gap / 2:
        worst = table.loc[at_zero.idxmax()]
    misfit = Misfit(curve, by, gap, *span, tied, _outlived(fitted, band, group))
    where = "" if by == OVERALL else f" for {by} {group}"
    if curve.is_share and curve.over_time:
        where += f", {misfit.extent}"
    moment = f"{worst['time']:.4g} {resolved.time_unit or ''}".strip()
    if since := worst["since"]:
        moment += f" (counting from {since:.4g})"
    finding = f"{curve.name} does not fit{where}: {curve.wording.format(**worst, moment=moment)}."
    cause = curve.at_zero if tied else misfit.outlived
    return verdict.fail(*filter(None, [finding, cause]), misfit=misfit)


def _outlived(fitted: FittedModel, band: Band, group: str) -> str:
    """Return a sentence if those who are ever in a `group` outlive a life table of the curve's."""
    grouping = band.grouping
    members = grouping.group == grouping.labels.index(group)
    if grouping.stays:
        members = np.unique(grouping.stays.owner[members])
    return "".join(
        outliving(fitted.data.fitted.take(members), k, table)
        for k, table in fitted.model.backgrounds.items()
        if k in band.curve.hazards
    )


def judge_drift(fitted: FittedModel, trends: Trends, p_value: float, p_family: float) -> Verdict:
    """Return the verdict on one hazard's proportionality, which names every term that drifts."""
    k = trends.hazard
    name = fitted.model.hazard_labels[k]
    accelerated = fitted.model.hazards[k].baseline.accelerated
    title = "Constant time ratios" if accelerated else "Proportional hazards"
    verdict = Verdict(f"{title} for {name}", OVERALL, p_value, p_family)
    drifting = {j: size for j, size in trends.sizes.items() if abs(size) >= _LEAST_DRIFT}
    if p_family >= _FALSE_ALARM or not drifting:
        return verdict
    encoding = fitted.resolved.encodings[k]
    sentences = []
    for j, size in drifting.items():
        way = "rises" if size > 0 else "falls"
        beyond = " more than the model allows" if accelerated or j in encoding.varying else ""
        term = encoding.terms[j]
        text = f"The hazard ratio of {term} for {name} {way} over time{beyond}."
        sentences.append(Note(text, terms=[(name, term)], unnamed=UNNAMED_RATIO))
    return verdict.fail(*sentences, terms=[(k, j) for j in drifting])


def judge_agreement(fitted: FittedModel, ratios: pd.DataFrame) -> Verdict:
    """Return the verdict on the joint fit's hazard ratios, against the lone fits'."""
    model, resolved = fitted.model, fitted.resolved
    name = f"Agreement with {model.last.name} fitted alone"
    if reason := why_not_applicable(resolved, fitted.additions):
        return Verdict(name, verdict="not applicable", findings=[f"Not applicable: {reason}."])
    verdict = Verdict(name, p_value=ratios["p_value"].min())
    terms = []
    for moved in ratios[~ratios["agrees"]].itertuples():
        k = model.labels.index(moved.endpoint)
        terms.append((k, resolved.encodings[k].terms.index(moved.term)))
    return verdict.fail(disagreement(ratios), terms=terms) if terms else verdict
