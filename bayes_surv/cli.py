"""The `bayes-surv` command. Each command imports what it needs, so the light ones start fast."""

import io
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

import bayes_surv as bs
from bayes_surv.core.errors import DataError, ModelError, one_of

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.data.audit import Audit

# A traceback with its local variables would show subjects' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

_COLUMNS, _DATES, _READING, _OUTPUT = "Columns", "Dates", "Reading the file", "Output"
_WHAT = "What to predict"
_PREDICTION_KEYS = ("times", "endpoint", "landmark", "window", "horizon", "value", "discount")
_NOT_CONVERGED, _INTERRUPTED = 3, 130
_FIGURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff")
# The library's messages name its keywords. These are the options that stand for them.
_AS_OPTIONS = {
    "event_value": "--event-value",
    "as_of": "--as-of",
    "observed_from": "--observed-from",
    "bs.from_dates": "--start and --as-of, with the event's date as --event",
}
_MODEL_OPTIONS = {
    "composite": "--composite or --no-composite",
    "layout": "--layout",
    "tau": "--tau",
}


def _option(panel: str, metavar: str | None, text: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


Entry = Annotated[str | None, _option(_COLUMNS, "COL", "The time of delayed entry.")]
Start = Annotated[str | None, _option(_DATES, "COL", "The start date; --event then names a date.")]
AsOf = Annotated[str | None, _option(_DATES, "DATE|COL", "Up to when events are known.")]
Unit = Annotated[str | None, _option(_DATES, "UNIT", "days (for dates), weeks, months or years.")]
ObservedFrom = Annotated[str | None, _option(_DATES, "DATE|COL", "When observation began.")]
DateOrder = Annotated[str | None, _option(_DATES, "ORDER", "dmy, mdy or ymd.")]
DropUnobserved = Annotated[
    bool | None,
    typer.Option(
        "--drop-unobserved", help="Leave out subjects never observed.", rich_help_panel=_DATES
    ),
]
Encoding = Annotated[str | None, _option(_READING, "NAME", "Such as cp1250 or gb18030.")]
Separator = Annotated[str | None, _option(_READING, "CHAR", "One character, tab or space.")]
Decimal = Annotated[str | None, _option(_READING, "MARK", "A point or a comma.")]
Header = Annotated[int | None, _option(_READING, "ROW", "The row with the column names.")]
Sheet = Annotated[str | None, _option(_READING, "NAME", "A sheet, or an R data frame.")]
DataFile = Annotated[
    Path | None, typer.Option(help="A table in place of the analysis file's.", metavar="FILE")
]
SavedFit = Annotated[Path, typer.Argument(help="A saved fit (.nc).")]
Out = Annotated[Path | None, _option(_OUTPUT, "DIR", "By default a new folder under results/.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace earlier results.", rich_help_panel=_OUTPUT)
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with 1 after an error of the user's."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A label that the terminal's encoding lacks must not cost the whole result.
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _tell("Note", "yellow", message)
        try:
            app(arguments, prog_name="bayes-surv")
        except (DataError, ModelError) as error:
            _tell("Error", "red", error)
            sys.exit(1)
        except OSError as error:
            named = error.filename and error.strerror
            _tell("Error", "red", f"{error.filename}: {error.strerror}." if named else error)
            sys.exit(1)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"bayes-surv {bs.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Bayesian survival analysis of two dependent event times in clustered data."""


@app.command()
def demo(out: Out = None, overwrite: Overwrite = False) -> None:
    """Analyse 137 bone marrow transplants, and write a report."""
    with _interruptible():
        from bayes_surv.api.runner import DEMO

    run(DEMO, None, out, overwrite)


@app.command()
def run(
    analysis: Annotated[Path, typer.Argument(help="An analysis file (.toml).")],
    data: DataFile = None,
    out: Out = None,
    overwrite: Overwrite = False,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler for the refits.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Fit an analysis file's models, and write the fits, tables, figures and report.html."""
    from bayes_surv.api.scheduler import connected

    resume = " The same command resumes after the fits that were finished."
    with _interruptible(resume), connected(scheduler) as client:
        done = bs.run(analysis, data, out, overwrite, executor=client)
    typer.echo(repr(done))
    if not done.converged:
        _tell("Error", "red", "Not every fit converged. The report says which.")
        raise typer.Exit(_NOT_CONVERGED)


@app.command()
def report(
    fit: SavedFit,
    out: Annotated[Path | None, _option(_OUTPUT, "FILE", "By default FIT.html.")] = None,
    figures: Annotated[Path | None, _option(_OUTPUT, "DIR", "Write the figures here too.")] = None,
    title: Annotated[str | None, _option(_OUTPUT, "TEXT", "The heading.")] = None,
    by: Annotated[list[str] | None, _option(_COLUMNS, "COL", "Groups to check.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the HTML report of a saved fit."""
    from bayes_surv.api.output import free_path

    with _interruptible():
        fitted = bs.load(fit)
        out = out / "report.html" if out and out.is_dir() else out
        _check_outputs(fit, out)
        path = free_path(out, fit.with_suffix(".html"), overwrite)
        if figures and not overwrite and any(figures.glob("*.svg")):
            raise ModelError(
                f"{figures} holds figures. Choose another folder, or pass --overwrite."
            )
        fitted.report(path, title=title, by=by, figures=figures)
    typer.echo(f"Report: {path}")
    _require_convergence(fitted)


@app.command()
def predict(
    fit: SavedFit,
    new: Annotated[Path, typer.Argument(help="A table with the rows to predict for.")],
    times: Annotated[list[str] | None, _option(_WHAT, "T,T,...", "Survival at these.")] = None,
    endpoint: Annotated[str | None, _option(_WHAT, "NAME", "Whose survival.")] = None,
    landmark: Annotated[str | None, _option(_WHAT, "T|COL", "Where risk and value start.")] = None,
    window: Annotated[float | None, _option(_WHAT, "T", "Risk within this time.")] = None,
    horizon: Annotated[float | None, _option(_WHAT, "T", "Lifetime value over this time.")] = None,
    value: Annotated[
        list[str] | None, _option(_WHAT, "[STATE=]X|COL", "Per unit of time; once, or per state.")
    ] = None,
    discount: Annotated[float | None, _option(_WHAT, "RATE", "Per unit of time.")] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", help="A column to carry over.", metavar="COL")
    ] = None,
    analysis: Annotated[
        Path | None,
        typer.Option(help="Take dates, and what to predict, from this file.", metavar="FILE"),
    ] = None,
    out: Annotated[Path | None, _option(_OUTPUT, "FILE", "By default predictions.csv.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict survival, risk or lifetime value for new rows, as a CSV file."""
    with _interruptible():
        from bayes_surv.api.forecast import Forecast
        from bayes_surv.api.output import free_path, write_table
        from bayes_surv.spec.analysis import read_analysis, read_predictions

        spec = read_analysis(analysis) if analysis else None
        options = _given(
            times=times and [_number(time) for each in times for time in each.split(",")],
            endpoint=endpoint,
            landmark=landmark and _number(landmark),
            window=window,
            horizon=horizon,
            value=value and _values(value),
            discount=discount,
            id=id_column,
        )
        if spec and spec.predictions:
            options = _given(**dict(spec.predictions) | {"file": None}) | options
        with _naming_options({key: f"--{key}" for key in _PREDICTION_KEYS}):
            asked = read_predictions(options).model_copy(update={"file": new})
        path = free_path(out, Path("predictions.csv"), overwrite)
        for source in filter(None, (fit, new, analysis)):
            _check_outputs(source, path)
        fitted = bs.load(fit)
        forecast = Forecast.of(asked, fitted, spec)
        results = forecast.predict(fitted, progress=True)
        write_table(forecast.table(results), path)
    notes = (line for result in results for line in (result.title, *result.notes))
    typer.echo("\n".join([forecast.about, *notes, f"Predictions: {path}"]))
    _require_convergence(fitted)


@app.command()
def km(
    file: Annotated[Path, typer.Argument(help="A table with one row per subject.")],
    event: Annotated[str, _option(_COLUMNS, "COL", "Whether the event happened, or its date.")],
    time: Annotated[str | None, _option(_COLUMNS, "COL", "Time to the event or censoring.")] = None,
    by: Annotated[str | None, _option(_COLUMNS, "COL", "Groups, for a curve each.")] = None,
    entry: Entry = None,
    weights: Annotated[str | None, _option(_COLUMNS, "COL", "Counts or weights.")] = None,
    event_value: Annotated[
        list[str] | None, _option(_COLUMNS, "VALUE", "What marks an event; may be repeated.")
    ] = None,
    start: Start = None,
    as_of: AsOf = None,
    ended_by: Annotated[
        str | None, _option(_DATES, "COL", "The date of an event that ends follow-up.")
    ] = None,
    unit: Unit = None,
    observed_from: ObservedFrom = None,
    date_order: DateOrder = None,
    drop_unobserved: DropUnobserved = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    csv: Annotated[Path | None, _option(_OUTPUT, "FILE", "Write the whole table.")] = None,
    figure: Annotated[Path | None, _option(_OUTPUT, "FILE", "Draw to PNG, PDF or SVG.")] = None,
) -> None:
    """Print the Kaplan-Meier table, the medians and, with groups, the log-rank test."""
    from bayes_surv.core.columns import column
    from bayes_surv.core.result import as_text

    dates = _given(
        as_of=as_of,
        observed_from=observed_from,
        date_order=date_order,
        drop_unobserved=drop_unobserved,
    )
    timed = _given(time=time, entry=entry, event_value=event_value)
    _check_times_or_dates(start, dates | _given(ended_by=ended_by), timed)
    _check_outputs(file, csv, figure)
    if figure:
        one_of("figure format", figure.suffix.lower(), _FIGURES)
    table = bs.read_table(
        file,
        columns=filter(None, [time, event, by, entry, weights, start, ended_by, as_of]),
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        sheet=sheet,
    )
    with _naming_options(_AS_OPTIONS):
        if start:
            ends = {"km": event} | _given(km_end=ended_by)
            table = bs.from_dates(table, start=start, events=ends, unit=unit or "days", **dates)
            time, event, unit = "km_time", "km_event", table.attrs["time_unit"]
            entry = "entry" if observed_from else None
        names = _given(time=time, event=event, by=by, entry=entry, weights=weights)
        arguments: dict[str, Any] = {key: column(table, name) for key, name in names.items()}
        arguments |= _given(event_value=event_value, time_unit=unit)
        curves = bs.kaplan_meier(**arguments)

    typer.echo(repr(curves))
    if by:
        medians = curves.summary()
        typer.echo("\n" + as_text("Medians", ["NaN means not reached."], medians))
        try:
            typer.echo(f"\n{bs.logrank(**arguments)!r}")
        except DataError as error:
            _tell("Note", "yellow", f"There is no log-rank test. {error}")
    if csv:
        curves.to_csv(csv)
    if figure:
        _save_figure(curves, figure)


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(help="An analysis file (.toml), or a table.")],
    data: DataFile = None,
    time: Annotated[list[str] | None, _option(_COLUMNS, "COL", "Once per endpoint.")] = None,
    event: Annotated[
        list[str] | None, _option(_COLUMNS, "COL", "Once per endpoint, the terminal one last.")
    ] = None,
    cluster: Annotated[str | None, _option(_COLUMNS, "COL", "Centres, trials or regions.")] = None,
    formula: Annotated[str | None, _option(_COLUMNS, "TEXT", "Such as 'arm + age'.")] = None,
    entry: Entry = None,
    entry_scheme: Annotated[str | None, _option(_COLUMNS, "NAME", "alive or event-free.")] = None,
    event_value: Annotated[
        list[str] | None, _option(_COLUMNS, "VALUE", "What marks an event; once, or per endpoint.")
    ] = None,
    composite: Annotated[
        bool | None, _option(_COLUMNS, None, "Whether the first event also counts the second.")
    ] = None,
    layout: Annotated[
        str | None, _option(_COLUMNS, "NAME", "semi-competing (default), competing or paired.")
    ] = None,
    tau: Annotated[float | None, _option(_COLUMNS, "NUMBER", "A fixed Kendall's tau.")] = None,
    start: Start = None,
    as_of: AsOf = None,
    unit: Unit = None,
    observed_from: ObservedFrom = None,
    date_order: DateOrder = None,
    drop_unobserved: DropUnobserved = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    csv: Annotated[Path | None, _option(_OUTPUT, "FILE", "Write every problem, by row.")] = None,
) -> None:
    """Count subjects and events, and list every problem. Exits with 1 if a fit would refuse."""
    from bayes_surv.api.source import load_data
    from bayes_surv.spec.analysis import Analysis, Data, Dates, read_analysis

    reading = _given(
        encoding=encoding, separator=separator, decimal=decimal, header=header, sheet=sheet
    )
    dates = _given(
        as_of=as_of,
        observed_from=observed_from,
        date_order=date_order,
        drop_unobserved=drop_unobserved,
    )
    timed = _given(time=time, entry=entry, event_value=event_value)
    options = _given(cluster=cluster, layout=layout, tau=tau, entry_scheme=entry_scheme)
    _check_outputs(file, csv)

    if file.suffix.lower() == ".toml":
        others = _given(event=event, start=start, unit=unit, formula=formula, composite=composite)
        if stray := dates | timed | options | others:
            raise ModelError(f"{_flags(stray)} cannot go with an analysis file. State it there.")
        analysis = read_analysis(file)
        analysis = analysis.model_copy(update={"data": analysis.data.model_copy(update=reading)})
        _check_outputs(data or analysis.data.file or file, csv)
        audits = _print_audits(analysis.models, load_data(analysis, data), csv)
        raise typer.Exit(0 if all(found.passed for found in audits) else 1)

    if data or not event:
        raise ModelError("Give an analysis file, or else a table with --event and without --data.")
    _check_times_or_dates(start, dates, timed)
    names = _endpoint_names(event)
    source = Data.model_construct(file=file, **reading)
    if start:
        events = dict(zip(names, event, strict=True))
        shape = Dates.model_construct(start=start, events=events, unit=unit or "days", **dates)
        source = source.model_copy(update={"dates": shape})
        time, event = ([f"{name}_{part}" for name in names] for part in ("time", "event"))
        entry = "entry" if observed_from else None
    endpoints = _endpoints(names, time or [], event, event_value, formula or "1", composite)
    models = {"": bs.Model(*endpoints, entry=entry, time_unit=None if start else unit, **options)}
    with _naming_options(_AS_OPTIONS | _MODEL_OPTIONS):
        table = load_data(Analysis.model_construct(data=source, models=models))
        (found,) = _print_audits(models, table, csv)
    if not found.passed:
        _name_options("\n".join(found.messages), _AS_OPTIONS | _MODEL_OPTIONS)
        raise typer.Exit(1)


def _number(text: str) -> float | str:
    """Return an option as a number if it is one, and else as the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


def _values(given: list[str]) -> float | str | dict[str, float | str]:
    if len(given) == 1 and "=" not in given[0]:
        return _number(given[0])
    if not all("=" in each for each in given):
        raise ModelError("Give --value once, or once per state, as in --value event-free=50.")
    return {state: _number(own) for state, _, own in (each.partition("=") for each in given)}


def _require_convergence(fit: "bs.Fit") -> None:
    if not fit.diagnostics().passed:
        _tell("Error", "red", fit.diagnostics().verdict)
        raise typer.Exit(_NOT_CONVERGED)


@contextmanager
def _interruptible(advice: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _tell("Interrupted", "yellow", f"No file was left half written.{advice}")
        raise typer.Exit(_INTERRUPTED) from None


def _endpoint_names(events: list[str]) -> list[str]:
    """Name endpoints after their event columns, as far as those make valid names."""
    names = [re.sub(r"[\W_]+", "_", event)[:50].strip("_") for event in events]
    usable = len(set(names) - {"", "dependence"}) == len(names)
    return names if usable else [f"event{number + 1}" for number in range(len(names))]


def _endpoints(
    names: list[str],
    times: list[str],
    events: list[str],
    values: list[str] | None,
    formula: str,
    composite: bool | None,
) -> list["bs.Endpoint"]:
    if len(times) != len(events) or len(values or ()) not in (0, 1, len(events)):
        raise ModelError("Give --time once per --event, and --event-value once or as often.")
    codes: Sequence[str | None] = values or [None]
    endpoints = [
        bs.Endpoint(name, time, event, formula=formula, event_value=codes[k % len(codes)])
        for k, (name, time, event) in enumerate(zip(names, times, events, strict=True))
    ]
    return [endpoints[0].replace(composite=composite), *endpoints[1:]]


def _print_audits(
    models: dict[str, "bs.Model"], table: "pd.DataFrame", csv: Path | None
) -> list["Audit"]:
    import pandas as pd

    from bayes_surv.core.result import write_csv

    audits = {name: bs.audit(model, table) for name, model in models.items()}
    heads = {name: f"Model {name}\n" if len(audits) > 1 else "" for name in audits}
    typer.echo("\n\n".join(f"{heads[name]}{found!r}" for name, found in audits.items()))
    if csv:
        problems = pd.concat({name: found.problems for name, found in audits.items()})
        if len(audits) > 1:
            problems = problems.rename_axis(["model", None]).reset_index("model")
        write_csv(problems, csv)
    for found in audits.values():
        if not found.passed:
            # Under a long table, or with the output sent to a file, the verdict would be missed.
            others = " The audit lists the other problems." * (len(found.messages) > 1)
            _tell("Error", "red", f"A fit would refuse the table. {found.messages[-1]}{others}")
            break
    return list(audits.values())


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _flags(options: dict[str, Any]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in options)


def _check_times_or_dates(start: str | None, dates: dict[str, Any], times: dict[str, Any]) -> None:
    """Refuse options that would be ignored, as those for dates are when times are given."""
    if start and times:
        raise ModelError(f"{_flags(times)} cannot go with --start, which makes --event a date.")
    if start and "as_of" not in dates:
        raise ModelError("--start needs --as-of: the date up to which events are known.")
    if not start and dates:
        raise ModelError(f"{_flags(dates)} needs --start, the column of start dates.")
    if not start and "time" not in times:
        raise ModelError("Give --time, or for a table of dates --start and --as-of.")


def _check_outputs(source: Path, *outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if not output.parent.is_dir():
            raise ModelError(f"Cannot write {output}: there is no folder {output.parent}.")
        if output.exists() and source.exists() and output.samefile(source):
            raise ModelError(f"Writing {output} would destroy the input. Choose another name.")


def _save_figure(result: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    # Made without pyplot, the figure needs no display.
    figure = Figure(figsize=(6.4, 4.8), layout="constrained")
    result.plot(figure.subplots())
    figure.savefig(path, dpi=300, bbox_inches="tight")


@contextmanager
def _naming_options(options: dict[str, str]) -> Iterator[None]:
    """Add to an error the command-line option for each keyword that it names."""
    try:
        yield
    except (DataError, ModelError) as error:
        _tell("Error", "red", error)
        _name_options(str(error), options)
        raise typer.Exit(1) from error


def _name_options(message: str, options: dict[str, str]) -> None:
    for keyword, flag in options.items():
        if re.search(rf"`{keyword}\b|\b{keyword}=", message):
            _tell("Note", "yellow", f"Here `{keyword}` is {flag}.")


def _tell(label: str, colour: str, message: object) -> None:
    """Print to standard error. As `Text`, a user's "[red]" is never read as markup."""
    text = Text.assemble((f"{label}: ", f"bold {colour}"), str(message))
    Console(stderr=True, soft_wrap=True).print(text)
