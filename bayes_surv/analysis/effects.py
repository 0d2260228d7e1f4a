"""The ratios that results show: what can be observed first, and a spline by a few of its values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayes_surv.analysis.alone import ALONE, CAUSE_SPECIFIC, COMPOSITE, fitted_alone
from bayes_surv.core.arrays import Floats
from bayes_surv.core.problems import Problems
from bayes_surv.data.design import Encoding
from bayes_surv.data.factors import FactorReader
from bayes_surv.inference.fitted import FittedModel
from bayes_surv.spec.endpoint import Endpoint
from bayes_surv.spec.expression import columns_of
from bayes_surv.spec.formula import parse_formula
from bayes_surv.spec.model import Model

NET = "net"


class Outcome(NamedTuple):
    """An `event` that has a ratio for each term of hazard `k`.

    Its ratios have this `name` in the summary. Their `kind` is "composite" or "cause-specific" if
    they come from a fit of that event alone, "net" if they rest on the copula, and otherwise "".
    """

    name: str
    event: str
    k: int
    kind: str

    @property
    def alone(self) -> bool:
        """Whether the event is fitted by itself."""
        return self.kind in ALONE

    def ratio(self, model: Model) -> str:
        """Return "hazard ratio", "excess hazard ratio" or "time ratio"."""
        if model.hazards[self.k].baseline.accelerated and not self.alone:
            return "time ratio"
        return "excess hazard ratio" if min(self.k, 1) in model.backgrounds else "hazard ratio"

    def draws(self, fitted: FittedModel) -> xr.Dataset:
        """Return the draws that hold its coefficients. A lone fit may have none."""
        return fitted_alone(fitted, self.k, self.kind) if self.alone else fitted.posterior


def outcomes(model: Model) -> Iterator[Outcome]:
    """Yield the outcomes in the order of the hazards, each observable one before its net one."""
    first = model.first
    if first.composite:
        yield Outcome(f"composite_{first.name}", first.name, 0, COMPOSITE)
    for k, event in enumerate(model.hazard_labels):
        net = model.is_net(k) and model.dependent
        if net:
            yield Outcome(f"cause_specific_{event}", event, k, CAUSE_SPECIFIC)
        # The posterior gives progression the composite's name, which would mislead here.
        yield Outcome(f"beta_{model.hazards[k].name if k else event}", event, k, NET if net else "")


class Effect(NamedTuple):
    """A log hazard ratio to show: its `term` in words, its draws, and the `period`, if it has one.

    `column` is its first column in the design. `varies` marks the average of an effect that
    changes with time.
    """

    term: str
    draws: Floats
    column: int
    varies: bool = False
    period: str = ""

    @property
    def label(self) -> str:
        """The term with its period."""
        return f"{self.term}, time {self.period}" if self.period else self.term


def shown_effects(
    hazard: Endpoint, encoding: Encoding, posterior: xr.Dataset, every_period: bool = False
) -> Iterator[Effect]:
    """Yield a hazard's effects, and for one that varies its first, middle and last period too."""
    beta = posterior.get(hazard.named("beta"))
    drift = posterior.get(hazard.named("drift"))
    if beta is None:
        return
    periods = dict(enumerate(hazard.periods.labels))
    if not every_period:
        periods = {i: periods[i] for i in (0, len(periods) // 2, len(periods) - 1)}
    for term, column, contrast in _contrasts(encoding):
        average = beta.values @ contrast
        varying = contrast[list(encoding.varying)]
        if drift is None or not varying.any():
            yield Effect(term, average, column)
            continue
        yield Effect(term, average, column, varies=True)
        for i, period in periods.items():
            yield Effect(term, average + drift.values[..., i] @ varying, column, period=period)


def _contrasts(encoding: Encoding) -> Iterator[tuple[str, int, Floats]]:
    """Yield each term, or a few values of a spline, with its column and weights on the betas."""
    identity = np.eye(len(encoding.terms))
    factors = parse_formula(encoding.formula).factors
    done = set()
    for j, term in enumerate(encoding.terms):
        label = ":".join(encoding.term_of(j))
        if label not in encoding.shown:
            yield term, j, identity[j]
        elif label not in done:
            done.add(label)
            name = next(columns_of(factors[label]))
            median, *others = encoding.shown[label]
            frame = pd.DataFrame({name: [median, *others]})
            reader = FactorReader(frame, Problems(frame.index), encoding.learned, False)
            basis = np.asarray(reader.read(label, factors[label])).reshape(len(frame), -1)
            contrasts = (basis[1:] - basis[0]) @ identity[j : j + basis.shape[1]]
            for value, contrast in zip(others, contrasts, strict=True):
                yield f"{name} {value:g} against {median:g}", j, contrast
