"""Forecasts by period and segment, and how the models did on earlier dates."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bayes_surv.analysis.forecasting.backtested import Backtest
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ACTIVE as ACTIVE
from bayes_surv.analysis.forecasting.totals import ARRIVALS as ARRIVALS
from bayes_surv.analysis.forecasting.totals import REVENUE as REVENUE
from bayes_surv.core.limits import concealed
from bayes_surv.core.wording import upper_first
from bayes_surv.plots.style import axes, literal, wrapped
from bayes_surv.report.names import Names
from bayes_surv.report.wording import records


def headings(result: Forecast, names: Names) -> dict[str, str]:
    """Return the page's name for each of a forecast's quantities."""
    return {
        quantity: "Active at the end" if quantity == ACTIVE else upper_first(names.of(quantity))
        for quantity in result.total["quantity"]
    }


def segments(result: Forecast, names: Names) -> Iterator[tuple[int, str, list[dict[str, Any]]]]:
    """Yield each segment that may be shown: its position, its name, and its totals."""
    labels, width = result.segments.labels, len(result.total)
    for i in labels.index[(result.subjects.to_numpy() > 0) & ~concealed(result.subjects)]:
        name = ", ".join(map(names.level, labels.columns, labels.loc[i]))
        yield i, name, records(result.segment_totals.iloc[i * width : (i + 1) * width])


def held(tested: Backtest, model: str) -> pd.Series:
    """Tell for each of a model's intervals for leavers whether it held the actual count."""
    counts = tested.overall
    of_leavers = (counts["model"] == model) & counts["quantity"].isin(tested.endings)
    return counts.loc[of_leavers, "inside"].dropna()


def smallest_calibration_group(tested: Backtest) -> int:
    """Return the least number of subjects in a group of like risk, on the latest date."""
    groups = tested.calibration
    return groups.loc[groups["as_of"] == tested.table["as_of"].iloc[-1], "subjects"].min()


def plot(result: Forecast, quantity: str, heading: str) -> None:
    """Draw one quantity, over all segments."""
    ax = result.plot(axes(None, (5.4, 3.6)), quantity, overall=True)
    ax.set_ylabel(literal(wrapped(heading, 30)))
