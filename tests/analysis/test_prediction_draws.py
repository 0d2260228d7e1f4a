import dataclasses

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from tests.support import model, trial, with_draws

TABLE = trial(3, 30)


@pytest.fixture(scope="module")
def fit():
    """Three chains of 200 draws of one constant rate, under which every quantity is by hand."""
    spec = bs.Model(model("exponential", "arm").endpoints[1])
    fitted = with_draws(spec, TABLE, 600, beta_death=0.0).fitted
    posterior = fitted.posterior
    thirds = np.split(np.arange(posterior.sizes["draw"]), 3)
    parts = [posterior.isel(draw=own).assign_coords(draw=thirds[0]) for own in thirds]
    chains = xr.concat(parts, "chain").assign_coords(chain=range(3))
    return bs.Fit(dataclasses.replace(fitted, idata=xr.DataTree.from_dict({"posterior": chains})))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(most=st.none() | st.integers(1, 700))
def test_a_draw_keeps_its_label(fit, most):
    new = TABLE[["arm"]].head(1)
    rate = fit.idata.posterior["hazard_death"].squeeze(drop=True)
    dead = 1 - np.exp(-2 * rate)
    for result, expected in [
        (fit.survival(new, 2, draws=most), 1 - dead),
        (fit.risk(new, 1, 2, draws=most), dead),
        (fit.lifetime_value(new, 2, draws=most), dead / rate),
        (fit.quantile(new, draws=most), np.log(2) / rate),
        (fit.expected_events(new, 2, draws=most), dead),
    ]:
        draws = result.draws
        by_hand = expected.to_numpy().ravel()[draws["draw"]]
        np.testing.assert_allclose(draws.to_numpy().ravel(), by_hand, rtol=1e-3)
        ratio = result.draws_by_chain / expected
        assert ratio.count() == draws.size
        assert abs(ratio - 1).max() < 1e-3
    contrast = fit.contrast("arm", [0, 1], 2, population=new, draws=most)
    assert contrast.draws["draw"].equals(draws["draw"])


def test_thinned_draws_join_all_the_draws(fit):
    new = TABLE[["arm"]].head(1)
    alive = fit.survival(new, 2).draws.squeeze(drop=True)
    value = fit.lifetime_value(new, 2, draws=400).draws.squeeze(drop=True)
    assert (len(alive), len(value)) == (600, 400)
    ratio = value / (2 * (alive - 1) / np.log(alive))
    np.testing.assert_allclose(ratio, np.ones(400), rtol=1e-3)


def test_a_few_rows_get_all_draws_and_a_large_table_says_that_it_has_fewer(fit):
    few, many = (fit.lifetime_value(TABLE[["arm"]].iloc[[0] * n], 2) for n in (1000, 1001))
    assert (few.draws.sizes["draw"], many.draws.sizes["draw"]) == (600, 400)
    assert "posterior draws" not in repr(few)
    assert "It uses 400 of the 600 posterior draws" in repr(many)
    assert fit.contrast("arm", [0, 1], 2, quantity="restricted_mean").draws.sizes["draw"] == 600
