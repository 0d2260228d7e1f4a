"""The baselines whose covariates act on time, as in flexsurv.

A subject lives through u = hazard * t * exp(-x'b) of a standard lifetime, so exp(b) is a time
ratio, and "hazard" is 1 / scale. Each family is the distribution of z = log(u) / sigma.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from bayes_surv.components.baselines.baseline import Baseline, Parameters
from bayes_surv.components.baselines.exponential import Exponential
from bayes_surv.components.builder import Builder
from bayes_surv.components.parameter import Parameter
from bayes_surv.components.prior import POSITIVE, Prior
from bayes_surv.components.warp import Warp
from bayes_surv.core.arrays import Array, Floats, Ints, Namespace

_AROUND_ONE = Prior("LogNormal", mu=0, sigma=0.7)
_SIGMA = Parameter("sigma", "shape", None, POSITIVE, prior=_AROUND_ONE, meaning="SD of log time")
_SHAPE = Parameter("shape", "shape", None, POSITIVE, prior=_AROUND_ONE, meaning="baseline shape")
_Q = Parameter("q", "shape", prior=Prior("Normal", mu=0.5, sigma=1), meaning="baseline skew Q")
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
# At this Q the generalised gamma is the log-normal to six digits, and its formulas still hold.
_LEAST_Q = 1e-6
# Below this, the incomplete gamma function loses its accuracy in the tails.
_SLIGHT_Q = 0.01
_Q_STEP = 1e-5


class Accelerated(Exponential):
    """Standard lifetimes pass at a constant pace, and a warp gives their cumulative hazard.

    Its `standard` shapes are 1 / sigma and then its own.
    """

    accelerated = True
    finite_at_zero = False
    needs_origin = True

    @abstractmethod
    def standard(self, p: Parameters, xp: Namespace) -> tuple[Array, ...]:
        """Return 1 / sigma and any further shapes of z, per stratum."""

    @abstractmethod
    def log_survival(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """Return log P(Z > z)."""

    @abstractmethod
    def log_density(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        """Return the log density of Z."""

    @abstractmethod
    def score(self, G: Floats, *shapes: Floats) -> Floats:
        """Return the z with P(Z > z) = exp(-G)."""

    @property
    def proportional(self) -> Baseline:
        return Exponential()

    def warps(self, p: Parameters, stratum: Ints, xp: Namespace) -> tuple[Warp, ...]:
        return (Warp(self, tuple(shape[..., stratum] for shape in self.standard(p, xp))),)

    def warped(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        """Return the cumulative hazard after H standard lifetimes."""
        power, *further = shapes
        return xp.where(H > 0, -self.log_survival(xp, power * _log(H, xp), *further), 0.0)

    def log_slope(self, xp: Namespace, H: Array, *shapes: Array) -> Array:
        """Return the log hazard per standard lifetime."""
        power, *further = shapes
        log_H = _log(H, xp)
        z = power * log_H
        return (
            xp.log(power)
            - log_H
            + self.log_density(xp, z, *further)
            - self.log_survival(xp, z, *further)
        )

    def unwarped(self, G: Floats, *shapes: Floats) -> Floats:
        """Return the standard lifetimes at which the cumulative hazard is G."""
        power, *further = shapes
        return np.exp(self.score(G, *further) / power)

    def declare_shape(self, builder: Builder, records: Mapping[str, Parameter]) -> Array:
        for shape in self.shapes:
            builder.independent(
                records[shape.symbol], unit=1.0 if shape.domain == POSITIVE else 0.3
            )
        return np.zeros(())

    def table(self, p: Parameters, xp: Namespace) -> Array:
        pace = p["hazard"]
        shapes = [shape[:, None] for shape in self.standard(p, xp)]
        return xp.stack([0 * pace, pace, xp.log(pace), *shapes], axis=-1)


@dataclass(frozen=True)
class LogNormal(Accelerated):
    """Log time is Normal: S(t) = 1 - Phi(log(hazard * t) / sigma). The median is 1 / hazard."""

    kind = "lognormal"
    family = "normal"
    equation = "log-normal, with the median 1 / hazard"
    shapes = (_SIGMA,)

    def standard(self, p: Parameters, xp: Namespace) -> tuple[Array, ...]:
        return (1 / p["sigma"],)

    def log_survival(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        if xp is np:
            return scipy.special.log_ndtr(-z)
        return xp.log(xp.erfc(xp.minimum(z, 37.0) / np.sqrt(2)) / 2)

    def log_density(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        return -(z**2) / 2 - _LOG_ROOT_TWO_PI

    def score(self, G: Floats, *shapes: Floats) -> Floats:
        return -scipy.special.ndtri_exp(-G)


@dataclass(frozen=True)
class LogLogistic(Accelerated):
    """Log time is logistic: S(t) = 1 / (1 + (hazard * t)^shape). The median is 1 / hazard."""

    kind = "loglogistic"
    family = "logistic"
    equation = "log-logistic, with the median 1 / hazard"
    shapes = (_SHAPE,)

    def standard(self, p: Parameters, xp: Namespace) -> tuple[Array, ...]:
        return (p["shape"],)

    def log_survival(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        return -xp.logaddexp(0.0, z)

    def log_density(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        return z - 2 * xp.logaddexp(0.0, z)

    def score(self, G: Floats, *shapes: Floats) -> Floats:
        return G + np.log(-np.expm1(-G))


@dataclass(frozen=True)
class GeneralisedGamma(Accelerated):
    """Prentice's family: exp(Q z) / Q^2 is Gamma(1 / Q^2), for z = log(hazard * t) / sigma.

    It is the log-normal at Q = 0, the Weibull at Q = 1 and the gamma at Q = sigma.
    """

    kind = "generalised-gamma"
    family = "gamma"
    equation = "generalised gamma, with the location -log(hazard)"
    shapes = (_SIGMA, _Q)

    def standard(self, p: Parameters, xp: Namespace) -> tuple[Array, ...]:
        return 1 / p["sigma"], p["q"], _log_peak(p["q"], xp)

    def log_survival(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        q = shapes[0]
        slight = abs(q) < _SLIGHT_Q
        skewed = self._by_gamma(xp, z, xp.where(slight, 1.0, q), shapes[1])
        if xp is np and not slight.any():
            return skewed
        # Barndorff-Nielsen's modified root, as a series in Q, is Normal to order Q^3.
        near = xp.clip(z, -40, 40)
        x = q * near
        root = near * (1 + x / 6 + x**2 / 36 + x**3 / 270) + q * (1 / 3 - x / 36)
        return xp.where(slight, LogNormal().log_survival(xp, root), skewed)

    def _by_gamma(self, xp: Namespace, z: Array, q: Array, log_peak: Array) -> Array:
        if xp is not np:
            return _log_tail_graph(z, q)
        k = q**-2
        x = k * np.exp(np.clip(q * z, -300, 300))
        q, k, x = np.broadcast_arrays(q, k, x)
        survival = np.empty(x.shape)
        for side, function in ((q > 0, scipy.special.gammaincc), (q < 0, scipy.special.gammainc)):
            survival[side] = function(k[side], x[side])
        if (survival > 1e-290).all():
            return np.log(survival)
        # Where that underflows, the tail is the density over its own rate of decay.
        with np.errstate(all="ignore"):
            far = self.log_density(xp, z, q, log_peak) - np.log((x / k - 1) / q)
            return np.where(survival > 1e-290, np.log(survival), far)

    def log_density(self, xp: Namespace, z: Array, *shapes: Array) -> Array:
        q = _off_zero(shapes[0], xp)
        return shapes[1] - (xp.expm1(xp.minimum(q * z, 300)) - q * z) / q**2

    def score(self, G: Floats, *shapes: Floats) -> Floats:
        q = _off_zero(shapes[0], np)
        k = q**-2
        upper = scipy.special.gammainccinv
        lower = scipy.special.gammaincinv
        return np.log(np.where(q > 0, upper(k, np.exp(-G)), lower(k, np.exp(-G))) / k) / q


@dataclass(frozen=True)
class Gamma(GeneralisedGamma):
    """Time is Gamma(shape), with the mean 1 / hazard."""

    kind = "gamma"
    equation = "gamma, with the mean 1 / hazard"
    shapes = (_SHAPE,)  # type: ignore[assignment]

    def standard(self, p: Parameters, xp: Namespace) -> tuple[Array, ...]:
        power = xp.sqrt(p["shape"])
        return power, 1 / power, _log_peak(1 / power, xp)


def _log_tail_graph(z: Array, q: Array) -> Array:
    """Return the generalised gamma's log P(Z > z), as a graph that every backend can run."""
    import pytensor.tensor as pt
    from pytensor.compile.builders import OpFromGraph

    given = pt.broadcast_arrays(z, q)
    z, q = (array.type() for array in given)
    k = q**-2
    x = k * pt.exp(pt.clip(q * z, -300, 300))
    log_tail = pt.log(pt.where(q > 0, pt.gammaincc(k, x), pt.gammainc(k, x)))
    return OpFromGraph([z, q], [log_tail], inline=True, pullback=_log_tail_gradients)(*given)


def _log_tail_gradients(inputs: Array, outputs: Array, cotangents: Array) -> list[Array]:
    """Return the gradients of log P(Z > z) in z and, by a central difference, in Q.

    PyTensor's gradient of the incomplete gamma function in its shape is a loop, which is slow to
    compile and which JAX cannot run.
    """
    import pytensor.tensor as pt

    z, q = inputs
    hazard = pt.exp(GeneralisedGamma().log_density(pt, z, q, _log_peak(q, pt)) - outputs[0])
    by_q = (_log_tail_graph(z, q + _Q_STEP) - _log_tail_graph(z, q - _Q_STEP)) / (2 * _Q_STEP)
    return [-cotangents[0] * hazard, cotangents[0] * by_q]


def _log_peak(q: Array, xp: Namespace) -> Array:
    """Return the log density at z = 0: that of a Normal, less the error of Stirling's formula."""
    gammaln = scipy.special.gammaln if xp is np else xp.gammaln
    square = q * q
    small = square < 0.02
    k = 1 / xp.where(small, 1.0, square)
    series = square * (1 / 12 - square * square * (1 / 360 - square * square / 1260))
    return xp.where(small, -_LOG_ROOT_TWO_PI - series, (k - 0.5) * xp.log(k) - k - gammaln(k))


def _off_zero(q: Array, xp: Namespace) -> Array:
    return xp.where(abs(q) < _LEAST_Q, _LEAST_Q, q)


def _log(H: Array, xp: Namespace) -> Array:
    return xp.log(xp.maximum(H, 1e-300))
