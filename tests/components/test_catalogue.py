import pytest

import bayes_surv as bs
from tests.support import model


@pytest.mark.parametrize(
    ("options", "what_it_is", "way_out"),
    [
        ({"frailty": bs.Gamma()}, "Gamma is a baseline hazard", "'gamma', 'lognormal'"),
        ({"frailty": bs.LogNormal}, "LogNormal is a baseline hazard", "'gamma', 'lognormal'"),
        ({"frailty": bs.Prior("HalfNormal")}, "Model(priors=", "no frailty"),
        ({"frailty": bs.Clayton()}, "Model(copula=", "no frailty"),
        ({"copula": bs.Weibull()}, "Endpoint(baseline=", "'clayton'"),
        ({"baseline": bs.Frank}, "Frank is a copula", "'weibull'"),
        ({"priors": {"eta": bs.Gamma()}}, "Gamma is a baseline hazard", "bs.Prior('Gamma'"),
    ],
)
def test_a_component_in_the_wrong_place_is_explained(options, what_it_is, way_out):
    with pytest.raises(bs.ModelError) as refusal:
        model(**options)
    assert what_it_is in str(refusal.value) and way_out in str(refusal.value)
