"""Predictions, as averages and spreads over the rows. No row is shown by itself."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.plots.predictions import plot_curves
from bayes_surv.report.blocks import Block, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.privacy import SMALL_GROUP, Privacy
from bayes_surv.report.wording import counted, interval

_LIMITS = ["mean", "lower", "upper"]
# With fewer rows, those beyond the 10th or the 90th percentile are a small group.
_LEAST_FOR_SPREAD = 10 * SMALLEST_GROUP
_CONTRAST = re.compile(r"(?s)(.*?): difference from (.*?) = (.*)")
_RATIO = re.compile(r"(?s)(Hazard ratio for .*?), against (.*?) = (.*)")


def totals(results: Sequence[Prediction], model: str) -> Iterator[Block]:
    """Give the total of each lifetime value, which is what its reader came for."""
    for result in results:
        if "horizon" in result.table and len(result.counted) >= SMALLEST_GROUP:
            total = interval(*result.total[_LIMITS].iloc[0]) + (f", by {model}" if model else "")
            yield Text(
                f"The total over {counted(len(result.counted), 'row')} is {total}. "
                "The section on predictions gives the horizon, the value and the discount.",
                lead=f"{result.label}.",
            )


def prediction(result: Prediction, number: int, privacy: Privacy) -> Iterator[Block]:
    """Summarise a prediction, which is the page's `number`th."""
    total = result.total
    per_row = "row" in result.table
    rows = len(result.counted) // len(total)
    lead = f"{result.label}."
    ratio = _RATIO.fullmatch(result.label)
    if contrast := ratio or _CONTRAST.fullmatch(result.label):
        quantity, covariate, reference = contrast.groups()
        if not privacy.may_name(covariate, [reference, *total["value"]]):
            text = f"Not shown: a value of {covariate} stands for {SMALL_GROUP}."
            yield Text(
                text, "aside", f"{quantity}{',' if ratio else ': difference'} by {covariate}."
            )
            return
    averaged = rows if per_row else (result.flags == "").sum()
    if averaged < SMALLEST_GROUP:
        text = f"Not shown: with under {SMALLEST_GROUP} rows, a summary would reveal them."
        yield Text(f"{text} They are in the prediction's own table.", "aside", lead)
        return
    yield Text(" ".join(result.notes), lead=lead)
    limits = [result.estimate, "lower", "upper"]
    keys = list(total.columns[: total.columns.get_loc(result.estimate)])
    average = total.assign(**{key: total[key] / rows for key in limits})
    cells = [
        [*(_label(row[key]) for key in keys), _interval(*row[limits])]
        for _, row in average.iterrows()
    ]
    header = [key.replace("_", " ").capitalize() for key in keys]
    header.append("Average" if per_row else "Estimate")
    caption = f"Average over {counted(rows, 'row')}" if per_row else "Posterior means"
    caption += f", with {100 * result.level:g}% intervals."
    if "at_value" in total:
        header[-1:] = ["Difference", "At this value", "At the reference"]
        sides = total[["at_value", "at_reference"]].to_numpy()
        cells = [[*own, *map(_rounded, more)] for own, more in zip(cells, sides, strict=True)]
    if rows >= _LEAST_FOR_SPREAD:
        means = result.counted[result.estimate].to_numpy().reshape(rows, -1)
        spread = np.quantile(means, [0.1, 0.5, 0.9], axis=0, method="nearest").T
        cells = [[*own, *map(_rounded, more)] for own, more in zip(cells, spread, strict=True)]
        header += ["10th percentile", "Median", "90th percentile"]
        caption += " The percentiles show how the rows differ."
    yield Table(caption, header, cells, labels=len(keys))
    if ratio and len(total) > 2:
        yield picture(f"prediction-{number}", result.plot, result.label, f"{result.title}.")
    elif keys == ["time"] and len(total) > 2:
        yield picture(
            f"prediction-{number}",
            partial(plot_curves, {"": average}, result.label, result.time_unit, None, result.steps),
            f"{result.label} over time",
            f"{result.label}, averaged over the rows, at the times in the table.",
        )


def _label(value: object) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def _interval(middle: float, lower: float, upper: float) -> str:
    if np.isinf(upper):
        return f"{_rounded(middle)} ({_rounded(lower)} to not reached)"
    return interval(middle, lower, upper)


def _rounded(value: float) -> str:
    if np.isinf(value):
        return "not reached"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
