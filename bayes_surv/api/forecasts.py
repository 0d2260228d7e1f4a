"""The methods of a fit that are about what will be seen: forecasts, and their scores."""

import datetime as dt
from collections.abc import Sequence
from typing import Any, Unpack

from bayes_surv.analysis.forecasting.forecast import forecast
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction.scores import Scores, score
from bayes_surv.api.predictions import Options, Predictions


class Forecasts(Predictions):
    """Forecasts for new rows, and their scores. They take the options of every prediction."""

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
        exact: bool = False,
        **options: Unpack[Options],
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
        exact : bool
            Work out every subject under every draw. By default, the draws share out a large base.
        **options
            With dates, the keys of `paths` may be dates too. A column that `value` names follows
            its path. Rows that name no cluster count as one new cluster.

        Returns
        -------
        Forecast
            Its `contrast` sets it against another scenario.
        """
        terms = {"by": by, "value": value, "per": per}
        return forecast(
            self.fitted, new, periods, period, as_of, landmark, exact, **terms, **options
        )

    def score(
        self,
        new: Any,
        landmark: Any,
        window: float,
        *,
        by: str | Sequence[str] | None = None,
        **options: Unpack[Options],
    ) -> Scores:
        """Score `risk` on held-out rows that have their outcomes.

        The censoring-weighted Brier score, AUC, concordance and lift are given with and without the
        history, beside those of a Kaplan-Meier forecast. The plot shows the calibration.

        Parameters
        ----------
        new : DataFrame
        landmark : float, str or array
            One time for all rows, a column such as each customer's tenure on an earlier date, or
            one time per row.
        window : float
        by : str or list of str, optional
            Score within each segment of these columns.
        **options
        """
        return score(self.fitted, new, landmark, window, by, **options)
