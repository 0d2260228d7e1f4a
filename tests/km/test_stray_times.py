"""A code in place of a time."""

import bayes_surv as bs


def test_a_curve_doubts_a_time_of_9999():
    (doubt,) = bs.kaplan_meier([3, 5, 8, 12, 9999], [1, 1, 0, 1, 0]).doubts
    assert "the time 9999 in 1 row" in doubt
    assert not bs.kaplan_meier([3, 5, 8, 12, 20], [1, 1, 0, 1, 0]).doubts
