"""What all components share: a kind, and options that survive a trip through JSON."""

import dataclasses
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from bayes_surv.core.errors import ModelError


class Component:
    """An exchangeable part of a model. Its options are its dataclass fields, if it has any."""

    kind: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the kind and the options that are set."""
        options: dict[str, Any] = dataclasses.asdict(self) if dataclasses.is_dataclass(self) else {}
        return {"kind": self.kind} | {k: v for k, v in options.items() if v is not None}


def number(option: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """Return `value` as a float strictly between `low` and `high`, or raise `ModelError`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        limits = []
        if low > -np.inf:
            limits.append(f"above {low:g}")
        if high < np.inf:
            limits.append(f"below {high:g}")
        wanted = f"a number {' and '.join(limits)}" if limits else "a finite number"
        raise ModelError(f"{option} must be {wanted}, not {value!r}.")
    return float(value)


def count(option: str, value: Any, least: int, most: int) -> int:
    """Return `value` as an int from `least` to `most`, or raise `ModelError`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise ModelError(f"{option} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)
