"""No frailty, for recurrent events whose subjects are taken to be alike."""

from dataclasses import dataclass

from bayes_surv.components.frailties.lognormal import LogNormalFrailty


@dataclass(frozen=True)
class NoFrailty(LogNormalFrailty):
    """u = 1, which is the limit as eta vanishes. A model with it has neither eta nor alpha."""

    kind = "none"
