"""The default priors. None depends on the unit of time or of a covariate."""

import numpy as np

from bayes_surv.components.prior import Prior

# The square of a HalfNormal(1): the frailty's SD is most likely small, and may reach 2.
ETA = Prior("Gamma", alpha=0.5, beta=0.5)

# Centred on a frailty that both endpoints share, with 0 (none for the second) one SD away.
ALPHA = Prior("Normal", mu=1, sigma=1)

# SD of the change in log hazard from one piece to the next: 0.09 to 0.97 with 95% probability.
ROUGHNESS = Prior("LogNormal", mu=np.log(0.3), sigma=0.6)

# SD of a baseline's mean log hazard around the log of the crude event rate.
LEVEL_SD = 2.0

# SD of a log hazard ratio, per SD of its covariate. Half an indicator's contrast counts as its SD.
BETA_SD = 1.0

# Scale of the SD of a log hazard ratio between clusters, in the same units: 0.5 for two arms, at
# which one trial in twenty has a ratio that is 2.7 times the pooled one or as far below it.
EFFECT_SD = 0.25

# The SD of a log hazard between groups, which is as free as the frailty's.
GROUP_SD = Prior("HalfNormal", sigma=1)

# The share that is cured, at average covariates.
CURED = Prior("Beta", alpha=1, beta=1)

# The root mean square over the events of an effect's distance from its average, in the same units.
DRIFT_SD = Prior("HalfNormal", sigma=0.5)


def dependence_sd(terms: int) -> float:
    """Return the prior SD of an effect on logit tau, per SD of its covariate.

    It is 0.25, lowered for more than ten terms so that their joint spread stays at 0.8.
    """
    return min(0.25, 0.8 / max(terms, 1) ** 0.5)
