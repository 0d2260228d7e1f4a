"""The commands `demo` and `run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import bayes_surv as bs
from bayes_surv.cli.options import DataFile, NewAsOf, Out, Overwrite
from bayes_surv.cli.terminal import NOT_CONVERGED, interruptible, tell, tell_notes


def demo(out: Out = None, overwrite: Overwrite = False) -> None:
    """Analyse 137 bone marrow transplants, and write a report."""
    from bayes_surv.workflow.runner import DEMO

    run(DEMO, out=out, overwrite=overwrite)


def run(
    analysis: Annotated[Path, typer.Argument(help="An analysis file (.toml).")],
    data: DataFile = None,
    as_of: NewAsOf = None,
    out: Out = None,
    overwrite: Overwrite = False,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler for the refits.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Fit an analysis file's models, and write the fits, tables, figures and report.html."""
    from bayes_surv.workflow.scheduler import connected

    resume = " The same command resumes after the fits that were finished."
    with interruptible(resume), connected(scheduler) as client:
        done = bs.run(
            analysis, data, out, overwrite, as_of=as_of, executor=client, on_note=tell_notes
        )
    typer.echo(repr(replace(done, notes=())))  # They were printed before the first fit.
    if not done.converged:
        tell("Error", "red", "Not every fit converged. The report says which.")
        raise typer.Exit(NOT_CONVERGED)
