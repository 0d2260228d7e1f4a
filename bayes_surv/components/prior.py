"""A prior distribution, named and parameterised as in PyMC."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from inspect import Parameter, signature
from typing import Any

import numpy as np

from bayes_surv.components.component import Component, must_be
from bayes_surv.core.arrays import Array, Floats, Namespace
from bayes_surv.core.errors import ModelError, did_you_mean, one_of

_MIXTURE = "NormalMixture"

# From each family's PyMC parameters to SciPy's name for it, its shapes, its location and its scale.
_FAMILIES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "Normal": lambda mu=0.0, sigma=1.0: ("norm", mu, sigma),
    "HalfNormal": lambda sigma=1.0: ("halfnorm", 0, sigma),
    "TruncatedNormal": lambda mu=0.0, sigma=1.0, lower=-np.inf, upper=np.inf: (
        "truncnorm",
        (lower - mu) / sigma,
        (upper - mu) / sigma,
        mu,
        sigma,
    ),
    "LogNormal": lambda mu=0.0, sigma=1.0: ("lognorm", sigma, 0, np.exp(mu)),
    "StudentT": lambda nu, mu=0.0, sigma=1.0: ("t", nu, mu, sigma),
    "Cauchy": lambda alpha, beta: ("cauchy", alpha, beta),
    "HalfCauchy": lambda beta: ("halfcauchy", 0, beta),
    "Laplace": lambda mu, b: ("laplace", mu, b),
    "Exponential": lambda lam=1.0: ("expon", 0, 1 / lam),
    "Gamma": lambda alpha, beta: ("gamma", alpha, 0, 1 / beta),
    "InverseGamma": lambda alpha, beta: ("invgamma", alpha, 0, beta),
    "Beta": lambda alpha, beta: ("beta", alpha, beta),
    "Uniform": lambda lower=0.0, upper=1.0: ("uniform", lower, upper - lower),
    _MIXTURE: lambda w, mu, sigma: ("norm", mu, sigma),
}


def _normal(xp: Namespace, x: Array, sigma: Array, mu: Array = 0.0, **bounds: Floats) -> Array:
    return -0.5 * ((x - mu) / sigma) ** 2


def _cauchy(xp: Namespace, x: Array, beta: Array, alpha: Array = 0.0) -> Array:
    return -xp.log1p(((x - alpha) / beta) ** 2)


# The same families' log densities at x, up to a constant.
_LOG_KERNELS: dict[str, Callable[..., Array]] = {
    "Normal": _normal,
    "HalfNormal": _normal,
    "TruncatedNormal": _normal,
    "LogNormal": lambda xp, x, mu, sigma: _normal(xp, xp.log(x), sigma, mu) - xp.log(x),
    "StudentT": lambda xp, x, nu, mu, sigma: -(nu + 1) / 2 * xp.log1p(((x - mu) / sigma) ** 2 / nu),
    "Cauchy": _cauchy,
    "HalfCauchy": _cauchy,
    "Laplace": lambda xp, x, mu, b: -abs(x - mu) / b,
    "Exponential": lambda xp, x, lam: -lam * x,
    "Gamma": lambda xp, x, alpha, beta: (alpha - 1) * xp.log(x) - beta * x,
    "InverseGamma": lambda xp, x, alpha, beta: -(alpha + 1) * xp.log(x) - beta / x,
    "Beta": lambda xp, x, alpha, beta: (alpha - 1) * xp.log(x) + (beta - 1) * xp.log1p(-x),
    "Uniform": lambda xp, x, lower, upper: 0 * x,
    _MIXTURE: lambda xp, x, w, mu, sigma: reduce(
        xp.logaddexp,
        (np.log(a / s) + _normal(xp, x, s, m) for a, m, s in np.broadcast(w, mu, sigma)),
    ),
}

type Interval = tuple[float, float]
REAL: Interval = (-np.inf, np.inf)
POSITIVE: Interval = (0.0, np.inf)


@dataclass(frozen=True, init=False, repr=False)
class Prior(Component):
    """A prior on the scale that the results show.

    A prior that reaches past its parameter's range, such as a Normal for `tau`, is truncated.

    Parameters
    ----------
    family : str
        Normal, HalfNormal, TruncatedNormal, LogNormal, StudentT, Cauchy, HalfCauchy, Laplace,
        Exponential, Gamma, InverseGamma, Beta, Uniform or NormalMixture.
    **parameters : float or sequence of float
        As PyMC names them. A sequence gives one value per term or piece, but in a mixture one
        per component.

    Examples
    --------
    >>> Prior("Normal", mu=0, sigma=0.5)
    Normal(mu=0, sigma=0.5)
    """

    family: str
    items: tuple[tuple[str, float | tuple[float, ...]], ...]

    def __init__(self, family: str, /, **parameters: Any) -> None:
        known = signature(_FAMILIES[one_of("prior family", family, _FAMILIES)]).parameters
        for name in parameters.keys() - known.keys():
            raise ModelError(f"{family} has no parameter {name!r}. {did_you_mean(name, known)}")
        items = []
        for name, declared in known.items():
            if name in parameters:
                items.append((name, _numbers(f"{family}'s {name}", parameters[name])))
            elif declared.default is Parameter.empty:
                raise ModelError(f"{family} needs the parameters {', '.join(known)}.")
            elif np.isfinite(declared.default):
                items.append((name, declared.default))
        vars(self).update(family=family, items=tuple(items))
        if self.is_mixture:
            w, mu, sigma = self.parameters.values()
            if not (w.min() > 0 and np.isclose(w.sum(), 1, 0, 1e-9)):
                raise ModelError(f"The weights w of {self} must be positive, and add up to 1.")
            if w.size < 2 or max(mu.size, sigma.size) < 2:
                raise ModelError(f"{self} needs a w, and a mu or a sigma, for several components.")

    @property
    def parameters(self) -> dict[str, Floats]:
        """The parameters by their PyMC names."""
        return {name: np.asarray(value) for name, value in self.items}

    @property
    def is_mixture(self) -> bool:
        """Whether the `parameters` are those of several components."""
        return self.family == _MIXTURE

    @property
    def by_element(self) -> dict[str, Floats]:
        """Those of the `parameters` that have a value for each term or piece."""
        parameters = {} if self.is_mixture else self.parameters
        return {name: value for name, value in parameters.items() if value.ndim}

    @lru_cache(maxsize=256)  # noqa: B019  # SciPy takes a millisecond, and priors are small
    def support(self, domain: Interval = REAL) -> Interval:
        """Return the part of `domain` that the prior allows; raise `ModelError` if none."""
        try:
            with np.errstate(all="ignore"):
                np.broadcast(*self.parameters.values())
                lows, highs = bounds = [*map(np.unique, self._call("support"))]
        except ValueError:
            raise ModelError(f"The parameters of {self} have different lengths.") from None
        if np.isnan(np.hstack(bounds)).any() or not self._call("cdf", np.inf).all():
            raise ModelError(f"{self} is no distribution: check its parameters' signs and order.")
        if any(np.ptp(np.nan_to_num(bound)) > 1e-9 for bound in bounds):
            raise ModelError(f"The bounds of {self} must be single numbers.")
        low = max(float(lows[0]), domain[0])
        high = min(float(highs[0]), domain[1])
        if not (self._call("cdf", high) > self._call("cdf", low)).all():
            raise ModelError(f"{self} puts no weight between {domain[0]:g} and {domain[1]:g}.")
        return low, high

    def log_density(self, value: Floats) -> Floats:
        """Return the log density, element by element, before any truncation."""
        return self._call("logpdf", value)

    def log_kernel(self, value: Array, xp: Namespace = np) -> Array:
        """Return the log density inside the support, element by element and up to a constant."""
        return _LOG_KERNELS[self.family](xp, value, **self.parameters)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], domain: Interval) -> Floats:
        """Draw from the prior, truncated to `domain`."""
        low, high = (self._call("cdf", bound) for bound in domain)
        return self._call("ppf", rng.uniform(low, high, shape))

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.family, **dict(self.items)}

    def __repr__(self) -> str:
        def show(value: float | tuple[float, ...]) -> str:
            return (
                f"[{', '.join(map(show, value))}]" if isinstance(value, tuple) else f"{value:.3g}"
            )

        return f"{self.family}({', '.join(f'{k}={show(v)}' for k, v in self.items)})"

    def _call(self, method: str, *arguments: Any) -> Any:
        from scipy import stats  # slow to import, and an audit has no use for it

        name, *options = _FAMILIES[self.family](**self.parameters)
        if not self.is_mixture or method == "support":
            return getattr(getattr(stats, name), method)(*arguments, *options)
        w, mu, sigma = np.broadcast_arrays(*self.parameters.values())
        parts = [stats.Normal(mu=mean, sigma=sd) for mean, sd in zip(mu, sigma, strict=True)]
        return getattr(stats.Mixture(parts, weights=w), method.replace("ppf", "icdf"))(*arguments)


def _numbers(option: str, value: Any) -> float | tuple[float, ...]:
    array = np.asarray(value, dtype=object)
    numeric = all(isinstance(v, int | float | np.number) for v in array.flat)
    if not (numeric and array.ndim <= 1 and array.size and all(abs(v) < 1e300 for v in array.flat)):
        raise must_be(option, "a finite number or a list of them", value)
    return tuple(map(float, array)) if array.ndim else float(value)
