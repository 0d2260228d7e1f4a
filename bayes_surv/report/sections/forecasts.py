"""Forecasts by period, and how the models did on held-out subjects and on earlier dates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from bayes_surv.analysis.forecasting.backtested import Backtest
from bayes_surv.analysis.forecasting.result import Forecast
from bayes_surv.analysis.forecasting.totals import ACTIVE, REVENUE
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.plots.style import axes, literal, wrapped
from bayes_surv.report.blocks import Block, Bullets, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings
from bayes_surv.report.names import Names
from bayes_surv.report.privacy import SMALL_GROUP, concealed, without_details
from bayes_surv.report.wording import ABSENT, chance, fixed, interval

_SCORES = {"brier": "Brier score", "auc": "AUC", "lift": "Lift"}
_WITHHELD = Text(f"Not shown: it is of {SMALL_GROUP}.", "aside")


@dataclass(frozen=True, eq=False)
class RevenueAtRisk:
    """What those who will leave within a forecast bring in now, `per` a length of time.

    `total` and each row of `segments` have the `mean`, `lower` and `upper`.
    """

    total: pd.Series
    segments: pd.DataFrame
    per: str


def headline(result: Forecast, at_risk: RevenueAtRisk | None) -> Iterator[Block]:
    """Give a forecast's totals, which its reader came for."""
    if result.subjects.sum() < SMALLEST_GROUP:
        yield _WITHHELD
        return
    totals = result.total.set_index("quantity")
    size = result.subjects.sum()
    stay = totals.loc[ACTIVE]
    leave = {"mean": stay["mean"], "lower": stay["upper"], "upper": stay["lower"]}
    periods = result.periods
    span = f"from {periods.labels[0]} to {periods.labels[-1]}"
    if periods.as_of is None:
        span = f"by the end of {periods.name} {len(periods)}"
    items = [
        f"Expected to leave: {_count(size - pd.Series(leave))}, or {1 - stay['mean'] / size:.0%}."
    ]
    if at_risk is not None:
        items.append(f"Revenue at risk from them: {_count(at_risk.total)} per {at_risk.per}.")
    if REVENUE in totals.index:
        items.append(f"Revenue expected over that time: {_count(totals.loc[REVENUE])}.")
    text = f"Of {size:,} active subjects, {span}. Brackets hold {100 * result.level:g}% intervals."
    yield Text(text, lead="Forecast.")
    yield Bullets(items)


def track_record(tested: Backtest) -> Iterator[Text]:
    """Say how often each model's intervals held the terminal events that followed."""
    counts = _large(tested, tested.overall)
    held = counts[counts["quantity"].isin(tested.endings)].groupby("model", sort=False)["inside"]
    what = "periods" if len(tested.endings) == 1 else "counts by event and period"
    each = [f"{name} in {inside.sum()} of {inside.count()} {what}" for name, inside in held]
    if len(each) == 1:
        ((_, inside),) = held
        text = f"The intervals held the actual count in {inside.sum()} of {inside.count()} {what}."
        yield Text(text, lead="Backtest.")
    elif each:
        text = f"The intervals held the actual {tested.terminal} for {', and for '.join(each)}."
        yield Text(text, lead="Backtest.")


def forecast(
    result: Forecast, scenarios: Mapping[str, Forecast], found: Findings
) -> Iterator[Block]:
    """Show a model's forecast over all segments, and each scenario."""
    model = found.name
    if result.subjects.sum() < SMALLEST_GROUP:
        yield _WITHHELD
        return
    # The page has no columns of these names, and its captions say the same.
    notes = [without_details(own) for own in result.notes if not own.startswith("`lower`")]
    yield Text(f"By the model {model}. {result.periods.describe()}")
    for name, quantity in (("forecast", found.fitted.model.labels[-1]), ("revenue", REVENUE)):
        if quantity in result.total["quantity"].to_numpy():
            heading = _heading(quantity, found.names)
            yield picture(
                f"{model}.{name}",
                partial(_plot, result, quantity, heading),
                f"{heading}, forecast by period",
                f"{result.title}: wide for what will be seen, and narrow for its expected value.",
            )
    header = [_heading(name, found.names) for name in result.total["quantity"]]
    periods = result.overall.groupby("period", sort=False)
    lines = [[str(period), *_counts(rows)] for period, rows in periods]
    lines.append(["All", *_counts(result.total)])
    yield Table(
        "What will be seen, if the model goes on to hold.",
        [result.periods.name.capitalize(), *header],
        lines,
    )
    yield Text(" ".join(notes), "note", "What the forecast assumes.")
    if scenarios:
        lines = [
            [name, _heading(row["quantity"], found.names), _count(row), chance(row["p_above_0"])]
            for name, own in scenarios.items()
            for _, row in own.total.iterrows()
        ]
        yield Table(
            "Each scenario's expected values less those above, over all the periods. They are "
            "effects only if the model's coefficients are causal.",
            ["Scenario", "Quantity", "Difference", "Probability above 0"],
            lines,
            labels=2,
        )


def segments(result: Forecast, at_risk: RevenueAtRisk | None, found: Findings) -> Iterator[Block]:
    """Show each segment's totals over all the periods."""
    if not result.segments.stated:
        return
    names = found.names
    header = [_heading(name, names) for name in result.total["quantity"]]
    columns = result.segments.labels.columns
    hidden = concealed(result.subjects)
    lines = []
    for i, labels in enumerate(result.segments.labels.to_numpy(object)):
        size = result.subjects.iloc[i]
        if size and not hidden[i]:
            name = ", ".join(map(names.level, columns, labels))
            totals = result.segment_totals.iloc[i * len(header) : (i + 1) * len(header)]
            risked = [] if at_risk is None else [_count(at_risk.segments.iloc[i])]
            lines.append([name, f"{size:,}", *_counts(totals), *risked])
    caption = f"Over all the periods, by the model {found.name}."
    if at_risk is not None:
        header.append(f"Revenue at risk, per {at_risk.per}")
        caption += " The revenue at risk is what those who will leave bring in now."
    if len(lines) < len(result.segments):
        caption += (
            f" A segment that is {SMALL_GROUP} is not shown. Nor is the next smallest, if the "
            "totals would then give it away."
        )
    if lines:
        yield Table(caption, [", ".join(map(names.of, columns)), "Active now", *header], lines)


def scores(result: Scores, model: str) -> Iterator[Block]:
    """Show a model's scores on all the held-out subjects."""
    if result.overall["subjects"].iloc[0] < SMALLEST_GROUP:
        yield _WITHHELD
        return
    yield Text(" ".join(map(without_details, result.notes)), lead=f"Of the model {model}.")
    lines = [[row["forecast"], *_scores(row)] for _, row in result.overall.iterrows()]
    yield Table(f"{result.title}.", ["Forecast", *_SCORES.values()], lines)


def backtest(tested: Backtest) -> Iterator[Block]:
    """Set each model's earlier forecasts beside what followed."""
    if len(_large(tested, tested.table)) < len(tested.table):
        yield _WITHHELD
        return
    lead = "Each model was fitted, as it is stated, to the table as it stood on an earlier date."
    yield Text(" ".join([lead, *map(without_details, tested.notes)]))
    yield picture(
        "backtest",
        tested.plot,
        "Each model's forecast beside the actual count, by period",
        f"{tested.title}. A black line is the actual count.",
    )
    lines = [
        [
            *(str(row["as_of"]), row["model"], _count(row.rename({"forecast": "mean"}))),
            fixed(row["actual"], 0),
            ABSENT if pd.isna(row["coverage"]) else f"{row['coverage']:.0%}",
        ]
        for _, row in tested.table.iterrows()
    ]
    header = ["As of", "Model", "Forecast", "Actual", "Periods held"]
    yield Table(f"Events of {tested.terminal} over all the periods.", header, lines, labels=2)
    lines = [
        [str(row["as_of"]), row["model"], *_scores(row)] for _, row in tested.scores.iterrows()
    ]
    caption = "Scores of each subject's risk of leaving. A lower Brier score is better."
    yield Table(caption, ["As of", "Model", *_SCORES.values()], lines, labels=2)
    groups = tested.calibration[tested.calibration["as_of"] == tested.table["as_of"].iloc[-1]]
    if groups["subjects"].min() >= SMALLEST_GROUP:
        yield picture(
            "backtest-calibration",
            tested.plot_calibration,
            "Observed against predicted risk",
            "Observed against predicted risk, in groups of like risk, from the latest date.",
        )


def _large(tested: Backtest, table: pd.DataFrame) -> pd.DataFrame:
    """Return the lines of the dates on which more than a small group was active."""
    dates = tested.table.loc[tested.table["subjects"] >= SMALLEST_GROUP, "as_of"]
    return table[table["as_of"].isin(dates)]


def _plot(result: Forecast, quantity: str, heading: str) -> None:
    ax = result.plot(axes(None, (5.4, 3.6)), quantity, overall=True)
    ax.set_ylabel(literal(wrapped(heading, 30)))


def _heading(quantity: str, names: Names) -> str:
    name = "active at the end" if quantity == ACTIVE else names.of(quantity)
    return name[:1].upper() + name[1:]


def _count(row: Any) -> str:
    decimals = int(row["upper"] - row["lower"] < 10 and abs(row["mean"]) < 100)
    whole = row["lower"] % 1 == 0 and row["upper"] % 1 == 0
    lower, upper = (fixed(row[key], 0 if whole else decimals) for key in ("lower", "upper"))
    return f"{fixed(row['mean'], decimals)} ({lower} to {upper})"


def _counts(rows: pd.DataFrame) -> list[str]:
    return [_count(row) for _, row in rows.iterrows()]


def _scores(row: Any) -> list[str]:
    return [
        ABSENT if pd.isna(row[name]) else interval(*row[[name, f"{name}_lower", f"{name}_upper"]])
        for name in _SCORES
    ]
