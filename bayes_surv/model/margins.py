"""Margins: how the parameters and covariates give one endpoint's hazard at any time.

Nothing else in the package computes a hazard. An `effect` is what a cluster adds to the log hazard.
With NumPy, parameters may have one leading axis of draws, and results then have it too.

Every margin starts as a `Proportional` one. `composition.py` wraps that as the model needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.subjects import Covariates
from bayes_surv.model.drift import Drift
from bayes_surv.spec.model import Model

# Parameters by their posterior names.
type Values = Mapping[str, Array]
# What the cluster adds to each log hazard.
type Effects = Sequence[Array]


class Hazard(Protocol):
    """A margin at chosen times. The work that no cluster's effect changes is done once."""

    def cumulative(self, effect: Array = 0.0) -> Array:
        """Return the cumulative hazard H."""

    def log_rate(self, effect: Array = 0.0) -> Array:
        """Return log h, for a hazard h in events per unit of time."""


class Margin(Protocol):
    """One hazard of some rows."""

    def over_time(self) -> "Margin":
        """Return the margin with a last axis for several times in each row."""

    def after(self, shift: Array, origin: Floats | float) -> "Margin":
        """Return the margin with `shift` added to its log hazard, on a clock set at `origin`."""

    def at(self, time: Floats) -> Hazard:
        """Return the hazard at each row's `time`, which may also differ from draw to draw."""

    def inverse(self, H: Floats, effect: Array) -> Floats:
        """Return the times at which one draw's rows reach the cumulative hazards H."""

    def breaks(self, horizon: float) -> Floats:
        """Return times between which the hazard is smooth, for integrating over time."""


@dataclass(frozen=True, eq=False)
class Proportional:
    """One hazard of some rows: h(t) = h0(t) exp(x'b + drift(t) + effect).

    Attributes
    ----------
    baseline : Baseline
    parameters : dict
        The baseline's.
    linear : array
        Each row's x'b.
    stratum : ndarray
        Each row's stratum, or one for all.
    drift : Drift or None
        What the effects that change with time add.
    """

    baseline: Baseline
    parameters: Parameters
    linear: Array
    stratum: Ints
    xp: Namespace = np
    drift: Drift | None = None

    @classmethod
    def of(cls, model: Model, k: int, values: Values, x: Covariates, xp: Namespace = np) -> Self:
        """Return hazard k of the rows `x`."""
        endpoint = model.hazards[k]
        beta = values.get(endpoint.named("beta"))
        direction = endpoint.baseline.direction
        baseline = endpoint.baseline.proportional
        # Arithmetic is quickest with the draws adjacent in memory, and its results stay so.
        linear = np.zeros(1) if beta is None else (x.design[k] @ (direction * beta).T).T
        stratum = np.zeros(1, np.intp) if endpoint.strata is None else x.stratum[k]
        parameters = baseline_parameters(model, k, values)
        drift = None
        if (changes := values.get(endpoint.named("drift"))) is not None:
            cuts = endpoint.tve_cuts or ()
            varying = direction * x.design[k][:, list(x.encodings[k].varying)]
            offsets = [changes[..., period] @ varying.T for period in range(len(cuts) + 1)]
            reached = [
                baseline.cumulative(parameters, np.full(len(stratum), cut), stratum, xp)
                for cut in cuts
            ]
            drift = Drift(cuts, offsets, reached)
        return cls(baseline, parameters, linear, stratum, xp, drift)

    def over_time(self) -> Self:
        drift = self.drift and self.drift.over_time()
        linear = self.linear[..., None]
        return replace(self, linear=linear, stratum=self.stratum[:, None], drift=drift)

    def after(self, shift: Array, origin: Floats | float) -> Self:
        linear = self.linear + shift
        return replace(self, linear=np.asfortranarray(linear) if self.xp is np else linear)

    def at(self, time: Floats) -> "_ProportionalHazard":
        if time.ndim <= self.stratum.ndim:
            return _ProportionalHazard(self, *np.broadcast_arrays(time, self.stratum))
        # Let the strata of all draws be strata of one long baseline.
        draws, strata = self.parameters["hazard"].shape[:2]
        merged = {
            name: value.reshape(-1, *value.shape[2:]) for name, value in self.parameters.items()
        }
        stratum = np.add.outer(strata * np.arange(draws), self.stratum)
        return _ProportionalHazard(
            replace(self, parameters=merged), *np.broadcast_arrays(time, stratum)
        )

    def inverse(self, H: Floats, effect: Array) -> Floats:
        stratum = np.broadcast_to(self.stratum, H.shape)
        H0 = H / np.exp(self.linear + effect)
        H0 = self.drift.inverse(H0) if self.drift else H0
        return self.baseline.inverse(self.parameters, H0, stratum)

    def breaks(self, horizon: float) -> Floats:
        return np.union1d(self.baseline.breaks(horizon), self.drift.cuts if self.drift else [])


@dataclass(frozen=True, eq=False)
class _ProportionalHazard:
    margin: Proportional
    time: Floats
    stratum: Ints

    def cumulative(self, effect: Array = 0.0) -> Array:
        return self.margin.xp.exp(effect) * self._cumulative

    def log_rate(self, effect: Array = 0.0) -> Array:
        return effect + self._log_rate

    @cached_property
    def _cumulative(self) -> Array:
        margin, xp = self.margin, self.margin.xp
        # The cap keeps a row with wild covariates finite.
        ratio = xp.exp(np.minimum(margin.linear, 300) if xp is np else margin.linear)
        H0 = margin.baseline.cumulative(margin.parameters, self.time, self.stratum, xp)
        return ratio * (margin.drift.cumulative(self.time, H0, xp) if margin.drift else H0)

    @cached_property
    def _log_rate(self) -> Array:
        margin = self.margin
        linear = margin.linear + margin.drift.offset(self.time) if margin.drift else margin.linear
        return linear + margin.baseline.log_hazard(
            margin.parameters, self.time, self.stratum, margin.xp
        )


def baseline_parameters(model: Model, k: int, values: Values) -> Parameters:
    """Return the parameters of hazard k's baseline, with the axes that its formulas expect."""
    endpoint = model.hazards[k]
    hazard = values[endpoint.named("hazard")]
    if not endpoint.baseline.labels:
        hazard = hazard[..., None]
    shapes = {
        shape.symbol: values[endpoint.named(shape.symbol)] for shape in endpoint.baseline.shapes
    }
    if endpoint.strata is None:
        hazard = hazard[..., None, :]
        shapes = {symbol: value[..., None] for symbol, value in shapes.items()}
    return {"hazard": hazard, **shapes}
