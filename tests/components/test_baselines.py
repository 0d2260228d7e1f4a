import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_surv as bs


def bernstein(t):
    """With one knot at 2, the cubic B-splines are the Bernstein polynomials."""
    x = min(t / 2, 1)
    return 0.3 * (1 - x) ** 3 + 2.7 * x * (1 - x) ** 2 + 0.6 * x**2 * (1 - x) + 0.5 * x**3


CASES = {
    "piecewise": (
        bs.Piecewise(cuts=[1, 2]),
        {"hazard": [0.5, 0.1, 2.0]},
        lambda t: [0.5, 0.1, 2.0][int(t > 1) + int(t > 2)],
    ),
    "exponential": (bs.Exponential(), {"hazard": [0.4]}, lambda t: 0.4),
    "weibull": (bs.Weibull(), {"hazard": [0.4], "shape": 1.7}, lambda t: 0.4 * 1.7 * t**0.7),
    "weibull falling": (bs.Weibull(), {"hazard": [0.4], "shape": 0.5}, lambda t: 0.2 / mp.sqrt(t)),
    "gompertz": (bs.Gompertz(), {"hazard": [0.4], "growth": 0.6}, lambda t: 0.4 * mp.exp(0.6 * t)),
    "gompertz flat": (bs.Gompertz(), {"hazard": [0.4], "growth": 0.0}, lambda t: 0.4),
    "gompertz falling": (
        bs.Gompertz(),
        {"hazard": [0.4], "growth": -0.3},
        lambda t: 0.4 * mp.exp(-0.3 * t),
    ),
    "mspline": (bs.MSpline(knots=[2]), {"hazard": [0.3, 0.9, 0.2, 0.5]}, bernstein),
}
TIMES = np.array([1e-9, 0.3, 1.0, 1.5, 2.0, 7.0])


@pytest.mark.parametrize("case", CASES)
def test_hazard_cumulative_and_inverse_in_two_strata(case):
    baseline, own, hazard = CASES[case]
    p = {name: np.array([value, value]) for name, value in own.items()}
    p["hazard"] = p["hazard"] * [[1], [3]]
    with mp.workdps(30):
        cumulative = np.array(
            [float(mp.quad(hazard, [0, *(c for c in (1, 2) if c < t), t])) for t in TIMES]
        )
    for stratum, factor in enumerate([1, 3]):
        levels = np.full(len(TIMES), stratum)
        assert baseline.cumulative(p, TIMES, levels) == pytest.approx(
            factor * cumulative, rel=1e-10
        )
        assert np.exp(baseline.log_hazard(p, TIMES, levels)) == pytest.approx(
            [factor * float(hazard(t)) for t in TIMES]
        )
        assert baseline.inverse(p, factor * cumulative, levels) == pytest.approx(TIMES, rel=1e-8)
    extremes = np.array([0, 1e6]), np.zeros(2, int)
    assert baseline.cumulative(p, *extremes)[0] == pytest.approx(0, abs=1e-100)
    assert np.isfinite([baseline.cumulative(p, *extremes), baseline.log_hazard(p, *extremes)]).all()


def test_a_falling_gompertz_hazard_spares_some_forever():
    p = {"hazard": np.array([[0.4]]), "growth": np.array([-0.4])}
    assert bs.Gompertz().inverse(p, np.array([0.5, 1.5]), np.zeros(2, int)) == pytest.approx(
        [np.log(2) / 0.4, np.inf]
    )


def test_cuts_are_event_times_that_split_the_events_evenly():
    time = np.array([5, 1, 4, 2, 3, 6, 100.0, 0.5])
    event = np.array([1, 1, 1, 1, 1, 1, 0, 0], bool)
    assert bs.Piecewise(3).resolve(time, event).cuts == (2.0, 4.0)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=80), st.sampled_from([None, 1, 4, 30]))
def test_cuts_survive_ties_and_leave_events_in_every_piece(times, pieces):
    time = np.array(times, float)
    cuts = bs.Piecewise(pieces).resolve(time, np.ones(len(time), bool)).cuts
    assert np.bincount(np.searchsorted(cuts, time), minlength=len(cuts) + 1).all()
    assert all(cut > 0 for cut in cuts)


@pytest.mark.parametrize(("events", "pieces"), [(4, 1), (40, 9), (1000, 17), (100_000, 32)])
def test_the_default_number_of_pieces_suits_the_events(events, pieces):
    """Quantiles give 1, 5, 15 and 30. Tails of ten events are halved, and so are long pieces."""
    assert (
        len(bs.Piecewise().resolve(np.arange(1.0, events + 1), np.ones(events, bool)).labels)
        == pieces
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: bs.Piecewise(0),
        lambda: bs.Piecewise(2.5),
        lambda: bs.Piecewise(10**9),
        lambda: bs.Piecewise(3, cuts=[1]),
        lambda: bs.Piecewise(cuts=[2, 1]),
        lambda: bs.Piecewise(cuts=[1, np.nan]),
        lambda: bs.Piecewise(cuts="12"),
        lambda: bs.Piecewise(cuts=range(1, 10**12)),
        lambda: bs.MSpline(3),
        lambda: bs.MSpline(knots=[]),
        lambda: bs.Weibull(-1),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(bs.ModelError):
        make()
