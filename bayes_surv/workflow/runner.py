"""Running an analysis file: from its data to a folder of fits, tables and a report."""

import datetime as dt
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bayes_surv.analysis.checks.check import Check, read_follow_up
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.forecasting.outlook import Outlook
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import fit, load
from bayes_surv.core.columns import find_columns, require_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.files import write_atomically
from bayes_surv.core.result import write_csv
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import library_versions
from bayes_surv.inference.settings import Settings
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings, RefinementSteps
from bayes_surv.report.focus import Focus
from bayes_surv.report.names import require_known
from bayes_surv.report.page import main_finding, render
from bayes_surv.spec.advice import in_file_terms
from bayes_surv.spec.model import Model
from bayes_surv.spec.sections import within
from bayes_surv.tables.units import origin_of
from bayes_surv.workflow.analysis_file import Analysis, read_analysis
from bayes_surv.workflow.dry_run import StandInExecutor, stand_in
from bayes_surv.workflow.earlier_forecasts import previous_forecast
from bayes_surv.workflow.folder import REFITS, REPORT, Folder, claim
from bayes_surv.workflow.loading import load_rows, table_notes
from bayes_surv.workflow.output import numbered
from bayes_surv.workflow.refinement import Refinement, refine_fit
from bayes_surv.workflow.run_result import Run
from bayes_surv.workflow.saved_refinement import STATED_FIT, STEPS, read_steps, write_steps
from bayes_surv.workflow.steps import Stage, take_steps

DEMO = Path(__file__).with_name("demo.toml")


def run(
    analysis: str | Path,
    data: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    *,
    as_of: str | dt.date | None = None,
    executor: Any = None,
    progress: bool = True,
    on_note: Callable[[str], None] | None = None,
) -> Run:
    """Fit the models of an analysis file, and write the fits, tables, figures and report.

    Everything that the file asks for is tried against the data before the first fit. A run that
    was interrupted resumes when it is started again with the same file and data.

    Parameters
    ----------
    analysis : str or Path
        The TOML file.
    data : str or Path, optional
        A table to read in place of the one that the file names.
    out : str or Path, optional
        The folder to write to, which is refused if it holds an earlier run. The default is
        ``results/NAME`` after the file's name, numbered if that is taken.
    overwrite : bool
        Replace an earlier run, once this one is complete. Files that no run wrote are never
        touched.
    as_of : str or date, optional
        A date or a column in place of `as_of` in ``[data.dates]``, as for a newer export.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where the refits of a refinement, the comparison and the sensitivity analysis run.
    progress : bool
    on_note : callable, optional
        Takes each of the result's `notes` before the first fit, in place of the console.
    """
    file = Path(analysis).expanduser()
    notes: list[str] = []

    def say(*steps: str) -> None:
        for step in steps if progress else ():
            Console(stderr=True, soft_wrap=True).print(step, markup=False, highlight=False)

    def note(*texts: str) -> None:
        for text in texts:
            if text in notes:
                continue
            notes.append(text)
            if on_note:
                on_note(text)
            else:
                say(f"Note: {text}")

    with in_file_terms():
        spec = read_analysis(file).at(as_of)
        table = load_rows(spec, data)
        note(*table_notes(table))
        settings = Settings.of(**spec.sampling)
        left_out = _rehearse(spec, table, settings, note)
    given = None if out is None else Path(out).expanduser()
    default = Path("results", file.stem)
    with claim(given, default, overwrite, _digest(file, spec, table), settings.seed) as folder:
        names = [name + end for name in spec.refined for end in (STATED_FIT, STEPS)]
        folder.require_free([REPORT, *(f"{name}.nc" for name in spec.models), *names])
        sampling = spec.sampling | {"seed": folder.seed, "progress": progress}
        refits = {"executor": executor, "folder": folder.path / REFITS, "progress": progress}
        done = Run(folder.path)
        stage = Stage(
            spec, table, done, {}, sampling, refits, note, say, progress, folder, left_out
        )
        _fit_models(stage, folder)
        say("Checking" if spec.checks.enabled else "Summarising")
        for name in spec.models:
            _add_findings(stage, name)
        take_steps(stage)
        earlier = [given] if given else list(takewhile(Path.exists, numbered(default)))
        for name, made in done.forecasts.items():
            if (lines := previous_forecast(name, made, earlier)) is not None:
                done.previous[name] = lines
        say("Writing the report")
        _write(stage, folder)
    done.notes = tuple(notes)
    return done


def _rehearse(
    spec: Analysis, table: pd.DataFrame, settings: Settings, note: Callable[..., None]
) -> set[tuple[int, str]]:
    """Take the steps with stand-ins, to raise now what they would later. Return `left_out`."""
    with within("data.keep"):
        require_columns(table, spec.data.keep)
    fits, checks = {}, spec.checks
    for name, model in spec.models.items():
        with within(f"models.{name}"):
            made = prepare(model, table)
            fits[name] = stand_in(made, settings)
        note(*made.audit.doubts)
        with within("checks.by"):
            groupings(fits[name].fitted, checks.by)
        if checks.follow_up:
            with within("checks.follow_up"):
                read_follow_up(fits[name].fitted, checks.follow_up)
    with within("report"):
        Focus.of(next(iter(spec.models.values())), spec.report)
        resolved = [stand.fitted.resolved for stand in fits.values()]
        by = [
            name for asked in (spec.forecast, *spec.subgroups) if asked for name in asked.by or ()
        ]
        require_known(spec.report.names, resolved, by)
    refits = {"executor": StandInExecutor(), "progress": False}
    stage = Stage(spec, table, Run(Path(), fits), fits, spec.sampling, refits, note)
    take_steps(stage)
    return stage.left_out


def _digest(file: Path, spec: Analysis, table: pd.DataFrame) -> str:
    # A model holds the life table and the outside counts, which lie in files of their own.
    models = [model.to_dict() for model in spec.models.values()]
    digest = sha256(repr((file.read_bytes(), library_versions(), list(table), models)).encode())
    digest.update(pd.util.hash_pandas_object(table.astype(str)).to_numpy())
    return digest.hexdigest()


def _fit_models(stage: Stage, folder: Folder) -> None:
    """Fit each model as it is stated, and then refine those that ask for it."""
    spec, table, done = stage.spec, stage.table, stage.run
    keep = _columns_to_keep(spec, table)
    for name, model in spec.models.items():
        file = name + (STATED_FIT if name in spec.refined else ".nc")
        if stated := _saved(folder, file, table, model):
            stage.say(f"Resuming with the saved fit of {name}")
        else:
            stage.say(f"Fitting {name}")
            stated = fit(model, table, keep=keep, **stage.sampling)
            stated.save(folder.file(file))
        stage.stated[name] = done.fits[name] = stated
    for name in spec.refined:
        done.refinements[name] = refinement = _refine(stage, folder, name)
        done.fits[name] = refinement.fit


def _columns_to_keep(spec: Analysis, table: pd.DataFrame) -> list[str]:
    """Return the columns with which a saved fit can answer the same questions from its own rows."""
    names = [*spec.checks.by, spec.checks.follow_up, *spec.data.keep]
    if spec.forecast:
        names += [*spec.forecast.columns, origin_of(table).start]
    if spec.predictions:
        names += spec.predictions.replace(id=None).columns
    return [name for name in names if name and find_columns(table, name)]


def _saved(folder: Folder, file: str, table: pd.DataFrame, model: Model | None) -> Fit | None:
    """Return a fit that this run saved before it was interrupted. None if there is no whole one."""
    if not folder.holds(file):
        return None
    try:
        saved = load(folder.work / file).fitted
    except ModelError:
        return None
    made = prepare(model or saved.resolved.stated or saved.model, table)
    # The file holds only some columns, and pools the counts of small clusters.
    return Fit(replace(saved, audit=made.audit, rows=replace(saved.data, given=made.table)))


def _checker(stage: Stage) -> Callable[[Fit], Check]:
    options = stage.spec.checks.stated("by", "follow_up", "replicates", "seed")
    return partial(Fit.check, **options, progress=stage.progress)


def _refine(stage: Stage, folder: Folder, name: str) -> Refinement:
    stated, check = stage.stated[name], _checker(stage)
    fit_file, steps_file = f"{name}.nc", name + STEPS
    saved = _saved(folder, fit_file, stage.table, None)
    if saved and (steps := read_steps(folder.work / steps_file, stated, saved)):
        stage.say(f"Resuming with the saved refinement of {name}")
        refined = stated if saved.fitted.digest == stated.fitted.digest else saved
        first = check(stated)
        last = first if refined is stated else check(refined)
        return Refinement(steps.table, refined, last, stated, first, steps.capped)
    stage.say(f"Refining {name}")
    max_fits, executor = stage.spec.refined[name], stage.refits["executor"]
    refinement = refine_fit(stated, stage.table, check, max_fits, executor, stage.progress)
    write_steps(folder.file(steps_file), refinement)
    refinement.fit.save(folder.file(fit_file))
    return refinement


def _add_findings(stage: Stage, name: str) -> None:
    """Check one model's fit, and work out what the report shows of it."""
    spec, done = stage.spec, stage.run
    found = Findings.of(name, done.fits[name].fitted)
    if refinement := done.refinements.get(name):
        stated = found
        if refinement.changed:
            stated = Findings.of(f"{name} as stated", refinement.stated.fitted)
        steps = RefinementSteps(stated, refinement.table, refinement.capped)
        found = replace(found, check=refinement.check, steps=steps)
    elif spec.checks.enabled:
        try:
            found = replace(found, check=_checker(stage)(done.fits[name]))
        except DataError as error:  # The page says why there are no checks.
            found = replace(found, check=str(error))
    questions = [*spec.contrasts, *spec.hazard_ratios]
    compared = [(asked.covariate, asked.values[0]) for asked in questions]
    found = replace(found, in_file=name).as_asked(spec.reporting, compared)
    stage.findings[name] = found
    if found.steps:
        stage.findings[f"{name} as stated"] = found.steps.stated
    stage.tables |= {f"{name}.{stem}": table for stem, table in found.tables.items()}
    if isinstance(found.check, Check):
        done.checks[name] = found.check
    if judged := [effect.surrogacy for effect in found.trials if effect.surrogacy]:
        done.surrogacy[name] = judged


def _write(stage: Stage, folder: Folder) -> None:
    """Write the tables, the figures and the report."""
    done = stage.run
    outlook = Outlook(done.forecasts, done.scenarios, done.scores, done.backtest, done.previous)
    contents = Contents(
        [stage.findings[name] for name in done.fits],
        stage.spec.title,
        comparison=done.comparison,
        predictions=done.predictions,
        predicted_for=" ".join(dict.fromkeys(stage.credits)),
        sensitivity=done.sensitivity,
        families=done.families,
        subgroups=done.subgroups,
        outlook=outlook,
        **stage.page,
    )
    for name, table in (stage.tables | outlook.tables).items():
        write_csv(table, folder.file(f"tables/{name}.csv"))
    page = render(contents)
    for name, svg in page.figures.items():
        write_atomically(folder.file(f"figures/{name}"), svg)
    # Last, so that a folder with a report holds a whole run.
    write_atomically(folder.file(REPORT), page.html)
    if contents.main.focus.covariate and not done.forecasts:
        done.finding = tuple(main_finding(contents))
