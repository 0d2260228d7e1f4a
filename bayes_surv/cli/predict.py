"""The command `predict`."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_surv.cli.options import NewAsOf, Overwrite
from bayes_surv.cli.saved_fits import (
    AnalysisFile,
    Fits,
    SavedFits,
    TableFile,
    analysis_at,
    asks,
    headings,
    output,
)
from bayes_surv.cli.terminal import tell_note, tell_notes
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.advice import DATA_PLACES, in_file_terms
from bayes_surv.spec.questions import PredictionsQuestion

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.analysis.prediction.result import Prediction
    from bayes_surv.api.fit import Fit
    from bayes_surv.workflow.analysis_file import Analysis


@asks(PredictionsQuestion)
def predict(
    *,
    fit: Fits,
    new: Annotated[
        Path | None,
        typer.Argument(help="A table or a Parquet folder of rows; else those of --analysis."),
    ] = None,
    flags: dict[str, Any],
    analysis: AnalysisFile = None,
    as_of: NewAsOf = None,
    out: TableFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict survival, risk or lifetime value for new rows, into predictions.csv by default."""
    from bayes_surv.tables.batches import is_large

    spec = analysis_at(analysis, as_of)
    keys = (spec.predictions.stated() if spec and spec.predictions else {}) | flags
    if new is not None:
        keys |= {"file": new, "profiles": None}
    elif not keys.keys() & {"file", "profiles"}:
        raise typer.BadParameter(
            "Name a table of new rows, or an --analysis whose [predictions] has `file` or "
            "`profiles`."
        )
    asked = PredictionsQuestion.of(keys)
    path = output(out, "predictions.csv", overwrite, asked.file, analysis)
    saved = SavedFits.load(fit, asked, path)
    # A log of changes is read whole, and a level's mean needs all of its rows.
    needs_all = asked.by or (spec and spec.data.changes)
    in_batches = asked.file and is_large(asked.file) and not needs_all
    # The model is the fit's own, so the file can change only how the rows are read.
    with in_file_terms({key: f"{place} (see --analysis)" for key, place in DATA_PLACES.items()}):
        (_predict_in_batches if in_batches else _predict_at_once)(asked, saved, spec)


def _predict_at_once(asked: PredictionsQuestion, saved: SavedFits, spec: "Analysis | None") -> None:
    from bayes_surv.workflow.loading import as_of_notes
    from bayes_surv.workflow.predictions import RowsToPredict

    def answer(fit: "Fit") -> tuple[RowsToPredict, list["Prediction"]]:
        rows = RowsToPredict.of(asked, fit, spec)
        return rows, rows.predict(fit, progress=True)

    answers = saved.ask(answer)
    saved.write({name: rows.table(results) for name, (rows, results) in answers.items()})
    first, _ = next(iter(answers.values()))
    tell_notes(as_of_notes(first.rows))
    typer.echo(first.about)
    saved.finish("Predictions", {name: headings(*each) for name, (_, each) in answers.items()})


def _predict_in_batches(
    asked: PredictionsQuestion, saved: SavedFits, spec: "Analysis | None"
) -> None:
    from bayes_surv.tables.write import write_parts
    from bayes_surv.workflow.streaming import Stream

    assert asked.file is not None
    if saved.out.resolve().is_relative_to(asked.file.resolve()):
        raise ModelError(
            f"{saved.out} would become a part of the input. Write it outside {asked.file}."
        )

    def begin(fit: "Fit") -> tuple[Stream, Iterator["pd.DataFrame"]]:
        # Only its first batch can have a model left out. A later fault stops the whole.
        stream = Stream(asked, fit, spec)
        tables = stream.tables()
        return stream, chain([next(tables)], tables)

    answers = saved.ask(begin)
    parts = (saved.named(name, table) for name, (_, tables) in answers.items() for table in tables)
    write_parts(parts, saved.out, saved.out.suffix)
    first, _ = next(iter(answers.values()))
    if first.late:
        tell_note("Some events came after the as-of date. To include them, give a later --as-of.")
    typer.echo(first.about)
    lines = {name: headings(*stream.tallies) for name, (stream, _) in answers.items()}
    saved.finish("Predictions", lines)
