"""JAX on a GPU, beside the kernel on the CPU. Run with ``python -m benchmarks.gpu``."""

import argparse
from functools import partial

import jax
import numpy as np

import bayes_surv as bs
from bayes_surv.core.cores import cores
from bayes_surv.data.prepare import prepare
from bayes_surv.inference.posterior import Posterior
from benchmarks.measure import customers, header, row, timed


def gradient_ms(posterior: Posterior) -> float:
    """Return the wall time of one gradient, when four chains ask together as in a fit."""
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (4, posterior.target.size))
    with posterior.density() as density:
        density(points)
        return 1000 * min(timed(partial(density, points))[2] for _ in range(10)) / len(points)


def main() -> None:
    """Print the time of a gradient and of a whole fit under each backend."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    model, table = customers(parser.parse_args().rows)
    made = prepare(model, table)
    print(f"{jax.devices()[0].device_kind}, and {cores()} cores")
    header("Backend", "A gradient, ms", "The fit once compiled, s", "Tau", "Converged")
    for backend in ("auto", "jax"):
        gradient = gradient_ms(Posterior.of(made.resolved, made.subjects, backend))
        fit, _, wall = timed(partial(bs.fit, model, table, seed=1, backend=backend, progress=False))
        tau = f"{float(fit.idata.posterior['tau'].mean()):.4f}"
        row(backend, gradient, wall, tau, fit.diagnostics().passed)


if __name__ == "__main__":
    main()
