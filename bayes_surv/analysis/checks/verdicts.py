"""Each check's row: whether it fails and, if so, what does not fit and what to try."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.agreement import disagreement, why_not_applicable
from bayes_surv.analysis.checks.bands import Band
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.inference.fitted import FittedModel

COLUMNS = ["check", "by", "p_value", "p_family", "largest_gap", "verdict", "message"]
_FALSE_ALARM = 0.05
# Above this, with 1,000 replicates, another seed can give another verdict.
_BORDERLINE = 0.03
# With very many subjects any model is detectably wrong, so a failure must also be big enough to
# matter: in percentage points, and in log hazard ratio per SD of a term.
_LEAST_GAP = 1.0
_LEAST_DRIFT = 0.1


def judge_band(fitted: FittedModel, band: Band, p_value: float, p_family: float) -> list[Any]:
    """Return the row of a curve."""
    table = band.table
    gap = 100 * (band.table["observed"] - band.table["predicted"])
    outside = gap[~table["observed"].between(table["lower"] - 1e-12, table["upper"] + 1e-12)]
    row = [band.curve.name, band.by, p_value, p_family, gap.abs().max()]
    if p_family >= _FALSE_ALARM or not (outside.abs() >= _LEAST_GAP).any():
        return [*row, "pass", ""]
    worst = table.loc[outside.abs().idxmax()]
    where = ""
    advice = band.curve.advice
    if band.by != OVERALL:
        where = f" for {band.by} {worst['group']}"
        advice = f"Try {band.by} in the formulas, as strata, or as the cluster."
        if band.by == fitted.model.cluster:
            advice = "A frailty does not explain the clusters: add covariates, or fit them apart."
    # A drop at time zero carries on through the curve, so it need not be the largest gap itself.
    at_zero = outside[(table["time"] == 0) & (table["group"] == worst["group"])]
    if (
        not any(fitted.resolved.recording.common.grids)
        and (at_zero.abs() >= outside.abs().max() / 2).any()
    ):
        worst = table.loc[at_zero.index[0]]
        advice = band.curve.advice_at_zero
    moment = f"{worst['time']:.4g} {fitted.resolved.time_unit or ''}".strip()
    moment += f" (counting from {worst['since']:.4g})" if worst["since"] else ""
    seen = (
        f"{worst['observed']:.1%} at time {moment}, where the model gives {worst['predicted']:.1%}"
    )
    return _failed(row, f"{band.curve.name} does not fit{where}: the data give {seen}. {advice}")


def judge_drift(
    fitted: FittedModel, k: int, term: int, size: float, p_value: float, p_family: float
) -> list[Any]:
    """Return the row of endpoint k's proportional hazards, whose worst `term` drifts by `size`."""
    name = fitted.model.labels[k]
    row = [f"Proportional hazards for {name}", OVERALL, p_value, p_family, np.nan]
    if p_family >= _FALSE_ALARM or abs(size) < _LEAST_DRIFT:
        return [*row, "pass", ""]
    label = fitted.resolved.encodings[k].terms[term]
    way = "rises" if size > 0 else "falls"
    advice = "Try its column as the endpoint's strata, and compare groups with fit.contrast."
    return _failed(row, f"The hazard ratio of {label} for {name} {way} over time. {advice}")


def judge_agreement(fitted: FittedModel, ratios: pd.DataFrame) -> list[Any]:
    """Return the row that compares the joint fit's hazard ratios with the lone fits'."""
    model = fitted.model
    row: list[Any] = [f"Agreement with {model.endpoints[-1].name} fitted alone", OVERALL]
    if reason := why_not_applicable(fitted.resolved, fitted.additions):
        return [*row, np.nan, np.nan, np.nan, "not applicable", f"Not applicable: {reason}."]
    row += [ratios["p_value"].min(), np.nan, np.nan]
    if ratios["agrees"].all():
        return [*row, "pass", ""]
    advice = (
        "The copula is distorting it: try the default dependence, which follows the covariates."
    )
    if not model.dependent:
        advice = "The baseline or the frailty is distorting it: try the default ones."
    elif model.tau is not None:
        advice = "The fixed tau may be distorting it: let the model estimate tau."
    elif model.varying_dependence:
        advice = "The copula or the baseline is distorting it: try another."
    return _failed(row, f"{disagreement(ratios)} {advice}")


def _failed(row: list[Any], message: str) -> list[Any]:
    if (p_family := row[COLUMNS.index("p_family")]) > _BORDERLINE:
        message += f" The failure is borderline: its adjusted tail probability is {p_family:.3f}."
    return [*row, "fail", message]
