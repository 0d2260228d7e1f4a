"""Each check's verdict: whether it fails and, if so, what does not fit and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
_LEAST_GAP = 1.0
_LEAST_DRIFT = 0.1


@dataclass(frozen=True)
class Misfit:
    """Where a curve leaves its band: from `start` to `end`, by up to `gap` percentage points.

    The cause may be events that are `tied` at time zero, or a life table that is `outlived`.
    """

    curve: ObservableCurve
    gap: float
    start: float
    end: float
    tied: bool
    outlived: bool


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
    terms: list[tuple[int, int]] = field(default_factory=list)
    remedies: Sequence[Remedy] = ()

    @property
    def failed(self) -> bool:
        """Whether the check fails."""
        return self.verdict == "fail"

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
        shown = ("check", "by", "p_value", "p_family", "largest_gap", "verdict")
        code = self.remedies[0].code if self.remedies else ""
        return {name: getattr(self, name) for name in shown} | {
            "message": " ".join(self.notes),
            "remedy": code,
        }


def are_settled(bands: list[Band], statistics: Floats) -> bool:
    """Return whether more replicates would change no verdict.

    `statistics` is (checks, studies), with those of the `bands` first.
    """
    sure = settled(statistics, _FALSE_ALARM)
    sure[: len(bands)] |= [band.gaps.max() < 0.9 * _LEAST_GAP for band in bands]
    return bool(sure.all())


def judge_band(fitted: FittedModel, band: Band, p_value: float, p_family: float) -> Verdict:
    """Return the verdict on a curve."""
    table, by = band.table, band.grouping.name
    outside = band.gaps[~table["observed"].between(table["lower"] - 1e-12, table["upper"] + 1e-12)]
    outside = outside if band.curve.over_time else band.gaps  # Such a curve is judged as a whole.
    verdict = Verdict(band.curve.name, by, p_value, p_family, band.gaps.max())
    if p_family >= _FALSE_ALARM or not (outside >= _LEAST_GAP).any():
        return verdict
    worst = table.loc[outside.idxmax()]
    # A drop at time zero carries on through the curve, so it need not be the largest gap itself.
    at_zero = outside[(table["time"] == 0) & (table["group"] == worst["group"])]
    exact = not any(fitted.resolved.recording.common.grids)
    tied = exact and band.curve.over_time and bool((at_zero >= outside.max() / 2).any())
    if tied:
        worst = table.loc[at_zero.index[0]]
    outlived = _outlived(fitted, band, worst["group"])
    times = table.loc[outside.index, "time"]
    times = times if band.curve.over_time else pd.Series([0, fitted.resolved.follow_up])
    misfit = Misfit(band.curve, outside.max(), times.min(), times.max(), tied, bool(outlived))
    where = "" if by == OVERALL else f" for {by} {worst['group']}"
    moment = f"{worst['time']:.4g} {fitted.resolved.time_unit or ''}".strip()
    moment += f" (counting from {worst['since']:.4g})" if worst["since"] else ""
    how_far = f", {extent(misfit)}" if band.curve.is_share and band.curve.over_time else ""
    compared = band.curve.wording.format(**worst, moment=moment)
    finding = f"{band.curve.name} does not fit{where}{how_far}: {compared}."
    cause = band.curve.at_zero if tied else outlived
    findings = [finding, cause] if cause else [finding]
    return replace(verdict, verdict="fail", findings=findings, misfit=misfit)


def _outlived(fitted: FittedModel, band: Band, group: str) -> str:
    """Return a sentence if those who are ever in a `group` outlive a life table of the curve's."""
    members = band.grouping.rows[group]
    if band.grouping.stays:
        members = np.unique(band.grouping.stays.subject[members])
    return "".join(
        outliving(fitted.data.fitted.take(members), k, table)
        for k, table in fitted.model.backgrounds.items()
        if k in band.curve.hazards
    )


def extent(misfit: Misfit) -> str:
    """Return how far a curve is off, and when."""
    size = f"by up to {misfit.gap:.1f} points"
    if misfit.start == misfit.end:
        return f"{size} at time {misfit.start:.4g} only"
    return f"{size} between times {misfit.start:.4g} and {misfit.end:.4g}"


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
    terms = [(k, j) for j in drifting]
    return replace(verdict, verdict="fail", findings=sentences, terms=terms)


def judge_agreement(fitted: FittedModel, ratios: pd.DataFrame) -> Verdict:
    """Return the verdict on the joint fit's hazard ratios, against the lone fits'."""
    model = fitted.model
    verdict = Verdict(f"Agreement with {model.endpoints[-1].name} fitted alone")
    if reason := why_not_applicable(fitted.resolved, fitted.additions):
        return replace(verdict, verdict="not applicable", findings=[f"Not applicable: {reason}."])
    verdict.p_value = ratios["p_value"].min()
    if ratios["agrees"].all():
        return verdict
    verdict.verdict = "fail"
    verdict.findings = [disagreement(ratios)]
    for moved in ratios[~ratios["agrees"].fillna(True)].itertuples():
        k = model.labels.index(moved.endpoint)
        verdict.terms.append((k, fitted.resolved.encodings[k].terms.index(moved.term)))
    return verdict
