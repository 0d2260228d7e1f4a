"""The command `audit`."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import TABLE_OPTIONS, as_options, naming_options, option_notes
from bayes_surv.cli.options import (
    COLUMNS,
    DATE_FLAGS,
    OUTPUT,
    READING_FLAGS,
    CensoredValue,
    DataFile,
    Entry,
    Invalid,
    Start,
    Unit,
    Where,
    check_times_or_dates,
    flags,
    option,
    with_flags,
)
from bayes_surv.cli.terminal import (
    tell,
    tell_notes,
)
from bayes_surv.components.component import given
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.advice import as_toml, file_notes, in_file_terms
from bayes_surv.spec.sections import number_or_name

if TYPE_CHECKING:
    from bayes_surv.workflow.analysis_file import Analysis

_OPTIONS = {
    **TABLE_OPTIONS,
    **as_options("cluster", "layout", "tau", "entry_scheme", "time_lower", "renewal", "missing"),
    "composite": "--composite or --no-composite",
    **dict.fromkeys(
        ["strata", "copula", "priors", "time_grid", "grid_reading"],
        "a key of an analysis file, and no option",
    ),
}


@with_flags(dates=DATE_FLAGS, reading=READING_FLAGS)
def audit(
    *,
    file: Annotated[Path, typer.Argument(help="An analysis file (.toml), or a table.")],
    data: DataFile = None,
    time: Annotated[list[str] | None, option(COLUMNS, "COL", "Once per endpoint.")] = None,
    event: Annotated[
        list[str] | None, option(COLUMNS, "COL", "Once per endpoint, the terminal one last.")
    ] = None,
    cluster: Annotated[str | None, option(COLUMNS, "COL", "Centres, trials or regions.")] = None,
    formula: Annotated[str | None, option(COLUMNS, "TEXT", "Such as 'arm + age'.")] = None,
    entry: Entry = None,
    entry_scheme: Annotated[str | None, option(COLUMNS, "NAME", "alive or event-free.")] = None,
    event_value: Annotated[
        list[str] | None, option(COLUMNS, "VALUE", "What marks an event; once, or per endpoint.")
    ] = None,
    censored_value: CensoredValue = None,
    censored_time: Annotated[
        list[str] | None, option(COLUMNS, "COL", "Censored rows' times; once, or per endpoint.")
    ] = None,
    time_lower: Annotated[
        list[str] | None, option(COLUMNS, "COL", "When intervals start, in the endpoints' order.")
    ] = None,
    renewal: Annotated[
        str | None, option(COLUMNS, "NUMBER|COL", "The terminal event's time between renewals.")
    ] = None,
    invalid: Invalid = None,
    missing: Annotated[
        str | None, option(COLUMNS, "ACTION", "For blanks: refuse (default), impute or level.")
    ] = None,
    composite: Annotated[
        bool | None, option(COLUMNS, None, "Whether the first event also counts the second.")
    ] = None,
    layout: Annotated[
        str | None, option(COLUMNS, "NAME", "semi-competing (default), competing or paired.")
    ] = None,
    tau: Annotated[float | None, option(COLUMNS, "NUMBER", "A fixed Kendall's tau.")] = None,
    start: Start = None,
    dates: dict[str, Any],
    unit: Unit = None,
    reading: dict[str, Any],
    where: Where = None,
    csv: Annotated[Path | None, option(OUTPUT, "FILE", "Write every problem, by row.")] = None,
) -> None:
    """Count subjects and events, and list every problem. Exits with 1 if a fit would refuse."""
    from bayes_surv.cli.tables import check_table_output
    from bayes_surv.spec.data_section import DataSection, DatesSection
    from bayes_surv.workflow.analysis_file import Analysis, read_analysis

    timed = given(
        time=time,
        entry=entry,
        event_value=event_value,
        censored_value=censored_value,
        censored_time=censored_time,
        time_lower=time_lower,
    )
    options = given(
        cluster=cluster,
        layout=layout,
        tau=tau,
        entry_scheme=entry_scheme,
        invalid=invalid,
        missing=missing,
    )
    check_table_output(csv, file)

    if file.suffix.lower() == ".toml":
        others = given(
            event=event,
            start=start,
            unit=unit,
            formula=formula,
            composite=composite,
            renewal=renewal,
            where=where,
        )
        as_of = dates.pop("as_of", None)
        if stray := dates | timed | options | others:
            raise ModelError(f"{flags(stray)} cannot go with an analysis file. State it there.")
        with in_file_terms():
            analysis = read_analysis(file).at(as_of)
            source = analysis.data.replace(**reading)
            check_table_output(csv, data or source.file)
            _audit(analysis.replace(data=source), data, where, csv, as_toml, file_notes)
        return

    if data or not event:
        raise ModelError("Give an analysis file, or else a table with --event and without --data.")
    check_times_or_dates(start, dates, timed)
    names = _endpoint_names(event)
    shape = None
    if start:
        events = dict(zip(names, event, strict=True))
        shape = DatesSection(start=start, events=events, unit=unit or "days", **dates)
        time, event = ([f"{name}_{part}" for name in names] for part in ("time", "event"))
        entry = "entry" if "observed_from" in dates else None
    # Given once, an interval's start is the first endpoint's, whose events are found at visits.
    lowers = [*(time_lower or ()), None, None]
    codes = [event_value] if len(event) == 1 else event_value
    with naming_options(_OPTIONS):
        if time is None or len(time) != len(event):
            raise ModelError("Give --time once per --event.")
        endpoints = [
            bs.Endpoint(
                name,
                time[k],
                event[k],
                formula=formula or "1",
                event_value=_of_endpoint(codes, k, event),
                censored_value=timed.get("censored_value"),
                censored_time=_of_endpoint(censored_time, k, event),
                time_lower=lowers[k],
                composite=None if k else composite,
            )
            for k, name in enumerate(names)
        ]
        if renewal:
            endpoints[-1] = endpoints[-1].replace(renewal=number_or_name(renewal))
        model = bs.Model(*endpoints, entry=entry, time_unit=None if start else unit, **options)
        analysis = Analysis(data=DataSection(file=file, dates=shape, **reading), models={"": model})
        notes = partial(option_notes, options=_OPTIONS)
        _audit(analysis, None, where, csv, lambda advice, options: advice, notes)


def _endpoint_names(events: list[str]) -> list[str]:
    """Name endpoints after their event columns, as far as those make valid names."""
    names = [re.sub(r"[\W_]+", "_", event)[:50].strip("_") for event in events]
    usable = len(set(names) - {"", "dependence"}) == len(names)
    return names if usable else [f"event{number + 1}" for number in range(len(names))]


def _of_endpoint(values: Sequence[Any] | None, k: int, events: list[str]) -> Any:
    """Return endpoint k's value of an option that is given once for all, or once for each."""
    if values and len(values) not in (1, len(events)):
        raise ModelError("Give --event-value and --censored-time once, or once per --event.")
    return values and values[k % len(values)]


def _audit(
    analysis: "Analysis",
    data: Path | None,
    where: list[str] | None,
    csv: Path | None,
    spell: Callable[[str, Sequence[str]], str],
    notes: Callable[[Sequence[str]], list[str]],
) -> None:
    """Print each model's audit, and exit with 1 if a fit would refuse the table.

    `spell` rewords advice that names some options, and `notes` says where the user gives those.
    """
    import pandas as pd

    from bayes_surv.cli.tables import deferring_notes, release_notes, select_rows, without_repeats
    from bayes_surv.core.problems import Problems
    from bayes_surv.tables.write import write_table
    from bayes_surv.workflow.loading import load_rows

    models = analysis.models
    several = len(models) > 1

    def write(tables: list[pd.DataFrame], options: Sequence[str]) -> None:
        if csv:
            problems = pd.concat(tables, keys=list(models), names=["model"])
            problems["way_out"] = problems["way_out"].map(lambda advice: spell(advice, options))
            write_table(problems.reset_index("model", drop=not several), csv)

    with deferring_notes() as doubts:
        try:
            table = select_rows(load_rows(analysis, data), where)
            release_notes(table)
            audits = [bs.audit(model, table) for model in models.values()]
        except DataError as error:
            if not (problems := error.problems):
                problems = Problems(pd.Index([]))
                problems.add_refusal(error)
            write([problems.table] * len(models), error.options)
            raise
        options = [name for audited in audits for name in audited.options]
        write([audited.problems for audited in audits], options)
        doubts.update(table.attrs.get("doubts", ()))
        for audited in audits:
            doubts.update(audited.doubts, audited.details)
    text = "\n\n".join(
        f"Model {name}\n{audited!r}" if several else repr(audited)
        for name, audited in zip(models, audits, strict=True)
    )
    typer.echo(spell(without_repeats(text, doubts), options))
    if refused := [audited for audited in audits if not audited.passed]:
        *earlier, last = refused[0].messages
        # Under a long table, or with the output sent to a file, the verdict would be missed.
        others = " The audit lists the other problems." if earlier else ""
        tell("Error", "red", f"A fit would refuse the table. {spell(last, options)}{others}")
        tell_notes(*notes([name for audited in refused for name in audited.options]))
        raise typer.Exit(1)
