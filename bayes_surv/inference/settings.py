"""How a posterior is sampled."""

import dataclasses
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from bayes_surv.components.component import count, given, number
from bayes_surv.components.options import Options, checked, choice
from bayes_surv.core.errors import one_of

BACKENDS = ("auto", "pytensor", "jax")
METHODS = ("auto", "nuts", "laplace")


def as_seed(seed: Any) -> int:
    """Return `seed` as an integer that can be recorded; a fresh one for None."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return secrets.randbits(32) if seed is None else count("seed", seed, 0, 2**63 - 1)


def child_seed(seed: int, *path: int) -> int:
    """Return the seed of one part of a job, the same in whatever order the parts run."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])


@dataclass(frozen=True)
class Settings(Options):
    """The sampler's settings. `tune` and `draws` count per chain.

    Those of `draws` and `tune` that are `unstated` are the library's to choose for a large fit.
    """

    seed: int
    chains: Annotated[int, checked(count, 1, 256)] = 4
    draws: Annotated[int, checked(count, 10, 1_000_000)] = 1000
    tune: Annotated[int, checked(count, 10, 2_000_000)] = 400
    target_accept: Annotated[float, checked(number, 0, 1)] = 0.85
    max_depth: int = 10
    backend: Annotated[str, choice("backend", *BACKENDS)] = "auto"
    method: Annotated[str, choice("method", *METHODS)] = "auto"
    unstated: tuple[str, ...] = ()

    @classmethod
    def of(cls, /, seed: Any = None, **options: Any) -> Self:
        """Return the settings for a user's options, of which None means the default."""
        for name in options:
            one_of(
                "option", name, ("chains", "draws", "tune", "target_accept", "backend", "method")
            )
        stated = given(**options)
        unstated = tuple(name for name in ("draws", "tune") if name not in stated)
        return cls(as_seed(seed), **stated, unstated=unstated)

    def reseeded(self, *path: int) -> Self:
        """Return the settings for one fit among many."""
        return dataclasses.replace(self, seed=child_seed(self.seed, *path))

    def safer(self) -> Self:
        """Return a retry's settings: smaller steps, deeper trees and twice the warm-up."""
        return dataclasses.replace(
            self,
            seed=child_seed(self.seed, 0),
            tune=2 * self.tune,
            target_accept=max(0.98, (1 + self.target_accept) / 2),
            max_depth=self.max_depth + 1,
        )
