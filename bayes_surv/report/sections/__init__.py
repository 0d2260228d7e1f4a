"""The page's sections. A Python file works out a section's facts, and its template words them."""

from bayes_surv.analysis.prediction.scores import by_score as by_score
from bayes_surv.report.findings import starting_steps as starting_steps
from bayes_surv.report.sections import alternatives as alternatives
from bayes_surv.report.sections import checks as checks
from bayes_surv.report.sections import cure as cure
from bayes_surv.report.sections import curves as curves
from bayes_surv.report.sections import effects as effects
from bayes_surv.report.sections import estimates as estimates
from bayes_surv.report.sections import forecasts as forecasts
from bayes_surv.report.sections import groups as groups
from bayes_surv.report.sections import methods as methods
from bayes_surv.report.sections import opening as opening
from bayes_surv.report.sections import predictions as predictions
from bayes_surv.report.sections import subgroups as subgroups
from bayes_surv.report.sections import subjects as subjects
from bayes_surv.report.sections import trials as trials
