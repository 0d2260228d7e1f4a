"""What a user added to the PyMC model of a fit."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from bayes_surv.core.errors import ModelError

if TYPE_CHECKING:
    from bayes_surv.inference.extended import ExtendedModel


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
        The model's own parameters that the evidence reads.
    compiled : ExtendedModel or None
        The code that refits need, which no file holds.
    """

    variables: tuple[str, ...]
    evidence: tuple[str, ...]
    informed: tuple[str, ...]
    compiled: "ExtendedModel | None" = field(default=None, repr=False)

    @property
    def note(self) -> str:
        """The sentence that tells a reader of them."""
        return f"The model was extended in PyMC with {', '.join(self.variables + self.evidence)}."

    def for_refits(self) -> "ExtendedModel":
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
        """Restore what `to_dict` gave."""
        return cls(tuple(stored["variables"]), tuple(stored["evidence"]), tuple(stored["informed"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.variables, self.evidence, self.informed)
