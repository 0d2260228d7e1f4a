"""A flexible baseline with further pieces after the data."""

import numpy as np

from bayes_surv.components.baselines.continued import continued
from bayes_surv.components.baselines.mspline import MSpline


def test_the_inverse_gives_back_times_on_both_sides_of_the_join():
    baseline = continued(MSpline(knots=(1.0, 2.0, 4.0)), (3.0, 5.0))
    p = {"hazard": np.random.default_rng(0).uniform(0.2, 1, (2, len(baseline.labels)))}
    times, stratum = np.tile([0.1, 1.5, 3.0, 3.5, 9.0], 2), np.repeat([0, 1], 5)
    H = baseline.cumulative(p, times, stratum)
    np.testing.assert_allclose(baseline.inverse(p, H, stratum), times, rtol=1e-9)
    assert np.isinf(baseline.inverse(p, np.full(1, np.inf), stratum[:1])).all()
