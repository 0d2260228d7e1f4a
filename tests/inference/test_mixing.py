import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from bayes_surv.inference.mixing import r_hat_and_ess


@given(
    st.integers(0, 1000),
    st.integers(2, 4),
    st.integers(10, 301),
    st.sampled_from([-0.7, 0, 0.6, 0.99]),
    st.sampled_from([0, 3]),
    st.booleans(),
)
def test_r_hat_and_the_sample_sizes_are_arvizs(seed, chains, length, memory, apart, tied):
    noise = np.random.default_rng(seed).normal(size=(3, chains, length))
    draws = lfilter([1], [1, -memory], noise) + apart * np.arange(chains)[:, None]
    draws = draws.round(1) if tied else draws
    for own, *ours in zip(draws, *r_hat_and_ess(draws), strict=True):
        tail = array_stats.ess(own, method="tail", prob=(0.05, 0.95))
        theirs = np.array([array_stats.rhat(own), array_stats.ess(own), tail])
        assert ours == pytest.approx(theirs, rel=1e-9)
