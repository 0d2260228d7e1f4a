"""Running an analysis file: from its data to a folder of fits, tables and a report."""

import datetime as dt
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.checks.groups import groupings
from bayes_surv.analysis.ranking import require_comparable
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.api.fit import Fit
from bayes_surv.api.fitting import fit, load
from bayes_surv.core.columns import require_columns
from bayes_surv.core.errors import DataError, ModelError
from bayes_surv.core.files import write_atomically
from bayes_surv.core.result import write_csv
from bayes_surv.core.table_result import TableResult
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.fitted import library_versions
from bayes_surv.inference.settings import Settings
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings, Steps
from bayes_surv.report.focus import Focus
from bayes_surv.report.names import require_known
from bayes_surv.report.page import render
from bayes_surv.spec.advice import in_file_terms
from bayes_surv.spec.analysis import Analysis
from bayes_surv.spec.model import Model
from bayes_surv.tables.write import write_table
from bayes_surv.workflow.answers import Answers, Plan, within
from bayes_surv.workflow.comparison import compare
from bayes_surv.workflow.dry_run import StandInExecutor, stand_in
from bayes_surv.workflow.families import STANDARD, FamilyPlan
from bayes_surv.workflow.folder import REFITS, REPORT, Folder, claim
from bayes_surv.workflow.outlook import OutlookPlan
from bayes_surv.workflow.refinement import Refinement, refine_fit
from bayes_surv.workflow.revenue import revenue_at_risk
from bayes_surv.workflow.run_advice import finding_lines
from bayes_surv.workflow.run_result import Run
from bayes_surv.workflow.saved_steps import STATED_FIT, STEPS, read_steps, write_steps
from bayes_surv.workflow.sensitivity import sensitivity
from bayes_surv.workflow.shaped import load_rows
from bayes_surv.workflow.source import as_of_notes, open_analysis

DEMO = Path(__file__).with_name("demo.toml")
_REPLICATES = 1000
_LEVEL = 0.95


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
            if on_note is None:
                say(f"Note: {text}")
            else:
                on_note(text)

    with in_file_terms():
        spec = open_analysis(file).at(as_of)
        table = load_rows(spec, data)
        settings = Settings.of(**dict(spec.sampling))
        note(*_table_notes(table))
        plan, coming = _dry_run(spec, table, settings, note)
    for forecast in plan.forecasts.values():
        if forecast.asked.file:
            note(*_table_notes(forecast.rows, f"{forecast.asked.file}: "))
    given = None if out is None else Path(out).expanduser()
    default = Path("results", file.stem)
    with claim(given, default, overwrite, _digest(file, spec, table), settings.seed) as folder:
        names = [f"{name}{end}" for name in spec.refined for end in (STATED_FIT, STEPS)]
        folder.require_free([REPORT, *(f"{name}.nc" for name in spec.models), *names])
        done = _analyse(spec, table, plan, coming, folder, executor, progress, say, note)
    return replace(done, notes=tuple(notes))


def _table_notes(table: pd.DataFrame, lead: str = "") -> list[str]:
    attrs = table.attrs
    return [*attrs.get("notes", ()), *attrs.get("doubts", ()), *as_of_notes(table, lead)]


def _analyse(
    spec: Analysis,
    table: pd.DataFrame,
    plan: Plan,
    coming: OutlookPlan,
    folder: Folder,
    executor: Any,
    progress: bool,
    say: Callable[..., None],
    note: Callable[..., None],
) -> Run:
    sampling = spec.sampling.model_dump(exclude_none=True) | {"seed": folder.seed}
    stated = _fit_models(spec, table, folder, sampling | {"progress": progress}, say)
    refinements = {
        name: _refine(name, stated[name], spec, table, folder, executor, progress, say)
        for name in spec.refined
    }
    fits = stated | {name: own.fit for name, own in refinements.items()}
    say("Checking" if spec.checks.enabled else "Summarising")
    compared = [(contrast.covariate, contrast.values[0]) for contrast in spec.contrasts]
    compared += [(ratio.covariate, ratio.values[0]) for ratio in spec.hazard_ratios]
    by_name = {
        name: _findings(name, fitted, refinements.get(name), spec, progress).as_asked(
            spec.reporting, compared
        )
        for name, fitted in fits.items()
    }
    found = list(by_name.values())

    def refined_or_stated[T](name: str, what: str, task: Callable[[Fit], T]) -> tuple[T, Findings]:
        """Run a task that was tried on the stated model, and that the refined one may refuse."""
        steps = by_name[name].steps
        try:
            return task(fits[name]), by_name[name]
        except (DataError, ModelError) as error:
            if steps is None or not steps.changed:
                raise
            note(f"For {what}, the stated model {name} stands in for the refined one: {error}")
            return task(stated[name]), steps.stated

    contents = Contents(found, spec.title)
    tables = {f"{own.name}.{name}": table for own in found for name, table in own.tables.items()}
    refits = {"executor": executor, "folder": folder.path / REFITS, "progress": progress}
    if len(fits) > 1:
        say("Comparing the models")
        comparison, reasons = _compare(fits, refits)
        contents = replace(contents, comparison=comparison, not_compared=reasons)
        tables |= {} if comparison is None else {"comparison": comparison.table}
        say(*reasons)
    answers = Answers()
    if spec.questions:
        say("Predicting")
    answers.predict(plan, refined_or_stated, stated, progress)
    answers.contrast(plan, refined_or_stated, progress)
    answers.compare_hazards(plan, refined_or_stated, progress)
    for file, trace in answers.trace(plan, refined_or_stated, progress):
        write_table(trace, folder.file(file))
    tables |= answers.tables
    contents = replace(
        contents,
        predictions=answers.leading,
        predicted_for=" ".join(dict.fromkeys(answers.about)),
        further=answers.further,
        contrasts=answers.side_by_side,
    )
    outlook = coming.run(fits, sampling, say, progress)
    at_risk = {
        name: risked
        for name, own in outlook.forecasts.items()
        if spec.forecast and (risked := revenue_at_risk(spec.forecast, fits[name], table, own))
    }
    contents = replace(contents, outlook=outlook, at_risk=at_risk)
    tables |= outlook.tables
    if spec.families is not None:
        say("Fitting the families of baseline")
        settings = Settings.of(**sampling)
        families = _family_plan(spec, table, settings).run(settings, **refits)
        contents = replace(
            contents, families=families, families_of=spec.chosen(spec.families.model)
        )
        tables |= {"families": families.table, "family-curves": families.curves}
    if spec.sensitivity is not None:
        say("Fitting the variants of the sensitivity analysis")
        name = spec.chosen(spec.sensitivity.model)

        def vary(own: Fit) -> Sensitivity:
            model = spec.models[name] if own is stated[name] else refinements[name].model
            return _vary(spec, model, table, sampling | refits)

        varied, used = refined_or_stated(name, "the sensitivity analysis", vary)
        contents = replace(contents, sensitivity=varied, varied=used)
        tables["sensitivity"] = varied.table
    say("Writing the report")
    _write(folder, tables, contents)
    return Run(
        folder.path,
        fits,
        {own.name: own.check for own in found if isinstance(own.check, Check)},
        contents.comparison,
        list(contents.predictions),
        contents.sensitivity,
        refinements=refinements,
        surrogacy={
            own.name: judged
            for own in found
            if (judged := [one.surrogacy for one in own.trials if one.surrogacy])
        },
        predictions_by_model=answers.predictions,
        contrasts=answers.contrasts,
        cohort_traces=answers.traces,
        families=contents.families,
        forecasts=outlook.forecasts,
        scenarios=outlook.scenarios,
        scores=outlook.scores,
        backtest=outlook.backtest,
        finding=() if outlook.forecasts else tuple(finding_lines(contents)),
    )


def _findings(
    name: str, own: Fit, refinement: Refinement | None, spec: Analysis, progress: bool
) -> Findings:
    checks = spec.checks.enabled if refinement is None else refinement.check
    found = replace(Findings.of(name, own.fitted, checks, spec.checks.by, progress), in_file=name)
    if refinement is None:
        return found
    stated = found
    if refinement.changed:
        stated = Findings.of(f"{name} as stated", refinement.stated.fitted, False, None, False)
    return replace(found, steps=Steps(stated, refinement.table, refinement.capped))


def _dry_run(
    spec: Analysis, table: pd.DataFrame, settings: Settings, note: Callable[..., None]
) -> tuple[Plan, OutlookPlan]:
    """Raise whatever a later step would, now. Return which models answer what."""
    with within("data.keep"):
        require_columns(table, spec.data.keep)
    fits = {}
    for name, model in spec.models.items():
        with within(f"models.{name}"):
            fits[name] = stand_in(prepare(model, table), settings)
        note(*fits[name].audit().doubts)
        with within("checks.by"):
            require_columns(table, spec.checks.by)
            groupings(fits[name].fitted, spec.checks.by)
    with within("report"):
        Focus.of(spec.models[spec.chosen(None)], spec.report)
        segments = spec.forecast.by if spec.forecast else []
        require_known(spec.report.names, [own.fitted.resolved for own in fits.values()], segments)
    plan = Plan.of(spec, fits, note)
    if spec.families is not None:
        with within("families"):
            refused = _family_plan(spec, table, settings).failures
        note(*(f"The family {name} is left out. {why}" for name, why in refused.items()))
    if spec.sensitivity is not None:
        with within("sensitivity"):
            model = spec.models[spec.chosen(spec.sensitivity.model)]
            _vary(spec, model, table, {"executor": StandInExecutor(), "progress": False})
    return plan, OutlookPlan.of(spec, table, fits, note)


def _digest(file: Path, spec: Analysis, table: pd.DataFrame) -> str:
    digest = sha256(file.read_bytes() + repr((library_versions(), list(table))).encode())
    # A model holds the life table and the outside counts, which lie in files of their own.
    digest.update(repr([own.to_dict() for own in spec.models.values()]).encode())
    digest.update(pd.util.hash_pandas_object(table.astype(str)).to_numpy().tobytes())
    return digest.hexdigest()


def _fit_models(
    spec: Analysis,
    table: pd.DataFrame,
    folder: Folder,
    options: Mapping[str, Any],
    say: Callable[[str], None],
) -> dict[str, Fit]:
    fits = {}
    keep = [*spec.checks.by, *spec.data.keep]
    for name, model in spec.models.items():
        file = f"{name}{STATED_FIT if name in spec.refined else '.nc'}"
        if saved := _saved(folder, file, table, model):
            say(f"Resuming with the saved fit of {name}")
            fits[name] = saved
        else:
            say(f"Fitting {name}")
            fits[name] = fit(model, table, keep=keep, **options)
            fits[name].save(folder.file(file))
    return fits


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


def _refine(
    name: str,
    stated: Fit,
    spec: Analysis,
    table: pd.DataFrame,
    folder: Folder,
    executor: Any,
    progress: bool,
    say: Callable[[str], None],
) -> Refinement:
    by = spec.checks.by
    saved = _saved(folder, f"{name}.nc", table, None)
    if saved and (steps := read_steps(folder.work / f"{name}{STEPS}", stated, saved)):
        say(f"Resuming with the saved refinement of {name}")
        refined = stated if saved.fitted.digest == stated.fitted.digest else saved
        first = stated.check(by, progress=progress)
        last = first if refined is stated else refined.check(by, progress=progress)
        return Refinement(steps.table, refined, last, stated, first, steps.capped)
    say(f"Refining {name}")
    check = partial(Fit.check, by=by, replicates=_REPLICATES, progress=progress)
    refinement = refine_fit(stated, table, check, spec.refined[name], executor, progress)
    write_steps(folder.file(f"{name}{STEPS}"), refinement)
    refinement.fit.save(folder.file(f"{name}.nc"))
    return refinement


def _compare(
    fits: dict[str, Fit], options: Mapping[str, Any]
) -> tuple[TableResult | None, list[str]]:
    """Compare the largest set of fits that can be compared, and say why the others cannot."""

    def obstacle(one: str, other: str) -> str:
        try:
            require_comparable({name: fits[name].fitted for name in (one, other)})
        except ModelError as error:
            return str(error)
        return ""

    obstacles = min(
        ({other: obstacle(one, other) for other in fits} for one in fits),
        key=lambda own: sum(map(bool, own.values())),
    )
    alike = {name: fits[name] for name, why in obstacles.items() if not why}
    reasons = [why for why in obstacles.values() if why]
    try:
        return compare(alike, **options) if len(alike) > 1 else None, reasons
    except ModelError as error:  # An exact refit failed, which need not cost the other results.
        return None, [*reasons, error.args[0]]


def _family_plan(spec: Analysis, table: pd.DataFrame, settings: Settings) -> FamilyPlan:
    asked = spec.families
    assert asked is not None
    model = spec.models[spec.chosen(asked.model)]
    families = STANDARD if asked.families is None else asked.families
    tails = (asked.horizon, asked.by, asked.endpoint, _LEVEL, asked.waning)
    return FamilyPlan.of(model, table, families, settings, *tails)


def _vary(
    spec: Analysis, model: Model, table: pd.DataFrame, options: Mapping[str, Any]
) -> Sensitivity:
    asked = spec.sensitivity
    assert asked is not None
    choices: dict[str, Any] = asked.choices | {"leave_cluster_out": asked.leave_cluster_out}
    return sensitivity(model, table, **choices, **options)


def _write(folder: Folder, tables: dict[str, pd.DataFrame], contents: Contents) -> None:
    for name, table in tables.items():
        write_csv(table, folder.file(f"tables/{name}.csv"))
    page = render(contents)
    for name, svg in page.figures.items():
        write_atomically(folder.file(f"figures/{name}"), svg)
    # Last, so that a folder with a report holds a whole run.
    write_atomically(folder.file(REPORT), page.html)
