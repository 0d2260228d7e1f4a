"""The command `predict`."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_surv.cli.options import NewAsOf, Overwrite
from bayes_surv.cli.saved_fits import (
    AnalysisFile,
    Answer,
    Fits,
    SavedFits,
    TableFile,
    analysis_at,
    asks,
    headings,
    stated,
)
from bayes_surv.cli.terminal import tell_notes
from bayes_surv.core.errors import ModelError
from bayes_surv.spec.advice import DATA_PLACES, in_file_terms
from bayes_surv.spec.questions import PredictionsQuestion

if TYPE_CHECKING:
    import pandas as pd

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
    keys = stated(spec, "predictions") | flags
    if new is not None:
        keys |= {"file": new, "profiles": None}
    elif not keys.keys() & {"file", "profiles"}:
        raise typer.BadParameter(
            "Name a table of new rows, or an --analysis whose [predictions] has `file` or "
            "`profiles`."
        )
    asked = PredictionsQuestion.of(keys)
    saved = SavedFits.load(fit, asked, out, "predictions.csv", overwrite, asked.file, analysis)
    # A log of changes is read whole, and a level's mean needs all of its rows.
    needs_all = asked.by or (spec and spec.data.changes)
    # The model is the fit's own, so the file can change only how the rows are read.
    with in_file_terms({key: f"{place} (see --analysis)" for key, place in DATA_PLACES.items()}):
        if asked.file and is_large(asked.file) and not needs_all:
            _predict_in_batches(asked.file, asked, saved, spec)
        else:
            saved.answer("Predictions", partial(_predict_at_once, asked, spec))


def _predict_at_once(asked: PredictionsQuestion, spec: "Analysis | None", fit: "Fit") -> Answer:
    from bayes_surv.workflow.loading import as_of_notes
    from bayes_surv.workflow.predictions import RowsToPredict

    rows = RowsToPredict.of(asked, fit, spec)
    results = rows.predict(fit, progress=True)
    tell_notes(*as_of_notes(rows.rows))
    return rows.table(results), [rows.about, *headings(*results)]


def _predict_in_batches(
    file: Path, asked: PredictionsQuestion, saved: SavedFits, spec: "Analysis | None"
) -> None:
    from bayes_surv.tables.write import write_parts
    from bayes_surv.workflow.streaming import Stream

    out = saved.out
    if out.resolve().is_relative_to(file.resolve()):
        raise ModelError(f"{out} would become a part of the input. Write it outside {file}.")

    def begin(fit: "Fit") -> tuple[Iterator["pd.DataFrame"], Iterator[str]]:
        # Only its first batch can have a model left out. A later fault stops the whole.
        stream = Stream(asked, fit, spec)
        tables = stream.tables(file)
        return chain([next(tables)], tables), stream.lines()

    answers = saved.ask(begin)
    parts = (saved.named(name, table) for name, (tables, _) in answers.items() for table in tables)
    write_parts(parts, out, out.suffix)
    saved.finish("Predictions", answers)
