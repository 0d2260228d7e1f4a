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
    check_outputs,
    check_times_or_dates,
    flags,
    given,
    option,
    with_flags,
)
from bayes_surv.cli.terminal import (
    tell,
    tell_notes,
)
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.spec.advice import as_toml, file_notes, in_file_terms

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.data.audit import Audit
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
    from bayes_surv.spec.data_section import DataSection, DatesSection
    from bayes_surv.tables.write import check_table_name
    from bayes_surv.workflow.analysis_file import Analysis, read_analysis

    coding = given(
        event_value=event_value, censored_value=censored_value, censored_time=censored_time
    )
    coding |= given(time_lower=time_lower)
    timed = given(time=time, entry=entry) | coding
    options = given(
        cluster=cluster, layout=layout, tau=tau, entry_scheme=entry_scheme, invalid=invalid
    )
    options |= given(missing=missing)
    check_outputs(file, csv)
    if csv:
        check_table_name(csv)

    if file.suffix.lower() == ".toml":
        others = given(event=event, start=start, unit=unit, formula=formula, composite=composite)
        others |= given(renewal=renewal)
        as_of = dates.pop("as_of", None)
        if stray := dates | timed | options | others | given(where=where):
            raise ModelError(f"{flags(stray)} cannot go with an analysis file. State it there.")
        with in_file_terms():
            analysis = read_analysis(file).at(as_of)
            source = analysis.data.replace(**reading)
            check_outputs(data or source.file or file, csv)
            analysis = analysis.replace(data=source)
            refused = _print_audits(analysis, data, csv, as_toml)
        for found in refused:
            tell_notes(file_notes(found.options))
        raise typer.Exit(1 if refused else 0)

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
    with naming_options(_OPTIONS):
        endpoints = _endpoints(names, time or [], event, coding, formula or "1", composite)
        if renewal is not None:
            period = float(renewal) if re.fullmatch(r"\d*\.?\d+", renewal) else renewal
            endpoints[-1] = endpoints[-1].replace(renewal=period)
        model = bs.Model(*endpoints, entry=entry, time_unit=None if start else unit, **options)
        analysis = Analysis(data=DataSection(file=file, dates=shape, **reading), models={"": model})
        refused = _print_audits(analysis, None, csv, lambda advice, options: advice, where)
    for found in refused:
        tell_notes(option_notes(found.options, _OPTIONS))
    raise typer.Exit(1 if refused else 0)


def _endpoint_names(events: list[str]) -> list[str]:
    """Name endpoints after their event columns, as far as those make valid names."""
    names = [re.sub(r"[\W_]+", "_", event)[:50].strip("_") for event in events]
    usable = len(set(names) - {"", "dependence"}) == len(names)
    return names if usable else [f"event{number + 1}" for number in range(len(names))]


def _endpoints(
    names: list[str],
    times: list[str],
    events: list[str],
    coding: dict[str, Any],
    formula: str,
    composite: bool | None,
) -> list["bs.Endpoint"]:
    values = coding.get("event_value")
    codes: Sequence[Any] = [values] if len(events) == 1 else values or [None]
    seconds: Sequence[Any] = coding.get("censored_time", [None])
    if len(times) != len(events) or {len(codes), len(seconds)} - {1, len(events)}:
        raise ModelError(
            "Give --time once per --event, and --event-value and --censored-time once or as often."
        )
    # Given once, it is the first endpoint's, whose events are found at visits.
    lowers: list[Any] = [*coding.get("time_lower", ()), None, None]
    endpoints = [
        bs.Endpoint(
            name,
            time,
            event,
            formula=formula,
            event_value=codes[k % len(codes)],
            censored_value=coding.get("censored_value"),
            censored_time=seconds[k % len(seconds)],
            time_lower=lowers[k],
        )
        for k, (name, time, event) in enumerate(zip(names, times, events, strict=True))
    ]
    return [endpoints[0].replace(composite=composite), *endpoints[1:]]


def _print_audits(
    analysis: "Analysis",
    data: Path | None,
    csv: Path | None,
    spell: Callable[..., str],
    where: list[str] | None = None,
) -> list["Audit"]:
    """Print each model's audit with its options respelt. Return those that a fit would refuse."""
    import pandas as pd

    from bayes_surv.cli.tables import deferring_notes, release_notes, select_rows, without_repeats
    from bayes_surv.workflow.loading import load_rows

    with deferring_notes() as doubts:
        try:
            table = select_rows(load_rows(analysis, data), where)
            release_notes(table)
            audits = {name: bs.audit(model, table) for name, model in analysis.models.items()}
        except DataError as error:
            if csv:
                whole = pd.DataFrame(
                    [{"row": None, "column": None, "problem": str(error), "way_out": ""}]
                )
                found = error.problems.table if error.problems else whole
                _write_problems(
                    dict.fromkeys(analysis.models, found),
                    csv,
                    partial(spell, options=error.options),
                )
            raise
        spell = partial(
            spell, options=[name for audited in audits.values() for name in audited.options]
        )
        if csv:
            _write_problems(
                {name: audited.problems for name, audited in audits.items()}, csv, spell
            )
        doubts.update(table.attrs.get("doubts", ()))
        doubts.update(
            line for audited in audits.values() for line in (*audited.doubts, *audited.details)
        )
    heads = {name: f"Model {name}\n" if len(audits) > 1 else "" for name in audits}
    text = "\n\n".join(f"{heads[name]}{audited!r}" for name, audited in audits.items())
    typer.echo(spell(without_repeats(text, doubts)))
    refused = [audited for audited in audits.values() if not audited.passed]
    if refused:
        messages = refused[0].messages
        # Under a long table, or with the output sent to a file, the verdict would be missed.
        others = " The audit lists the other problems." if len(messages) > 1 else ""
        tell("Error", "red", f"A fit would refuse the table. {spell(messages[-1])}{others}")
    return refused


def _write_problems(
    by_model: dict[str, "pd.DataFrame"], path: Path, spell: Callable[[str], str]
) -> None:
    import pandas as pd

    from bayes_surv.tables.write import write_table

    problems = pd.concat(by_model)
    if len(by_model) > 1:
        problems = problems.rename_axis(["model", None]).reset_index("model")
    write_table(problems.assign(way_out=problems["way_out"].map(spell)), path)
