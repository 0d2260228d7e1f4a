"""The kernel's own mathematics, against mpmath and finite differences."""

from itertools import product

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.kernel import replay
from bayes_surv.kernel.tape import Tape
from bayes_surv.model.fast_likelihood import kernel_parameters, make_kernel
from tests.support import TEXTBOOK

TAUS = {
    "clayton": (1e-6, 0.5, 0.95),
    "gumbel": (1e-6, 0.5, 0.95),
    "frank": (-0.95, -0.3, 1e-4, 0.95),
}


@pytest.mark.parametrize(("kind", "tau"), [(k, tau) for k, own in TAUS.items() for tau in own])
def test_each_copula_has_the_derivatives_of_its_textbook_form(kind, tau):
    times = (1e-4, 0.3, 3.0)
    table = pd.DataFrame(product(times, times, (0, 1), (0, 1)), columns=["s", "t", "c", "d"])
    endpoints = (bs.Endpoint(*own, baseline="exponential") for own in ("asc", "btd"))
    spec = bs.Model(*endpoints, layout="paired", copula=kind, grid_reading="exact")
    made = prepare(spec, table)
    values = {"hazard_a": np.array(1.0), "hazard_b": np.array(1.0), "tau": np.array(tau)}
    kernel, p = (
        make_kernel(made.resolved, made.subjects),
        kernel_parameters(made.resolved, values, np),
    )
    theta = float(spec.copula.theta(tau))
    theta_slope = np.diff(spec.copula.theta_at(p[0] + np.array([-1e-4, 1e-4])))[0] / 2e-4
    for i, row in enumerate(table.itertuples()):

        def log_density(s, t, theta, row=row):
            def joint(s, t):
                return TEXTBOOK[kind](mp.exp(-s), mp.exp(-t), theta)

            return mp.log(abs(mp.diff(joint, (s, t), (row.c, row.d), h=mp.mpf(10) ** -40)))

        with mp.workdps(160):
            at, h = np.array([mp.mpf(row.s), mp.mpf(row.t), mp.mpf(theta)]), mp.mpf(10) ** -20
            value = log_density(*at)
            by_s, by_t, by_theta = (
                float((log_density(*(at + h * e)) - value) / h) for e in np.eye(3)
            )
        pointwise, slopes = kernel(p, np.eye(len(table))[i])
        assert pointwise[i] == pytest.approx(float(value), rel=1e-9, abs=1e-9), row
        # The vector holds the link, and then each endpoint's H at time 0, rate and log rate.
        expected = [by_theta * theta_slope, by_s, by_t]
        assert slopes[[0, 1, 4]] == pytest.approx(expected, rel=1e-6, abs=1e-7), row


MATRIX = np.triu(np.arange(1.0, 10).reshape(3, 3))
FORMULAS = [
    lambda xp, x: (x @ MATRIX) ** 2 / (1 + x**2).sum(axis=-1),
    lambda xp, x: xp.log(xp.exp(3 * x)[1:]) * xp.expm1(x[:2]) - xp.log1p(x**2).mean(axis=-1),
    lambda xp, x: xp.gammaln(1 + x**2) + xp.sqrt(2 + xp.sinh(x) ** 2) * (2 + x**2) ** -1.5,
    lambda xp, x: xp.where(x > -10, xp.logaddexp(0.0, x), xp.log(x)) + xp.arcsinh(abs(x - 9)),
    lambda xp, x: xp.take(MATRIX[0], xp.floor(xp.clip(x * 0 + 7, 0, 2)).astype("int64")) * x,
    lambda xp, x: xp.stack([x[:, None] * x, MATRIX - x], -1).sum(axis=(-2, -1)) * x.sum(axis=-1),
    lambda xp, x: xp.concatenate([x * MATRIX, x[None]]).sum(axis=1),
]


class Plain:
    """NumPy, with the one function that it lacks."""

    def __getattr__(self, name):
        from scipy import special

        return special.gammaln if name == "gammaln" else getattr(np, name)


@given(st.sampled_from(FORMULAS), st.lists(st.floats(-2, 2), min_size=3, max_size=3))
def test_a_tape_replays_a_formula_and_differentiates_it(formula, point):
    x, tape = np.array(point), Tape(3)
    recorded = formula(tape, tape.input)
    program = tape.program(recorded.sum(axis=-1), recorded)
    values, slopes = program.initial.copy(), np.empty(len(program.operands))
    values[:3] = x
    by_node = np.eye(len(values))[program.outputs[-1]]
    run(program, values, by_node, slopes)
    with np.errstate(all="ignore"):
        assert values[program.outputs[:-1]] == pytest.approx(formula(Plain(), x), abs=1e-12)
        steps = 1e-6 * np.eye(3)
        changes = [(formula(Plain(), x + h) - formula(Plain(), x - h)).sum() / 2e-6 for h in steps]
    assert by_node[:3] == pytest.approx(changes, rel=1e-6, abs=1e-6)


def add_in_place(xp, x):
    x += 1


@pytest.mark.parametrize(
    "formula",
    [
        lambda xp, x: x.sum(axis=0),
        lambda xp, x: x.mean(axis=0),
        lambda xp, x: 1 if x[0, 0] > 0 else 2,
        lambda xp, x: max(x[0, 0], x[1, 1]),
        lambda xp, x: x == 0,
        lambda xp, x: x**x,
        lambda xp, x: xp.tanh(x),
        lambda xp, x: xp.cumsum(x),
        lambda xp, x: xp.multiply.outer(x, x),
        lambda xp, x: np.where(x > 0, x, 0),
        lambda xp, x: x.astype("int64"),
        add_in_place,
    ],
)
def test_a_tape_refuses_what_it_cannot_record(formula):
    tape = Tape(4)
    with pytest.raises(bs.ModelError, match="backend='pytensor'"):
        formula(tape, tape.input.reshape((2, 2)))


@njit
def run(program, values, by_node, slopes):
    replay.forward(program, values, slopes)
    replay.backward(program, by_node, slopes)
