"""The command `km`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import TABLE_OPTIONS, naming_options
from bayes_surv.cli.options import (
    COLUMNS,
    DATE_FLAGS,
    DATES,
    OUTPUT,
    READING_FLAGS,
    CensoredValue,
    Entry,
    Invalid,
    Start,
    Unit,
    Where,
    check_output,
    check_times_or_dates,
    flags,
    option,
    with_flags,
)
from bayes_surv.cli.terminal import tell_notes
from bayes_surv.components.component import given
from bayes_surv.core.errors import DataError, ModelError, one_of

_FIGURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")
_OPTIONS = TABLE_OPTIONS | {"layout": "paired if --ended-by is left out"}


@with_flags(dates=DATE_FLAGS, reading=READING_FLAGS)
def km(
    *,
    file: Annotated[
        Path, typer.Argument(help="A table with one row per subject, or see --subject.")
    ],
    event: Annotated[str, option(COLUMNS, "COL", "Whether the event happened, or its date.")],
    time: Annotated[str | None, option(COLUMNS, "COL", "Time to the event or censoring.")] = None,
    time_lower: Annotated[
        str | None, option(COLUMNS, "COL", "The event came after this time, and by --time.")
    ] = None,
    by: Annotated[str | None, option(COLUMNS, "COL", "Groups, for a curve each.")] = None,
    entry: Entry = None,
    subject: Annotated[
        str | None, option(COLUMNS, "COL", "Whose row it is; each lasts from --start to --time.")
    ] = None,
    weights: Annotated[str | None, option(COLUMNS, "COL", "Counts or weights.")] = None,
    event_value: Annotated[
        list[str] | None, option(COLUMNS, "VALUE", "What marks an event; may be repeated.")
    ] = None,
    censored_value: CensoredValue = None,
    censored_time: Annotated[
        str | None, option(COLUMNS, "COL", "The times of censored rows, if not in --time.")
    ] = None,
    invalid: Invalid = None,
    start: Start = None,
    dates: dict[str, Any],
    ended_by: Annotated[
        str | None, option(DATES, "COL", "The date of an event that ends follow-up.")
    ] = None,
    unit: Unit = None,
    reading: dict[str, Any],
    where: Where = None,
    csv: Annotated[Path | None, option(OUTPUT, "FILE", "Write the whole table.")] = None,
    figure: Annotated[Path | None, option(OUTPUT, "FILE", "Draw to PNG, PDF or SVG.")] = None,
) -> None:
    """Print the Kaplan-Meier table, the medians and, with groups, the log-rank test.

    With --time-lower, print Turnbull's estimate for intervals instead.
    """
    from bayes_surv.cli.tables import (
        check_table_output,
        deferring_notes,
        release_notes,
        select_rows,
        without_repeats,
    )
    from bayes_surv.core.result import as_text
    from bayes_surv.km.turnbull import turnbull_of_events
    from bayes_surv.tables.write import write_table

    codes = given(event_value=event_value, censored_value=censored_value)
    timed = given(
        time=time, time_lower=time_lower, entry=entry, censored_time=censored_time, **codes
    )
    dated = dates | given(ended_by=ended_by)
    if subject:
        _check_rows(start, time, dated | given(entry=entry, time_lower=time_lower))
    else:
        check_times_or_dates(start, dated, timed)
    check_table_output(csv, file)
    if figure:
        check_output(figure, file)
        one_of("figure format", figure.suffix.lower(), _FIGURES)
    named = [time, time_lower, event, censored_time, by, entry, weights, start, ended_by, subject]
    with naming_options(_OPTIONS), deferring_notes() as shown:
        columns = filter(None, [*named, dates.get("as_of")])
        table = select_rows(bs.read_table(file, columns=columns, **reading), where)
        if start and not subject:
            ends = {"km": event} | given(km_end=ended_by)
            table = bs.from_dates(table, start=start, events=ends, unit=unit or "days", **dates)
            if "observed_from" in dates:
                entry = "entry"
                table = _still_at_risk(table, event, "drop_unobserved" in dates)
            time = "km_time"
            event = "km_event"
            unit = table.attrs["time_unit"]
        release_notes(table)
        options = codes | given(
            data=table,
            time=time,
            time_lower=time_lower,
            event=event,
            censored_time=censored_time,
            entry=entry,
            by=by,
            weights=weights,
            subject=subject,
            start=subject and start,
            invalid=invalid,
            time_unit=unit,
        )
        curves = turnbull_of_events(**options) if time_lower else bs.kaplan_meier(**options)
        if csv:
            write_table(curves.table, csv)
        if figure:
            _save_figure(curves, figure)
        shown.update(curves.doubts)

    parts = [repr(curves)]
    if by:
        legend = ["The median lies from `earliest` to `latest`."] if time_lower else []
        parts.append(
            as_text(
                f"Medians by {by}",
                [*legend, "NaN means not reached."],
                curves.summary(),
                missing="NaN",
            )
        )
    if by and time_lower:
        tell_notes("There is no log-rank test, as it needs exact times.")
    elif by:
        try:
            parts.append(repr(bs.logrank(**options)))
        except DataError as error:
            tell_notes(f"There is no log-rank test. {error}")
    typer.echo(without_repeats("\n\n".join(parts), [*curves.sample.notes, *curves.doubts]))


def _check_rows(start: str | None, time: str | None, others: dict[str, Any]) -> None:
    """Refuse the options that several rows a subject lack, or cannot use."""
    if not start or not time:
        raise ModelError("--subject needs --start and --time: when each row starts and stops.")
    if others:
        raise ModelError(f"{flags(others)} cannot go with --subject, whose rows have plain times.")


def _still_at_risk(table: Any, event: str, drop: bool) -> Any:
    """Refuse or leave out those who were observed only after their event, as --ended-by allows."""
    from bayes_surv.core.problems import Problems
    from bayes_surv.tables.notes import list_rows, with_notes

    early = ((table["entry"] > 0) & (table["entry"] >= table["km_time"])).to_numpy()
    what = "an event before observation began"
    problems = Problems(table.index)
    way_out = "Leave such rows out with `drop_unobserved=True`."
    problems.add(event, early, what, way_out, options=["drop_unobserved"])
    if not drop or early.all():
        problems.refuse()
    note = f"Left out {early.sum():,} with {what}: {list_rows(table.index[early])}."
    return with_notes(table[~early], [note]) if early.any() else table


def _save_figure(result: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    # Made without pyplot, the figure needs no display.
    figure = Figure(figsize=(6.4, 4.8), layout="constrained")
    result.plot(figure.subplots())
    figure.savefig(path, dpi=300, bbox_inches="tight")
