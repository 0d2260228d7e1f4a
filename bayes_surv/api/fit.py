"""A fitted model."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from bayes_surv.analysis.checks.check import Check, check
from bayes_surv.analysis.checks.prior_sensitivity import PriorSensitivity, prior_sensitivity
from bayes_surv.analysis.effects import outcomes
from bayes_surv.analysis.forecasting.calendar import with_calendar
from bayes_surv.analysis.log_densities import with_log_densities
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.analysis.printed_fit import PrintedFit
from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.analysis.summary import summary
from bayes_surv.analysis.trials.effects import TrialEffects
from bayes_surv.analysis.trials.heterogeneity import Heterogeneity, heterogeneity
from bayes_surv.analysis.trials.surrogacy import Surrogacy, surrogacy
from bayes_surv.api.predictions import Predictions
from bayes_surv.components.component import as_level, given
from bayes_surv.core.columns import as_list
from bayes_surv.core.table_result import TableResult
from bayes_surv.data.audit import Audit
from bayes_surv.inference import storage
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.spec.model import Model
from bayes_surv.spec.questions import Reporting

if TYPE_CHECKING:
    from bayes_surv.analysis.loo import Loo
    from bayes_surv.analysis.robustness import Sensitivity


class Fit(Predictions):
    """A model, its data and its posterior draws, as `bs.fit` and `bs.load` return them."""

    @property
    def model(self) -> Model:
        """The model, with the cut points that were taken from the data."""
        return self.fitted.model

    @property
    def idata(self) -> xr.DataTree:
        """The draws, as ArviZ and PyMC take them."""
        return self.fitted.idata

    @property
    def data(self) -> pd.DataFrame:
        """The fitted rows."""
        return (self.fitted.rows or self.fitted.data).given.copy(deep=False)

    @property
    def seed(self) -> int:
        """The seed that gives these draws again."""
        return self.fitted.settings.seed

    def audit(self) -> Audit:
        """Return the counts of the fitted data."""
        return self.fitted.audit

    def summary(self, level: float = 0.95) -> TableResult:
        """Return a DataFrame of the headline parameters, with a forest plot as `.plot()`.

        `mean`, `sd`, `lower` and `upper` are on the parameter's own scale. A coefficient also has
        its hazard ratio (`hr`, the posterior median), that ratio's interval, and P(HR < 1). Its
        `kind` may be "composite", "cause-specific" or "net", and it may hold in one `period`.

        An event that the other can forestall leads with the ratios that can be observed, from a
        fit of it alone: ``composite_<endpoint>`` for a composite, and ``cause_specific_<event>``.
        Its ``beta_`` rows are the joint model's net ratios. The first call makes those lone fits.
        """
        return summary(self.fitted, level)

    def diagnostics(self) -> Diagnostics:
        """Return the convergence verdict, with R-hat and effective sample sizes."""
        return self.fitted.diagnostics

    def check(
        self,
        by: Any = None,
        *,
        follow_up: str | None = None,
        replicates: int = 1000,
        seed: int | None = None,
        progress: bool = True,
    ) -> Check:
        """Replicate the study from the posterior, and compare what can be observed.

        Parameters
        ----------
        by : str, Series, or a list of them, optional
            Groups to check, besides everyone and the clusters. Numbers go into quartiles. Where a
            subject's rows differ, it moves between the groups.
        follow_up : str, optional
            The column with the time at which each subject's observation ended or would have. A
            table from `bs.from_dates` has it by itself.
        replicates : int
            A large study stops after a quarter or more of them, once the rest could change no
            verdict.
        seed : int, optional
            By default it follows from the fit's own.
        progress : bool
        """
        return check(self.fitted, by, follow_up, replicates, seed, progress)

    def heterogeneity(
        self,
        covariate: str,
        values: Sequence[Any] | None = None,
        *,
        level: float = 0.95,
        population: Any = None,
    ) -> Heterogeneity:
        """Return an effect that varies by cluster: in each trial, pooled, and in a new trial.

        Parameters
        ----------
        covariate : str
            A column in a term such as ``(arm | trial)``.
        values : sequence, optional
            The reference and the value to compare with it, unless the column has just two.
        level : float
        population : DataFrame, optional
            The rows to average over, as for `hazard_ratio`.
        """
        level = as_level(level)
        return heterogeneity(TrialEffects.of(self.fitted, covariate, values, population), level)

    def surrogacy(
        self,
        covariate: str,
        values: Sequence[Any] | None = None,
        *,
        level: float = 0.95,
        population: Any = None,
    ) -> Surrogacy:
        """Return how well a trial's effect on the first endpoint predicts that on the terminal one.

        The effect must vary by cluster for both. With ``composite=True`` the surrogate is the
        earlier of the two events.

        Parameters
        ----------
        covariate : str
            A column in a term such as ``(arm | trial)``, in both formulas.
        values : sequence, optional
            The reference and the value to compare with it, unless the column has just two.
        level : float
        population : DataFrame, optional
            The rows to average over; by default the fitted ones.
        """
        level = as_level(level)
        return surrogacy(TrialEffects.of(self.fitted, covariate, values, population), level)

    def prior_sensitivity(self) -> PriorSensitivity:
        """Return how far each result leans on its prior, and what the data did not decide."""
        return prior_sensitivity(self.fitted)

    def loo(
        self,
        unit: str = "subject",
        *,
        cluster: str | None = None,
        executor: Any = None,
        folder: str | Path | None = None,
        progress: bool = True,
    ) -> "Loo":
        """Cross-validate, refitting exactly wherever importance sampling is unreliable.

        Parameters
        ----------
        unit : {"subject", "cluster"}
            Predict a new subject in a known cluster, or a whole new cluster.
        cluster : str, optional
            The column to leave out by, for a model that has no clusters itself.
        executor, folder
            Where refits run and are kept, as for `bs.study`.
        progress : bool
        """
        from bayes_surv.analysis.loo import loo  # imports ArviZ

        return loo(self.fitted, unit, cluster, executor, folder, progress)

    def with_log_likelihood(self) -> xr.DataTree:
        """Return `idata` with the groups that `az.loo` and `az.psense_summary` need.

        `log_likelihood` takes 8 bytes per subject and draw. `log_prior` holds the top-level priors.
        """
        return with_log_densities(self.fitted)

    def save(
        self, path: str | Path, include_data: bool = True, *, keep: str | Iterable[str] = ()
    ) -> Path:
        """Write the fit as one netCDF file. An earlier file stays whole if this fails.

        Parameters
        ----------
        path : str or Path
        include_data : bool
            If False, the file holds no subject's row. It still summarises and predicts.
        keep : str or list of str
            Columns to save besides those that the model uses.
        """
        for outcome in outcomes(self.model):
            outcome.draws(self.fitted)  # The file keeps the lone fits, which need the rows.
        fitted = with_calendar(self.fitted) if include_data else self.fitted
        return storage.save(fitted, path, include_data, as_list(keep))

    def report(
        self,
        path: str | Path,
        *,
        title: str | None = None,
        question: str | None = None,
        effect: str | None = None,
        endpoint: str | None = None,
        as_of: str | dt.date | None = None,
        names: Mapping[str, str | Mapping[str, Any]] | None = None,
        checks: bool | Check = True,
        by: Any = None,
        comparison: TableResult | None = None,
        predictions: Prediction | Iterable[Prediction] = (),
        sensitivity: "Sensitivity | None" = None,
        subgroups: Subgroups | Iterable[Subgroups] = (),
        scores: Scores | None = None,
        figures: str | Path | None = None,
        progress: bool = True,
    ) -> Path:
        """Write one self-contained HTML page, which shows no subject's row.

        Parameters
        ----------
        path : str or Path
            A file of this name is replaced.
        title : str, optional
        question : str, optional
            What the analysis asks, in the words of its reader.
        effect : str, optional
            The covariate of interest. By default, the first in the main endpoint's formula.
        endpoint : str, optional
            The main endpoint. By default, the last.
        as_of : str or date, optional
            The date of the data. A table from `from_dates` has its own.
        names : dict, optional
            For an endpoint or a column, its name on the page, or a dict of any of `name`,
            `unit`, `per` and `levels`. ``{"age": {"name": "Age", "per": 10, "unit": "years"}}``
            gives the ratio for 10 years, and ``{"arm": {"levels": {0: "placebo"}}}`` names a level.
        checks : bool or Check
            Whether to run the checks, or a result of `check` to show instead.
        by : str, Series, or a list of them, optional
            Groups to check, as for `check`.
        comparison, predictions, sensitivity : optional
            Results of `bs.compare`, of this fit's predictions and of `bs.sensitivity` to include.
        subgroups, scores : optional
            Results of `bs.subgroups`, and one of this fit's `score`.
        figures : str or Path, optional
            A folder that also gets each figure as an SVG file.
        progress : bool
        """
        from bayes_surv.report.one_fit import write_report

        about = given(question=question, effect=effect, endpoint=endpoint, as_of=as_of, names=names)
        return write_report(
            self.fitted,
            path,
            title=title,
            asked=Reporting.of(about),
            checks=checks,
            by=by,
            comparison=comparison,
            predictions=predictions,
            sensitivity=sensitivity,
            subgroups=subgroups,
            scores=scores,
            figures=figures,
            progress=progress,
        )

    def __repr__(self) -> str:
        return PrintedFit(self.fitted).text

    def _repr_html_(self) -> str:
        return PrintedFit(self.fitted).html
