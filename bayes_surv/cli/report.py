"""The command `report`."""

from pathlib import Path
from typing import Annotated

import typer

import bayes_surv as bs
from bayes_surv.cli.options import COLUMNS, OUTPUT, Overwrite, SavedFit, check_outputs, option
from bayes_surv.cli.terminal import interruptible, require_convergence
from bayes_surv.core.errors import ModelError


def report(
    fit: SavedFit,
    out: Annotated[Path | None, option(OUTPUT, "FILE", "By default FIT.html.")] = None,
    figures: Annotated[Path | None, option(OUTPUT, "DIR", "Write the figures here too.")] = None,
    title: Annotated[str | None, option(OUTPUT, "TEXT", "The heading.")] = None,
    by: Annotated[list[str] | None, option(COLUMNS, "COL", "Groups to check.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the HTML report of a saved fit."""
    from bayes_surv.workflow.output import free_path

    with interruptible():
        fitted = bs.load(fit)
        out = out / "report.html" if out and out.is_dir() else out
        check_outputs(fit, out)
        path = free_path(out, fit.with_suffix(".html"), overwrite)
        if figures and not overwrite and any(figures.glob("*.svg")):
            raise ModelError(
                f"{figures} holds figures. Choose another folder, or pass --overwrite."
            )
        fitted.report(path, title=title, by=by, figures=figures)
    typer.echo(f"Report: {path}")
    require_convergence(fitted)
