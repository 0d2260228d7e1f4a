"""The command `predict`."""

from pathlib import Path
from typing import Annotated

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import as_options, naming_options
from bayes_surv.cli.options import (
    OUTPUT,
    NewAsOf,
    Overwrite,
    SavedFit,
    check_outputs,
    given,
    option,
)
from bayes_surv.cli.terminal import interruptible, require_convergence, tell_notes
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.advice import DATA_PLACES, in_file_terms

_WHAT = "What to predict"
_OPTIONS = as_options("times", "endpoint", "landmark", "window", "horizon", "value", "discount")
_OPTIONS |= as_options("incidence", "new_cluster")
_INVALID = {"invalid": "--invalid, as in --invalid flag"}


def predict(
    fit: SavedFit,
    new: Annotated[Path, typer.Argument(help="A table with the rows to predict for.")],
    times: Annotated[list[str] | None, option(_WHAT, "T,T,...", "Survival at these.")] = None,
    endpoint: Annotated[str | None, option(_WHAT, "NAME", "Whose survival.")] = None,
    incidence: Annotated[
        bool,
        typer.Option("--incidence", help="Cumulative incidence instead.", rich_help_panel=_WHAT),
    ] = False,
    landmark: Annotated[str | None, option(_WHAT, "T|COL", "Where risk and value start.")] = None,
    window: Annotated[float | None, option(_WHAT, "T", "Risk within this time.")] = None,
    horizon: Annotated[float | None, option(_WHAT, "T", "Lifetime value over this time.")] = None,
    value: Annotated[
        list[str] | None, option(_WHAT, "[STATE=]X|COL", "Per unit of time; once, or per state.")
    ] = None,
    discount: Annotated[float | None, option(_WHAT, "RATE", "Per unit of time.")] = None,
    invalid: Annotated[
        str | None, option(_WHAT, "refuse|flag", "Stop at an invalid row, or flag it and go on.")
    ] = None,
    new_cluster: Annotated[
        str | None,
        option(_WHAT, "KIND", "For a row in no fitted cluster: predictive or population."),
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", help="A column to carry over.", metavar="COL")
    ] = None,
    analysis: Annotated[
        Path | None,
        typer.Option(help="Take dates, and what to predict, from this file.", metavar="FILE"),
    ] = None,
    as_of: NewAsOf = None,
    out: Annotated[
        Path | None, option(OUTPUT, "FILE", "A .csv, .tsv, .parquet or .feather file.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict survival, risk or lifetime value for new rows, into predictions.csv by default."""
    with interruptible():
        from bayes_surv.spec.analysis import read_analysis, read_predictions
        from bayes_surv.tables.write import check_table_name, write_table
        from bayes_surv.workflow.forecast import Forecast
        from bayes_surv.workflow.output import free_path
        from bayes_surv.workflow.source import as_of_notes

        if as_of is not None and not analysis:
            raise ModelError("--as-of needs --analysis, with a file that has [data.dates].")
        with in_file_terms():
            spec = read_analysis(analysis).at(as_of) if analysis else None
        options = given(
            times=times and [_number(time) for each in times for time in each.split(",")],
            endpoint=endpoint,
            incidence=incidence or None,
            landmark=landmark and _number(landmark),
            window=window,
            horizon=horizon,
            value=value and _values(value),
            discount=discount,
            id=id_column,
            invalid=invalid,
            new_cluster=new_cluster,
        )
        if spec and spec.predictions:
            options = given(**dict(spec.predictions) | {"file": None}) | options
        with naming_options(_OPTIONS | _INVALID):
            asked = read_predictions(options).model_copy(update={"file": new})
        path = free_path(out, Path("predictions.csv"), overwrite)
        check_table_name(path)
        for source in filter(None, (fit, new, analysis)):
            check_outputs(source, path)
        fitted = bs.load(fit)
        # The model is the fit's own, so the file can change only how the rows are read.
        places = {key: f"{place} (see --analysis)" for key, place in DATA_PLACES.items()}
        with naming_options(_INVALID), in_file_terms(places):
            forecast = Forecast.of(asked, fitted, spec)
            results = forecast.predict(fitted, progress=True)
        # The file comes before all that is printed, which a closed pipe can cut short.
        write_table(forecast.table(results), path)
    tell_notes(as_of_notes(forecast.rows))
    notes = (line for result in results for line in (result.title, *result.notes))
    typer.echo("\n".join([forecast.about, *notes, f"Predictions: {path}"]))
    require_convergence(fitted)


def _number(text: str) -> float | str:
    """Return an option as a number if it is one, and else as the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


def _values(texts: list[str]) -> float | str | dict[str, float | str]:
    if len(texts) == 1 and "=" not in texts[0]:
        return _number(texts[0])
    if not all("=" in each for each in texts):
        raise ModelError("Give --value once, or once per state, as in --value event-free=50.")
    return {state: _number(own) for state, _, own in (each.partition("=") for each in texts)}
