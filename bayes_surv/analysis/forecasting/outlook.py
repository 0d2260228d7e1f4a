"""The forecasts, scores and backtest of a run."""

from dataclasses import dataclass, field

import pandas as pd

from bayes_surv.analysis.forecasting.backtested import Backtest
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.core.tidy import stacked


@dataclass(frozen=True, eq=False)
class Outlook:
    """What a run says of the future, and of how well its models foretell it.

    `forecasts` and `scores` are by model. `scenarios` are by model and then by their own name, and
    each is a contrast with that model's forecast. `previous` is as in `Run`.
    """

    forecasts: dict[str, Forecast] = field(default_factory=dict)
    scenarios: dict[str, dict[str, Forecast]] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    backtest: Backtest | None = None
    previous: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables by the stem of their files."""
        tables = {f"{name}.forecast-previous": table for name, table in self.previous.items()}
        for name, forecast in self.forecasts.items():
            parts = {"forecast": forecast.table, "forecast-total": forecast.total}
            if forecast.periods.dated:  # A later run reads this one.
                parts["forecast-overall"] = forecast.overall.assign(
                    as_of=str(forecast.periods.as_of)
                )
            elif forecast.segments.stated:
                parts["forecast-overall"] = forecast.overall
            if forecast.new:
                parts |= {"forecast-old": forecast.old.table, "forecast-new": forecast.new.table}
            if contrasts := self.scenarios.get(name, {}).items():
                parts["scenarios"] = stacked({key: one.table for key, one in contrasts}, "scenario")
                totals = {key: one.total for key, one in contrasts}
                parts["scenarios-total"] = stacked(totals, "scenario")
            tables |= {f"{name}.{stem}": table for stem, table in parts.items()}
        for name, scores in self.scores.items():
            tables[f"{name}.scores"] = scores.table
            tables[f"{name}.score-differences"] = scores.differences
            tables[f"{name}.calibration"] = scores.calibration
        if tested := self.backtest:
            tables["backtest"] = tested.table
            for part in ("accuracy", "counts", "scores", "differences", "calibration"):
                tables[f"backtest-{part}"] = getattr(tested, part)
            if len(tested.counts) > len(tested.overall):
                tables["backtest-segment-scores"] = tested.segment_scores
        return tables
