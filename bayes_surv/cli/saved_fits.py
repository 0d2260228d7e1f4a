"""What the commands that question saved fits share: loading them, asking them, and the output."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

import bayes_surv as bs
from bayes_surv.cli.advice import as_options, naming_options
from bayes_surv.cli.options import OUTPUT, option, with_flags
from bayes_surv.cli.question_flags import flags_of
from bayes_surv.cli.terminal import require_convergence, tell_notes
from bayes_surv.core.errors import ModelError, one_of
from bayes_surv.spec.advice import in_file_terms
from bayes_surv.spec.questions import Question

if TYPE_CHECKING:
    import pandas as pd

    from bayes_surv.workflow.analysis_file import Analysis

#: A model's table, and the lines to print.
type Answer = tuple[pd.DataFrame, Iterable[str]]

Fits = Annotated[Path, typer.Argument(help="A saved fit (.nc), or a run's folder for all fits.")]
TableFile = Annotated[Path | None, option(OUTPUT, "FILE", "A .csv, .tsv, .parquet or .feather.")]
AnalysisFile = Annotated[
    Path | None,
    typer.Option(help="Take dates, changes and what to ask from this file.", metavar="FILE"),
]


def asks(question: type[Question], from_a_file: bool = False) -> Callable[[Any], Any]:
    """Give a command the flags of a question, as its parameter `flags`, and name them in errors."""
    flags = flags_of(question, from_a_file)
    names = as_options(*flags) | {"paths": "--path", "invalid": "--invalid, as in --invalid flag"}
    return lambda command: with_flags(flags=flags)(naming_options(names)(command))


def analysis_at(file: Path | None, as_of: str | None) -> "Analysis | None":
    """Return the analysis that `--analysis` and `--as-of` describe, if any."""
    from bayes_surv.workflow.analysis_file import read_analysis

    if as_of is not None and not file:
        raise ModelError("--as-of needs --analysis, with a file that has [data.dates].")
    with in_file_terms():
        return read_analysis(file).at(as_of) if file else None


def stated(analysis: "Analysis | None", section: str) -> dict[str, Any]:
    """Return the keys of a section, if there is an analysis that has it, for flags to override."""
    asked = getattr(analysis, section, None)
    return asked.stated() if asked else {}


@dataclass(frozen=True, eq=False)
class SavedFits:
    """The fits to ask by name, and the table to write. Results name those that are `of_a_run`."""

    fits: dict[str, "bs.Fit"]
    of_a_run: bool
    out: Path

    @classmethod
    def load(
        cls,
        path: Path,
        asked: Question,
        out: Path | None,
        default: str,
        overwrite: bool,
        *inputs: Path | None,
    ) -> Self:
        """Load one fit, or those of a run that are `asked`.

        The table goes to `out` or the `default`, which is neither a fit nor among the `inputs`.
        """
        from bayes_surv.cli.tables import check_table_output
        from bayes_surv.workflow.folder import saved_fits
        from bayes_surv.workflow.output import free_path

        out = free_path(out, Path(default), overwrite)
        of_a_run = path.is_dir()
        files = saved_fits(path) if of_a_run else {path.stem: path}
        check_table_output(out, *inputs, *files.values())
        if asked.model and of_a_run:
            files = {name: files[one_of("model of this run", name, files)] for name in asked.model}
        return cls({name: bs.load(file) for name, file in files.items()}, of_a_run, out)

    def ask[T](self, task: Callable[["bs.Fit"], T]) -> dict[str, T]:
        """Return each model's answer. The first must have one; a note names any other without."""
        from bayes_surv.workflow.answers import by_model

        return by_model(
            self.fits,
            lambda name: task(self.fits[name]),
            lambda name, error: tell_notes(f"The model {name} is left out. {error}"),
        )

    def named(self, name: str, table: "pd.DataFrame") -> "pd.DataFrame":
        """Return one model's table, which for a run is led by its name."""
        if self.of_a_run:
            table = table.copy(deep=False)
            table.insert(0, "model_name" if "model" in table else "model", name)
        return table

    def answer(self, label: str, task: Callable[["bs.Fit"], Answer]) -> None:
        """Write the models' tables as one, and only then print, which a closed pipe can end."""
        import pandas as pd

        from bayes_surv.tables.write import write_table

        answers = self.ask(task)
        tables = [self.named(name, table) for name, (table, _) in answers.items()]
        write_table(pd.concat(tables, ignore_index=True), self.out)
        self.finish(label, answers)

    def finish(self, label: str, answers: Mapping[str, tuple[Any, Iterable[str]]]) -> None:
        """Print each model's lines, and the table's place. Exit if any of them did not converge."""
        for name, (_, lines) in answers.items():
            text = "\n".join(lines)
            typer.echo(f"Model {name}\n{indent(text, '  ')}" if self.of_a_run else text)
        typer.echo(f"{label}: {self.out}")
        for name in answers:
            require_convergence(self.fits[name])


def headings(*results: Any) -> list[str]:
    """Return the title and the notes of each result."""
    return [line for result in results for line in (result.title, *result.notes)]
