"""The report of a single fit, with whatever results its user adds."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.forecasting.outlook import Outlook
from bayes_surv.analysis.prediction.families import Families
from bayes_surv.analysis.prediction.result import Prediction
from bayes_surv.analysis.prediction.scores import Scores
from bayes_surv.analysis.robustness import Sensitivity
from bayes_surv.analysis.subgroups import Subgroups
from bayes_surv.core.columns import as_list
from bayes_surv.core.errors import ModelError
from bayes_surv.core.table_result import TableResult
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings, RefinementSteps
from bayes_surv.report.focus import Focus
from bayes_surv.report.names import require_known
from bayes_surv.report.page import render
from bayes_surv.spec.questions import Reporting


def write_report(
    fitted: FittedModel,
    path: str | Path,
    *,
    title: str | None = None,
    asked: Reporting | None = None,
    checks: bool | Check = True,
    by: Any = None,
    comparison: TableResult | Families | None = None,
    predictions: Prediction | Iterable[Prediction] = (),
    sensitivity: Sensitivity | None = None,
    subgroups: Subgroups | Iterable[Subgroups] = (),
    scores: Scores | None = None,
    figures: str | Path | None = None,
    progress: bool = True,
    steps: RefinementSteps | None = None,
    in_file: str = "",
) -> Path:
    """Write the page. `Fit.report` documents the options, and `Findings` the others."""
    several = list(predictions) if isinstance(predictions, Iterable) else [predictions]
    if not all(isinstance(result, Prediction) for result in several):
        raise ModelError(
            "predictions takes results such as fit.risk(...), not their tables. For a report of "
            "a forecast, give an analysis file a [forecast] section, and pass it to bs.run."
        )
    for result in [*several, checks, scores]:
        if isinstance(result, Prediction | Check | Scores) and result.fit_digest != fitted.digest:
            raise ModelError(f"This result is another fit's: {result.title}. Compute it again.")
    if Path(path).suffix.lower() in (".pdf", ".docx", ".doc"):
        raise ModelError("A report is an HTML page: name it .html, and print it from a browser.")
    analyses = as_list(subgroups)
    if not all(isinstance(one, Subgroups) for one in analyses) or not isinstance(
        scores, Scores | None
    ):
        raise ModelError("subgroups takes results of bs.subgroups, and scores one of fit.score.")
    asked = asked or Reporting()
    if not in_file:  # A file's names may be those of its other models.
        factors = [name for one in analyses for name in one.table["by"]]
        require_known(asked.names, [fitted.resolved], factors)
    Focus.of(fitted.model, asked)  # A mistake shows before the checks have taken their time.
    found = replace(Findings.of("", fitted, checks, by, progress), steps=steps, in_file=in_file)
    compared = [
        (one.comparison.covariate, one.comparison.reference) for one in several if one.comparison
    ]
    contents = Contents(
        [found.as_asked(asked, compared)],
        title,
        predictions=several,
        sensitivity=sensitivity,
        subgroups=analyses,
        outlook=Outlook(scores={"": scores} if scores else {}),
    )
    if isinstance(comparison, Families):
        contents = replace(contents, families=comparison)
    else:
        contents = replace(contents, comparison=comparison)
    return render(contents).write(path, figures)
