"""The `bayes-surv` command. Each command imports what it needs, so the light ones start fast."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import bayes_surv as bs
from bayes_surv.cli import audit, init, km, predict, questions, report, run
from bayes_surv.cli.options import Command, Group
from bayes_surv.cli.terminal import tell, tell_notes, told_notes
from bayes_surv.core.errors import DataError, ModelError

# A traceback with its local variables would show subjects' rows.
app = typer.Typer(
    cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for _command in (
    *(run.demo, run.run, report.report, predict.predict, questions.forecast, questions.score),
    *(questions.contrast, questions.hazard_ratio, questions.cohort_trace),
    *(km.km, audit.audit, init.init),
):
    app.command(cls=Command)(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with 1 after an error of the user's."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A label that the terminal's encoding lacks must not cost the whole result.
            stream.reconfigure(errors="backslashreplace")
    told_notes.clear()
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: tell_notes(str(message))
        try:
            app(arguments, prog_name="bayes-surv")
        except (DataError, ModelError) as error:
            tell("Error", "red", error)
            sys.exit(1)
        except OSError as error:
            named = error.filename and error.strerror
            tell("Error", "red", f"{error.filename}: {error.strerror}." if named else error)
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
