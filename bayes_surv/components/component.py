"""What all components share: a kind, and options that survive a trip through JSON."""

import dataclasses
from collections.abc import Mapping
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
        return as_stored({"kind": self.kind} | options)


def given(**options: Any) -> dict[str, Any]:
    """Return the options that were given, where None means that one was not."""
    return {name: value for name, value in options.items() if value is not None}


def as_stored(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are set, each in the form that a saved fit holds."""
    return {
        name: value.to_dict() if hasattr(value, "to_dict") else value
        for name, value in given(**options).items()
    }


def must_be(option: str, wanted: str, value: Any) -> ModelError:
    """Return the error for an option whose `value` is not what is `wanted`."""
    return ModelError(f"{option} must be {wanted}, not {value!r:.80}.")


def number(option: str, value: Any, low: float = -np.inf, high: float = np.inf) -> float:
    """Return `value` as a float strictly between `low` and `high`, or raise `ModelError`."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    sides = {"above": low, "below": high}
    limits = " and ".join(f"{side} {end:g}" for side, end in sides.items() if np.isfinite(end))
    raise must_be(option, f"a number {limits}" if limits else "a finite number", value)


def count(option: str, value: Any, least: int, most: int) -> int:
    """Return `value` as an int from `least` to `most`, or raise `ModelError`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise must_be(option, f"a whole number from {least} to {most}", value)


def as_level(level: Any) -> float:
    """Return the probability that an interval is to hold, or raise `ModelError`."""
    return number("level", level, 0, 1)
