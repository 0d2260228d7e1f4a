"""How a posterior is sampled."""

import dataclasses
import secrets
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_surv.components.component import count, number
from bayes_surv.core.errors import ModelError, did_you_mean, one_of

BACKENDS = ("auto", "pytensor", "jax")


def as_seed(seed: Any) -> int:
    """Return `seed` as an integer that can be recorded; a fresh one for None."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**32))
    return secrets.randbits(32) if seed is None else count("seed", seed, 0, 2**63 - 1)


def child_seed(seed: int, *path: int) -> int:
    """Return the seed of one part of a job, the same in whatever order the parts run."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0])


@dataclass(frozen=True)
class Settings:
    """The sampler's settings. `tune` and `draws` count per chain; every `thin`th draw is kept."""

    seed: int
    chains: int = 4
    draws: int = 1000
    tune: int = 400
    target_accept: float = 0.85
    max_depth: int = 10
    thin: int = 1
    backend: str = "auto"

    def __post_init__(self) -> None:
        vars(self).update(
            chains=count("chains", self.chains, 1, 256),
            draws=count("draws", self.draws, 10, 1_000_000),
            tune=count("tune", self.tune, 10, 2_000_000),
            target_accept=number("target_accept", self.target_accept, 0, 1),
        )
        one_of("backend", self.backend, BACKENDS)

    @classmethod
    def of(cls, seed: Any = None, **options: Any) -> Self:
        """Return the settings for a user's options, of which None means the default."""
        known = ("chains", "draws", "tune", "target_accept", "backend")
        for name in options.keys() - known:
            raise ModelError(f"Unknown option {name!r}. {did_you_mean(name, known)}")
        return cls(as_seed(seed), **{k: v for k, v in options.items() if v is not None})

    def reseeded(self, *path: int) -> Self:
        """Return the settings for one fit among many."""
        return dataclasses.replace(self, seed=child_seed(self.seed, *path))

    def safer(self, longer: bool) -> Self:
        """Return the retry's settings: smaller steps, more warm-up and, if `longer`, more draws."""
        return dataclasses.replace(
            self,
            seed=child_seed(self.seed, 0),
            tune=2 * self.tune,
            target_accept=max(0.98, (1 + self.target_accept) / 2),
            max_depth=self.max_depth + 1,
            thin=2 if longer else 1,
        )
