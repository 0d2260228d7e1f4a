"""How well the predicted risks held: discrimination and calibration."""

from bayes_surv.analysis.prediction.scores import by_score as by_score
