"""Hamiltonian Monte Carlo for a posterior that is close to Normal, as one of many rows is.

In whitened coordinates the Normal part of the motion is a rotation, which is done exactly. Only
what is left of the force needs steps (Shahbaba et al. 2014, Stat Comput 24:339). A quarter turn
then gives a nearly independent draw for two or three gradients, where a No-U-Turn draw takes seven
or more. Metropolis's rule keeps the posterior exact, however far from Normal it is.

All chains move together, as the rows of a matrix.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bayes_surv.core.arrays import Bools, Floats
from bayes_surv.core.progress import tracked
from bayes_surv.inference.curvature import Whitening, around_the_mode, is_arrow
from bayes_surv.inference.density import Density, summed
from bayes_surv.inference.posterior import Posterior
from bayes_surv.inference.settings import Settings
from bayes_surv.inference.starts import typical_start
from bayes_surv.inference.trace import Sampler, Trace, thinned

_QUARTER_TURN = np.pi / 2
_SHORTEST_TURN, _LONGEST_TURN = 0.8 * _QUARTER_TURN, 1.4 * _QUARTER_TURN
MOST_STEPS = 200
_LONG_STEP = 1.2
_DIVERGENT = 1000.0
# Each stage's share of the warm-up, and whether it ends by refitting the coordinates.
_STAGES = ((0.15, False), (0.2, True), (0.4, True), (0.25, False))
_SHORTER_WARM_UP = 4
_FIRST_DRAWS = 1_600  # over all chains
_ROUNDS_OF_CURVATURE = 3
_MOVES_TO_FOLLOW = 2


class Position(NamedTuple):
    """Where the chains stand: the whitened points `q`, with their log densities and gradients."""

    q: Floats
    log_density: Floats
    gradient: Floats


class Move(NamedTuple):
    """The statistics of the chains' one move, under the names that ArviZ looks for."""

    diverging: Bools
    n_steps: int
    step_size: float
    acceptance_rate: Floats
    energy: Floats
    lp: Floats


class Adapted(NamedTuple):
    """What a warm-up gives: the coordinates, the size of a step, and where the chains stand."""

    whitening: Whitening
    step: float
    position: Position


@contextmanager
def sampler(
    posterior: Posterior, settings: Settings, most_steps: int, progress: bool
) -> Iterator[Sampler | None]:
    """Give warmed-up chains, or None if there are rival modes or a move needs over `most_steps`."""
    rng = np.random.default_rng(settings.seed)
    tune = settings.tune // _SHORTER_WARM_UP if "tune" in settings.unstated else settings.tune
    first_draws = settings.draws
    if "draws" in settings.unstated:
        first_draws = min(first_draws, math.ceil(_FIRST_DRAWS / settings.chains))
    with posterior.density() as density:
        start = typical_start(posterior, density, rng)
        if start is None:
            yield None
            return
        whitening, step, position = _settle(density, start, posterior, settings, tune, rng)
        whitened = whitening.of(density)

        def draw(draws: int, thin: int) -> Trace:
            nonlocal position
            x, moves = np.empty((settings.chains, draws, len(start))), []
            for kept in tracked(range(draws), "Sampling", draws, progress):
                for _ in range(thin):
                    position, made = move(whitened, position, step, rng)
                    moves.append(made)
                x[:, kept] = position.q
            for chain in x:
                chain[:] = whitening.place(chain)
            statistics = np.broadcast_arrays(*map(np.transpose, zip(*moves, strict=True)))
            return {"x": x} | thinned(dict(zip(Move._fields, statistics, strict=True)), thin)

        settled, middle = whitening, np.zeros((1, len(start)))
        pull = whitened(middle)[1]

        @contextmanager
        def under(imputed: Posterior) -> Iterator[None]:
            nonlocal whitening, whitened, position
            with summed(imputed.parts, imputed.threads) as other:
                # Another imputation mostly shifts the posterior, by the change in its gradient.
                shift = settled.of(other)(middle)[1] - pull
                whitening = settled.moved(shift[0], np.ones(len(start)))
                whitened = whitening.of(other)
                position = Position(position.q, *whitened(position.q))
                for _ in range(_MOVES_TO_FOLLOW):
                    position, _ = move(whitened, position, step, rng)
                yield

        suits = step * most_steps > _QUARTER_TURN
        yield Sampler("hmc", tune, first_draws, draw, under) if suits else None


def move(
    density: Density, start: Position, step: float, rng: np.random.Generator
) -> tuple[Position, Move]:
    """Propose about a quarter turn with a fresh momentum, and accept it by Metropolis's rule."""
    # Lengths that vary keep any one direction from coming back to where it was.
    length = rng.uniform(_SHORTEST_TURN, _LONGEST_TURN)
    steps = min(max(int(length / step + rng.random()), 1), MOST_STEPS)
    step = min(length / steps, 1.3 * step)
    end, momentum = start, rng.standard_normal(start.q.shape)
    before = _energy(start, momentum)
    with np.errstate(all="ignore"):
        for _ in range(steps):
            end, momentum = _integrate(density, end, momentum, step)
        after = _energy(end, momentum)
        error = np.fmin(after - before, np.inf)  # NaN becomes infinite
        chance = np.exp(-np.maximum(error, 0))
    accepted = rng.random(len(chance)) < chance
    position = Position(
        np.where(accepted[:, None], end.q, start.q),
        np.where(accepted, end.log_density, start.log_density),
        np.where(accepted[:, None], end.gradient, start.gradient),
    )
    return position, Move(
        diverging=error > _DIVERGENT,
        n_steps=steps,
        step_size=step,
        acceptance_rate=chance,
        energy=np.where(accepted, after, before),
        lp=position.log_density,
    )


def _integrate(
    density: Density, start: Position, momentum: Floats, step: float
) -> tuple[Position, Floats]:
    """Make one step: half a kick by the force beyond the Normal's, a rotation, and half a kick."""
    # Over a long step the force at the ends says little of that between, and a kick does harm.
    kick = step / 2 if step < _LONG_STEP else 0.0
    momentum = momentum + kick * (start.gradient + start.q)
    cos, sin = math.cos(step), math.sin(step)
    q, momentum = cos * start.q + sin * momentum, cos * momentum - sin * start.q
    end = Position(q, *density(q))
    return end, momentum + kick * (end.gradient + q)


def _energy(position: Position, momentum: Floats) -> Floats:
    return np.vecdot(momentum, momentum) / 2 - position.log_density


def warm_up(
    density: Density,
    whitening: Whitening,
    q: Floats,
    step: float,
    moves: int,
    target_accept: float,
    rng: np.random.Generator,
) -> Adapted:
    """Move the chains from `q`, and adapt the step, and twice the coordinates."""
    position = Position(q, *whitening.of(density)(q))
    for share, refit in _STAGES:
        if step == _LONGEST_TURN and not refit:  # One step already serves for any move.
            return Adapted(whitening, step, position)
        visited, steps = [], []
        for number in range(max(round(share * moves), 3)):
            position, made = move(whitening.of(density), position, step, rng)
            change = (made.acceptance_rate.mean() - target_accept) * 2 / np.sqrt(number + 2)
            step = float(np.clip(step * np.exp(change), 1e-3, _LONGEST_TURN))
            visited.append(position)
            steps.append(step)
        if refit:
            points, _, gradients = map(np.concatenate, zip(*visited, strict=True))
            x, whitening = whitening.place(position.q), whitening.refitted(points, gradients)
            q = whitening.locate(x)
            position = Position(q, *whitening.of(density)(q))
    return Adapted(whitening, float(np.exp(np.log(steps[len(steps) // 3 :]).mean())), position)


def _settle(
    density: Density,
    start: Floats,
    posterior: Posterior,
    settings: Settings,
    tune: int,
    rng: np.random.Generator,
) -> Adapted:
    """Find the curvature near `start`, and warm up for `tune` moves."""
    per_cluster = posterior.per_cluster
    normal = rng.normal(size=(settings.chains, len(start)))
    if not is_arrow(per_cluster):
        whitening = around_the_mode(density, start, per_cluster, posterior.paces)
        return warm_up(density, whitening, normal, 1.0, tune, settings.target_accept, rng)
    # The joint mode of many small clusters is no typical point, and its curvature misleads. So the
    # curvature is averaged over where the chains stand, as they settle.
    points = np.where(per_cluster, normal, start)
    centre, step = np.where(per_cluster, 0.0, start), 0.2
    for moves in [tune // 4] * _ROUNDS_OF_CURVATURE + [tune]:
        whitening = Whitening.at(density, points, per_cluster, centre)
        q = whitening.locate(points)
        adapted = warm_up(density, whitening, q, step, moves, settings.target_accept, rng)
        points = adapted.whitening.place(adapted.position.q)
        centre, step = adapted.whitening.centre, adapted.step
    return adapted
