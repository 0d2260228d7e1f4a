"""What a user added to the PyMC model of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import xarray as xr

from bayes_surv.core.arrays import Floats
from bayes_surv.core.errors import ModelError
from bayes_surv.inference.nutpie_interface import Target

#: The name of the data by which an extended model multiplies each subject's log likelihood.
WEIGHTS = "weights of the subjects"


@dataclass(frozen=True, eq=False)
class ExtendedModel:
    """The compiled model. Its coordinates are the library's, and then the user's.

    Attributes
    ----------
    target : Target
    origin : ndarray
        The coordinates at which to start.
    free : tuple of str
        The user's random variables.
    read : callable
        Gives the added variables, and the parameters that are expressions, at
        (chains, draws, size) coordinates.
    """

    target: Target
    origin: Floats
    free: tuple[str, ...]
    read: Callable[[Floats], xr.Dataset]

    def keeping(self, shares: Floats) -> Self:
        """Return the model with only the given share of each subject's count."""
        return replace(self, target=self.target.with_data(**{WEIGHTS: shares.astype(float)}))


@dataclass(frozen=True, eq=False)
class Additions:
    """The names of a user's additions.

    Attributes
    ----------
    variables : tuple of str
        Random variables and deterministics, whose draws the posterior holds.
    evidence : tuple of str
        Observations and potentials.
    informed : tuple of str
        The model's own parameters that are the user's expressions, or that those or the evidence
        read.
    compiled : ExtendedModel or None
        The code that refits need, which no file holds.
    """

    variables: tuple[str, ...]
    evidence: tuple[str, ...]
    informed: tuple[str, ...]
    compiled: ExtendedModel | None = field(default=None, repr=False)

    @property
    def note(self) -> str:
        """The sentence that tells a reader of them."""
        names = ", ".join(self.variables + self.evidence or self.informed)
        return f"The model was extended in PyMC with {names}."

    def for_refits(self) -> ExtendedModel:
        """Return the compiled model; a `ModelError` if the fit came from a file."""
        if self.compiled is None:
            raise ModelError(
                "This needs a refit, and a saved fit does not hold the PyMC code that extended its "
                "model. Build and extend the model again, and use the result of bs.fit(built)."
            )
        return self.compiled

    def to_dict(self) -> dict[str, Any]:
        """Return the names, as a saved fit holds them."""
        return {"variables": self.variables, "evidence": self.evidence, "informed": self.informed}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Return the additions that a saved fit names, without their code."""
        return cls(tuple(stored["variables"]), tuple(stored["evidence"]), tuple(stored["informed"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.variables, self.evidence, self.informed)
