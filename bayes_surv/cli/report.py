"""The command `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bayes_surv as bs
from bayes_surv.cli.options import COLUMNS, OUTPUT, Overwrite, check_output, option
from bayes_surv.cli.terminal import require_convergence
from bayes_surv.core.errors import ModelError

if TYPE_CHECKING:
    from bayes_surv.report.findings import RefinementSteps


def report(
    fit: Annotated[Path, typer.Argument(help="A saved fit (.nc).")],
    out: Annotated[Path | None, option(OUTPUT, "FILE", "By default FIT.html.")] = None,
    figures: Annotated[Path | None, option(OUTPUT, "DIR", "Write the figures here too.")] = None,
    title: Annotated[str | None, option(OUTPUT, "TEXT", "The heading.")] = None,
    analysis: Annotated[
        Path | None, option(OUTPUT, "FILE", "Take the title and the question from this file.")
    ] = None,
    by: Annotated[list[str] | None, option(COLUMNS, "COL", "Groups to check.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the HTML report of a saved fit."""
    from bayes_surv.report.one_fit import write_report
    from bayes_surv.workflow.analysis_file import read_analysis
    from bayes_surv.workflow.output import free_path

    spec = read_analysis(analysis) if analysis else None
    loaded = bs.load(fit)
    out = out / "report.html" if out and out.is_dir() else out
    check_output(out, fit, analysis)
    path = free_path(out, fit.with_suffix(".html"), overwrite)
    if figures and not overwrite and any(figures.glob("*.svg")):
        raise ModelError(f"{figures} holds figures. Choose another folder, or pass --overwrite.")
    write_report(
        loaded.fitted,
        path,
        title=title or (spec.title if spec else None),
        asked=spec.reporting if spec else None,
        by=by,
        figures=figures,
        steps=_saved_refinement(fit, loaded),
        in_file=fit.name.partition(".")[0] or "main",
    )
    typer.echo(f"Report: {path}")
    require_convergence(loaded)


def _saved_refinement(file: Path, refined: "bs.Fit") -> "RefinementSteps | None":
    """Return the refinement that led to a fit, if a run saved one next to it."""
    from bayes_surv.report.findings import Findings, RefinementSteps
    from bayes_surv.workflow.saved_refinement import STATED_FIT, STEPS, read_steps

    stated_file = file.with_suffix(STATED_FIT)
    if not stated_file.is_file():
        return None
    stated = bs.load(stated_file)
    saved = read_steps(file.with_suffix(STEPS), stated, refined)
    return saved and RefinementSteps(Findings.of("", stated.fitted), *saved)
