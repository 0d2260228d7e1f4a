"""Everything that the report says about one fit, computed once for the page and the CSV files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_surv.analysis.checks.check import Check, check
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.checks.prior_sensitivity import PriorSensitivity, prior_sensitivity
from bayes_surv.analysis.checks.remedies import Remedy
from bayes_surv.analysis.summary import summary
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.table_result import TableResult
from bayes_surv.core.tidy import stacked_by_kind
from bayes_surv.inference.draws import by_element
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.model.composition import baseline_margin
from bayes_surv.report.focus import Focus
from bayes_surv.report.groups import group_ratios
from bayes_surv.report.names import Names, page_references
from bayes_surv.report.privacy import Privacy
from bayes_surv.report.ratios import (
    longest_time,
    median_and_limits,
    ratios_along,
    ratios_over_time,
    rows_of,
    with_time_ratios,
)
from bayes_surv.report.trials import AcrossTrials, across_trials
from bayes_surv.spec.model import Model
from bayes_surv.spec.python_source import source
from bayes_surv.spec.questions import Reporting
from bayes_surv.spec.toml_source import toml_source

_NEEDS_DATA = "The checks and the observed curves need the data, and it was saved without them."
_LEVEL = 0.95
_REPLICATES = 1000
_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class RefinementSteps:
    """How a refinement led from the `stated` model to a fit. `table` is that of `Refinement`."""

    stated: "Findings"
    table: pd.DataFrame
    capped: bool

    @property
    def changes(self) -> list[str]:
        """The changes that were kept, in words."""
        return self.table.loc[self.table["kept"], "change"].tolist()[1:]


@dataclass(frozen=True, eq=False)
class Findings:
    """A fit with its results. Where `check` or `priors` is text, it says why there is none.

    The fields hold everything. The page takes the `shown_` ones, which leave out small groups.
    A refined fit has its `steps`. `in_file` is the model's name in an analysis file, if changed
    models are to be written for that file, and not in Python. `asked` is what the analyst
    wants the page to be about, and to call things. `compared` holds the covariate and the
    reference of each contrast on the page.
    """

    name: str
    fitted: FittedModel
    summary: TableResult
    check: Check | str
    priors: PriorSensitivity | str
    frailties: pd.DataFrame
    baselines: pd.DataFrame
    steps: RefinementSteps | None = None
    in_file: str = ""
    asked: Reporting = field(default_factory=Reporting)
    compared: Sequence[tuple[str, object]] = ()

    @classmethod
    def of(
        cls,
        name: str,
        fitted: FittedModel,
        checks: bool | Check = False,
        by: Any = None,
        progress: bool = False,
    ) -> Self:
        """Compute the results. `checks` says whether to check, or is a finished check."""
        return cls(
            name,
            fitted,
            summary(fitted, _LEVEL),
            checks if isinstance(checks, Check) else _check(fitted, checks, by, progress),
            _priors(fitted),
            _frailties(fitted),
            _baselines(fitted),
        )

    def as_asked(self, asked: Reporting, compared: Sequence[tuple[str, object]] = ()) -> Self:
        """Return the findings, and those of a stated model, in the analyst's words."""
        steps = self.steps
        if steps is not None:
            steps = replace(steps, stated=replace(steps.stated, asked=asked, compared=compared))
        return replace(self, asked=asked, compared=compared, steps=steps)

    def file_name(self, figure: str) -> str:
        """Return the stem of the file of one of this fit's figures."""
        return f"{self.name}.{figure}" if self.name else figure

    @cached_property
    def names(self) -> Names:
        """What the page calls endpoints, columns and levels."""
        resolved = self.fitted.resolved
        return Names(resolved, self.asked.names, page_references(resolved, self.compared))

    @cached_property
    def focus(self) -> Focus:
        """What the page says first of this fit."""
        try:
            return Focus.of(self.model, self.asked)
        except ModelError:  # Only the leading model has to have what was asked for.
            return Focus.of(self.model, Reporting())

    @property
    def main_event(self) -> str:
        """The page's name for the main endpoint."""
        return self.names.of(self.model.endpoints[self.focus.endpoint].name)

    @property
    def model(self) -> Model:
        """The model as it was fitted."""
        return self.fitted.model

    @property
    def converged(self) -> bool:
        """Whether the fit passed the convergence verdict."""
        return self.fitted.diagnostics.passed

    @property
    def refined(self) -> bool:
        """Whether a refinement changed the stated model."""
        return bool(self.steps and self.steps.changes)

    @property
    def with_stated(self) -> list["Findings"]:
        """These findings, and those of the stated model if that is another."""
        return [self, self.steps.stated] if self.steps and self.refined else [self]

    @property
    def may_show_code(self) -> bool:
        """Whether the code of neither this model nor the stated one names a small group."""
        return all(found.privacy.may_show_code for found in self.with_stated)

    @property
    def sound(self) -> bool:
        """Whether the fit converged, and failed no check."""
        return self.converged and (isinstance(self.check, str) or self.check.passed)

    @cached_property
    def privacy(self) -> Privacy:
        """What the page may show of this fit."""
        return Privacy(self.fitted)

    @cached_property
    def shown_summary(self) -> pd.DataFrame:
        """The summary, with any time ratios in the columns of the hazard ratios.

        Ratios are in the page's direction, and per the step that the analyst stated.
        """
        table = self.names.rescaled(with_time_ratios(self.summary), ["hr", "odds_ratio"])
        return table[~table.index.isin(self.privacy.hidden_parameters)]

    @cached_property
    def shown_priors(self) -> PriorSensitivity | str:
        """The prior sensitivity."""
        if isinstance(self.priors, str):
            return self.priors
        table = self.priors.table
        hidden = table["parameter"].isin(self.privacy.hidden_parameters)
        return replace(self.priors, table=table[~hidden], scope=())

    @cached_property
    def ratios(self) -> pd.DataFrame:
        """The ratios to show, with what `ratio_rows` says of them.

        `name` and `phrase` are a term's `Words`. `caution` says why not to rely on it, if at all.
        """
        table = self.shown_summary.join(self.privacy.ratio_rows, how="inner")
        table = table[(table["period"] == "") & ~table["basis"]]
        rows = list(table.itertuples())
        return table.assign(
            name=[self.term(row.term) + " (average)" * row.varies for row in rows],
            phrase=[
                f"at {row.term}" if row.curve else self.names.words(row.term).phrase for row in rows
            ],
            caution=list(map(self._caution, rows)),
        )

    def _caution(self, ratio: Any) -> str:
        if self.converged and not ratio.converged:
            return "Its own fit did not converge."
        results = rows_of(self.touched, ratio.outcome)
        # A point on a curve rests on all the curve's columns.
        on_curve = results["term"].str.startswith(ratio.curve) & bool(ratio.curve)
        return " ".join(results.loc[on_curve | (results["term"] == ratio.column), "why"].unique())

    @cached_property
    def touched(self) -> pd.DataFrame:
        """The results that a failed check touches. These may name small groups."""
        if isinstance(self.check, str):
            return pd.DataFrame(columns=["endpoint", "kind", "term", "why"], dtype=str)
        return self.check.results.query("verdict == 'touched'")

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """Each effect that changes with time, by period."""
        return ratios_over_time(self.fitted)

    @cached_property
    def shown_over_time(self) -> pd.DataFrame:
        """Each effect by period, in the page's direction and per the analyst's step."""
        return self.names.rescaled(self.over_time, ["hr"])

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The hazard ratio of each group in a term such as ``(1 | site)``."""
        return group_ratios(self.fitted)

    @cached_property
    def along(self) -> pd.DataFrame:
        """Each spline's hazard ratio along its covariate."""
        return ratios_along(self.fitted)

    @cached_property
    def trials(self) -> list[AcrossTrials]:
        """Heterogeneity and surrogacy, for the effects that vary by cluster."""
        return list(across_trials(self.fitted, _LEVEL, self.names.references))

    @cached_property
    def shown_trials(self) -> list[AcrossTrials]:
        """The results across trials that compare no small group, under the page's names."""
        large = (one for one in self.trials if self.privacy.may_name(one.covariate, one.values))
        return [across.named(self.names) for across in large]

    def elements(self, role: str = "", symbol: str = "") -> list[str]:
        """Return the summary's names for the parameters that have a `role`, or a `symbol`."""
        posterior = self.fitted.posterior
        names: list[str] = []
        for name, parameter in self.model.parameters.items():
            if parameter.role == role if role else parameter.symbol == symbol:
                names += by_element(posterior[[name]]) if name in posterior else [name]
        return names

    def code(self, model: Model) -> str:
        """Return what makes a model, in Python or in the analysis file."""
        return toml_source(model, self.in_file) if self.in_file else source(model)

    def remedy(self, code: str) -> Remedy | None:
        """Return the remedy that has this `code` in the check's table."""
        assert isinstance(self.check, Check)
        return next((remedy for remedy in self.check.remedies if remedy.code == code), None)

    def term(self, label: str) -> str:
        """Return a term as a figure names it."""
        return self.privacy.conceal(self.names.words(label).name)

    def reword(self, text: str) -> str:
        """Return text about this fit with no small group, and progression under its own name."""
        for found in self.with_stated:
            text = found.privacy.conceal(text)
        model = self.model
        first = model.first
        if first.composite:
            parameters = model.parameters.values()
            kinds = "|".join(one.symbol for one in parameters if one.endpoint == first.name)
            raw = rf"(?:\b|(?<=_))({kinds})_{re.escape(first.name)}(?!\w)"
            text = re.sub(raw, rf"\1_{model.labels[0]}", text)
            if "effect_correlation[" in text:
                in_pair = rf"(?:(?<=\[)|(?<= with )){re.escape(first.name)}: "
                text = re.sub(in_pair, f"{model.labels[0]}: ", text)
        return text

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables behind the page, in full and by name. These do name small groups."""
        tables = {
            "summary": self.summary.table,
            "diagnostics": self.fitted.diagnostics.table,
            "counts": self.fitted.audit.table,
            "frailties": self.frailties,
            "groups": self.groups.drop(columns="large", errors="ignore"),
            "baselines": self.baselines,
            "effects-over-time": self.over_time,
            "effects-along": self.along,
        }
        if by_contrast := {across.effects.contrast: across.tables for across in self.trials}:
            tables |= stacked_by_kind(by_contrast, "contrast")
        if self.steps is not None:
            tables["refinement"] = self.steps.table
        if self.steps and self.refined:
            tables["stated-summary"] = self.steps.stated.summary.table
        if isinstance(self.check, Check):
            remedies = map(self.remedy, self.check.table["remedy"])
            codes = [self.code(remedy.model) if remedy else "" for remedy in remedies]
            tables["checks"] = self.check.table.assign(remedy=codes)
            tables["check-results"] = self.check.results
            tables["check-curves"] = self.check.curves
            tables["hazard-ratios"] = self.check.hazard_ratios
        if isinstance(self.priors, PriorSensitivity):
            tables["prior-sensitivity"] = self.priors.table
        return {name: table for name, table in tables.items() if len(table)}


def starting_steps(steps: pd.DataFrame) -> list[int]:
    """Return the step whose model each later one changed. The steps of a round share it."""
    kept = steps[steps["kept"]].set_index("step")["elpd"]
    before = (steps["elpd"] - steps["gain"]).iloc[1:]
    return [int((kept - elpd).abs().idxmin()) for elpd in before]


def tried_in_vain(steps: pd.DataFrame) -> list[str]:
    """Return the changes that a refinement tried after the last one that it kept."""
    return steps["change"].tolist()[np.flatnonzero(steps["kept"])[-1] + 1 :]


def _check(fitted: FittedModel, wanted: bool, by: Any, progress: bool) -> Check | str:
    if fitted.rows is None:
        return _NEEDS_DATA
    if not wanted:
        return "The checks were switched off."
    groupings(fitted, by)  # A mistake in `by` is an error, and no footnote for the page.
    try:
        return check(fitted, by, None, _REPLICATES, None, progress)
    except DataError as error:
        return str(error)


def _priors(fitted: FittedModel) -> PriorSensitivity | str:
    if fitted.rows is None:
        return _NEEDS_DATA
    try:
        return prior_sensitivity(fitted)
    except ValueError as error:  # ArviZ refuses weights that do not vary, as from a stuck chain.
        return f"Power scaling is not possible for this fit ({error})."


def _frailties(fitted: FittedModel) -> pd.DataFrame:
    if "frailty" not in fitted.model.parameters:
        return pd.DataFrame()
    limits = median_and_limits(fitted.values()["frailty"])
    return pd.DataFrame({"cluster": fitted.resolved.clusters, **limits})


def _baselines(fitted: FittedModel) -> pd.DataFrame:
    values = fitted.values(_DRAWS)
    tables = []
    for k, label in enumerate(fitted.model.hazard_labels):
        end = longest_time(fitted, k)
        strata = fitted.resolved.strata[k] or ("",)
        margins = [baseline_margin(fitted.model, k, values, i) for i in range(len(strata))]
        # Both sides of each break, so that a jump is drawn as one; and never 0, where a hazard
        # may be infinite.
        breaks = np.outer(margins[0].breaks(end), [1, 1 + 1e-9]).ravel()
        times = np.union1d(np.linspace(end / 500, end, 80), breaks)
        times = times[(times >= end / 500) & (times <= end)]
        for stratum, margin in zip(strata, margins, strict=True):
            limits = median_and_limits(np.exp(margin.at(times).log_rate()))
            labels = {"endpoint": label, "stratum": stratum, "time": times}
            tables.append(pd.DataFrame(labels | limits))
    return pd.concat(tables, ignore_index=True)
