"""The command `predict` for rows that are read and written a batch at a time."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from bayes_surv.cli.questions import Models
from bayes_surv.cli.terminal import tell_notes
from bayes_surv.core.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.api.fit import Fit
    from bayes_surv.spec.analysis import Analysis
    from bayes_surv.spec.questions import Predictions

_LATE = "Some events came after the as-of date. To include them, give a later --as-of."


def predict_in_batches(
    asked: "Predictions", models: Models, analysis: "Analysis | None", path: Path
) -> tuple[list[str], list[str]]:
    """Write the predictions to `path`. Return the lines to print, and the models that answered."""
    from bayes_surv.tables.write import write_parts
    from bayes_surv.workflow.streaming import Stream

    assert asked.file is not None
    if path.resolve().is_relative_to(asked.file.resolve()):
        raise ModelError(f"{path} would become a part of the input. Write it outside {asked.file}.")

    def begin(fit: "Fit") -> tuple[Stream, Iterator["pd.DataFrame"]]:
        # Only its first batch can have a model left out. A later fault stops the whole.
        stream = Stream(asked, fit, analysis)
        tables = stream.tables()
        return stream, chain([next(tables)], tables)

    answers = models.ask(begin)
    parts = (
        models.stacked({name: table}) for name, (_, tables) in answers.items() for table in tables
    )
    write_parts(parts, path, path.suffix)
    first, _ = next(iter(answers.values()))
    tell_notes([_LATE] if first.late else [])
    lines = [first.about]
    for name, (stream, _) in answers.items():
        lines += models.lines(name, stream.tallies)  # type: ignore[arg-type]
    return lines, list(answers)
