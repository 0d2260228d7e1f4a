"""The methods of a fit that predict, contrast, forecast and score."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from bayes_surv.analysis.forecasting.forecast import forecast
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction import predict
from bayes_surv.analysis.prediction.cohort_trace import CohortTrace, cohort_trace
from bayes_surv.analysis.prediction.contrast import contrast
from bayes_surv.analysis.prediction.hazard_ratio import hazard_ratio
from bayes_surv.analysis.prediction.request import PredictionOptions, Request
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.scores import Scores, score
from bayes_surv.analysis.prediction.values import Valuation
from bayes_surv.api.partitions import also_by_partition
from bayes_surv.components.component import given
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec.recurrence import refuse_recurrent


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """Predictions for new rows. They share one calling convention.

    `new` is a table with the model's covariates. A row whose cluster is known uses that cluster's
    effects. One that names an unseen cluster gets the interval for one new cluster, and one that
    names none that of the population's mean; ``new_cluster="predictive"`` or ``"population"`` gives
    both kinds the one or the other. Times are in the model's unit.
    `endpoint` is an endpoint's name or "event-free", and by default the terminal endpoint.
    A composite's name means the earlier of the two events, and "progression" the first by itself.
    Each method also takes `level` (0.95), `progress`, and `draws`: how many posterior draws to use,
    by default all, or 400 for a trace and for over 1,000 rows that need an integral or a search.
    An invalid row is refused; with ``invalid="flag"`` it gets missing numbers and its reason.
    `waning` takes a `Waning`. `paths` gives covariates their future values, by column and then by
    the time after the landmark, as in ``{"price": {0: 10, 6: 12}}``; otherwise the last is held.
    A row from `from_dates` whose landmark is its `follow_up` meets the calendar: the recent level,
    the season and shocks that all share. ``calendar=False`` makes all months alike.
    `hazard_ratio` is a number or a `Prior` that multiplies every fitted hazard, or a dict of these
    by endpoint. A contrast, a trace and a `Waning` take "hazard_ratio" in place of a covariate.
    If the model has `subject` and `start`, so may `new`, and the result then has a row a subject.
    A Dask DataFrame as `new` is scored partition by partition, and `table` is then one too.
    """

    fitted: FittedModel

    @also_by_partition
    def survival(
        self,
        new: Any,
        times: Any,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return S(t) = P(T > t). That of a non-terminal endpoint by itself is hypothetical."""
        return predict.curve(self._ask(new, options), "Survival", times, endpoint)

    @also_by_partition
    def hazard(
        self,
        new: Any,
        times: Any,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return h(t) = -d log S(t) / dt, in events per unit of time."""
        return predict.curve(self._ask(new, options), "Hazard", times, endpoint)

    @also_by_partition
    def cumulative_hazard(
        self,
        new: Any,
        times: Any,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return H(t) = -log S(t)."""
        return predict.curve(self._ask(new, options), "Cumulative hazard", times, endpoint)

    @also_by_partition
    def restricted_mean(
        self,
        new: Any,
        times: Any,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return E[min(T, t)], the integral of S from 0 to each of `times`, in units of time."""
        return predict.restricted_mean(self._ask(new, options), times, endpoint)

    @also_by_partition
    def quantile(
        self,
        new: Any,
        probabilities: Any = 0.5,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return the time t with S(t) = 1 - p for each probability p.

        The estimate is the posterior `median`. A time that is never reached is infinite, and is
        printed as "not reached"; `not_reached` is the share of such draws.
        """
        return predict.quantile(self._ask(new, options), probabilities, endpoint)

    @also_by_partition
    def cumulative_incidence(
        self,
        new: Any,
        times: Any,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return P(T1 <= t, T1 < T2): the first endpoint's by default, or the named one's."""
        return predict.incidence(self._ask(new, options), times, endpoint)

    @also_by_partition
    def joint_survival(
        self, new: Any, first: Any, second: Any, **options: Unpack[PredictionOptions]
    ) -> Prediction:
        """Return P(T1 > s, T2 > t) for every s in `first` and t in `second`."""
        return predict.joint_survival(self._ask(new, options), first, second)

    @also_by_partition
    def occupancy(self, new: Any, times: Any, **options: Unpack[PredictionOptions]) -> Prediction:
        """Return the probability of each state: event-free, after the first event, or terminal.

        The last two states are named after their endpoints. The three sum to 1 in every draw.
        """
        return predict.occupancy(self._ask(new, options), times)

    @also_by_partition
    def cured_share(
        self, new: Any, endpoint: str | None = None, **options: Unpack[PredictionOptions]
    ) -> Prediction:
        """Return the share who never have the event, by default of the last endpoint with a cure.

        With a life table, the cured still meet the general population's hazard.
        """
        return predict.cured_share(self._ask(new, options), endpoint)

    @also_by_partition
    def risk(
        self,
        new: Any,
        landmark: Any,
        window: Any,
        *,
        history: bool = True,
        endpoint: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return P(T2 <= landmark + window | T2 > landmark, the history).

        Parameters
        ----------
        new : DataFrame
            With the first endpoint's time and event columns, which are read as of the landmark.
            A row that shows the terminal event at or before its landmark is flagged, with no risk.
        landmark : float, str or array
            One time for all rows, a column such as each customer's tenure, or one time per row.
        window : float or sequence of float
        history : bool
            If False, the first endpoint is ignored, and its columns are not needed.
        endpoint : str, optional
            Another event than the terminal one. If the other can hide it, as with competing
            risks, the risk is that it comes within the window, and comes first.
        **options
        """
        return predict.risk(self._ask(new, options), landmark, window, history, endpoint)

    @also_by_partition
    def lifetime_value(
        self,
        new: Any,
        horizon: Any,
        value: Any = 1.0,
        discount: float = 0.0,
        *,
        landmark: Any = None,
        per: float | str | None = None,
        by: str | Sequence[str] | None = None,
        event_cost: Any = None,
        value_unit: str | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return the integral over the horizon of exp(-discount t) * sum of value * P(state at t).

        Parameters
        ----------
        new : DataFrame
        horizon : float
            How far ahead to count, from the landmark.
        value : float, str, Prior or dict
            The value per unit of time until the terminal event: a number, a column or a `Prior`, or
            a dict with one of these for "event-free" and one for the first event's name. A prior
            gives one value in each posterior draw, which all rows share. A `ValueTable` changes
            with age or time.
        discount : float
            A continuous rate per unit of time: 8% a year is ``log(1.08) / 12`` in months.
        landmark : float, str or array, optional
            Count from here, given the history as `risk` reads it. The default is from the start.
            A row that shows the terminal event at or before its landmark is worth 0.
        per : float or str, optional
            The length of time to which `value` and `discount` refer, if not the model's unit: a
            number of those units, or a name. With "year", a value of 1 gives life-years. With
            "renewal", `value` is the amount for each row's whole term.
        value_unit : str, optional
            What the result is in, such as "QALYs" or "EUR", for its label and a report.
        by : str or list of str, optional
            In place of a line for each row, give one for each level of these columns: the mean
            value of its subjects who had not ended.
        event_cost : float, str or Prior, optional
            What each recurrent event takes off the value, discounted from when it comes.
        **options

        Returns
        -------
        Prediction
            Its `total` is the portfolio's value. `beyond_follow_up` in its table is the share of
            the horizon that lies beyond the longest follow-up, and `extrapolated_share` that of
            the value.
        """
        valuation = Valuation.of(self.fitted, value, discount, per, event_cost, value_unit)
        return predict.lifetime_value(self._ask(new, options), horizon, valuation, landmark, by)

    @also_by_partition
    def mean_cumulative(
        self, new: Any, times: Any, *, landmark: Any = None, **options: Unpack[PredictionOptions]
    ) -> Prediction:
        """Return each subject's expected number of recurrences by `times`, allowing for death.

        With a `landmark`, the times count from there, given the subject's own rows until then.
        """
        return predict.mean_cumulative(self._ask(new, options), times, landmark)

    @also_by_partition
    def expected_events(
        self, new: Any, times: Any, *, landmark: Any = None, **options: Unpack[PredictionOptions]
    ) -> Prediction:
        """Return the expected number of rows with each event, in periods that end at `times`.

        The periods count from the `landmark`, as for `lifetime_value`.
        """
        return predict.expected_events(self._ask(new, options), times, landmark)

    def contrast(
        self,
        covariate: str,
        values: Sequence[Any],
        times: Any = None,
        *,
        population: Any = None,
        by: str | Sequence[str] | None = None,
        quantity: str = "survival",
        endpoint: str | None = None,
        value: Any = None,
        discount: float | None = None,
        per: float | str | None = None,
        event_cost: Any = None,
        value_unit: str | None = None,
        landmark: Any = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return standardised differences between values of one covariate.

        Parameters
        ----------
        covariate : str
            The column to set, for every row, to each of `values` in turn.
        values : sequence
            The first is the reference. Each may be a path, as in ``{0: 10, 6: 12}``, and ``{}``
            leaves every row its own value.
        times : float or sequence of float
        population : DataFrame, optional
            The rows to average over; by default the fitted ones.
        by : str or list of str, optional
            Average within each level of these columns.
        quantity : {"survival", "risk", "restricted_mean", "lifetime_value", "cured"}
            The risk of a non-terminal event is its cumulative incidence, and "cumulative_incidence"
            means "risk". For the two sums, `times` are horizons. The cured share takes none.
            Recurrent events also have "mean_cumulative", and "rate_while_alive": their mean number
            over the mean time alive.
        endpoint : str, optional
        value, discount, per, event_cost, value_unit : optional
            For "lifetime_value", as in that method. By default time is worth 1 and not discounted.
        landmark : float, str or array, optional
            Set the covariate from here on, and count from here, given each row's history. The
            default is the start, or under delayed entry each row's entry.
        **options

        Returns
        -------
        Prediction
            `p_above_0` is the probability of a gain. A sum over time has `extrapolated_share`, the
            part of the mean difference that arises past the follow-up. A lifetime value has a line
            for the `state` "total", which `total` repeats, and with two states one for each.
        """
        terms = given(
            value=value, discount=discount, per=per, event_cost=event_cost, value_unit=value_unit
        )
        return contrast(
            self.fitted,
            covariate,
            values,
            times,
            population,
            quantity,
            endpoint,
            terms,
            landmark,
            by,
            **options,
        )

    def cohort_trace(
        self,
        covariate: str | None = None,
        values: Sequence[Any] | None = None,
        *,
        cycle: float | str,
        horizon: Any,
        population: Any = None,
        **options: Unpack[PredictionOptions],
    ) -> CohortTrace:
        """Return the share of a population in each state, by arm, cycle and posterior draw.

        The shares are those of `occupancy`, averaged as in `contrast`, and sum to 1 in every draw.

        Parameters
        ----------
        covariate : str, optional
            The column to set, for every row, to each of `values` in turn. Without it, the
            population is taken as it is.
        values : sequence, optional
            Each may be a path, as for `contrast`.
        cycle : float or str
            A cycle's length in the model's unit, or a name such as "month".
        horizon : float
            The cycles start at time 0, and go on until one starts at or after this time.
        population : DataFrame, optional
            The rows to average over; by default the fitted ones.
        **options

        Returns
        -------
        CohortTrace
            `table` has a line for each draw, arm, cycle and state, and `write` saves it.
        """
        return cohort_trace(self.fitted, covariate, values, cycle, horizon, population, **options)

    def hazard_ratio(
        self,
        covariate: str,
        values: Sequence[Any],
        times: Any = None,
        endpoint: str | None = None,
        *,
        population: Any = None,
        by: str | Sequence[str] | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Prediction:
        """Return h(t | covariate = value) / h(t | covariate = the first value).

        Each row is compared with itself, in its own cluster. The log ratios are averaged over the
        rows; where they differ by a row's own risk, as for event-free survival, they are weighted
        by its chance of the event at that time.

        Parameters
        ----------
        covariate : str
        values : sequence
            The first is the reference. Many values of a numeric covariate trace its curve.
        times : float or sequence of float, optional
            Without them, the log ratio is averaged over the events of the follow-up.
        endpoint : str, optional
            An endpoint's name or "event-free". An illness-death model also takes
            ``<terminal>_before`` and ``<terminal>_after``, whose times are on its clock.
        population : DataFrame, optional
            The rows to average over; by default the fitted ones.
        by : str or list of str, optional
            Average within each level of these columns.
        **options
        """
        return hazard_ratio(
            self.fitted, covariate, values, times, endpoint, population, by, **options
        )

    def forecast(
        self,
        new: Any,
        periods: int = 12,
        *,
        period: str | float | None = None,
        as_of: str | dt.date | None = None,
        landmark: Any = None,
        by: str | Sequence[str] | None = None,
        value: Any = None,
        per: float | str | None = None,
        arrivals: Any = None,
        target: int | None = None,
        exact: bool = False,
        **options: Unpack[PredictionOptions],
    ) -> Forecast:
        """Return the events, the active subjects and the revenue of each coming period.

        The expected events of a period (a, b] are the sum over the active subjects of
        P(a < T <= b | the subject's history). Each posterior draw also gets one simulated future,
        from which come the intervals for the counts that will be seen.

        Parameters
        ----------
        new : DataFrame
            The subjects as they stand. Those who have left are counted in the notes.
        periods : int
            How many periods to forecast.
        period : str or float, optional
            For a table from `from_dates` or `from_changes`, the calendar's "month" (the default),
            "day", "week", "quarter" or "year". Otherwise the periods are numbered, and this is
            their length: a unit's name, or a number of the model's units. It is then by default
            a month, or the model's unit if that is longer or has no name.
        as_of : str or date, optional
            The last day that counts as known; by default the table's own as-of date.
        landmark : float, str or array, optional
            Each row's present time, as for `risk`, which makes the periods numbered. For a table
            without dates, the default is the terminal endpoint's column of times.
        by : str or list of str, optional
            The columns that make segments. A subject stays in the one that it is in at the start.
        value, per : optional
            The revenue per unit of time, as for `lifetime_value`, but not discounted.
        arrivals : bool, int, list or DataFrame, optional
            New subjects. True forecasts them from those so far. Or state how many come in every
            period, or in each. A table has a `period` or a start date, any `count`, and any of the
            model's columns. What it does not state is as among those of the last three months.
        target : int, optional
            The number of subjects in all, those of `new` included, at which arrivals stop.
        exact : bool
            Work out every subject under every draw. By default, the draws share out a large base.
        **options
            With dates, the keys of `paths` may be dates too. A column that `value` names follows
            its path. Rows that name no cluster count as one new cluster. `draws` is 1,000.

        Returns
        -------
        Forecast
            Its `contrast` sets it against another scenario, `date_of` tells when a number of events
            will have come, and `capacity` whether there will be room.
        """
        terms = {"by": by, "value": value, "per": per}
        refuse_recurrent(self.fitted.model, "A forecast", "fit.expected_events")
        asked = (periods, period, as_of, landmark, exact, arrivals, target)
        return forecast(self.fitted, new, *asked, **terms, **options)

    def score(
        self,
        new: Any = None,
        landmark: Any = 0,
        window: float | None = None,
        *,
        by: str | Sequence[str] | None = None,
        folds: int | None = None,
        executor: Any = None,
        folder: str | Path | None = None,
        **options: Unpack[PredictionOptions],
    ) -> Scores:
        """Score `risk` on held-out rows that have their outcomes, or by cross-validation.

        The censoring-weighted scores of discrimination and calibration are given with and without
        the history, beside those of a Kaplan-Meier forecast. The plot shows the calibration.

        Parameters
        ----------
        new : DataFrame, optional
            Without it, each fold of the fitted subjects is predicted by a refit to the others.
        landmark : float, list, str or array
            One time for all rows, a list of such times, a column such as each customer's tenure on
            an earlier date, or one time per row.
        window : float
        by : str or list of str, optional
            Score within each segment of these columns.
        folds : int, optional
            By default 10.
        executor, folder
            Where the refits run and are kept, as for `bs.study`.
        **options
        """
        refuse_recurrent(self.fitted.model, "Scoring", "fit.loo")
        return score(self.fitted, new, landmark, window, by, folds, executor, folder, **options)

    def _ask(self, new: Any, options: PredictionOptions) -> Request:
        return Request.of(self.fitted, new, **options)
