"""Margins: how the parameters and covariates give one endpoint's hazard at any time.

Nothing else in the package computes a hazard. An `effect` is what a cluster adds to the log hazard.
With NumPy, parameters may have one leading axis of draws, and results then have it too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.subjects import Covariates
from bayes_surv.spec.model import Model

# Parameters by their posterior names.
type Values = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Margin:
    """One endpoint of some rows: h(t) = h0(t) exp(x'b + effect).

    Attributes
    ----------
    baseline : Baseline
    parameters : dict
        The baseline's.
    linear : array
        Each row's x'b.
    stratum : ndarray
        Each row's stratum, or one for all.
    """

    baseline: Baseline
    parameters: Parameters
    linear: Array
    stratum: Ints
    xp: Namespace = np

    @classmethod
    def of(cls, model: Model, k: int, values: Values, x: Covariates, xp: Namespace = np) -> Self:
        """Return endpoint k of the rows `x`."""
        endpoint = model.endpoints[k]
        beta = values.get(f"beta_{endpoint.name}")
        linear = np.zeros(1) if beta is None else beta @ x.design[k].T
        stratum = np.zeros(1, np.intp) if endpoint.strata is None else x.stratum[k]
        return cls(endpoint.baseline, baseline_parameters(model, k, values), linear, stratum, xp)

    @classmethod
    def of_baseline(cls, model: Model, k: int, values: Values, stratum: int) -> Self:
        """Return endpoint k at average covariates, in one stratum."""
        parameters = baseline_parameters(model, k, values)
        return cls(model.endpoints[k].baseline, parameters, np.zeros(1), np.array([stratum]))

    def over_time(self) -> Self:
        """Return the margin with a last axis for several times in each row."""
        return replace(self, linear=self.linear[..., None], stratum=self.stratum[:, None])

    def at(self, time: Floats) -> "Hazard":
        """Return the hazard at each row's `time`, which may also differ from draw to draw."""
        if time.ndim <= self.stratum.ndim:
            return Hazard(self, *np.broadcast_arrays(time, self.stratum))
        # Let the strata of all draws be strata of one long baseline.
        draws, strata = self.parameters["hazard"].shape[:2]
        merged = {name: own.reshape(-1, *own.shape[2:]) for name, own in self.parameters.items()}
        stratum = np.add.outer(strata * np.arange(draws), self.stratum)
        return Hazard(replace(self, parameters=merged), *np.broadcast_arrays(time, stratum))

    def inverse(self, H: Floats, effect: Array) -> Floats:
        """Return the times at which one draw's rows reach the cumulative hazards H."""
        stratum = np.broadcast_to(self.stratum, H.shape)
        return self.baseline.inverse(self.parameters, H / np.exp(self.linear + effect), stratum)

    def breaks(self, horizon: float) -> Floats:
        """Return times between which the hazard is smooth, for integrating over time."""
        return self.baseline.breaks(horizon)


@dataclass(frozen=True, eq=False)
class Hazard:
    """A margin at chosen times. The work that no cluster's effect changes is done once."""

    margin: Margin
    time: Floats
    stratum: Ints

    def cumulative(self, effect: Array = 0.0) -> Array:
        """Return the cumulative hazard H."""
        return self.margin.xp.exp(effect) * self._cumulative

    def log_rate(self, effect: Array = 0.0) -> Array:
        """Return log h, for a hazard h in events per unit of time."""
        return effect + self._log_rate

    @cached_property
    def _cumulative(self) -> Array:
        own, xp = self.margin, self.margin.xp
        # The cap keeps a row with wild covariates finite.
        ratio = xp.exp(np.minimum(own.linear, 300) if xp is np else own.linear)
        return ratio * own.baseline.cumulative(own.parameters, self.time, self.stratum, xp)

    @cached_property
    def _log_rate(self) -> Array:
        own = self.margin
        return own.linear + own.baseline.log_hazard(own.parameters, self.time, self.stratum, own.xp)


def baseline_parameters(model: Model, k: int, values: Values) -> Parameters:
    """Return the parameters of endpoint k's baseline, with the axes that its formulas expect."""
    endpoint = model.endpoints[k]
    hazard = values[f"hazard_{endpoint.name}"]
    if not endpoint.baseline.labels:
        hazard = hazard[..., None]
    shapes = {
        own.symbol: values[f"{own.symbol}_{endpoint.name}"] for own in endpoint.baseline.shapes
    }
    if endpoint.strata is None:
        hazard = hazard[..., None, :]
        shapes = {symbol: value[..., None] for symbol, value in shapes.items()}
    return {"hazard": hazard, **shapes}
