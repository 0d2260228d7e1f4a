"""Several fits of the same data, side by side."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.bands import Band, overall_bands
from bayes_surv.analysis.checks.replicates import mean_values, posterior_draws
from bayes_surv.analysis.loo import Loo
from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.core.note import Note
from bayes_surv.core.process_lock import PROCESS_LOCK
from bayes_surv.core.table_result import TableResult
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.plots.bands import Panel, plot_panels

_REPLICATES = 300


def require_comparable(fitted_models: Mapping[str, FittedModel]) -> None:
    """Refuse fits whose predictive densities are not about the same outcomes."""
    (first, one), *others = fitted_models.items()
    for name, other in others:
        if found := difference(
            one.resolved, one.data.subjects, other.resolved, other.data.subjects
        ):
            raise ModelError(f"{first!r} and {name!r} cannot be compared: they differ in {found}.")


def comparison(fitted_models: Mapping[str, FittedModel], loos: Mapping[str, Loo]) -> TableResult:
    """Return ArviZ's table, with each model's distance from the Kaplan-Meier curves."""
    import arviz

    # Stacking needs only differences, and the exponential of a cluster's own elpd underflows.
    best = np.max([loo.elpd_i for loo in loos.values()], axis=0)
    shifted = {
        name: dataclasses.replace(loo, elpd_i=loo.elpd_i - best) for name, loo in loos.items()
    }
    with (
        PROCESS_LOCK,
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught,
    ):
        ranked = arviz.compare(shifted, method="stacking", round_to="none")
    table = pd.DataFrame(ranked).rename_axis("model")
    for name, loo in loos.items():
        # ArviZ has seen only a sample of a table that counts very many subjects.
        if (scale := loo.n_data_points / loo.elpd_i.size) > 1:
            table.loc[name, "elpd_diff"] = loo.elpd - table["elpd"].max()
            table.loc[name, "dse"] *= np.sqrt(scale)
    bands = {name: _overall_bands(fitted_models[name]) for name in table.index}
    table["km_distance"] = [
        max((band.gaps.max() for band in curves), default=np.nan) for curves in bands.values()
    ]
    table["converged"] = [fitted_models[name].diagnostics.passed for name in table.index]
    unit = next(iter(loos.values())).unit
    notes: list[str] = [
        Note.of(warning).led_by(f"{name}: ")
        for name, loo in loos.items()
        for warning in loo.warnings
    ]
    notes += [str(warning.message) for warning in caught or () if warning.category is UserWarning]
    legend = "km_distance is the largest gap to an observed curve, in percentage points."
    notes.append(Note(legend, "columns"))
    resolved = next(iter(fitted_models.values())).resolved
    title = f"Models by how well they predict a new {unit}, best first"
    by_curve = zip(*bands.values(), strict=False)
    panels = [_panel(table.index, alike, resolved.time_unit) for alike in by_curve]
    figure = partial(plot_panels, panels, resolved.model.recurrent)
    return TableResult.of(table, title, notes, figure)


def difference(one: ResolvedModel, a: Subjects, other: ResolvedModel, b: Subjects) -> str:
    """Return what keeps two models' likelihoods of their subjects from comparing; "" if nothing."""
    first, second = one.model, other.model
    if one.time_unit != other.time_unit:
        return f"their time unit ({one.time_unit} and {other.time_unit})"
    if a.event.shape != b.event.shape:
        return "their data: the numbers of subjects or of endpoints"
    if not np.allclose(a.recorded, b.recorded, rtol=1e-9, atol=0):
        return "their data: the times, their unit, or the order of rows or endpoints"
    if not np.array_equal(a.event, b.event):
        return "their endpoint coding (event_value or composite), or in their data's events"
    if not np.array_equal(_recurrences(a), _recurrences(b)):
        return "their recurrent events, or the times at risk of them"
    if first.joint and first.layout != second.layout:
        return "their layout"
    if not np.array_equal(a.entry, b.entry) or first.enters_event_free != second.enters_event_free:
        return "their delayed entry"
    # A density and the probability of an interval are not on one scale.
    alike = np.array_equal(a.intervals.bounded, b.intervals.bounded)
    return "" if alike and _coarsening(one) == _coarsening(other) else "how they read coarse times"


def _recurrences(subjects: Subjects) -> Floats:
    episodes = subjects.covariates.episodes
    return episodes.digests() if episodes else np.zeros(0)


def _coarsening(resolved: ResolvedModel) -> list[object]:
    """Return what fixes the events whose probabilities a fit gives. The reading does not."""
    recording = resolved.recording
    grids = recording.common.grids
    steps = [grid.step if grid and grid.reading != "exact" else 0 for grid in grids]
    return [recording.midpoints, steps, [each.time_lower for each in resolved.model.endpoints]]


def _overall_bands(fitted: FittedModel) -> list[Band]:
    rng = np.random.default_rng(fitted.settings.seed)
    draws = posterior_draws(fitted, _REPLICATES)
    return overall_bands(fitted.resolved, fitted.data.fitted, mean_values(fitted), draws, rng)


def _panel(models: Iterable[str], bands: Sequence[Band], time_unit: str | None) -> Panel:
    """Return the models' predictions of one curve, at the times of the first model's band."""
    curve, table = bands[0].curve, bands[0].table
    predicted = {
        model: np.interp(table["time"], band.table["time"], band.table["predicted"])
        for model, band in zip(models, bands, strict=True)
    }
    return Panel(curve.name, curve.axis(time_unit), table, predicted)
