"""First and second derivatives of a user's generator, by forward differentiation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

from bayes_surv.core.arrays import Array, Namespace


@dataclass(frozen=True)
class Jet:
    """A value with its first two derivatives, each a NumPy array or a PyTensor variable."""

    xp: Namespace
    value: Array
    slope: Array = 0.0
    bend: Array = 0.0

    __array_ufunc__ = None  # makes NumPy's scalars defer to the operators below

    def _lift(self, other: Array) -> "Jet":
        return other if isinstance(other, Jet) else Jet(self.xp, other)

    def _chain(self, value: Array, first: Array, second: Array) -> "Jet":
        return Jet(self.xp, value, first * self.slope, second * self.slope**2 + first * self.bend)

    def exp(self) -> "Jet":
        grown = self.xp.exp(self.value)
        return self._chain(grown, grown, grown)

    def expm1(self) -> "Jet":
        return replace(self.exp(), value=self.xp.expm1(self.value))

    def log(self) -> "Jet":
        return self._chain(self.xp.log(self.value), 1 / self.value, -(self.value**-2.0))

    def log1p(self) -> "Jet":
        return replace((self + 1).log(), value=self.xp.log1p(self.value))

    def sqrt(self) -> "Jet":
        return self**0.5

    def __add__(self, other: Array) -> "Jet":
        b = self._lift(other)
        return Jet(self.xp, self.value + b.value, self.slope + b.slope, self.bend + b.bend)

    def __mul__(self, other: Array) -> "Jet":
        b = self._lift(other)
        slope = self.slope * b.value + self.value * b.slope
        bend = self.bend * b.value + 2 * self.slope * b.slope + self.value * b.bend
        return Jet(self.xp, self.value * b.value, slope, bend)

    def __pow__(self, other: Array) -> "Jet":
        if isinstance(other, Jet):
            return (other * self.log()).exp()
        x = self.value
        n = float(other)
        return self._chain(x**n, n * x ** (n - 1), n * (n - 1) * x ** (n - 2))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: Array) -> "Jet":
        return self + -other

    def __rsub__(self, other: Array) -> "Jet":
        return -self + other

    def __truediv__(self, other: Array) -> "Jet":
        return self * other**-1.0

    def __rtruediv__(self, other: Array) -> "Jet":
        return self**-1.0 * other

    def __rpow__(self, other: Array) -> "Jet":
        return self._lift(other) ** self


def differentiate(function: Callable[..., Jet], t: Array, theta: Array, xp: Namespace) -> Jet:
    """Return function(t, theta, xp) with its first two derivatives in `t`."""
    lifted = {
        name: lambda x, name=name: getattr(x if isinstance(x, Jet) else Jet(xp, x), name)()
        for name in ("exp", "expm1", "log", "log1p", "sqrt")
    }
    return function(Jet(xp, t, 1.0), Jet(xp, theta), SimpleNamespace(**lifted))
