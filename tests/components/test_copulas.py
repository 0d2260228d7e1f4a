from itertools import product

import mpmath as mp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_surv as bs
from tests.support import TEXTBOOK, Joe, model

PATTERNS = [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)]
CASES = [
    (bs.Independence(), 0.0),
    *((bs.Clayton(), theta) for theta in (1e-3, 2.0, 18.0)),
    *((bs.Gumbel(), theta) for theta in (1.001, 2.0, 10.0)),
    *((bs.Frank(), theta) for theta in (-20.0, -3.0, 1e-5, 5.7, 38.0)),
    *((Joe(), theta) for theta in (1.2, 2.9)),
]
each_case = pytest.mark.parametrize(("copula", "theta"), CASES, ids=lambda v: getattr(v, "kind", v))


def value_and_gradient(copula):
    h1, h2, d1, d2, theta = inputs = pt.dscalars(5)
    term = copula.log_term(h1, h2, d1, d2, theta, pt)
    outputs = [term, *pytensor.grad(term, [h1, h2, theta], disconnected_inputs="ignore")]
    return pytensor.function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


@each_case
def test_density_is_the_derivative_of_the_joint_survival(copula, theta):
    def survival(a, b):
        return TEXTBOOK[copula.kind](mp.exp(-a), mp.exp(-b), mp.mpf(theta))

    with mp.workdps(80):
        for (h1, h2), (d1, d2) in product([(0.01, 0.3), (0.7, 0.7), (3.0, 1.1)], PATTERNS):
            expected = mp.log(abs(mp.diff(survival, (h1, h2), (int(d1), int(d2)))))
            assert copula.log_term(h1, h2, d1, d2, theta) == pytest.approx(
                float(expected), abs=1e-9
            )
            assert copula.log_joint(h1, h2, theta) == pytest.approx(
                float(mp.log(survival(h1, h2))), abs=1e-9
            )


def clayton_exact(h1, h2, d1, d2, theta):
    log_a = mp.log(mp.exp(theta * h1) + mp.exp(theta * h2) - 1)
    return (
        d1 * (theta * h1 - log_a)
        + d2 * (theta * h2 - log_a)
        + d1 * d2 * mp.log1p(theta)
        - log_a / theta
    )


def gumbel_exact(h1, h2, d1, d2, theta):
    total = (h1**theta + h2**theta) ** (1 / theta)
    shares = d1 * mp.log(h1 / total) + d2 * mp.log(h2 / total)
    return (theta - 1) * shares + d1 * d2 * mp.log1p((theta - 1) / total) - total


def frank_exact(h1, h2, d1, d2, theta):
    v, w = mp.exp(-h1), mp.exp(-h2)
    a, b, g = mp.expm1(-theta * v), mp.expm1(-theta * w), mp.expm1(-theta)
    by_v, by_w = v * mp.exp(-theta * v), w * mp.exp(-theta * w)
    terms = [-mp.log1p(a * b / g) / theta, by_v * b / (g + a * b), by_w * a / (g + a * b)]
    return mp.log([*terms, -theta * g * by_v * by_w / (g + a * b) ** 2][int(d1 + 2 * d2)])


@pytest.mark.parametrize(
    ("copula", "exact", "thetas", "least"),
    [
        (bs.Clayton(), clayton_exact, [1e-12, 1e-7, 1e-4, 1.0, 500.0], 0.0),
        (bs.Gumbel(), gumbel_exact, [1 + 1e-12, 3.0, 500.0], 1e-30),
        (bs.Frank(), frank_exact, [-500.0, -1.0, 1e-12, 2e-3, 500.0], 0.0),
    ],
    ids=["clayton", "gumbel", "frank"],
)
def test_value_and_gradient_hold_at_the_extremes(copula, exact, thetas, least):
    compiled, hazards = value_and_gradient(copula), [least, 1e-8, 0.9, 1e4]
    with mp.workdps(400 if copula.kind == "frank" else 120), np.errstate(all="ignore"):
        for theta, h1, h2, events in product(thetas, hazards, hazards, PATTERNS):
            point, step = [mp.mpf(h1), mp.mpf(h2), mp.mpf(theta)], mp.mpf(10) ** -60

            def at(k=0, by=0, point=point, events=events):
                a, b, t = (value + by * (j == k) for j, value in enumerate(point))
                return exact(a, b, *events, t)

            slopes = [(at(k, step) - at(k, -step)) / (2 * step) for k in range(3)]
            value, *gradient = compiled(h1, h2, *events, theta)
            assert value == pytest.approx(float(at()), rel=1e-12, abs=1e-9)
            # The Gumbel's slope in a tiny hazard is a difference of terms in 1 / hazard.
            slack = [
                1e-8 + 1e-12 * theta / h * (least > 0) if h else 1e-8 for h in (h1, h2, np.inf)
            ]
            for ours, right, allowed in zip(gradient, slopes, np.abs(slack), strict=True):
                assert ours == pytest.approx(float(right), rel=1e-7, abs=allowed), (
                    theta,
                    h1,
                    h2,
                    events,
                )


def test_a_users_copula_has_the_right_gradient_and_stays_finite():
    compiled = value_and_gradient(Joe())
    for d1, d2 in PATTERNS:

        def exact(h1, h2, theta, orders=(int(d1), int(d2))):
            survival = lambda a, b: TEXTBOOK["joe"](mp.exp(-a), mp.exp(-b), theta)  # noqa: E731
            return mp.log(abs(mp.diff(survival, (h1, h2), orders)))

        with mp.workdps(40):
            slopes = [
                float(mp.diff(exact, (0.4, 1.3, 2.5), tuple(k)))
                for k in np.eye(3, dtype=int).tolist()
            ]
        assert compiled(0.4, 1.3, d1, d2, 2.5)[1:] == pytest.approx(slopes, rel=1e-8)
        for h1, h2, theta in product([0, 1e4], [0, 1e4], [1 + 1e-9, 20]):
            assert np.isfinite(compiled(h1, h2, d1, d2, theta)).all()


@each_case
def test_sampler_has_the_copulas_distribution_and_tau(copula, theta):
    n = 20_000
    pairs = copula.sample(n, theta, seed=1)
    for v, w in product([0.1, 0.5, 0.9, 1.0], [0.2, 0.6, 1.0]):
        with mp.workdps(50):
            expected = float(TEXTBOOK[copula.kind](mp.mpf(v), mp.mpf(w), mp.mpf(theta)))
        seen = ((pairs[:, 0] <= v) & (pairs[:, 1] <= w)).mean()
        assert abs(seen - expected) <= 4 * np.sqrt(abs(expected * (1 - expected)) / n) + 1e-4
    assert stats.kendalltau(*pairs.T).statistic == pytest.approx(copula.tau(theta), abs=0.015)


@each_case
def test_generator_inverse_and_cross_ratio_belong_to_the_copula(copula, theta):
    v, w = 0.3, 0.35
    with mp.workdps(50):
        exact = lambda a, b: TEXTBOOK[copula.kind](a, b, mp.mpf(theta))  # noqa: E731
        c, cv, cw, cvw = (
            mp.diff(exact, (v, w), order) for order in [(0, 0), (1, 0), (0, 1), (1, 1)]
        )
    assert copula.joint_survival(v, w, theta) == pytest.approx(float(c), rel=1e-9)
    total = copula.generator(v, theta) + copula.generator(w, theta)
    assert copula.inverse(total, theta) == pytest.approx(float(c), rel=1e-9)
    assert copula.cross_ratio(float(c), theta) == pytest.approx(
        float(c * cvw / (cv * cw)), rel=1e-7
    )


@pytest.mark.parametrize(
    ("copula", "theta", "tau"),
    [
        (bs.Clayton(), 2.0, 0.5),
        (bs.Gumbel(), 4.0, 0.75),
        (Joe(), 2.0, 2 - np.pi**2 / 6),
        *(
            (
                bs.Frank(),
                t,
                float(1 - 4 / t + 4 / t**2 * mp.quad(lambda x: x / mp.expm1(x), [0, t / 9, t])),
            )
            for t in (-7.0, 0.1, 0.5, 5.7, 300.0)
        ),
    ],
)
def test_tau_both_ways(copula, theta, tau):
    assert copula.tau(theta) == pytest.approx(tau, abs=1e-7)
    assert copula.theta(tau) == pytest.approx(theta, rel=1e-6)


@pytest.mark.parametrize(
    "copula", [bs.Clayton(), bs.Gumbel(), bs.Frank(), Joe()], ids=lambda c: c.kind
)
@given(h1=st.floats(1e-3, 8), h2=st.floats(1e-3, 8), tau=st.floats(0.01, 0.85))
def test_limits_and_symmetry(copula, h1, h2, tau):
    theta = copula.theta(tau)
    assert -h1 - h2 - 1e-7 <= copula.log_joint(h1, h2, theta) <= -max(h1, h2) + 1e-7
    assert copula.log_after_first(h1, h2, theta) == pytest.approx(
        copula.log_term(h1, h2, 1.0, 0.0, theta)
    )
    assert copula.log_joint(h1, 0.0, theta) == pytest.approx(-h1, abs=1e-5)
    assert copula.log_term(h1, h2, 1.0, 0.0, theta) == pytest.approx(
        copula.log_term(h2, h1, 0.0, 1.0, theta), abs=1e-7
    )
    assert copula.log_term(h1, h2, 1.0, 1.0, copula.theta(1e-12)) == pytest.approx(
        -h1 - h2, abs=1e-6
    )


def test_a_wrong_copula_of_ones_own_is_refused_with_the_reason():
    class WrongInverse(Joe):
        def inverse(self, s, theta, xp=np):
            return xp.exp(-s)

    class Unfinished(bs.Archimedean):
        kind = "unfinished"

    class Impostor(Joe):
        kind = "clayton"

    with pytest.raises(bs.ModelError, match="does not undo"):
        WrongInverse().theta(0.5)
    with pytest.raises(bs.ModelError, match="does not undo"):
        bs.Model(bs.Endpoint("a", "t", "d"), copula=WrongInverse)
    with pytest.raises(bs.ModelError, match="must define generator, inverse"):
        bs.Model(bs.Endpoint("a", "t", "d"), copula=Unfinished)
    with pytest.raises(bs.ModelError, match="a name of its own"):
        bs.Model(bs.Endpoint("a", "t", "d"), copula=Impostor)


def test_a_users_options_must_be_fields():
    class Scaled(Joe):
        def __init__(self, delta):
            self.delta = delta

    with pytest.raises(bs.ModelError, match="frozen dataclass"):
        model(copula=Scaled(1.04))
